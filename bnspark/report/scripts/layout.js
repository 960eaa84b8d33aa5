// Fallback layouts for views without a layered Graphviz layout, and the routing of their arcs. A box is { x, y, width,
// height }, with x and y at its center.

import { sumValues } from "./model.js";

export const ARROWHEAD_LENGTH = 10; // Curves end this far before their target, as in Graphviz.
const SPACING = { horizontal: 22, betweenLayers: 72, betweenRows: 34 };
const BEND_OFFSETS = [0, 50, -50, 110, -110, 180, -180, 270, -270];
const MAX_ROUTED_ARCS = 200;

// Returns `links` without those that close a cycle in a depth-first search.
function removeCycles(members, links) {
  const [outgoing, visited, active, kept] = [Map.groupBy(links, (link) => link.source), new Set(), new Set(), []];
  const visit = (variable) => {
    if (visited.has(variable)) return;
    visited.add(variable);
    active.add(variable);
    for (const link of outgoing.get(variable) ?? []) {
      if (!active.has(link.target)) kept.push(link);
      visit(link.target);
    }
    active.delete(variable);
  };
  members.forEach(visit);
  return kept;
}

// Longest-path layering. A root goes in the layer directly above its highest child.
function assignLayers(members, allLinks) {
  const links = removeCycles(members, allLinks);
  const depth = new Map(members.map((variable) => [variable, 0]));
  for (let hasChanged = true; hasChanged;) {
    hasChanged = false;
    for (const { source, target } of links) {
      if (depth.get(target) > depth.get(source)) continue;
      depth.set(target, depth.get(source) + 1);
      hasChanged = true;
    }
  }
  const rootDepths = new Map();
  for (const { source, target } of links) {
    if (depth.get(source) === 0)
      rootDepths.set(source, Math.min(rootDepths.get(source) ?? Infinity, depth.get(target) - 1));
  }
  const layers = [];
  for (const variable of members) {
    const index = rootDepths.get(variable) ?? depth.get(variable);
    layers[index] ??= [];
    layers[index].push(variable);
  }
  return layers.filter(Boolean);
}

// Wraps a layer into rows no wider than `maxWidth`. Returns the y coordinate of the next layer.
function layOutLayer(layer, top, maxWidth) {
  const measureRow = (row) => sumValues(row.map((box) => box.width + SPACING.horizontal));
  const boxesPerRow = Math.ceil(layer.length / Math.ceil(measureRow(layer) / maxWidth));
  let y = top;
  for (let start = 0; start < layer.length; start += boxesPerRow) {
    const row = layer.slice(start, start + boxesPerRow);
    const height = Math.max(...row.map((box) => box.height));
    let x = -measureRow(row) / 2;
    for (const box of row) {
      Object.assign(box, { x: x + box.width / 2, y: y + height / 2 });
      x += box.width + SPACING.horizontal;
    }
    y += height + SPACING.betweenRows;
  }
  return y - SPACING.betweenRows + SPACING.betweenLayers;
}

// `boxes` maps variables to boxes, and `aspect` is the canvas's width over its height.
export function layOutInLayers(boxes, links, aspect) {
  const layers = assignLayers([...boxes.keys()], links).map((layer) => layer.map((variable) => boxes.get(variable)));
  const neighbors = new Map([...boxes.values()].map((box) => [box, []]));
  for (const { source, target } of links) {
    neighbors.get(boxes.get(source)).push(boxes.get(target));
    neighbors.get(boxes.get(target)).push(boxes.get(source));
  }
  const area = sumValues(
    [...boxes.values()].map((box) => (box.width + SPACING.horizontal) * (box.height + SPACING.betweenLayers)),
  );
  const maxWidth = Math.max(1.2 * Math.sqrt(area * aspect), 400);
  const computeBarycenter = (box) =>
    sumValues(neighbors.get(box).map((other) => other.x ?? 0)) / (neighbors.get(box).length || 1);
  for (let sweep = 0; sweep < 4; sweep++) {
    let top = 0;
    for (const layer of layers) {
      const barycenters = new Map(layer.map((box) => [box, computeBarycenter(box)]));
      layer.sort((a, b) => barycenters.get(a) - barycenters.get(b));
      top = layOutLayer(layer, top, maxWidth);
    }
  }
}

// Lays out variables without arcs in rows below `area`, the bounding box of the other variables.
export function layOutIsolated(boxes, area, aspect) {
  const totalArea = sumValues(
    boxes.map((box) => (box.width + SPACING.horizontal) * (box.height + SPACING.betweenRows)),
  );
  const maxWidth = Math.max(area.width, area.height * aspect * 0.8, Math.sqrt(totalArea * aspect));
  layOutLayer(boxes, area.top + area.height + SPACING.betweenLayers, maxWidth);
  for (const box of boxes) box.x += area.left + area.width / 2;
}

