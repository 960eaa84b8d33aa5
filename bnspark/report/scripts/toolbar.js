// The views of the graph, the controls above it, and the legend below it.

import { renderArcShape } from "./arc-shapes.js";
import { renderCard, revealState } from "./cards.js";
import { isDecision } from "./decisions.js";
import { createElement, createSvgElement, getElement, paginateItems, setChildren } from "./dom.js";
import {
  drawnArcs,
  drawnArcsByStrength,
  drawnVariables,
  getCurrentVariable,
  getDrawnBlanket,
  getDrawnSelection,
  hasEndpoint,
  loops,
} from "./drawn-graph.js";
import { describeDelayUnit } from "./event-log.js";
import { formatCount, formatInteger } from "./format.js";
import { drawGraph, isLegible, listExtraArcs, markSelection, revealVariable } from "./graph.js";
import {
  arcs,
  connectsPair,
  findPath,
  hasConfidence,
  hasStrengths,
  isLatent,
  names,
  parents,
  report,
  VARIABLE_NOUN,
  variables,
} from "./model.js";
import { renderSearchBox } from "./search.js";
import { addListener, pageState, selectVariables, updateState } from "./store.js";
import { describeStep } from "./time.js";
import { canvas, fitsLegibly, fitView, zoomBy } from "./viewport.js";

const MAX_DENSE_NEIGHBORS = 12;
const LIST_VIEW = { type: "list", variables, arcs: [] };
let defaultView = null;

// In a dense graph, the layout has only the arcs of `center` and the strongest arc of each other member.
function createView(members, type, center) {
  const inside = drawnArcsByStrength.filter((arc) => members.has(arc.source) && members.has(arc.target));
  const findStrongest = (member) => inside.find((arc) => hasEndpoint(arc, member));
  const laidOut = new Set(
    report.isDense ? [...inside.filter((arc) => hasEndpoint(arc, center)), ...[...members].map(findStrongest)] : inside,
  );
  const indices = [...drawnArcs.keys()].filter((index) => laidOut.has(drawnArcs[index]));
  return { type, center, variables: [...members], arcs: indices, layouts: [] };
}

const createBlanketView = (center) => createView(getDrawnBlanket(center), "blanket", center);

// `center` with its blanket, or with its neighbors and `others`: all in an event log, the strongest in a dense graph.
function createSurroundingsView(center, others) {
  if (!report.isDense && !report.eventLog) return createBlanketView(center);
  const strongest = drawnArcsByStrength
    .filter((arc) => hasEndpoint(arc, center))
    .slice(0, report.isDense ? MAX_DENSE_NEIGHBORS : Infinity);
  const members = new Set([center, ...others, ...strongest.flatMap((arc) => [arc.source, arc.target])]);
  return createView(members, "surroundings", center);
}

function createPairView(x, y) {
  const members = [...findPath(x, y), ...(report.isDense ? [] : [...parents[x], ...parents[y]])];
  return createView(new Set(members.map(getCurrentVariable)), "pair");
}

export const showBlanket = (variable) => updateState("view", { view: createBlanketView(getCurrentVariable(variable)) });

// Shows the view that an address names, or the default view if there is no such view.
export function restoreView(type, center, selection, forcesRedraw) {
  const [drawnCenter, others] = [getCurrentVariable(center), selection.map(getCurrentVariable)];
  let view = [...report.views, LIST_VIEW].find((candidate) => candidate.type === type) ?? defaultView;
  if (type === "blanket" && center !== undefined) view = createBlanketView(drawnCenter);
  if (type === "surroundings" && center !== undefined) view = createSurroundingsView(drawnCenter, others);
  if (type === "pair" && selection.length === 2) view = createPairView(...selection);
  if (forcesRedraw || view !== pageState.view) updateState("view", { view });
}

const showFullView = () => updateState("view", { view: report.views.find((view) => view.type === "full") });

function getViewName({ type, center, arcs: shown }) {
  if (type === "neighborhood" || type === "surroundings") return `Near ${names[center]}`;
  if (type === "blanket") return `Markov blanket of ${names[center]}`;
  if (type === "strongest") return `${formatInteger(shown.length)} strongest arcs`;
  return { full: "Full network", pair: "Selected pair", list: `All ${VARIABLE_NOUN}s as a list` }[type];
}

const describeArcLabels = () =>
  [
    report.dynamics && `Lag: steps back in time${describeStep()}`,
    report.eventLog && `Label: the median delay${describeDelayUnit()}`,
    loops.size > 0 && "↻ Depends on its own past",
    hasConfidence && "% on an arc: bootstrap confidence, if below 100%",
  ].filter(Boolean);

