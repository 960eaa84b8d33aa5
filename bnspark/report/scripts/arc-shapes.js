// The SVG shape of an arc: its line, its head and its label. A curve is a flat array of Bézier control points.

import { createSvgElement } from "./dom.js";
import { drawnArcs, selectDrawnArc } from "./drawn-graph.js";
import { formatNumber, formatRoundedPercent } from "./format.js";
import { ARROWHEAD_LENGTH } from "./layout.js";
import { names, sumValues } from "./model.js";

const SAMPLES_PER_SEGMENT = 16;
const LABEL_CHARACTER_WIDTH = 6;

const drawnPairs = new Set(drawnArcs.map(({ source, target }) => `${source} ${target}`));

function renderArrowhead(curve, width) {
  const [x0, y0, x, y] = curve.slice(-4);
  const angle = x === x0 && y === y0 ? Math.atan2(y - curve[1], x - curve[0]) : Math.atan2(y - y0, x - x0);
  const halfWidth = 3.5 + 0.65 * width;
  const transform = `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`;
  return createSvgElement("path", {
    class: "head",
    d: `M-1 ${-halfWidth}L${ARROWHEAD_LENGTH} 0L-1 ${halfWidth}z`,
    transform,
  });
}

// Returns the point at `fraction` of the length of a chain of cubic Bézier segments, which can differ much in length.
function findPointAlong(curve, fraction) {
  const evaluateCurve = (position) => {
    const segment = Math.min(Math.floor(position), (curve.length - 8) / 6);
    const t = position - segment;
    const weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t ** 2 * (1 - t), t ** 3];
    return [0, 1].map((axis) =>
      sumValues(weights.map((weight, index) => weight * curve[6 * segment + 2 * index + axis])),
    );
  };
  const points = Array.from({ length: (SAMPLES_PER_SEGMENT * (curve.length - 2)) / 6 + 1 }, (_, index) =>
    evaluateCurve(index / SAMPLES_PER_SEGMENT),
  );
  const distances = [0];
  for (const [index, [x, y]] of points.slice(1).entries())
    distances.push(distances[index] + Math.hypot(x - points[index][0], y - points[index][1]));
  return points[distances.findIndex((distance) => distance >= fraction * distances.at(-1))];
}

// The labels of opposite arcs would meet in the middle.
function renderArcLabel({ source, target }, curve, text) {
  const hasOpposite = drawnPairs.has(`${target} ${source}`);
  const [[x, y], width] = [findPointAlong(curve, hasOpposite ? 0.3 : 0.5), LABEL_CHARACTER_WIDTH * text.length + 4];
  return [
    createSvgElement("rect", { x: x - width / 2, y: y - 7, width, height: 14, rx: 4 }),
    createSvgElement("text", { x, y }, text),
  ];
}

export function renderArcShape(arc, curve) {
  const d = `M${curve.slice(0, 2).join(" ")}C${curve.slice(2).join(" ")}`;
  const label = [arc.label, arc.confidence?.[0] < 1 && formatRoundedPercent(arc.confidence[0])]
    .filter(Boolean)
    .join(" · ");
  const dashes = arc.compelled ? undefined : `${4 + 1.2 * arc.width} ${3 + 0.5 * arc.width}`;
  return createSvgElement(
    "g",
    { class: arc.compelled ? "arc" : "arc reversible" },
    createSvgElement("path", { class: "hit-area", d }),
    createSvgElement("path", { class: "line", d, "stroke-width": arc.width, "stroke-dasharray": dashes }),
    renderArrowhead(curve, arc.width),
    label && renderArcLabel(arc, curve, label),
  );
}

export function renderArc(arc, curve) {
  const line = renderArcShape(arc, curve);
  const strength = arc.strength === null ? "" : `: ${formatNumber(arc.strength)} bits`;
  line.append(
    createSvgElement("title", {}, `${names[arc.source]} ${arc.compelled ? "→" : "—"} ${names[arc.target]}${strength}`),
  );
  line.addEventListener("click", () => selectDrawnArc(arc));
  return line;
}