// Assigns boxes to grid cells by recursive bisection, which keeps neighbors close.
export function layOutOnGrid(boxes, aspect) {
  const cell = {
    x: Math.max(...boxes.map((box) => box.width)) + SPACING.horizontal,
    y: Math.max(...boxes.map((box) => box.height)) + SPACING.betweenRows,
  };
  const columns = Math.ceil(Math.sqrt((1.2 * boxes.length * aspect * cell.y) / cell.x));
  const splitGroup = (group, from, span) => {
    if (group.length === 0) return;
    if (span.x * span.y === 1) {
      // Columns are staggered, so that a horizontal arc is not occluded by the cards between its endpoints.
      Object.assign(group[0], { x: from.x * cell.x, y: (from.y + (from.x % 2) / 2) * cell.y });
      return;
    }
    const axis = span.y === 1 || (span.x > 1 && span.x * cell.x > span.y * cell.y) ? "x" : "y";
    const half = span[axis] >> 1;
    const count = Math.round((group.length * half) / span[axis]);
    group.sort((a, b) => a[axis] - b[axis]);
    splitGroup(group.slice(0, count), from, { ...span, [axis]: half });
    splitGroup(group.slice(count), { ...from, [axis]: from[axis] + half }, { ...span, [axis]: span[axis] - half });
  };
  splitGroup([...boxes], { x: 0, y: 0 }, { x: columns, y: Math.ceil((1.2 * boxes.length) / columns) });
}

const containsPoint = (box, [x, y], margin) =>
  Math.abs(x - box.x) < box.width / 2 + margin && Math.abs(y - box.y) < box.height / 2 + margin;

// Returns the blossom (polar form) of a quadratic Bézier curve between two centers: (t, t) is a point on the curve, and
// (s, t) is the control point of the segment from s to t.
function createCurve(from, to, bend) {
  const normalScale = bend / Math.hypot(to.x - from.x, to.y - from.y);
  const x = (from.x + to.x) / 2 - (to.y - from.y) * normalScale;
  const y = (from.y + to.y) / 2 + (to.x - from.x) * normalScale;
  return (s, t) => {
    const [first, last] = [(1 - s) * (1 - t), s * t];
    const middle = 1 - first - last;
    return [first * from.x + middle * x + last * to.x, first * from.y + middle * y + last * to.y];
  };
}

// Returns the parameter at which `curve` crosses the boundary of `box`, by bisection of `inside` and `outside`.
function findBoundary(curve, box, margin, inside, outside) {
  if (Math.abs(inside - outside) < 1e-4) return outside;
  const t = (inside + outside) / 2;
  return containsPoint(box, curve(t, t), margin)
    ? findBoundary(curve, box, margin, t, outside)
    : findBoundary(curve, box, margin, inside, t);
}

// A curve from the bottom edge of `from` to the top edge of `to`, which avoids the other cards in their rows.
function createEdgeToEdgeCurve(from, to) {
  const getPort = (box, other, side) => ({
    x: box.x + 0.4 * box.width * Math.tanh((other.x - box.x) / 300),
    y: box.y + side * (box.height / 2 - 1),
  });
  return createCurve(getPort(from, to, 1), getPort(to, from, -1), 0);
}

function chooseCurve(from, to, otherBoxes) {
  const countOccludedPoints = (curve) => {
    const points = Array.from({ length: 24 }, (_, step) => curve(step / 24, step / 24));
    return points.filter((point) => otherBoxes.some((box) => containsPoint(box, point, 3))).length;
  };
  const candidates = BEND_OFFSETS.map((bend) => createCurve(from, to, bend));
  if (to.y - from.y > (from.height + to.height) / 2) candidates.unshift(createEdgeToEdgeCurve(from, to));
  const costs = candidates.map((curve, index) => countOccludedPoints(curve) + index / 3);
  return candidates[costs.indexOf(Math.min(...costs))];
}

// The curve is slightly bent, so that arcs along one grid column do not overlap.
const createDefaultCurve = (from, to) =>
  createCurve(from, to, Math.max(Math.hypot(to.x - from.x, to.y - from.y) - 80, 0) / 5);

// Returns the four control points of a cubic Bézier curve for each arc, as a flat array.
export function routeArcs(boxes, links) {
  const pairs = new Set(links.map(({ source, target }) => `${source} ${target}`));
  return links.map(({ source, target }) => {
    const [from, to] = [boxes.get(source), boxes.get(target)];
    const getOtherBoxes = () => [...boxes.values()].filter((box) => box !== from && box !== to);
    let curve = createDefaultCurve(from, to);
    // Opposite arcs bend to opposite sides.
    if (pairs.has(`${target} ${source}`)) curve = createCurve(from, to, BEND_OFFSETS[1]);
    else if (links.length <= MAX_ROUTED_ARCS) curve = chooseCurve(from, to, getOtherBoxes());
    const s = findBoundary(curve, from, 0, 0, 1);
    const tip = findBoundary(curve, to, 0, 1, s);
    const [[x0, y0], [x1, y1]] = [curve(s, s), curve(tip, tip)];
    const t = tip - (tip - s) * Math.min(ARROWHEAD_LENGTH / Math.hypot(x1 - x0, y1 - y0), 0.9);
    return [curve(s, s), curve(s, (s + 2 * t) / 3), curve((2 * s + t) / 3, t), curve(t, t)].flat();
  });
}
