// The Arcs and Columns tabs.

import { buildPosteriorColumn, renderPosteriorList } from "./arc-posterior.js";
import { renderArcLink, renderVariableLink } from "./cards.js";
import { buildMeterColumn, buildNumberColumn, buildPercentColumn } from "./columns.js";
import { getCpdTitle } from "./cpd-panel.js";
import { createElement, joinNodes, renderMutedText, renderUserText } from "./dom.js";
import { buildTriggerColumns, renderEventTypeList } from "./event-log.js";
import { capitalizeText, formatCount, formatInteger, formatNumber, formatRoundedPercent } from "./format.js";
import { renderMissingnessList } from "./missingness.js";
import {
  arcs,
  arcsByStrength,
  getLag,
  hasConfidence,
  hasStrengths,
  latentCount,
  names,
  report,
  states,
} from "./model.js";
import { isContinuous } from "./numbers.js";
import { computeStrengthPerRow } from "./pair-panel.js";
import { renderTable } from "./tables.js";

const MAX_LISTED_STATES = 12;
const TREATMENT_LABELS = new Map([
  ["categorical", "Categorical"],
  ["binned", "Binned"],
  ["pooled", "Infrequent values grouped"],
  ["set aside", "Ignored"],
  ["excluded", "Excluded"],
  ["weight", "Row weights"],
  ["experiment", "Intervention indicator"],
  ["latent", "Latent"],
  ["event", "Event type"],
  ["time", "Time axis"],
  ["entity", "Entity"],
  ["calendar", "Used through calendar variables"],
]);

const isCalendarSource = ({ treatment }) => treatment === "calendar";
// A file also gets the two endpoints in columns of their own.
export const buildArcColumn = (title) => ({
  title,
  cell: renderArcLink,
  details: ["source", "target"].map((end) => ({ title: capitalizeText(end), text: (arc) => names[arc[end]] })),
});
const confidenceColumn = buildPercentColumn("Confidence", ({ confidence }) => confidence?.[0], formatRoundedPercent);

export function renderArcsTab() {
  const reversibleCount = arcs.filter((arc) => !arc.compelled).length;
  const columns = [
    buildArcColumn("Arc"),
    ...(report.eventLog ? buildTriggerColumns() : []),
    report.dynamics && buildNumberColumn("Lag", (arc) => getLag(arc.source)),
    hasStrengths && buildMeterColumn("Strength, bits", (arc) => arc.strength, formatNumber, arcsByStrength[0].strength),
    hasStrengths &&
      report.run?.rows &&
      buildNumberColumn("Bits per row", computeStrengthPerRow, formatNumber, "number optional"),
    { title: "Direction", cell: (arc) => (arc.compelled ? "Compelled" : "Reversible") },
    buildPosteriorColumn(),
    hasConfidence && confidenceColumn,
    hasConfidence && buildPercentColumn("This direction", ({ confidence }) => confidence?.[1], formatRoundedPercent),
  ];
  return [
    createElement("h2", {}, formatCount(arcs.length, "arc")),
    renderMutedText(
      hasStrengths && "Strength is how many more bits it would take to describe the data without the arc. ",
      reversibleCount > 0 &&
        `For ${formatInteger(reversibleCount)} of them the direction is undetermined: a network that has it reversed fits as well.`,
    ),
    renderTable("arcs", arcsByStrength, columns),
    renderPosteriorList(),
    report.absentLinks.length > 0 && [
      createElement("h2", {}, "Links absent from the final network"),
      renderMutedText("Some bootstrap replicates have these links, and the final network does not."),
      renderTable("absent links", report.absentLinks, [buildArcColumn("Link"), confidenceColumn]),
    ],
  ];
}

function renderStateList(labels) {
  const shown = joinNodes(
    labels.slice(0, MAX_LISTED_STATES).map((label) => createElement("bdi.tag", {}, label)),
    " ",
  );
  return [shown, labels.length > MAX_LISTED_STATES && ` and ${formatInteger(labels.length - MAX_LISTED_STATES)} more`];
}

export const renderEventTypesTab = () => [
  renderEventTypeList(),
  createElement("h2", {}, "Columns"),
  renderTable("columns", report.columns, [
    { title: "Column", cell: ({ name }) => renderUserText(name) },
    { title: "Treatment", cell: ({ treatment }) => TREATMENT_LABELS.get(treatment) ?? treatment },
    { title: "Reason", className: "long-text", cell: ({ reason }) => capitalizeText(reason) },
  ]),
];

export function renderColumnsTab() {
  const variableIndices = new Map(names.map((name, variable) => [name, variable]));
  const used = report.columns.filter(({ name, lag }) => variableIndices.has(name) && !lag);
  const unused = report.columns.filter(({ name }) => !variableIndices.has(name));
  const describeTreatment = ({ name, treatment, calendar }) => {
    if (calendar) return [`${capitalizeText(calendar.part)} of `, renderUserText(calendar.source)];
    return isContinuous(variableIndices.get(name)) ? "Continuous" : (TREATMENT_LABELS.get(treatment) ?? treatment);
  };
  const treatment = { title: "Treatment", className: "short-text", cell: describeTreatment };
  const reasonColumn = { title: "Reason", className: "long-text", cell: ({ reason }) => capitalizeText(reason) };
  const calendarCount = used.filter(({ calendar }) => calendar).length;
  const usedCounts = new Intl.ListFormat("en-GB").format(
    [
      formatCount(used.length - latentCount - calendarCount, "column"),
      calendarCount && formatCount(calendarCount, "calendar variable"),
      latentCount && formatCount(latentCount, "latent variable"),
    ].filter(Boolean),
  );
  return [
    unused.length > 0 && [
      createElement(
        "h2",
        {},
        `${formatCount(unused.length, "column")} ${unused.some(isCalendarSource) ? "not in the network directly" : "not in the network"}`,
      ),
      renderTable("unused columns", unused, [
        { title: "Column", cell: ({ name }) => renderUserText(name) },
        treatment,
        reasonColumn,
      ]),
    ],
    renderMissingnessList(),
    createElement("h2", {}, report.run ? `${usedCounts} in the network` : formatCount(used.length, "variable")),
    renderTable("variables", used, [
      { title: report.run ? "Column" : "Variable", cell: ({ name }) => renderVariableLink(variableIndices.get(name)) },
      report.run && treatment,
      { title: "Distribution", className: "short-text", cell: ({ name }) => getCpdTitle(variableIndices.get(name)) },
      used.some(({ reason }) => reason) && reasonColumn,
      {
        title: "States",
        className: "long-text",
        text: ({ name }) => states[variableIndices.get(name)].join(" | "),
        cell: ({ name }) => renderStateList(states[variableIndices.get(name)]),
      },
    ]),
  ];
}
