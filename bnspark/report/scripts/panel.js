// The panel beside the graph: an overview, one variable, or a pair.

import { renderArcLink, renderStateDistribution, renderVariableLink } from "./cards.js";
import { renderCpdSection } from "./cpd-panel.js";
import { renderDecisionNote, renderDiagramOverview } from "./decisions.js";
import { getValueDistributions } from "./densities.js";
import {
  createElement,
  getElement,
  joinNodes,
  paginateItems,
  redrawWhenIdle,
  renderMeter,
  renderMutedText,
  renderUserText,
  setChildren,
} from "./dom.js";
import { renderEventTypePanel, renderRootTypes } from "./event-log.js";
import { renderQueryCommand } from "./evidence.js";
import { capitalizeText, formatInteger, formatNumber, formatPercent, formatValue } from "./format.js";
import { focusGraph } from "./graph.js";
import { renderMissingnessSection } from "./missingness.js";
import {
  arcs,
  arcsByStrength,
  getChildren,
  getColumn,
  getMarkovBlanket,
  hasStrengths,
  incomingArcs,
  isLatent,
  mechanisms,
  names,
  outgoingArcs,
  parents,
  report,
  states,
  sumValues,
  VARIABLE_NOUN,
  variables,
} from "./model.js";
import { renderModelCheck } from "./model-check.js";
import { computeMoments, isContinuous } from "./numbers.js";
import { renderPairPanel, renderPairRates } from "./pair-panel.js";
import { renderSearchBox } from "./search.js";
import { addListener, pageState, priors, selectVariables, updateState } from "./store.js";
import { renderOtherSteps } from "./time.js";
import { showBlanket } from "./toolbar.js";
import { renderValueSection } from "./value-form.js";
import { renderWatchButton } from "./watched.js";

const MAX_LISTED_ITEMS = 6;
const panel = getElement("panel");

export const renderRanking = (items, renderRow) =>
  createElement(
    "ul.ranking",
    {},
    items.map((item) => createElement("li", {}, renderRow(item))),
  );
export const renderTabLink = (tab, text) =>
  createElement("button.plain.more.hint", { onclick: () => updateState("tab", { tab }) }, text);

const renderStrengthMeter = (arc) => renderMeter(arc.strength / arcsByStrength[0].strength, formatNumber(arc.strength));

// `size` is the probability that moved, beyond the error of sampling.
function findLargestChange(variable) {
  const { beliefs, margins } = pageState.answer;
  const increases = beliefs[variable].map(
    (posterior, state) => posterior - priors[variable][state] - (margins?.[variable][state] ?? 0),
  );
  if (isContinuous(variable)) {
    const [before, after] = getValueDistributions(variable).map((pieces) => computeMoments(variable, pieces));
    const values = [before, after].map(({ mean }) => formatValue(mean, before.deviation));
    // A normal distribution that shifts by one deviation moves about 0.4 of its probability.
    const shift = (0.4 * Math.abs(after.mean - before.mean)) / before.deviation;
    return {
      variable,
      size: Math.min(shift, sumValues(increases.filter((increase) => increase > 0))),
      label: ", mean",
      values,
    };
  }
  const state = increases.indexOf(Math.max(...increases));
  const values = [priors, beliefs].map((distributions) => formatPercent(distributions[variable][state]));
  return { variable, size: increases[state], label: [" = ", renderUserText(states[variable][state])], values };
}

function renderLargestChanges() {
  const { status, beliefs } = pageState.answer;
  if (["unavailable", "pending"].includes(status) || !pageState.evidence.size || !beliefs) return null;
  const changes = variables.filter((variable) => !pageState.evidence.has(variable)).map(findLargestChange);
  const top = changes
    .filter(({ size }) => size >= 0.001)
    .sort((a, b) => b.size - a.size)
    .slice(0, MAX_LISTED_ITEMS);
  const renderRow = ({ variable, label, values: [before, after] }) => [
    createElement("span", {}, renderVariableLink(variable), label),
    createElement("span.change", {}, `${before} → `, createElement("b", {}, after)),
  ];
  return [
    createElement("h3", {}, variables.some(isContinuous) ? "What changed most" : "What became more likely"),
    top.length ? renderRanking(top, renderRow) : renderMutedText("No other probability changes."),
  ];
}

