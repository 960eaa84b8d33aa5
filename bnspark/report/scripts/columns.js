// The columns of a table, and their values for sorting, filtering and export. A column has:
//   title, className   its header, and the class of its cells;
//   name               its header in a file, if `title` alone is ambiguous;
//   cell(item)         the content of a cell;
//   number(item)       the exact value, in a numeric column. With `isPercent`, it is a fraction;
//   text(item)         the complete text, if the cell abbreviates it;
//   rank(item)         the sort key, if it is neither of these;
//   details            further columns for export, whose values share the cell on the page.

import { createElement, renderMeter, renderUserText } from "./dom.js";
import { formatInteger, formatPercent } from "./format.js";

const NUMBER = String.raw`([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)%?`;
const COMPARISON = new RegExp(`^(<=|>=|<|>|=)${NUMBER}$`);
const RANGE = new RegExp(`^${NUMBER}\\.\\.${NUMBER}$`);
const COMPARATORS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "=": (a, b) => a === b,
};
const collator = new Intl.Collator("en", { numeric: true });

export const buildNumberColumn = (title, number, format = formatInteger, className = "number") => ({
  title,
  className,
  number,
  cell: (item) => format(number(item)),
});

// A bar that is full at `maximum`, with the value beside it.
export function buildMeterColumn(title, number, format, maximum = 1) {
  const cell = (item) => Number.isFinite(number(item)) && renderMeter(number(item) / maximum, format(number(item)));
  return { title, number, cell };
}

export const buildPercentColumn = (title, number, format = formatPercent, maximum = 1) => ({
  ...buildMeterColumn(title, number, format, maximum),
  isPercent: true,
});

// States sort in their own order, which is ascending for bins.
export const buildLabelColumn = (title, labels, getIndex) => ({
  title: renderUserText(title),
  className: "given",
  rank: getIndex,
  text: (item) => labels[getIndex(item)],
  cell: (item) => renderUserText(labels[getIndex(item)]),
});

function extractText(content) {
  const node = createElement("div", {}, content);
  for (const annotation of node.querySelectorAll(".annotation")) annotation.remove();
  for (const truncated of node.querySelectorAll("[data-text]")) truncated.replaceWith(truncated.dataset.text);
  return node.textContent.replaceAll("\u00a0", " ").trim();
}

export const getColumnName = ({ name, title }) => name ?? extractText(title.cloneNode?.(true) ?? title);
export const getCellText = (column, item) => column.text?.(item) ?? extractText(column.cell(item));
export const getCellValue = (column, item) => (column.number ? column.number(item) : getCellText(column, item));

// `direction` is 1 or -1. Cells without a number come last in both directions.
export function sortItems(items, column, direction) {
  const entries = items.map((item) => ({ item, key: column.rank?.(item) ?? getCellValue(column, item) }));
  const compareNumbers = (a, b) =>
    Number.isFinite(a) && Number.isFinite(b) ? direction * (a - b) : Number.isFinite(b) - Number.isFinite(a);
  const compare = column.rank || column.number ? compareNumbers : (a, b) => direction * collator.compare(a, b);
  return entries.sort((a, b) => compare(a.key, b.key)).map(({ item }) => item);
}

// Returns a predicate on numbers for a query such as ">=5" or "1..2", and otherwise null.
function parseNumberFilter(query) {
  const compact = query.replace(/[\s,]/g, "").replaceAll("−", "-");
  const [comparison, range] = [compact.match(COMPARISON), compact.match(RANGE)];
  if (comparison) return (value) => COMPARATORS[comparison[1]](value, Number(comparison[2]));
  return range && ((value) => value >= Number(range[1]) && value <= Number(range[2]));
}

// Returns a predicate on items. Text matches anywhere in the cell, or after "=" the entire cell.
export function createFilter(column, text) {
  const query = text.trim().toLowerCase();
  const matchesNumber = column.number && parseNumberFilter(query);
  if (matchesNumber) {
    const scaleValue = (value) => Number((value * (column.isPercent ? 100 : 1)).toPrecision(12));
    return (item) => Number.isFinite(column.number(item)) && matchesNumber(scaleValue(column.number(item)));
  }
  return (item) => {
    const cellText = getCellText(column, item).toLowerCase();
    const isUngroupedMatch = column.number && cellText.replaceAll(",", "").includes(query);
    return cellText.includes(query) || `=${cellText}` === query || isUngroupedMatch;
  };
}
