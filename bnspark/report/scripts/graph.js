// Renders the current view: HTML cards over an SVG layer of arcs.

import { renderArc } from "./arc-shapes.js";
import { renderCard } from "./cards.js";
import { createElement, createSvgElement, setChildren } from "./dom.js";
import {
  drawnArcs,
  drawnArcsByStrength,
  getCurrentVariable,
  getDrawnBlanket,
  getDrawnSelection,
  loops,
  selectDrawnArc,
} from "./drawn-graph.js";
import { layOutInLayers, layOutIsolated, layOutOnGrid, routeArcs } from "./layout.js";
import { connectsPair, findPath, report } from "./model.js";
import { pageState, selectVariables } from "./store.js";
import { canvas, computeFitScale, narrowScreen, panBy, revealBox, scene, showArea } from "./viewport.js";

// Below this scale, cards show only names. In an event log, legible delays matter more than bars.
const MIN_BARS_SCALE = report.eventLog ? 0.8 : 0.6;
const MIN_NARROW_BARS_SCALE = 0.95;
const ASPECT_FACTORS = [1, 2, 4]; // The page's own layout is tried with rows of several widths.
const MIN_NAMES_SCALE = 0.5;
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let rendered = { boxes: new Map(), lines: new Map(), extraArcs: [], extraLayer: null };

function computeExtent(boxes, curves) {
  const [low, high] = [
    [Infinity, Infinity],
    [-Infinity, -Infinity],
  ];
  const getCorners = ({ x, y, width, height }) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
  for (const points of [...[...boxes.values()].map(getCorners), ...(curves ?? [])]) {
    for (const [index, value] of points.entries()) {
      low[index % 2] = Math.min(low[index % 2], value);
      high[index % 2] = Math.max(high[index % 2], value);
    }
  }
  return { left: low[0], top: low[1], width: high[0] - low[0], height: high[1] - low[1] };
}

function applyLayout(view, style, layout, aspectFactor = 1) {
  const boxes = new Map(
    view.variables.map((variable, index) => {
      const [[width, height], [x, y]] = [report.sizes[style][variable], layout?.centers[index] ?? []];
      return [variable, { x, y, width, height }];
    }),
  );
  const aspect = canvas.clientWidth / canvas.clientHeight || 1;
  const links = view.arcs.map((index) => drawnArcs[index]);
  const linked = new Map(
    links.flatMap((arc) => [arc.source, arc.target]).map((endpoint) => [endpoint, boxes.get(endpoint)]),
  );
  if (!layout) layOutInLayers(linked, links, aspect * aspectFactor);
  else if (!layout.curves) layOutOnGrid([...linked.values()], aspect);
  const curves = layout?.curves?.every(Boolean) ? layout.curves : null;
  const unlinked = view.variables.filter((variable) => !linked.has(variable)).map((variable) => boxes.get(variable));
  layOutIsolated(
    unlinked,
    linked.size ? computeExtent(linked, curves) : { left: 0, top: 0, width: 0, height: 0 },
    aspect,
  );
  return { style, boxes, links, curves, scale: computeFitScale(computeExtent(boxes, curves)) };
}

// Returns the layout for `style` that has the largest scale on this screen.
function chooseLayout(view, style) {
  const layouts = view.layouts.filter((layout) => layout.style === style || !layout.curves);
  const candidates = layouts.length
    ? layouts.map((layout) => applyLayout(view, style, layout))
    : ASPECT_FACTORS.map((factor) => applyLayout(view, style, null, factor));
  return candidates.reduce((best, next) => (next.scale > 1.1 * best.scale && best.scale < 1 ? next : best));
}

export const isLegible = (view) => chooseLayout(view, "names").scale >= MIN_NAMES_SCALE;

// The arcs among the view's variables that its layout leaves out, strongest first.
export function listExtraArcs(view) {
  const [members, laidOut] = [new Set(view.variables), new Set(view.arcs.map((index) => drawnArcs[index]))];
  return drawnArcsByStrength.filter((arc) => members.has(arc.source) && members.has(arc.target) && !laidOut.has(arc));
}

// Draws the requested number of extra arcs and those of the selection, without moving any card.
function drawExtraArcs() {
  const [selection, { extraArcCount }] = [getDrawnSelection(), pageState];
  const isSelected = (arc) =>
    selection.length > 0 && selection.every((end) => end === arc.source || end === arc.target);
  const shown = rendered.extraArcs.filter((arc, rank) => rank < extraArcCount || isSelected(arc));
  const added = shown.filter((arc) => !rendered.lines.has(arc));
  for (const [index, curve] of routeArcs(rendered.boxes, added).entries())
    rendered.lines.set(added[index], renderArc(added[index], curve));
  setChildren(
    rendered.extraLayer,
    shown.map((arc) => rendered.lines.get(arc)),
  );
}

