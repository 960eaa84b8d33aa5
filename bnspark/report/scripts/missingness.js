// How often a variable's value is missing, and what that depends on.

import { renderVariableLink } from "./cards.js";
import { buildLabelColumn, buildPercentColumn } from "./columns.js";
import { createElement, joinNodes, renderMutedText } from "./dom.js";
import { formatCount, formatPercent } from "./format.js";
import { mechanisms, names, states } from "./model.js";
import { renderTable } from "./tables.js";

const INDICATOR_STATES = ["present", "missing"];

function describeDependencies({ parents, indicatorParents }) {
  const dependencies = [
    ...parents.map(renderVariableLink),
    ...indicatorParents.map((parent) =>
      createElement("span", {}, "whether ", renderVariableLink(parent), " is missing"),
    ),
  ];
  return dependencies.length
    ? ["depends on ", ...joinNodes(dependencies.slice(0, -1)), dependencies.length > 1 && " and ", dependencies.at(-1)]
    : [];
}

// A mechanism without parents is still related to another column if that column's mechanism depends on it.
function describeMechanism(mechanism) {
  const dependencies = describeDependencies(mechanism);
  if (dependencies.length) return dependencies;
  const dependents = [...mechanisms.values()].filter((other) => other.indicatorParents.includes(mechanism.variable));
  if (!dependents.length) return ["is unrelated to the other columns"];
  return ["is related to that of ", ...joinNodes(dependents.map(({ variable }) => renderVariableLink(variable)))];
}

// `rates` is in row-major order, with an axis for each parent and then for each indicator parent.
function renderRateTable({ variable, parents, indicatorParents, rates }) {
  const axes = [
    ...parents.map((parent) => [parent, states[parent]]),
    ...indicatorParents.map((parent) => [parent, INDICATOR_STATES]),
  ];
  const columns = axes.map(([parent, labels], axis) => {
    const stride = axes.slice(axis + 1).reduce((product, [, others]) => product * others.length, 1);
    return buildLabelColumn(names[parent], labels, (row) => Math.floor(row / stride) % labels.length);
  });
  const rateColumn = buildPercentColumn("Missing", (row) => rates[row]);
  return createElement(
    "div.missing-rates",
    {},
    renderTable(`${names[variable]} missing rates`, [...rates.keys()], [...columns, rateColumn], { pageSize: 12 }),
  );
}

export function renderMissingnessSection(variable) {
  const mechanism = mechanisms.get(variable);
  if (!mechanism) return null;
  return [
    createElement("h3", {}, "Missing values"),
    createElement(
      "p",
      {},
      `Missing in ${formatCount(mechanism.count, "row")} (${formatPercent(mechanism.fraction)}). Its missingness `,
      describeMechanism(mechanism),
      ".",
    ),
    mechanism.rates && renderRateTable(mechanism),
  ];
}

export function renderMissingnessList() {
  if (!mechanisms.size) return null;
  const sorted = [...mechanisms.values()].sort((a, b) => b.fraction - a.fraction);
  return [
    createElement("h2", {}, `${formatCount(sorted.length, "column")} with unknown values`),
    renderMutedText("No row was dropped. Where missingness depends on other columns, predictions use it as evidence."),
    createElement(
      "div",
      { id: "missingness" },
      renderTable("missing values", sorted, [
        { title: "Column", cell: ({ variable }) => renderVariableLink(variable) },
        buildPercentColumn("Missing", ({ fraction }) => fraction),
        { title: "Its missingness", className: "long-text", cell: describeMechanism },
      ]),
    ),
  ];
}
