// Files and clipboard text that leave the page.

import { createElement } from "./dom.js";

const PLAIN_NUMBER = /^[+-]?\d[\d,]*(\.\d+)?(e[+-]?\d+)?%?$/i;
// A spreadsheet may also start a cell after a semicolon, a tab or a line break inside a quoted field.
const FORMULA_START = /(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g;
const URL_LIFETIME_MILLISECONDS = 60_000;

// An apostrophe makes a spreadsheet read the cell as text.
const escapeFormula = (text) => (PLAIN_NUMBER.test(text) ? text : text.replace(FORMULA_START, "$1'"));

function formatField(value, separator) {
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : "";
  const text = escapeFormula(value ?? "");
  return text.includes(separator) || /[";\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export const formatDelimitedText = (rows, separator) =>
  rows.map((row) => `${row.map((value) => formatField(value, separator)).join(separator)}\r\n`).join("");

export function downloadFile(name, extension, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  const stem = name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "");
  createElement("a", { href, download: `${stem.slice(0, 80) || "report"}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MILLISECONDS);
}

// Uses the copy command, because `navigator.clipboard` is absent from pages served over HTTP.
function copyText(text) {
  const setClipboard = (event) => {
    event.stopImmediatePropagation();
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  };
  addEventListener("copy", setClipboard, true);
  const isCopied = document.execCommand("copy");
  removeEventListener("copy", setClipboard, true);
  return isCopied;
}

export function renderCopyButton(label, getText) {
  const button = createElement("button.plain", {}, label);
  button.addEventListener("click", () => {
    button.textContent = copyText(getText()) ? "Copied" : "The browser refused to copy";
    setTimeout(() => button.replaceChildren(label), 2000);
  });
  return button;
}

export const renderCommand = (text) =>
  createElement(
    "div.command",
    {},
    createElement("pre", {}, createElement("code", {}, text)),
    renderCopyButton("Copy", () => text),
  );
