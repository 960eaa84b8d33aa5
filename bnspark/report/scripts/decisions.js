// The decisions and the utilities of an influence diagram. The page lists them, and does not solve the diagram.

import { renderVariableLink } from "./cards.js";
import { buildLabelColumn, buildNumberColumn } from "./columns.js";
import { createElement, joinNodes, renderDisclosure, renderMutedText, renderUserText } from "./dom.js";
import { renderCommand } from "./downloads.js";
import { formatNumber } from "./format.js";
import { cardinalities, countCells, names, report, states } from "./model.js";
import { renderTable } from "./tables.js";

const decisions = new Map(report.diagram?.decisions);

export const isDecision = (variable) => decisions.has(variable);

function describeInformation(decision) {
  const observed = decisions.get(decision).map(renderVariableLink);
  return observed.length ? ["It is made knowing ", joinNodes(observed), "."] : "It is made without observations.";
}

export const renderDecisionNote = (variable) =>
  isDecision(variable) &&
  renderMutedText(
    "A decision. ",
    describeInformation(variable),
    " The bars take its options as equally likely until you choose one.",
  );

function renderUtilityTable({ name, parents: scope, values }) {
  if (!values) return renderMutedText("It exceeds the size limit of the page.");
  const columns = scope.map((parent, axis) => {
    const stride = countCells(scope.slice(axis + 1));
    return buildLabelColumn(names[parent], states[parent], (cell) => Math.floor(cell / stride) % cardinalities[parent]);
  });
  const utilityColumn = buildNumberColumn("Utility", (cell) => values[cell], formatNumber);
  return createElement(
    "div.probabilities",
    {},
    renderTable(name, [...values.keys()], [...columns, utilityColumn], { pageSize: 12 }),
  );
}

export function renderDiagramOverview() {
  if (!report.diagram) return null;
  const renderDecision = (variable) =>
    createElement("p", {}, renderVariableLink(variable), ". ", describeInformation(variable));
  const renderUtility = (utility) => renderDisclosure(renderUserText(utility.name), () => renderUtilityTable(utility));
  return createElement(
    "section",
    { id: "diagram" },
    createElement("h3", {}, "Decisions"),
    [...decisions.keys()].map(renderDecision),
    renderMutedText("The page does not choose among the options. This command finds the best policy:"),
    renderCommand("bnspark decide MODEL"),
    createElement("h3", {}, "Utilities"),
    report.diagram.utilities.map(renderUtility),
  );
}
