// Exports a scenario as a link, a saved copy, a picture or a printout.

import { renderCard } from "./cards.js";
import { createElement, getElement, joinNodes, renderMutedText, setChildren } from "./dom.js";
import { downloadFile, renderCopyButton } from "./downloads.js";
import { drawnVariables } from "./drawn-graph.js";
import { describeObservation } from "./evidence.js";
import { report } from "./model.js";
import { renderModelCheck } from "./model-check.js";
import { renderOverview } from "./panel.js";
import { formatScenario } from "./scenario.js";
import { pageState } from "./store.js";
import { getPaddedExtent, scene } from "./viewport.js";
import { renderWatchedTable } from "./watched.js";

const PICTURE_WIDTHS = { min: 820, max: 4000 };
const MAX_PICTURE_PIXELS = 16_000_000; // Mobile browsers draw no larger canvas.
const PRINTED_GRAPH_SIZE = { width: 680, height: 640 }; // Fits A4 and US Letter, with the scenario above it.
// biome-ignore lint/suspicious/noControlCharactersInRegex: XML cannot represent these
const INVALID_XML_CHARACTERS = /[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g;

const originalDocument = document.documentElement.cloneNode(true); // Before any script has changed it.
const getReportName = () => getElement("title").textContent;

function saveCopy() {
  originalDocument.dataset.scenario = formatScenario();
  downloadFile(`${getReportName()} scenario`, "html", `<!doctype html>\n${originalDocument.outerHTML}`, "text/html");
}

function cloneWithoutIds(node) {
  const clone = node.cloneNode(true);
  for (const element of [clone, ...clone.querySelectorAll("[id]")]) element.removeAttribute("id");
  return clone;
}

// The entire current view, whatever the camera shows, scaled to fit `maxSize`.
function renderGraphCopy(maxSize) {
  const { left, top, width, height } = getPaddedExtent();
  const scale = Math.min(maxSize.width / width, maxSize.height / height, 1);
  const copy = cloneWithoutIds(scene);
  copy.style.transform = `scale(${scale}) translate(${-left}px, ${-top}px)`;
  for (const node of copy.querySelectorAll(".dimmed")) node.classList.remove("dimmed");
  return createElement(
    "div.graph-copy",
    { style: { width: `${width * scale}px`, height: `${height * scale}px` } },
    copy,
  );
}

function renderScenarioFigure(maxSize) {
  const notes = [...getElement("evidence").querySelectorAll(".answer-notes > *")].map(cloneWithoutIds);
  const arcCount = getElement("arc-count");
  const conditions = joinNodes([...pageState.evidence].map(describeObservation), "; ");
  return [
    conditions.length > 0 && [
      createElement("p", {}, "What if ", conditions),
      createElement("p.answer-notes", {}, notes),
    ],
    renderWatchedTable(),
    renderGraphCopy(maxSize),
    cloneWithoutIds(getElement("legend")),
    !arcCount.hidden && renderMutedText(`Drawn: the strongest ${arcCount.textContent.trim()} among these boxes.`),
  ];
}

// The browser draws the page's own markup and styles, inside an SVG image.
async function savePicture() {
  const graphWidth = Math.min(Math.max(getPaddedExtent().width, PICTURE_WIDTHS.min), PICTURE_WIDTHS.max);
  const figure = createElement(
    "div.figure.picture",
    { style: { width: `${Math.ceil(graphWidth)}px` } },
    cloneWithoutIds(document.querySelector(".heading")),
    renderScenarioFigure({ width: graphWidth, height: PICTURE_WIDTHS.max }),
  );
  document.body.append(figure);
  const [width, height] = [figure.offsetWidth, figure.offsetHeight];
  figure.remove();
  const serialize = (node) => new XMLSerializer().serializeToString(node);
  const content = serialize(originalDocument.querySelector("style")) + serialize(figure);
  const source = `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}"><foreignObject width="100%" height="100%">${content}</foreignObject></svg>`;
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(source.toWellFormed().replace(INVALID_XML_CHARACTERS, "\ufffd"))}`;
  await image.decode();
  const scale = Math.min(Math.sqrt(MAX_PICTURE_PIXELS / (width * height)), 2);
  const bitmap = new OffscreenCanvas(width * scale, height * scale);
  bitmap.getContext("2d").drawImage(image, 0, 0, bitmap.width, bitmap.height);
  downloadFile(getReportName(), "png", await bitmap.convertToBlob(), "image/png");
}

const dispatchToPagers = (type) => {
  for (const button of document.querySelectorAll("button.more")) button.dispatchEvent(new Event(type));
};

// A table that is wider than the paper would be cut off.
function scaleWideTables() {
  for (const table of document.querySelectorAll(".data-table table")) {
    table.style.width = "min-content";
    table.style.setProperty("--print-zoom", Math.min(PRINTED_GRAPH_SIZE.width / table.offsetWidth, 1));
    table.style.width = "";
  }
}

// Shows all tabs with all their rows. Returns the function that reverts this.
function preparePrint(showAllTabs) {
  const figure = createElement("div.figure", {}, renderScenarioFigure(PRINTED_GRAPH_SIZE));
  const cards = drawnVariables.map((variable) => renderCard(variable));
  setChildren(getElement("print-figure"), figure);
  setChildren(
    getElement("print-extras"),
    pageState.selection.length > 0 && renderOverview(),
    !report.eventLog && [createElement("h2", {}, "All variables"), createElement("div.grid", {}, cards)],
  );
  setChildren(getElement("print-appendix"), renderModelCheck()); // It can fill pages, so it goes last.
  const restoreTabs = showAllTabs();
  const closed = [...document.querySelectorAll("main details:not([open])")];
  for (const details of closed) {
    details.open = true;
    details.dispatchEvent(new Event("toggle")); // The browser's own event would come after printing.
  }
  dispatchToPagers("expand");
  scaleWideTables();
  return () => {
    dispatchToPagers("collapse");
    for (const details of closed) details.open = false;
    for (const id of ["print-figure", "print-extras", "print-appendix"]) setChildren(getElement(id));
    restoreTabs();
  };
}

export function initializeSharing(showAllTabs) {
  const menu = getElement("share-menu");
  const renderAction = (label, action) => {
    const onclick = () => {
      menu.hidePopover();
      action();
    };
    return createElement("button.plain", { onclick }, label);
  };
  setChildren(
    menu,
    renderCopyButton("Copy the link", () => `${location.href.split("#")[0]}#${formatScenario()}`),
    renderAction("Save a copy", saveCopy),
    renderAction("Save a picture", savePicture),
    renderAction("Print the report", () => print()),
    renderMutedText("Each keeps the evidence. The link works only for someone who can open this file's address."),
  );
  let revertPrint = null;
  addEventListener("beforeprint", () => {
    revertPrint ??= preparePrint(showAllTabs);
  });
  addEventListener("afterprint", () => {
    revertPrint?.();
    revertPrint = null;
  });
}