function renderTargetOverview() {
  if (!pageState.drivers) return null;
  const { ranked, entropy } = pageState.drivers;
  const top = ranked.filter(([, bits]) => bits > 0).slice(0, MAX_LISTED_ITEMS);
  const renderRow = ([variable, bits]) => [
    renderVariableLink(variable),
    renderMeter(bits / top[0][1], formatPercent(bits / entropy)),
  ];
  return [
    createElement("h3", {}, "Most informative about ", renderUserText(names[report.target])),
    top.length
      ? [renderMutedText("The fraction of its uncertainty that each removes."), renderRanking(top, renderRow)]
      : renderMutedText("No variable is informative."),
    renderTabLink("target", report.holdout ? "All drivers, and accuracy" : "All drivers"),
  ];
}

function renderGraphOverview() {
  if (!arcs.length)
    return [
      createElement("h3", {}, "No arcs"),
      createElement("p", {}, `In this network, no ${VARIABLE_NOUN} says anything about another.`),
    ];
  if (hasStrengths) {
    const top = renderRanking(arcsByStrength.slice(0, MAX_LISTED_ITEMS), (arc) => [
      renderArcLink(arc),
      renderStrengthMeter(arc),
    ]);
    return [createElement("h3", {}, "Strongest arcs, in bits"), top, renderTabLink("arcs", "All arcs")];
  }
  const getDegree = (variable) => incomingArcs[variable].length + outgoingArcs[variable].length;
  const top = [...variables].sort((a, b) => getDegree(b) - getDegree(a)).slice(0, MAX_LISTED_ITEMS);
  const renderRow = (variable) => [
    renderVariableLink(variable),
    renderMeter(getDegree(variable) / getDegree(top[0]), formatInteger(getDegree(variable))),
  ];
  return [createElement("h3", {}, "Variables with the most arcs"), renderRanking(top, renderRow)];
}

export // A note names settings in backticks.
const renderNote = (note) =>
  note.split(/`([\w="]+)`/).map((part, index) => (index % 2 ? createElement("code", {}, part) : part));

export function renderOverview() {
  return [
    createElement("h2", {}, "Overview"),
    createElement("p.muted.hint", {}, "Click a name or an arc for its details. Drag to move, scroll or pinch to zoom."),
    report.run?.cut_short &&
      createElement("p.notice", {}, "The time limit ended the search early. A better network may exist."),
    createElement("div", { id: "changes" }, renderLargestChanges()),
    createElement("div", { id: "top-drivers" }, renderTargetOverview()),
    report.eventLog && renderRootTypes(),
    renderDiagramOverview(),
    renderModelCheck(),
    renderGraphOverview(),
    report.notes.length > 0 && [
      createElement("h3", {}, "Notes"),
      createElement(
        "ul.notes",
        {},
        report.notes.map((note) => createElement("li", {}, renderNote(note))),
      ),
    ],
  ];
}

function renderArcList(title, links, endpoint) {
  if (!links.length) return null;
  const list = createElement("ul.ranking");
  const renderRow = (arc) => {
    const label = `The arc between ${names[arc.source]} and ${names[arc.target]}`;
    const attributes = { "aria-label": label, title: label, onclick: () => selectVariables(arc.source, arc.target) };
    const name = createElement(
      "span",
      {},
      renderVariableLink(arc[endpoint]),
      !arc.compelled && createElement("small", {}, " direction undetermined"),
    );
    return createElement(
      "li",
      {},
      name,
      createElement("button.link", attributes, arc.strength !== null ? renderStrengthMeter(arc) : "Details"),
    );
  };
  return [
    createElement("h4", {}, title, hasStrengths && createElement("span", {}, "strength in bits")),
    list,
    paginateItems(links, list, renderRow, 10),
  ];
}

