// Tables with sorting, a filter for each column, labels that stay in view, copying and CSV download.

import { createFilter, getCellText, getCellValue, getColumnName, sortItems } from "./columns.js";
import { createElement, paginateItems, setChildren } from "./dom.js";
import { downloadFile, formatDelimitedText, renderCopyButton } from "./downloads.js";
import { formatCount, formatInteger } from "./format.js";

const MAX_UNFILTERED_ROWS = 15; // A longer table opens with its filters shown.
const MAX_LABEL_FRACTION = 0.6; // Of the visible width. Labels beyond it scroll out of view.
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not read CSV as UTF-8.

const tableSettings = new Map(); // By table name, so that a redrawn table keeps its order and filters.
const tableModels = new WeakMap(); // From table elements to { columns, visibleItems }.

function listRows(columns, items, getValue) {
  const exported = columns.flatMap((column) => [column, ...(column.details ?? [])]);
  return [exported.map(getColumnName), ...items.map((item) => exported.map((column) => getValue(column, item)))];
}

function selectItems(items, columns, { queries, sortIndex, direction }) {
  const filters = columns.flatMap((column, index) =>
    queries[index]?.trim() ? createFilter(column, queries[index]) : [],
  );
  const matches = items.filter((item) => filters.every((isMatch) => isMatch(item)));
  return columns[sortIndex] ? sortItems(matches, columns[sortIndex], direction) : matches;
}

// Numbers sort in descending order first. A third click restores the original order.
function advanceSortOrder(settings, column, index) {
  const firstDirection = column.number ? -1 : 1;
  if (settings.sortIndex !== index) Object.assign(settings, { sortIndex: index, direction: firstDirection });
  else if (settings.direction === firstDirection) settings.direction = -firstDirection;
  else settings.sortIndex = -1;
}

// The leading columns with the class "given", or else the first column, label the rows.
function createCellFactory(columns) {
  const labelCount = Math.max(
    columns.findIndex(({ className }) => className !== "given"),
    1,
  );
  return (tag, index, ...children) => {
    const cell = createElement(tag, { class: columns[index].className }, children);
    if (index < labelCount) {
      cell.classList.add("row-label");
      cell.style.left = `var(--label-offset-${index}, 0)`;
    }
    return cell;
  };
}

// Keeps the labels in view, and fades the right edge while columns are beyond it, so that no cut number looks complete.
function updateScrolledTable(container) {
  container.classList.toggle(
    "has-more-columns",
    container.scrollLeft + container.clientWidth < container.scrollWidth - 12,
  );
  const widths = Array.from(container.querySelectorAll("th.row-label"), (cell) => cell.getBoundingClientRect().width);
  const totalWidth = widths.reduce((sum, width) => sum + width, 0);
  let offset = Math.min(MAX_LABEL_FRACTION * container.clientWidth - totalWidth, 0);
  for (const [index, width] of widths.entries()) {
    container.style.setProperty(`--label-offset-${index}`, `${offset}px`);
    offset += width;
  }
}

function renderFilterInput(column, query, onChange) {
  return createElement("input.filter", {
    type: "search",
    size: 1,
    value: query,
    placeholder: column.number ? "> or <" : "Filter",
    title: column.number ? "For example >5, <=20 or 5..20" : "Part of the text, or = and all of it",
    "aria-label": `Filter ${getColumnName(column)}`,
    oninput: ({ target }) => onChange(target.value),
  });
}

function renderTableHeader(columns, settings, createCell, redrawRows) {
  const markSortOrder = () => {
    for (const [index, cell] of titles.entries())
      cell.ariaSort = index === settings.sortIndex ? (settings.direction > 0 ? "ascending" : "descending") : null;
  };
  const titles = columns.map((column, index) => {
    const onclick = () => {
      advanceSortOrder(settings, column, index);
      markSortOrder();
      redrawRows();
    };
    const button = createElement("button.sort", { onclick, title: "Sort" }, column.title);
    return Object.assign(createCell("th", index, button), { scope: "col" });
  });
  const filters = columns.map((column, index) => {
    const setQuery = (query) => {
      settings.queries[index] = query;
      redrawRows();
    };
    return createCell("td", index, renderFilterInput(column, settings.queries[index], setQuery));
  });
  markSortOrder();
  return [createElement("tr", {}, titles), createElement("tr.filters", {}, filters)];
}

