// The watched variable, by default the target: its distribution without and with the evidence.

import { renderVariableLink } from "./cards.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { formatCount, formatPercent, formatValue } from "./format.js";
import { cardinalities, report, states } from "./model.js";
import { computeMoments, computeQuantile, getValueDistribution, isContinuous, roundToResolution } from "./numbers.js";
import { addListener, pageState, priors, updateState } from "./store.js";
import { narrowScreen } from "./viewport.js";

const MAX_WATCHED_ROWS = { wide: 5, narrow: 3 };

// A line is { label, format, read(beliefs, observation) }.
function listValueLines(variable) {
  const { deviation } = computeMoments(variable, getValueDistribution(variable, priors[variable]));
  const createLine = (label, compute) => ({
    label,
    format: (value) => formatValue(value, deviation),
    read: (belief, observation) => {
      const pieces = getValueDistribution(variable, belief, observation);
      return pieces.length ? compute(pieces) : NaN;
    },
  });
  const createQuantileLine = (label, level) =>
    createLine(label, (pieces) => roundToResolution(variable, computeQuantile(pieces, level)));
  return [
    createLine("Mean", (pieces) => computeMoments(variable, pieces).mean),
    createQuantileLine("Median", 0.5),
    createQuantileLine("5% quantile", 0.05),
    createQuantileLine("95% quantile", 0.95),
  ];
}

// If not all states fit, those that change most come first, and then the most probable ones.
function listStateLines(variable, maxRows) {
  const [prior, belief] = [priors[variable], pageState.answer.beliefs?.[variable] ?? priors[variable]];
  const getPriority = (state) => Math.abs(belief[state] - prior[state]) + 1e-3 * belief[state];
  const shown = [...prior.keys()].sort((a, b) => getPriority(b) - getPriority(a)).slice(0, maxRows);
  return shown
    .sort((a, b) => a - b)
    .map((state) => ({
      label: states[variable][state],
      format: formatPercent,
      read: (weights) => weights[state],
      hasBar: true,
    }));
}

// Each column is [title, beliefs, observation].
function listAnswerColumns(variable) {
  const { evidence, answer, comparison } = pageState;
  if (!evidence.size || answer.status === "unavailable") return [["Estimate", priors]];
  const observation = evidence.get(variable);
  const columns = [["Before", priors]];
  if (comparison)
    columns.push(["If observed", comparison.status === "pending" ? null : comparison.beliefs, observation]);
  return [...columns, [comparison ? "If set" : "After", answer.beliefs, observation]];
}

function renderWatchedLine(variable, { label, format, read, hasBar }, columns) {
  const values = columns.map(([, beliefs, observation]) => (beliefs ? read(beliefs[variable], observation) : NaN));
  const renderBar = (selector, fraction) => createElement(selector, { style: { width: `${100 * (fraction || 0)}%` } });
  const bars = hasBar && [renderBar("i.bar", values.at(-1)), values.length > 1 && renderBar("i.prior", values[0])];
  return createElement(
    "tr",
    {},
    createElement("td", { title: label }, bars, createElement("bdi.label", {}, label)),
    values.map((value) =>
      createElement("td.number", { "data-value": value }, createElement("span.value", {}, format(value))),
    ),
  );
}

export function renderWatchedTable(maxRows = MAX_WATCHED_ROWS.wide) {
  const variable = pageState.watched;
  if (variable === null) return null;
  const columns = listAnswerColumns(variable);
  const lines = isContinuous(variable) ? listValueLines(variable).slice(0, maxRows) : listStateLines(variable, maxRows);
  const remarks = [
    variable === report.target && "target",
    !isContinuous(variable) &&
      lines.length < cardinalities[variable] &&
      `${lines.length} of ${formatCount(cardinalities[variable], "state")}`,
  ];
  const title = [renderVariableLink(variable), " ", createElement("small", {}, remarks.filter(Boolean).join(", "))];
  const header = [createElement("th", {}, title), columns.map(([name]) => createElement("th.number", {}, name))];
  const rows = lines.map((line) => renderWatchedLine(variable, line, columns));
  return createElement(
    "table.watched",
    {},
    createElement("thead", {}, createElement("tr", {}, header)),
    createElement("tbody", {}, rows),
  );
}

export function renderWatchButton(variable) {
  if (variable === report.target || !report.hasAllCpds) return null;
  const onclick = () => {
    updateState("watched", { watched: pageState.watched === variable ? report.target : variable });
    button.ariaPressed = pageState.watched === variable;
  };
  const button = createElement(
    "button.plain.more.watch",
    { onclick, "aria-pressed": pageState.watched === variable },
    "Keep in sight",
  );
  return button;
}

export function initializeWatched() {
  const drawWatched = () => {
    const table = renderWatchedTable(MAX_WATCHED_ROWS[narrowScreen.matches ? "narrow" : "wide"]);
    setChildren(getElement("watched"), table).hidden = !table;
  };
  for (const topic of ["beliefs", "watched"]) addListener(topic, drawWatched);
  narrowScreen.addEventListener("change", drawWatched);
  drawWatched();
}