function drawLegend(view) {
  const renderLegendEntry = (text, arc) =>
    createElement(
      "span",
      {},
      createSvgElement("svg", { width: 44, height: 16 }, renderArcShape(arc, [1, 8, 10, 8, 20, 8, 32, 8])),
      text,
    );
  const isPartial = view.variables.length < drawnVariables.length || view.type === "strongest";
  const shown = `${formatInteger(view.variables.length)} of ${formatCount(drawnVariables.length, VARIABLE_NOUN)}`;
  const reversibleLabel = report.run ? "The data cannot tell the direction" : "Fits as well reversed";
  setChildren(
    getElement("legend"),
    isPartial &&
      createElement(
        "span",
        {},
        createElement("b", {}, `Showing ${shown}`),
        createElement("button.plain", { onclick: showFullView }, "Show all"),
      ),
    hasStrengths && renderLegendEntry("Wider is stronger", { compelled: true, width: 4 }),
    !hasStrengths && arcs.length > 0 && renderLegendEntry("Parent to child", { compelled: true, width: 1.5 }),
    arcs.some((arc) => !arc.compelled) && renderLegendEntry(reversibleLabel, { compelled: false, width: 1.5 }),
    pageState.evidence.size > 0 && report.hasAllCpds && createElement("span", {}, "Thin line: without the evidence"),
    describeArcLabels().map((text) => createElement("span", {}, text)),
    view.variables.some(isDecision) &&
      createElement("span", {}, "Square corners: a decision. The overview lists the utilities."),
    view.variables.some(isLatent) && createElement("span", {}, "Dashed box: a latent variable"),
    report.layoutFailure && createElement("span", {}, `A simpler layout may be shown: ${report.layoutFailure}.`),
  );
}

// The slider is quadratic, so that it can add single arcs as well as thousands.
function resetArcSlider(view) {
  const [control, extraCount] = [getElement("arc-count"), view.type === "strongest" ? 0 : listExtraArcs(view).length];
  const [slider, label] = control.children;
  control.hidden = !extraCount || view === LIST_VIEW;
  const readSlider = () => {
    pageState.extraArcCount = Math.ceil(extraCount * (slider.valueAsNumber / slider.max) ** 2);
    const shownCount = view.arcs.length + pageState.extraArcCount;
    label.textContent = `${formatInteger(shownCount)} of ${formatCount(view.arcs.length + extraCount, "arc")}`;
    slider.ariaValueText = label.textContent;
  };
  slider.oninput = () => {
    readSlider();
    markSelection();
  };
  slider.value = 0;
  readSlider();
}

function drawView() {
  const { view } = pageState;
  resetArcSlider(view);
  const options = [...new Set([...report.views, view, LIST_VIEW])];
  const menu = setChildren(
    getElement("view"),
    options.map((option) => createElement("option", {}, getViewName(option))),
  );
  menu.selectedIndex = options.indexOf(view);
  menu.onchange = () => updateState("view", { view: options[menu.selectedIndex] });
  const isListView = view === LIST_VIEW;
  for (const node of [canvas, getElement("legend"), getElement("style"), getElement("zoom")]) node.hidden = isListView;
  const grid = createElement("div.grid");
  setChildren(
    getElement("list"),
    isListView && [grid, paginateItems(variables, grid, (variable) => renderCard(variable), 200)],
  ).hidden = !isListView;
  if (isListView) return;
  drawLegend(view);
  const style = drawGraph(view);
  for (const button of getElement("style").children) button.ariaPressed = button.value === style;
}

// If the selection is outside the current view, switch to a view that contains it.
function followSelection() {
  const [selection, { view }] = [getDrawnSelection(), pageState];
  if (view === LIST_VIEW) return;
  const [x, y] = selection;
  if (selection.every((variable) => view.variables.includes(variable))) {
    markSelection();
    revealVariable(x);
  } else if (y === undefined || drawnArcs.some((arc) => connectsPair(arc, x, y)))
    updateState("view", { view: createSurroundingsView(x, selection) });
  else updateState("view", { view: createPairView(...pageState.selection) });
}

// The current view stays only if it shows the variable's neighbors legibly.
function showSearchResult(variable, state) {
  const { view } = pageState;
  const surroundings = createSurroundingsView(getCurrentVariable(variable), []);
  const hasNeighbors =
    view.type !== "strongest" && surroundings.variables.every((member) => view.variables.includes(member));
  if (view !== LIST_VIEW && hasNeighbors && fitsLegibly()) fitView();
  else if (view !== LIST_VIEW) updateState("view", { view: surroundings });
  selectVariables(variable);
  if (state !== undefined) revealState(variable, state);
}

export function initializeToolbar() {
  setChildren(
    getElement("search"),
    renderSearchBox(report.eventLog ? "Find an event type" : "Find a variable or state", showSearchResult),
  );
  for (const button of getElement("style").children) {
    button.addEventListener("click", () => updateState("view", { style: button.value }));
  }
  getElement("zoom-in").addEventListener("click", () => zoomBy(1.3));
  getElement("zoom-out").addEventListener("click", () => zoomBy(1 / 1.3));
  getElement("zoom-fit").addEventListener("click", () => fitView());
  addListener("view", drawView);
  addListener("selection", followSelection);
  addListener("evidence", () => pageState.view === LIST_VIEW || drawLegend(pageState.view));
  defaultView = report.views.find(isLegible) ?? report.views[0];
  updateState("view", { view: defaultView });
}
