// The metrics on held-out rows.

import { buildNumberColumn } from "./columns.js";
import { createElement, renderMutedText, renderUserText } from "./dom.js";
import { formatCount, formatInteger, formatNumber, formatPercent, formatRoundedPercent } from "./format.js";
import { renderHoldoutCurves } from "./holdout-curves.js";
import { report, states, sumValues } from "./model.js";
import { buildShadedColumn } from "./table-panel.js";
import { renderTable } from "./tables.js";

const MAX_MATRIX_STATES = 20;
const { target, holdout } = report;

function renderConfusionTable() {
  const cells = holdout.confusion;
  if (states[target].length > MAX_MATRIX_STATES) {
    const buildClassColumn = (title, index) => ({ title, cell: (cell) => renderUserText(cell[index]) });
    const columns = [
      buildClassColumn("Actual", 0),
      buildClassColumn("Predicted", 1),
      buildNumberColumn("Rows", (cell) => cell[2]),
    ];
    return renderTable("confusion matrix", cells, columns, { pageSize: 20 });
  }
  const getCount = (actual, predicted) => cells.find(([a, p]) => a === actual && p === predicted)?.[2] ?? 0;
  const getTotal = (actual) => sumValues(states[target].map((predicted) => getCount(actual, predicted)));
  const buildPredictedColumn = (predicted) => {
    const getCellCount = (actual) => getCount(actual, predicted);
    return buildShadedColumn(predicted, (actual) => getCellCount(actual) / getTotal(actual), getCellCount);
  };
  const groupHeader = createElement(
    "tr.groups",
    {},
    createElement("td"),
    createElement("th", { colspan: states[target].length }, "Predicted"),
  );
  return renderTable(
    "confusion matrix",
    states[target],
    [{ title: "Actual", cell: renderUserText }, ...states[target].map(buildPredictedColumn)],
    { groupHeader },
  );
}

const renderTile = (title, value, remark) =>
  createElement(
    "div.tile",
    {},
    createElement("p", {}, title),
    createElement("p.headline", {}, value),
    renderMutedText(remark),
  );

function describeTrainingOverlap() {
  const qualifier = holdout.rows_also_in_training_exact === false ? "about " : "";
  return `Held-out rows that also occur in training: ${qualifier}${formatInteger(holdout.rows_also_in_training)}.`;
}

function renderRegressionTiles() {
  const level = holdout.interval_level ? `${formatRoundedPercent(holdout.interval_level)} ` : "";
  const compare = (name) =>
    holdout.base_rate?.[name]
      ? `Always saying the mean gets ${formatNumber(holdout.base_rate[name])}.`
      : "Less is better.";
  return [
    renderTile("RMSE", formatNumber(holdout.rmse), `Root mean squared error. ${compare("rmse")}`),
    renderTile("MAE", formatNumber(holdout.mae), `Mean absolute error. ${compare("mae")}`),
    renderTile("Coverage", formatPercent(holdout.coverage), `Of the values lie in their ${level}prediction interval.`),
  ];
}

export function renderHoldoutMetrics() {
  const baseline = holdout.base_rate;
  const likelihoodRemark = report.eventLog
    ? `Nats per event. Without arcs it is ${formatNumber(holdout.baseline_log_likelihood)}. More is better.`
    : "Nats per row. Nearer to zero is better.";
  const hasPredictions = Boolean(baseline) && target !== null && holdout.rmse === null;
  return [
    createElement("h2", {}, `Evaluated on ${formatCount(holdout.rows, "held-out row")}`),
    createElement(
      "div.tiles",
      {},
      holdout.rmse !== null && renderRegressionTiles(),
      hasPredictions && [
        renderTile("Accuracy", formatPercent(holdout.accuracy), [
          "Always saying “",
          renderUserText(baseline.prediction),
          `” gets ${formatPercent(baseline.accuracy)}.`,
        ]),
        holdout.auc !== null && renderTile("AUC", holdout.auc.toFixed(3), "Guessing gets 0.5, and 1 is perfect."),
        renderTile(
          "Log-loss",
          formatNumber(holdout.log_loss),
          `The base rates get ${formatNumber(baseline.log_loss)}. Less is better.`,
        ),
      ],
      renderTile("Log-likelihood", formatNumber(holdout.log_likelihood), likelihoodRemark),
    ),
    holdout.group_column &&
      renderMutedText(["Entire groups of “", renderUserText(holdout.group_column), "” were held out."]),
    holdout.rows_also_in_training !== null && renderMutedText(describeTrainingOverlap()),
    holdout.impossible_rows > 0 &&
      renderMutedText(`Rows with probability zero: ${formatInteger(holdout.impossible_rows)}.`),
    holdout.unknown_target_rows > 0 &&
      renderMutedText(`Rows with a target value not seen in training: ${formatInteger(holdout.unknown_target_rows)}.`),
    hasPredictions && [
      createElement("h3", {}, "Confusion matrix"),
      createElement("div.effect.probabilities", {}, renderConfusionTable()),
    ],
    hasPredictions && renderHoldoutCurves(),
  ];
}