function renderMarkovBlanket(variable) {
  const blanket = getMarkovBlanket(variable);
  if (!blanket.size) return renderMutedText("Empty: this variable is not linked to any other.");
  const direct = new Set([...parents[variable], ...getChildren(variable)]);
  const spouses = [...blanket].filter((member) => !direct.has(member));
  return [
    renderMutedText("Once these are known, nothing else says more about it."),
    renderArcList("Parents", incomingArcs[variable], "source"),
    renderArcList("Children", outgoingArcs[variable], "target"),
    spouses.length > 0 && [
      createElement("h4", {}, "Other parents of its children"),
      createElement("p", {}, joinNodes(spouses.map(renderVariableLink))),
    ],
    createElement("button.plain.more.hint", { onclick: () => showBlanket(variable) }, "Show only these in the graph"),
  ];
}

function renderVariablePanel(variable) {
  const { reason, treatment, calendar } = getColumn(variable);
  const role = variable === report.target ? "target" : "variable";
  return [
    createElement("p.overline", {}, isLatent(variable) ? `Latent ${role}` : capitalizeText(role)),
    createElement("h2", {}, renderUserText(names[variable])),
    calendar && renderMutedText(`The ${calendar.part} of the column `, renderUserText(calendar.source), "."),
    reason && treatment !== "categorical" && renderMutedText(capitalizeText(reason)),
    isContinuous(variable) ? renderValueSection(variable) : renderStateDistribution(variable),
    mechanisms.has(variable) && renderMutedText("Estimated for all rows, including those in which it is missing."),
    renderWatchButton(variable),
    isLatent(variable) &&
      renderMutedText("No column holds this variable. Click a state to see how its rows differ from the others."),
    renderDecisionNote(variable),
    renderOtherSteps(variable),
    renderMissingnessSection(variable),
    createElement("h3", {}, "Markov blanket"),
    renderMarkovBlanket(variable),
    renderCpdSection(variable),
    names.length > 1 && [
      createElement("h3.hint", {}, "How is it related to…"),
      renderSearchBox("Pick a second variable", (other) => selectVariables(variable, other), variable),
    ],
    createElement("h3", {}, "The same question as a command"),
    createElement("div", { id: "query" }, renderQueryCommand(variable)),
  ];
}

export function closePanel() {
  selectVariables();
  focusGraph();
}

function drawPanel() {
  const [x, y] = pageState.selection;
  const hadFocus = panel.contains(document.activeElement);
  if (x === undefined) setChildren(panel, renderOverview());
  else {
    const closeButton = createElement(
      "button.plain.close",
      { onclick: closePanel, "aria-label": "Back to the overview" },
      "×",
    );
    const renderSingle = report.eventLog ? renderEventTypePanel : renderVariablePanel;
    setChildren(panel, closeButton, y === undefined ? renderSingle(x) : renderPairPanel(x, y));
  }
  panel.classList.toggle("detail", x !== undefined);
  panel.scrollTop = 0;
  // On a narrow screen the panel covers the lower half, so scroll the graph into the upper half.
  if (getComputedStyle(panel).position === "fixed" && pageState.view.type !== "list")
    scrollBy(0, getElement("evidence").getBoundingClientRect().top - getElement("watched").offsetHeight);
  if (hadFocus || x !== undefined) panel.focus({ preventScroll: true });
}

export function initializePanel() {
  addListener("selection", drawPanel);
  const redrawOn = (topic, id, render) =>
    addListener(topic, () => redrawWhenIdle(getElement(id), () => setChildren(getElement(id), render())));
  redrawOn("beliefs", "changes", renderLargestChanges);
  redrawOn("evidence", "query", () => renderQueryCommand(pageState.selection[0]));
  redrawOn("drivers", "top-drivers", renderTargetOverview);
  redrawOn("drivers", "pair-rates", () => renderPairRates(...pageState.selection));
  drawPanel();
}
