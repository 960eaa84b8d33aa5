// The what-if strip: the current evidence and its probability.

import { createElement, getElement, renderUserText, setChildren } from "./dom.js";
import { renderCommand } from "./downloads.js";
import { formatInteger, formatPercent, formatPoints, quoteShellArgument } from "./format.js";
import { describeInterventions } from "./interventions.js";
import { hasCounts, mechanisms, names, report, states, variables } from "./model.js";
import { describeRowSupport } from "./row-support.js";
import { addListener, pageState, setEvidence, setObservation } from "./store.js";
import { describeObservedRate } from "./target-rates.js";
import { holdCardPositions } from "./viewport.js";

const MAX_RELIABLE_MARGIN = 0.05;
const OPERATOR_SYMBOLS = { ">=": "≥", "<=": "≤" };

// Returns an observation as a list of [operator, value].
const listComparisons = (variable, { state, comparisons }) => comparisons ?? [["=", states[variable][state]]];

export function renderQueryCommand(variable) {
  const evidenceFlags = [...pageState.evidence].flatMap(([observed, observation]) =>
    listComparisons(observed, observation).map((comparison) => {
      const assignment = names[observed] + comparison.join("");
      return `${observation.isIntervention ? "--do" : "--given"}${assignment.startsWith("-") ? "=" : " "}${quoteShellArgument(assignment)}`;
    }),
  );
  const queried = quoteShellArgument(names[variable]);
  const commandArguments = names[variable].startsWith("-")
    ? [...evidenceFlags, "-- MODEL", queried]
    : ["MODEL", queried, ...evidenceFlags];
  return renderCommand(["bnspark query", ...commandArguments].join(" "));
}

function describeSizeLimit() {
  const source = hasCounts && !mechanisms.size ? "frequencies in the data" : "estimates from simulated cases";
  const advice = [
    " Use ",
    createElement("code", {}, "bnspark query"),
    `. The bars are ${source} and do not follow evidence.`,
  ];
  return ["This network has too many parameters for what-if in the page.", advice];
}

function describeEvidenceProbability(logProbability) {
  if (logProbability > Math.log(0.001))
    return `The network expects ${formatPercent(Math.exp(logProbability))} of cases to be like this.`;
  if (logProbability < Math.log(1e-9))
    return "Fewer than 1 in a billion cases are like this, by the network's estimate.";
  return `About 1 in ${formatInteger(Number(Math.exp(-logProbability).toPrecision(2)))} cases is like this, by the network's estimate.`;
}

function describeEvidence() {
  const { status, beliefs, logProbability } = pageState.answer;
  if (status === "unavailable") return describeSizeLimit();
  if (!pageState.evidence.size)
    return "Click a state to assume it. The bars are the network's estimates, not counts of rows.";
  if (status === "pending" || (status === "refining" && !beliefs)) return "Sampling…";
  if (status === "sampled" && !beliefs)
    return "Sampling found no case with this evidence: it is impossible, or extremely rare. Remove some of it.";
  if (!beliefs) return "This evidence is impossible: the network gives it probability zero. Remove some of it.";
  if (pageState.comparison)
    return "The bars estimate an intervention's effect, and are right only if the arcs are causes.";
  if (logProbability === null) return "Cases like this are rare.";
  const hasValue = pageState.evidence.values().some(({ value }) => value !== undefined);
  return describeEvidenceProbability(logProbability) + (hasValue ? " A value counts as its bin." : "");
}

function describeAccuracy() {
  const answers = [pageState.answer, pageState.comparison].filter((answer) => answer?.margins);
  if (!answers.length) return null;
  const maxMargin = Math.max(...answers.map((answer) => answer.maxMargin));
  const targetMargin = Math.max(...answers.flatMap(({ margins }) => [...(margins[report.target] ?? [])]));
  const isTargetCloser = !pageState.evidence.has(report.target) && targetMargin > 0 && targetMargin < maxMargin / 2;
  const remark = isTargetCloser ? ` (the target ±${formatPoints(targetMargin)})` : "";
  const accuracy = `Approximate, by sampling: within ±${formatPoints(maxMargin)}${remark}`;
  return answers.some(({ status }) => status === "refining") ? `${accuracy}, refining…` : `${accuracy}.`;
}

