// A variable's conditional probability table, with its counts.

import { buildLabelColumn, buildNumberColumn } from "./columns.js";
import { createElement, renderMutedText, renderUserText } from "./dom.js";
import { formatCount, formatInteger, formatPercent } from "./format.js";
import {
  cardinalities,
  countCells,
  counts,
  hasCounts,
  isFittedByEm,
  names,
  parents,
  probabilities,
  rowIndices,
  states,
  sumValues,
} from "./model.js";
import { renderTable } from "./tables.js";

export const MIN_RELIABLE_ROWS = 30;
const CELLS_PER_PAGE = 1500;
const COUNTS_NOTE = isFittedByEm
  ? "Under each probability is its expected number of rows, rounded. Only rows in which this variable or a " +
    "descendant is observed are counted, so the total can be less than the number of rows in the data."
  : "Under each probability is the number of rows behind it.";

function buildParentColumn(variable, parent, index) {
  const stride = countCells(parents[variable].slice(index + 1));
  const getState = (row) => Math.floor(rowIndices[variable][row] / stride) % cardinalities[parent];
  return buildLabelColumn(names[parent], states[parent], getState);
}

export function renderShadedCell(fraction, count) {
  const style = { backgroundColor: `rgb(var(--shade) / ${0.34 * fraction})` };
  const rows = count !== undefined && [" ", createElement("small.annotation", {}, formatInteger(count))];
  return createElement("span.cell", { style, title: fraction.toPrecision(6) }, formatPercent(fraction), rows);
}

// A column of probabilities. With `getCount`, each has its row count under it.
export const buildShadedColumn = (label, number, getCount) => ({
  title: renderUserText(label),
  className: "number shaded",
  number,
  isPercent: true,
  cell: (item) => renderShadedCell(number(item), getCount?.(item)),
  details: getCount && [buildNumberColumn(`${label} (rows)`, getCount)],
});

// The row count of a line, with a star if it is too small.
export function buildRowCountColumn(getCount) {
  const renderStar = (count) => count < MIN_RELIABLE_ROWS && createElement("span.annotation", {}, "*");
  return buildNumberColumn(isFittedByEm ? "Expected rows" : "Rows", getCount, (count) => [
    formatInteger(count),
    renderStar(count),
  ]);
}

function buildStateColumn(variable, label, state) {
  const createGetter = (cells) => cells && ((row) => cells[row * cardinalities[variable] + state]);
  return buildShadedColumn(label, createGetter(probabilities[variable]), createGetter(counts[variable]));
}

export function renderTableWithNotes(variable) {
  const cardinality = cardinalities[variable];
  const rows = [...rowIndices[variable].keys()];
  const countRows = (row) => sumValues(counts[variable].subarray(row * cardinality, (row + 1) * cardinality));
  const isSparse = (row) => hasCounts && countRows(row) < MIN_RELIABLE_ROWS;
  const columns = [
    ...parents[variable].map((parent, index) => buildParentColumn(variable, parent, index)),
    ...states[variable].map((label, state) => buildStateColumn(variable, label, state)),
    hasCounts && buildRowCountColumn(countRows),
  ];
  const renderGroup = (span, text) =>
    span > 0 && createElement("th", { colspan: span, scope: "colgroup" }, createElement("span", {}, text));
  const groupHeader = createElement(
    "tr.groups",
    {},
    renderGroup(parents[variable].length, "Given"),
    renderGroup(cardinality, renderUserText(names[variable])),
  );
  const pageSize = Math.min(Math.ceil(CELLS_PER_PAGE / cardinality), 30);
  const configurationCount = countCells(parents[variable]);
  const excerpt = `The page holds ${formatInteger(rows.length)} of this table's ${formatCount(configurationCount, "line")}`;
  return [
    createElement(
      "div.probabilities",
      {},
      renderTable(`${names[variable]} probabilities`, rows, columns, { pageSize, groupHeader }),
    ),
    hasCounts && renderMutedText(COUNTS_NOTE),
    rows.some(isSparse) && renderMutedText(`* Fewer than ${MIN_RELIABLE_ROWS} rows, so this line is unreliable.`),
    rows.length < configurationCount &&
      renderMutedText(excerpt, hasCounts ? ", those with the most data. All are in cpts.parquet." : "."),
  ];
}