function renderTableActions(name, model, settings, filterRow, redrawRows) {
  const showFilters = () => {
    filterRow.hidden = !settings.hasFilters;
    filterButton.ariaExpanded = settings.hasFilters;
  };
  const toggleFilters = () => {
    Object.assign(settings, { hasFilters: !settings.hasFilters, queries: [] });
    for (const input of filterRow.querySelectorAll("input")) input.value = "";
    showFilters();
    redrawRows();
  };
  const formatRows = (getValue, separator) =>
    formatDelimitedText(listRows(model.columns, model.visibleItems, getValue), separator);
  const downloadCsv = () => downloadFile(name, "csv", BYTE_ORDER_MARK + formatRows(getCellValue, ","), "text/csv");
  const filterButton = createElement("button.plain", { onclick: toggleFilters }, "Filter");
  showFilters();
  return [
    filterButton,
    renderCopyButton("Copy", () => formatRows(getCellText, "\t")),
    createElement("button.plain", { onclick: downloadCsv, title: "Download these rows, with exact values" }, "CSV"),
  ];
}

// `name` identifies the table and names its file. columns.js describes `columns`; falsy ones are skipped.
export function renderTable(name, items, columns, { pageSize, groupHeader } = {}) {
  const model = { columns: columns.filter(Boolean), visibleItems: items };
  const key = JSON.stringify([name, ...model.columns.map(getColumnName)]);
  if (!tableSettings.has(key))
    tableSettings.set(key, { queries: [], sortIndex: -1, hasFilters: items.length > MAX_UNFILTERED_ROWS });
  const [settings, createCell] = [tableSettings.get(key), createCellFactory(model.columns)];
  const [body, footer, matchCount] = ["tbody", "div", "span.match-count"].map((selector) => createElement(selector));
  const renderRow = (item) =>
    createElement(
      "tr",
      {},
      model.columns.map((column, index) => createCell("td", index, column.cell(item))),
    );
  const redrawRows = () => {
    model.visibleItems = selectItems(items, model.columns, settings);
    const count = model.visibleItems.length;
    matchCount.textContent =
      count < items.length ? `${formatInteger(count)} of ${formatCount(items.length, "line")}` : "";
    setChildren(footer, paginateItems(model.visibleItems, setChildren(body), renderRow, pageSize));
  };
  const [titleRow, filterRow] = renderTableHeader(model.columns, settings, createCell, redrawRows);
  const actions = renderTableActions(name, model, settings, filterRow, redrawRows);
  const table = createElement("table", {}, createElement("thead", {}, groupHeader, titleRow, filterRow), body);
  const container = createElement("div.scroll-container", { onscroll: () => updateScrolledTable(container) }, table);
  new ResizeObserver(() => updateScrolledTable(container)).observe(table);
  tableModels.set(table, model);
  matchCount.role = "status";
  redrawRows();
  return createElement(
    "div.data-table",
    {},
    items.length > 1 && createElement("div.table-actions", {}, matchCount, actions),
    container,
    footer,
  );
}

// A selection of several cells is copied as tab-separated rows, with the same escaping as a download.
document.addEventListener("copy", (event) => {
  const selection = getSelection();
  const ancestor = selection.rangeCount ? selection.getRangeAt(0).commonAncestorContainer : null;
  if (!ancestor?.matches?.("table, tbody, tr, .scroll-container, .data-table")) return;
  const table = ancestor.closest(".data-table")?.querySelector("table");
  if (!table) return;
  const { columns, visibleItems } = tableModels.get(table);
  const rows = table.tBodies[0].rows;
  const items = visibleItems.filter((_, index) => rows[index] && selection.containsNode(rows[index], true));
  const lines = listRows(columns, items, getCellText).slice(selection.containsNode(table.tHead, true) ? 0 : 1);
  event.clipboardData.setData("text/plain", formatDelimitedText(lines, "\t"));
  event.preventDefault();
});
