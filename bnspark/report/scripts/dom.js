// DOM helpers. Elements are built from nodes and strings, never from markup, so user text cannot inject HTML.

import { formatInteger } from "./format.js";

const DEFAULT_PAGE_SIZE = 50;
const MAX_PRINTED_ITEMS = 10_000;
const REDRAW_RETRY_MILLISECONDS = 300;

export const getElement = (id) => document.getElementById(id);

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of flattenChildren(children)) node.append(child);
  return node;
}

// `selector` is a tag name with optional classes, as in "p.muted".
export function createElement(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (tag === "button") node.type = "button";
  return populateNode(node, attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return populateNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function setChildren(node, ...children) {
  node.replaceChildren();
  return populateNode(node, {}, children);
}

export const renderMutedText = (...children) => createElement("p.muted", {}, children);

// User text inside a sentence. It preserves whitespace, and isolates right-to-left text.
export const renderUserText = (text) => createElement("bdi", {}, text);

export const joinNodes = (items, separator = ", ") =>
  items.flatMap((item, index) => (index ? [separator, item] : [item]));

// The content is rendered when it is first opened.
export function renderDisclosure(summary, render, isOpen = false) {
  const details = createElement("details", {}, createElement("summary", {}, summary));
  const renderContent = () => details.open && details.children.length === 1 && populateNode(details, {}, [render()]);
  details.addEventListener("toggle", renderContent);
  details.open = isOpen;
  renderContent();
  return details;
}

export function renderMeter(fraction, text) {
  const width = `${Math.min(Math.max(fraction || 0, 0), 1) * 100}%`;
  return createElement(
    "span.meter",
    {},
    createElement("span.track", {}, createElement("i", { style: { width } })),
    createElement("span.meter-value", {}, text),
  );
}

export function renderDescriptionList(pairs) {
  const rows = pairs
    .filter((pair) => pair?.[1])
    .map(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]);
  return createElement("dl.properties", {}, rows);
}

// Appends the first page of `items` to `container`. Returns a button that appends the next page. Its event "expand"
// appends all items for printing, and "collapse" removes them again.
export function paginateItems(items, container, render, pageSize = DEFAULT_PAGE_SIZE) {
  let shownCount = Math.min(pageSize, items.length);
  const showItems = (count) => {
    while (container.children.length > count) container.lastChild.remove();
    container.append(...items.slice(container.children.length, count).map(render));
    moreButton.hidden = count >= items.length;
    moreButton.textContent = moreButton.hidden ? "" : `Show more (${formatInteger(items.length - count)} left)`;
  };
  const onclick = () => {
    shownCount += pageSize;
    showItems(shownCount);
  };
  const moreButton = createElement("button.plain.more", {
    onclick,
    onexpand: () => showItems(Math.max(shownCount, MAX_PRINTED_ITEMS)),
    oncollapse: () => showItems(shownCount),
  });
  showItems(shownCount);
  return moreButton;
}

const redrawTimers = new WeakMap();

// Calls `redraw` once the reader neither points at a link in `node` nor types in it, unless `node` is gone by then.
export function redrawWhenIdle(node, redraw) {
  clearTimeout(redrawTimers.get(node));
  if (!node?.isConnected) return;
  if (node.querySelector(".link:hover, input:focus"))
    redrawTimers.set(node, setTimeout(redrawWhenIdle, REDRAW_RETRY_MILLISECONDS, node, redraw));
  else redraw();
}
