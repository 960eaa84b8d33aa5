// The panel for two variables: the arc between them, or the reason that there is none.

import { renderPosteriorSection } from "./arc-posterior.js";
import { renderVariableLink } from "./cards.js";
import {
  createElement,
  joinNodes,
  renderDescriptionList,
  renderMeter,
  renderMutedText,
  renderUserText,
} from "./dom.js";
import { renderDelaySection } from "./event-log.js";
import { formatCount, formatInteger, formatNumber, formatRoundedPercent } from "./format.js";
import {
  arcs,
  arcsByStrength,
  connectsPair,
  findAncestors,
  getLag,
  getSeparation,
  incomingArcs,
  names,
  outgoingArcs,
  parents,
  report,
} from "./model.js";
import { renderPairCheck } from "./model-check.js";
import { hasTargetRates, renderTargetRates } from "./target-rates.js";
import { renderLagSection } from "./time.js";

export const computeStrengthPerRow = (arc) => arc.strength / report.run.rows;

const renderVariableLinks = (set) => joinNodes(set.map(renderVariableLink));

function renderBootstrapSection({ source, target, confidence }) {
  const [link, forward, backward] = confidence.map((fraction) => renderMeter(fraction, formatRoundedPercent(fraction)));
  const renderDirection = (from, to) => [renderUserText(names[from]), " → ", renderUserText(names[to])];
  return [
    createElement("h3", {}, "Bootstrap confidence"),
    renderMutedText("The fraction of networks, learned again from resampled rows, that have the link."),
    renderDescriptionList([
      ["Either direction", link],
      [renderDirection(source, target), forward],
      [renderDirection(target, source), backward],
    ]),
  ];
}

function renderStrengthSection(arc) {
  const explanation =
    arc.strength > 0
      ? "Without this arc, the network would need that many more bits to describe the data."
      : "This arc worsens the score. It is present because the settings require it.";
  return [
    createElement("h3", {}, "Strength"),
    createElement("p.headline", {}, `${formatNumber(arc.strength)} bits`),
    renderMutedText(explanation),
    renderDescriptionList([
      report.run?.rows && ["Per row", `${formatNumber(computeStrengthPerRow(arc))} bits`],
      ["Rank", `${formatInteger(arcsByStrength.indexOf(arc) + 1)} of ${formatCount(arcs.length, "arc")}`],
    ]),
  ];
}

// The target's rate by the other variable, if one of the two is the target.
export function renderPairRates(x, y) {
  const driver = x === report.target ? y : x;
  if (![x, y].includes(report.target) || !hasTargetRates(driver)) return null;
  const title = [renderUserText(names[report.target]), " by ", renderUserText(names[driver])];
  return [createElement("h3", {}, title), renderTargetRates(driver, true)];
}

const renderPairComparison = (x, y) => [
  renderPosteriorSection(x, y),
  renderPairCheck(x, y),
  createElement("div", { id: "pair-rates" }, renderPairRates(x, y)),
];

function renderArcPanel(arc) {
  const subject = report.run ? "The data cannot" : "Probabilities alone cannot";
  let direction = arc.compelled
    ? "Every equivalent network that the settings allow points it this way. That alone does not make it a cause."
    : `${subject} tell the direction: a network with this arc reversed fits exactly as well.`;
  if (getLag(arc.source) > getLag(arc.target) || (report.eventLog && arc.compelled))
    direction = "It points forward in time. That alone does not make it a cause.";
  const missingStrength = getLag(arc.target)
    ? "This arc is in the initial network, which describes the earlier steps. It has no strength."
    : "This arc was not learned from data, so it has no strength.";
  return [
    createElement("p.overline", {}, "Arc"),
    createElement(
      "h2",
      {},
      renderVariableLink(arc.source),
      arc.compelled ? " → " : " — ",
      renderVariableLink(arc.target),
    ),
    report.eventLog && renderDelaySection(arc),
    arc.strength === null ? renderMutedText(missingStrength) : renderStrengthSection(arc),
    renderLagSection(arc),
    createElement("h3", {}, "Direction"),
    createElement("p", {}, direction),
    arc.confidence && renderBootstrapSection(arc),
    renderPairComparison(arc.source, arc.target),
  ];
}

function renderTestStatistics([information, statistic, degreesOfFreedom, pValue]) {
  return renderDescriptionList([
    ["Conditional mutual information", `${formatNumber(information)} bits per row`],
    ["G²", `${formatNumber(statistic)} on ${formatCount(degreesOfFreedom, "degree")} of freedom`],
    ["p-value", formatNumber(pValue)],
  ]);
}

function renderSeparation(separation) {
  if (!separation) {
    const reason = report.run.givenStructure
      ? "The graph was given, so nothing was tested."
      : "No test separated them. An arc did not improve the score, or the settings ruled it out.";
    return createElement("p", {}, reason);
  }
  const { set, test } = separation;
  let finding = "A test separated them. Its separating set exceeds the size limit of the page.";
  if (set?.length)
    finding = ["Separated by ", renderVariableLinks(set), ". With that known, a test found no relation left."];
  else if (set)
    finding = "A test found no relation between them, with nothing else known: the separating set is empty.";
  return [
    createElement("p", {}, finding),
    test ? renderTestStatistics(test) : renderMutedText("The test is in independences.parquet."),
  ];
}

// Local Markov property: a variable's parents d-separate it from its non-descendants.
function describeDSeparation(x, y) {
  const [xAncestors, yAncestors] = [findAncestors(x), findAncestors(y)];
  if (![...xAncestors].some((ancestor) => yAncestors.has(ancestor)))
    return "They are independent as long as nothing else is known.";
  const sets = [!yAncestors.has(x) && parents[x], !xAncestors.has(y) && parents[y]].filter(Boolean);
  const [set] = sets.sort((a, b) => a.length - b.length);
  return [
    "They are related only through others. Given just ",
    renderVariableLinks(set),
    ", neither says more about the other.",
  ];
}

export function renderPairPanel(x, y) {
  // An event log can have both directions.
  const arc = outgoingArcs[x].find(({ target }) => target === y) ?? incomingArcs[x].find(({ source }) => source === y);
  if (arc) return renderArcPanel(arc);
  const absent = report.absentLinks.find((link) => connectsPair(link, x, y));
  const separation = getSeparation(x, y);
  return [
    createElement("p.overline", {}, "No arc between"),
    createElement("h2", {}, renderVariableLink(x), " and ", renderVariableLink(y)),
    report.eventLog
      ? createElement("p", {}, "Neither was found to trigger the other directly.")
      : [
          (separation || report.run) && [createElement("h3", {}, "In the data"), renderSeparation(separation)],
          createElement("h3", {}, "In the network"),
          createElement("p", {}, describeDSeparation(x, y)),
        ],
    absent && renderBootstrapSection(absent),
    renderPairComparison(x, y),
  ];
}