export function describeObservation([variable, observation]) {
  const comparisons = listComparisons(variable, observation).map(([operator, value], index) => [
    `${index ? "," : ""} ${observation.isIntervention ? "is set to" : (OPERATOR_SYMBOLS[operator] ?? operator)} `,
    createElement("b", {}, renderUserText(String(value))),
  ]);
  return createElement("span", {}, renderUserText(names[variable]), comparisons);
}

// A range cannot be set, so it has no switch between observation and intervention.
function renderChip([variable, observation]) {
  const text = describeObservation([variable, observation]);
  const attributes = { "aria-label": `Remove ${text.textContent}`, onclick: () => setObservation(variable, null) };
  const switchAttributes = {
    "aria-label": `Intervene on ${names[variable]}`,
    "aria-pressed": Boolean(observation.isIntervention),
    "data-variable": variable,
    title: "Set this state by intervention instead of observing it. Its causes then stay as they are.",
    onclick: () => setObservation(variable, { ...observation, isIntervention: !observation.isIntervention }),
  };
  return createElement(
    "span.chip-group",
    {},
    !observation.interval && createElement("button.intervene", switchAttributes, "do"),
    createElement("button.chip", attributes, text, "×"),
  );
}

function drawChips(chips, title) {
  const focused = chips.contains(document.activeElement) && document.activeElement;
  const clearButton = createElement("button.plain", { onclick: () => setEvidence(new Map()) }, "Clear");
  setChildren(chips, [...pageState.evidence].map(renderChip), pageState.evidence.size > 0 && clearButton);
  if (focused) (chips.querySelector(`[data-variable="${focused.dataset.variable}"]`) ?? title).focus();
}

// Keeps equal content, since replacing it would repeat an announcement or drop a click.
function updateNote(node, content) {
  const replacement = createElement("span", {}, content);
  if (replacement.textContent !== node.textContent) setChildren(node, replacement.textContent && replacement);
}

export function initializeEvidence() {
  getElement("evidence").hidden = Boolean(report.eventLog);
  const [chips, status] = [createElement("span.chips"), createElement("span", { role: "status" })];
  // These change with each refinement, so they are outside the live region.
  const notes = ["row-support", "observed-rate", "intervention-note", "accuracy"].map((name) =>
    createElement(`span.${name}`),
  );
  const [support, observedRate, interventionNote, accuracy] = notes;
  const [title, command] = [createElement("b", { tabindex: -1 }, "What if"), createElement("div.query-command")];
  const strip = setChildren(
    getElement("evidence"),
    title,
    chips,
    createElement("div.answer-notes", {}, status, notes),
    command,
  );
  const drawAnswer = () => {
    const { evidence, selection, answer } = pageState;
    updateNote(status, describeEvidence());
    updateNote(observedRate, describeObservedRate());
    updateNote(support, describeRowSupport(observedRate.textContent !== ""));
    updateNote(interventionNote, describeInterventions());
    updateNote(accuracy, describeAccuracy());
    const isUnreliable = answer.status === "sampled" && answer.maxMargin > MAX_RELIABLE_MARGIN;
    const needsCommand = answer.status === "unavailable" || isUnreliable;
    const queried = [...selection, report.target ?? 0, ...variables].find((variable) => !evidence.has(variable));
    setChildren(command, needsCommand && evidence.size > 0 && renderQueryCommand(queried ?? 0));
    const isImpossible = !answer.beliefs && answer.status !== "refining";
    strip.classList.toggle("warning", needsCommand || isImpossible || strip.querySelector(".caution") !== null);
  };
  addListener("evidence", () => holdCardPositions(() => drawChips(chips, title)));
  for (const topic of ["beliefs", "selection", "watched"]) addListener(topic, () => holdCardPositions(drawAnswer));
  drawAnswer();
}
