// Charts of continuous variables: densities, and curves over their values.

import { createElement, createSvgElement, renderUserText, setChildren } from "./dom.js";
import { formatNumber, formatValue } from "./format.js";
import { names } from "./model.js";
import {
  clipPieces,
  computeMoments,
  computeQuantile,
  getValueDistribution,
  roundToResolution,
  sumMasses,
} from "./numbers.js";
import { pageState, priors } from "./store.js";

const CHART_SIZE = 100; // In both directions; the style sheet stretches it.
const MAX_DENSITY_STEPS = 40;
const DIVIDED_STEP_WIDTH = 3; // The least width of a part of a bin, in narrowest steps.
const HIDDEN_TAIL = 0.01; // The probability that a chart may leave out on each side.

const createChart = (label, ...shapes) =>
  createSvgElement(
    "svg",
    { viewBox: `0 0 ${CHART_SIZE} ${CHART_SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    shapes,
  );

const renderAxis = (selector, ...labels) =>
  createElement(
    selector,
    {},
    labels.map((label) => createElement("span", {}, label)),
  );

// Returns the limits of the steps. Narrow bins are merged, so that no step is an invisible spike, and wide bins are
// divided at their pieces. The first of `distributions` is the prior.
function chooseStepLimits(distributions) {
  let start = Math.min(...distributions.map((pieces) => computeQuantile(pieces, HIDDEN_TAIL)));
  let end = Math.max(...distributions.map((pieces) => computeQuantile(pieces, 1 - HIDDEN_TAIL)));
  if (start === end) [start, end] = [start - 0.5, end + 0.5];
  const [limits, minWidth] = [[start], (end - start) / MAX_DENSITY_STEPS];
  const [pieces] = distributions;
  for (const [index, { low, bin }] of pieces.entries()) {
    const gap = bin === pieces[index - 1]?.bin ? DIVIDED_STEP_WIDTH * minWidth : minWidth;
    if (low - limits.at(-1) >= gap && end - low >= gap) limits.push(low);
  }
  return [...limits, end];
}

// The density of a step is its probability divided by its width. A point mass on a limit belongs to the upper step.
function computeDensities(pieces, limits) {
  return limits.slice(1).map((end, index) => {
    const isIncluded = ({ low }) => low < end || index === limits.length - 2;
    return sumMasses(clipPieces(pieces, limits[index], end).filter(isIncluded)) / (end - limits[index]);
  });
}

function renderDensityShapes(limits, prior, posterior, value) {
  const scaleX = (x) => (CHART_SIZE * (x - limits[0])) / (limits.at(-1) - limits[0]);
  const curves = [value === undefined && posterior, prior].map((pieces) => pieces && computeDensities(pieces, limits));
  const maxDensity = 1.03 * Math.max(...curves.flat());
  const renderSteps = (densities, index) => {
    const steps = densities.map(
      (density, step) => `V${CHART_SIZE * (1 - density / maxDensity)}H${scaleX(limits[step + 1])}`,
    );
    const d = `M0 ${CHART_SIZE}${steps.join("")}V${CHART_SIZE}`;
    return createSvgElement("path", { class: index ? "prior-density" : "posterior-density", d });
  };
  return [
    curves.map((densities, index) => densities && renderSteps(densities, index)),
    value !== undefined && createSvgElement("path", { class: "marker", d: `M${scaleX(value)} 0V${CHART_SIZE}` }),
  ];
}

// Returns the pieces of the variable's value without and with the evidence.
export function getValueDistributions(variable) {
  const belief = pageState.answer.beliefs?.[variable];
  const posterior = belief ? getValueDistribution(variable, belief, pageState.evidence.get(variable)) : [];
  return [getValueDistribution(variable, priors[variable]), posterior];
}

export function updateDensity(node) {
  const variable = Number(node.dataset.variable);
  const [prior, posterior] = getValueDistributions(variable);
  if (!prior.length || !posterior.length) {
    Object.assign(node.dataset, { mean: "", deviation: "" });
    setChildren(node, createElement("small", {}, "No value"));
    return;
  }
  const limits = chooseStepLimits([prior, posterior]);
  const { mean, deviation } = computeMoments(variable, posterior);
  const before = computeMoments(variable, prior);
  const { value } = pageState.evidence.get(variable) ?? {};
  const format = (number) => formatValue(number, before.deviation);
  const summary = value === undefined ? `${format(mean)} ± ${format(deviation)}` : `= ${value}`;
  const formatLimit = (limit) => formatValue(roundToResolution(variable, limit), (limits.at(-1) - limits[0]) * 10);
  Object.assign(node.dataset, { mean, deviation });
  node.title = `Mean ± standard deviation: ${summary}`;
  if (pageState.evidence.size) node.title += `, was ${format(before.mean)} ± ${format(before.deviation)}`;
  const shapes = renderDensityShapes(limits, pageState.evidence.size > 0 && prior, posterior, value);
  setChildren(
    node,
    createElement("span.moments", {}, summary),
    createChart(`The density of ${names[variable]}`, shapes),
    renderAxis("span.axis", formatLimit(limits[0]), formatLimit(limits.at(-1))),
  );
}

export function renderDensity(variable, selector, attributes) {
  const node = createElement(`${selector}.density`, { "data-variable": variable, ...attributes });
  updateDensity(node);
  return node;
}

// Draws `lines` and `dots`, which are lists of [x, y], with x a value of `variable`.
export function renderCurve(variable, label, { lines, dots = [] }, formatY = formatNumber) {
  const points = [...lines.flat(), ...dots];
  if (!points.length) return null;
  const findRange = (axis) => [Math.min, Math.max].map((select) => select(...points.map((point) => point[axis])));
  const [[left, right], [bottom, top]] = [findRange(0), findRange(1)];
  const formatPoint = ([x, y]) =>
    `${(CHART_SIZE * (x - left)) / (right - left || 1)} ${(CHART_SIZE * (top - y)) / (top - bottom || 1)}`;
  const linePath = lines.map((line) => (line.length ? `M${line.map(formatPoint).join("L")}` : "")).join("");
  const formatX = (x) => formatValue(x, 10 * (right - left));
  return createElement(
    "div.curve",
    {},
    renderAxis("span.vertical-axis", formatY(top), formatY(bottom)),
    createChart(
      label,
      createSvgElement("path", { class: "curve-line", d: linePath }),
      createSvgElement("path", { class: "curve-dots", d: dots.map((dot) => `M${formatPoint(dot)}h0`).join("") }),
    ),
    renderAxis("span.axis", formatX(left), renderUserText(names[variable]), formatX(right)),
  );
}
