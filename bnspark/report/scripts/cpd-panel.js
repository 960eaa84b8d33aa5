// A variable's CPD, in the form that suits its kind.

import { renderAdditiveCpd } from "./additive-panel.js";
import { buildNumberColumn } from "./columns.js";
import { applyLink, getLeafValues, structuredCpds } from "./cpds.js";
import { createElement, joinNodes, renderMutedText, renderUserText } from "./dom.js";
import { capitalizeText, formatCount, formatNumber, formatPercent, formatValue } from "./format.js";
import { renderGaussianCpd } from "./gaussian-panel.js";
import { cardinalities, getArray, names, report, states } from "./model.js";
import { computeMoments, getValueDistribution, isContinuous } from "./numbers.js";
import { estimateCoverage, listRules, MAX_RULES, renderRule } from "./rules.js";
import { buildRowCountColumn, buildShadedColumn, MIN_RELIABLE_ROWS, renderTableWithNotes } from "./table-panel.js";
import { renderTable } from "./tables.js";

const MAX_STATE_COLUMNS = 2;
const LIKELY_STATE_COUNT = 3;

function computeLeafDistribution(variable, leaf) {
  const [cpd, distribution] = [structuredCpds[variable], new Float64Array(cardinalities[variable])];
  applyLink(cpd, getLeafValues(cpd, leaf), distribution);
  return distribution;
}

function renderLikelyStates(variable, distribution) {
  const ranked = [...distribution.keys()].sort((a, b) => distribution[b] - distribution[a]);
  const renderState = (state) =>
    createElement("div", {}, renderUserText(states[variable][state]), ` ${formatPercent(distribution[state])} `);
  return ranked
    .slice(0, LIKELY_STATE_COUNT)
    .filter((state) => distribution[state] > 0)
    .map(renderState);
}

// The columns that show the distribution at an item's `leaf`: all of it, or a summary if there is no room.
function buildDistributionColumns(variable, isEnlarged) {
  const getDistribution = ({ leaf }) => computeLeafDistribution(variable, leaf);
  if (isContinuous(variable) && !isEnlarged) {
    const getMoments = (item) => computeMoments(variable, getValueDistribution(variable, getDistribution(item)));
    const cell = (item) => {
      const { mean, deviation } = getMoments(item);
      return [
        formatValue(mean, deviation),
        createElement("span.annotation", {}, ` ± ${formatValue(deviation, deviation)}`),
      ];
    };
    const detail = buildNumberColumn("Deviation", (item) => getMoments(item).deviation, formatNumber);
    const number = (item) => getMoments(item).mean;
    return [{ title: "Mean ± deviation", name: "Mean", className: "number", number, cell, details: [detail] }];
  }
  if (cardinalities[variable] > MAX_STATE_COLUMNS && !isEnlarged)
    return [
      {
        title: "Most likely",
        className: "number",
        cell: (item) => renderLikelyStates(variable, getDistribution(item)),
      },
    ];
  return states[variable].map((label, state) => buildShadedColumn(label, (item) => getDistribution(item)[state]));
}

function renderTreeCpd(variable, isEnlarged) {
  const [cpd, rowCounts] = [structuredCpds[variable], getArray(variable, "leaf_rows")];
  const rules = listRules(cpd, cpd.terms[0]);
  const leaves = Array.from(
    Map.groupBy(rules, (rule) => rule.leaf),
    ([leaf, paths]) => ({ leaf, paths }),
  );
  const getSize = ({ leaf, paths }) => rowCounts?.[leaf] ?? estimateCoverage(paths[0]);
  const isSparse = ({ leaf }) => rowCounts?.[leaf] < MIN_RELIABLE_ROWS;
  const columns = [
    { title: "If", className: "rule", cell: ({ paths }) => joinNodes(paths.map(renderRule), ", or ") },
    ...buildDistributionColumns(variable, isEnlarged),
    rowCounts && buildRowCountColumn(({ leaf }) => rowCounts[leaf]),
  ];
  leaves.sort((a, b) => getSize(b) - getSize(a));
  return [
    renderMutedText(`${formatCount(leaves.length, "rule")}, most frequent first. Exactly one applies to each case.`),
    createElement(
      "div.probabilities.rules",
      {},
      renderTable(`${names[variable]} rules`, leaves, columns, { pageSize: 12 }),
    ),
    leaves.some(isSparse) && renderMutedText(`* Fewer than ${MIN_RELIABLE_ROWS} rows, so this rule is unreliable.`),
    rules.length === MAX_RULES && renderMutedText("The tree has further rules."),
  ];
}

// A term without parents is the leak. A state that always produces the least severe outcome is no cause.
function renderNoisyMaxCpd(variable, isEnlarged) {
  const cpd = structuredCpds[variable];
  const isCause = ({ leaf, conditions }) =>
    !conditions.size || getLeafValues(cpd, leaf).some((value) => value < -1e-12);
  const causes = cpd.terms.flatMap((term) => listRules(cpd, term)).filter(isCause);
  const renderCause = (rule) => (rule.conditions.size ? renderRule(rule) : "Leak: causes outside the network");
  const columns = [
    { title: "Cause", className: "rule", cell: renderCause },
    ...buildDistributionColumns(variable, isEnlarged),
  ];
  return [
    renderMutedText(
      "Each cause acts independently, and the most severe outcome prevails. A line has the link probabilities: what " +
        "that cause would produce alone. States that are not listed have no effect.",
    ),
    createElement(
      "div.probabilities.rules",
      {},
      renderTable(`${names[variable]} causes`, causes, columns, { pageSize: 20 }),
    ),
  ];
}

// Returns the title of the variable's CPD, and the function that renders it.
function chooseCpdView(variable) {
  const { kind, link, equation } = report.cpds[variable];
  if (!link) return ["Probability table", renderTableWithNotes];
  const [title, render] = {
    identity: ["Decision tree", renderTreeCpd],
    softmax: ["Additive model", renderAdditiveCpd],
    cumulative: [cardinalities[variable] > 2 ? "Noisy-MAX" : "Noisy-OR", renderNoisyMaxCpd],
    normal: equation ? ["Gaussian model", renderGaussianCpd] : [capitalizeText(kind), () => null],
  }[link];
  return [title, structuredCpds[variable] ? render : () => renderMutedText("It exceeds the size limit of the page.")];
}

export const getCpdTitle = (variable) => chooseCpdView(variable)[0];

function openCpdDialog(variable) {
  const [title, render] = chooseCpdView(variable);
  const closeButton = createElement(
    "button.plain.close",
    { "aria-label": "Close", onclick: () => dialog.close() },
    "×",
  );
  const caption = createElement("h2.caption", {}, `${title} of `, renderUserText(names[variable]));
  const dialog = createElement(
    "dialog",
    { onclose: () => dialog.remove() },
    closeButton,
    caption,
    render(variable, true),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function renderCpdSection(variable) {
  const [title, render] = chooseCpdView(variable);
  const enlargeButton = createElement("button.plain", { onclick: () => openCpdDialog(variable) }, "Enlarge");
  const header = createElement("div.section-header", {}, createElement("h3", {}, title), enlargeButton);
  return createElement("section", { id: "cpd" }, header, render(variable, false));
}
