// What the page shows of an event log: its event types, and the delays of the arcs between them.
// An event type is an index, like a variable. A log has no states, so there is no what-if.

import { renderArcLink, renderVariableLink } from "./cards.js";
import { buildNumberColumn, buildPercentColumn } from "./columns.js";
import { createElement, renderDescriptionList, renderMeter, renderMutedText, renderUserText } from "./dom.js";
import { formatCount, formatInteger, formatNumber, formatPercent, formatRoundedPercent } from "./format.js";
import { arcs, incomingArcs, names, outgoingArcs, report, sumValues, variables } from "./model.js";
import { renderRanking, renderTabLink } from "./panel.js";
import { renderTable } from "./tables.js";

const MAX_LISTED_ROOTS = 6;

const getEventCount = (type) => report.eventLog.counts[type];
const getRootFraction = (type) => report.eventLog.rootFractions[type];
const getRepeatFraction = (type) => report.eventLog.repeatFractions[type];
const getTriggeredFraction = (type) => Math.max(1 - getRootFraction(type) - getRepeatFraction(type), 0);

// The events of other types that this type triggers directly.
const countTriggeredEvents = (type) =>
  sumValues(outgoingArcs[type].map((arc) => arc.attributedFraction * getEventCount(arc.target)));

// Delays between timestamps name their own unit.
export const describeDelayUnit = () =>
  report.eventLog.unitColumn ? `, in the unit of ${report.eventLog.unitColumn}` : "";

export function renderEventCardBody(type) {
  const renderRow = (label, value, fraction) =>
    createElement(
      "div.figure-row",
      {},
      createElement("i.bar", { style: { width: `${100 * fraction}%` } }),
      createElement("span.label", {}, label),
      createElement("span.value", {}, value),
    );
  return createElement(
    "div.event-figures",
    { title: "Its events, and the fraction of them that no earlier event triggers" },
    renderRow("events", formatInteger(getEventCount(type)), 0),
    renderRow("no trigger", formatRoundedPercent(getRootFraction(type)), getRootFraction(type)),
  );
}

export function renderRootTypes() {
  const countRootEffects = (type) => countTriggeredEvents(type) * getRootFraction(type);
  const roots = variables
    .filter((type) => countRootEffects(type) >= 0.5)
    .sort((a, b) => countRootEffects(b) - countRootEffects(a));
  const renderRow = (type) => [
    renderVariableLink(type),
    renderMeter(countRootEffects(type) / countRootEffects(roots[0]), formatInteger(countRootEffects(type))),
  ];
  return (
    roots.length > 0 && [
      createElement("h3", {}, "Where cascades start"),
      renderMutedText("For each type, how many other events its untriggered events set off directly."),
      renderRanking(roots.slice(0, MAX_LISTED_ROOTS), renderRow),
      renderTabLink("columns", "All event types"),
    ]
  );
}

const delayColumn = {
  title: "Delay",
  className: "number",
  number: (arc) => arc.delays[1],
  cell: (arc) => arc.delayLabels[1],
};

function renderTriggerTable(title, type, links, endpoint, figureColumn) {
  const typeColumn = { title: "Event type", cell: (arc) => renderVariableLink(arc[endpoint]) };
  const table = renderTable(`${names[type]} ${title}`, links, [typeColumn, delayColumn, figureColumn], {
    pageSize: 12,
  });
  return [
    createElement("h3", {}, title),
    links.length ? createElement("div.probabilities", {}, table) : renderMutedText("No other type."),
  ];
}

const buildAttributedColumn = (title) => buildPercentColumn(title, (arc) => arc.attributedFraction);
const buildBranchingColumn = () => buildNumberColumn("Per event", (arc) => arc.branchingRatio, formatNumber);

export function renderEventTypePanel(type) {
  const renderFraction = (fraction) => renderMeter(fraction, formatPercent(fraction));
  return [
    createElement("p.overline", {}, "Event type"),
    createElement("h2", {}, renderUserText(names[type])),
    renderMutedText(`The estimated origin of its ${formatCount(getEventCount(type), "event")}:`),
    renderDescriptionList([
      ["No trigger", renderFraction(getRootFraction(type))],
      ["The same type", renderFraction(getRepeatFraction(type))],
      ["Other types", renderFraction(getTriggeredFraction(type))],
    ]),
    renderTriggerTable("Triggered by", type, incomingArcs[type], "source", buildAttributedColumn("Explains")),
    renderTriggerTable("Triggers", type, outgoingArcs[type], "target", buildBranchingColumn()),
    renderMutedText(
      `The delay is the median${describeDelayUnit()}. Per event is how many events of the other type one event triggers, on average.`,
    ),
  ];
}

export function renderDelaySection(arc) {
  const [lower, median, upper] = arc.delayLabels;
  if (!median) return renderMutedText("This arc explains no event, so it has no delay.");
  const [source, target] = [arc.source, arc.target].map((type) => () => renderUserText(names[type]));
  const reverse = arcs.find((other) => other.source === arc.target && other.target === arc.source);
  return [
    createElement("h3", {}, "Delay"),
    createElement("p.headline", {}, median),
    renderMutedText(`The median${describeDelayUnit()}. Nine in ten delays are from ${lower} to ${upper}.`),
    createElement(
      "p",
      {},
      ["One ", source(), ` triggers ${formatNumber(arc.branchingRatio)} events of `, target(), " on average. "],
      `That explains ${formatPercent(arc.attributedFraction)} of them`,
      arc.relatedFraction > 0
        ? `, and ${formatPercent(arc.relatedFraction)} of these have their trigger on a related entity.`
        : ".",
    ),
    reverse && createElement("p", {}, "The reverse is also an arc: ", renderArcLink(reverse), "."),
  ];
}

export const buildTriggerColumns = () => [
  delayColumn,
  buildBranchingColumn(),
  buildAttributedColumn("Explains of the target"),
];

export const renderEventTypeList = () => [
  createElement("h2", {}, formatCount(names.length, "event type")),
  renderMutedText(
    "The fractions are the estimated origin of each type's events. An event without a trigger is a root.",
  ),
  renderTable("event types", variables, [
    { title: "Event type", cell: renderVariableLink },
    buildNumberColumn("Events", getEventCount),
    buildPercentColumn("No trigger", getRootFraction),
    buildPercentColumn("The same type", getRepeatFraction),
    buildPercentColumn("Other types", getTriggeredFraction),
    buildNumberColumn("Events that it triggers", countTriggeredEvents),
  ]),
];