const renderLoopBadge = (loop) =>
  createElement(
    "button.loop",
    { tabindex: -1, title: "It depends on its own past", onclick: () => selectDrawnArc(loop) },
    `↻ ${loop.label}`,
  );

// Returns the card style that was used.
export function drawGraph(view) {
  let layout = chooseLayout(view, pageState.style ?? "bars");
  const minBarsScale = narrowScreen.matches ? MIN_NARROW_BARS_SCALE : MIN_BARS_SCALE;
  if (!pageState.style && layout.scale < minBarsScale) layout = chooseLayout(view, "names");
  const { boxes, links, style } = layout;
  const curves = layout.curves ?? routeArcs(boxes, links);
  for (const [variable, box] of boxes) {
    box.node = renderCard(variable, { bars: style === "bars", tabindex: -1 });
    box.node.classList.toggle("center", variable === view.center);
    if (loops.has(variable)) box.node.append(renderLoopBadge(loops.get(variable)));
    const bounds = { left: box.x - box.width / 2, top: box.y - box.height / 2, width: box.width, height: box.height };
    for (const [name, pixels] of Object.entries(bounds)) box.node.style[name] = `${pixels}px`;
  }
  const lines = new Map(links.map((arc, index) => [arc, renderArc(arc, curves[index])]));
  rendered = {
    boxes,
    lines,
    extraArcs: listExtraArcs(view),
    extraLayer: createSvgElement("g", { class: "extra-arcs" }),
  };
  const cards = [...boxes.values()].map((box) => box.node);
  setChildren(scene, createSvgElement("svg", { "aria-hidden": true }, rendered.extraLayer, [...lines.values()]), cards);
  const focus = [...getDrawnSelection(), view.center, report.target, links[0]?.target, view.variables[0]].find(
    (variable) => boxes.has(variable),
  );
  showArea(computeExtent(boxes, curves), boxes.get(focus));
  markSelection();
  return style;
}

// Roving tabindex: only one card is in the tab order.
function setTabStop(box) {
  for (const other of rendered.boxes.values()) other.node.firstChild.tabIndex = other === box ? 0 : -1;
}

export function markSelection() {
  drawExtraArcs();
  const selection = getDrawnSelection();
  const [first, second] = selection;
  const isSingleSelection = selection.length === 1;
  const highlighted = isSingleSelection
    ? getDrawnBlanket(first)
    : new Set(second === undefined ? [] : findPath(...pageState.selection).map(getCurrentVariable));
  for (const [variable, { node }] of rendered.boxes) {
    node.classList.toggle("selected", selection.includes(variable));
    node.classList.toggle("dimmed", highlighted.size > 0 && !highlighted.has(variable) && variable !== report.target);
  }
  for (const [arc, line] of rendered.lines) {
    const selected = isSingleSelection
      ? arc.source === first || arc.target === first
      : connectsPair(arc, first, second);
    line.classList.toggle("selected", selected);
    // In a dense graph the blanket holds most arcs, so only the selected ones stand out.
    const isInside = report.isDense ? selected : highlighted.has(arc.source) && highlighted.has(arc.target);
    line.classList.toggle("dimmed", highlighted.size > 0 && !isInside);
  }
  const boxes = [...rendered.boxes.values()];
  setTabStop(rendered.boxes.get(first) ?? boxes.find((box) => box.node.firstChild.tabIndex === 0) ?? boxes[0]);
}

export const revealVariable = (variable) => rendered.boxes.has(variable) && revealBox(rendered.boxes.get(variable));

export const focusGraph = () => scene.querySelector('.name[tabindex="0"]')?.focus({ preventScroll: true });

function moveFocus(from, [dx, dy]) {
  const measureAlong = (box) => (box.x - from.x) * dx + (box.y - from.y) * dy;
  const measureDistance = (box) => measureAlong(box) + 2 * Math.abs((box.x - from.x) * dy - (box.y - from.y) * dx);
  const [next] = [...rendered.boxes.values()]
    .filter((box) => measureAlong(box) > 1)
    .sort((a, b) => measureDistance(a) - measureDistance(b));
  if (!next) return;
  setTabStop(next);
  focusGraph();
}

const getEventBox = (event) => rendered.boxes.get(Number(event.target.closest(".card")?.dataset.variable));

canvas.addEventListener("keydown", (event) => {
  const direction = ARROW_KEYS[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey || !direction) return;
  event.preventDefault();
  if (event.shiftKey) panBy(-80 * direction[0], -80 * direction[1]);
  else if (getEventBox(event)) moveFocus(getEventBox(event), direction);
});
canvas.addEventListener("focusin", (event) => event.target.matches(":focus-visible") && revealBox(getEventBox(event)));
canvas.addEventListener("click", (event) => event.target === canvas && selectVariables());
