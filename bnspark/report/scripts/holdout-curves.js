// The ROC curve and the calibration curve of the target on held-out rows. evaluation/curves.py describes their points.

import { buildNumberColumn } from "./columns.js";
import { createElement, createSvgElement, renderDisclosure, renderMutedText, setChildren } from "./dom.js";
import { formatCount, formatNumber, formatPercent } from "./format.js";
import { report, states } from "./model.js";
import { renderTable } from "./tables.js";
import { chooseFocusState } from "./target-rates.js";

const PLOT = { size: 240, left: 46, top: 10, right: 22, bottom: 42 };
const TICK_FRACTIONS = [0, 0.25, 0.5, 0.75, 1];
const AXIS_LIMITS = [0.004, 0.02, 0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1]; // Their quarters are round numbers.

// Both axes run from 0 to `limit`. A point is { x, y, label }, and is drawn as a dot if it has a label.
function renderSquarePlot(xTitle, yTitle, points, limit = 1) {
  const { size, left, top, right, bottom } = PLOT;
  const [scaleX, scaleY] = [(x) => left + (size * x) / limit, (y) => top + size * (1 - y / limit)];
  const renderLabel = (x, y, anchor, text, transform) =>
    createSvgElement("text", { x, y, "text-anchor": anchor, transform }, text);
  const renderTick = (fraction) => {
    const [x, y, text] = [
      scaleX(fraction * limit),
      scaleY(fraction * limit),
      `${formatNumber(100 * fraction * limit)}%`,
    ];
    const grid = createSvgElement("path", { class: "grid-line", d: `M${x} ${top}v${size}M${left} ${y}h${size}` });
    return [grid, renderLabel(x, top + size + 16, "middle", text), renderLabel(left - 4, y + 4, "end", text)];
  };
  const renderDot = ({ x, y, label }) =>
    label && createSvgElement("circle", { cx: scaleX(x), cy: scaleY(y), r: 3.5 }, createSvgElement("title", {}, label));
  const viewBox = `-8 0 ${8 + left + size + right} ${top + size + bottom}`;
  return createSvgElement(
    "svg",
    { class: "plot", viewBox, role: "img", "aria-label": `${yTitle} by ${xTitle.toLowerCase()}` },
    TICK_FRACTIONS.map(renderTick),
    createSvgElement("path", { class: "diagonal", d: `M${left} ${top + size}l${size} ${-size}` }),
    createSvgElement("path", {
      class: "curve-line",
      d: `M${points.map(({ x, y }) => [scaleX(x), scaleY(y)]).join("L")}`,
    }),
    points.map(renderDot),
    renderLabel(left + size / 2, top + size + 36, "middle", xTitle),
    renderLabel(-top - size / 2, 6, "middle", yTitle, "rotate(-90)"),
  );
}

const buildRateColumn = (title, index) => ({
  ...buildNumberColumn(title, (point) => point[index], formatPercent),
  isPercent: true,
});

function renderCurveFigure(id, title, explanation, plot, renderPoints) {
  const table = renderDisclosure("The points as a table", renderPoints);
  return createElement("section", { id }, createElement("h3", {}, title), plot, renderMutedText(explanation), table);
}

function renderRocFigure({ roc, auc }) {
  const [xTitle, yTitle] = ["False positive rate", "True positive rate"];
  const points = [[0, 0], ...roc].map(([x, y]) => ({ x, y }));
  const columns = [buildRateColumn("Threshold", 2), buildRateColumn(yTitle, 1), buildRateColumn(xTitle, 0)];
  return renderCurveFigure(
    "roc",
    `ROC curve, AUC ${auc.toFixed(3)}`,
    "Flag each row whose probability reaches a threshold. The curve shows how many rows with the state are then " +
      "flagged, against how many without it. The diagonal is guessing.",
    renderSquarePlot(xTitle, yTitle, points),
    () => renderTable("ROC curve", roc, columns),
  );
}

function renderCalibrationFigure({ calibration }) {
  const [xTitle, yTitle] = ["Predicted probability", "Observed rate"];
  const points = calibration.map(([x, y, rowCount]) => ({
    x,
    y,
    label: `Predicted ${formatPercent(x)}, observed ${formatPercent(y)}, in ${formatCount(rowCount, "row")}`,
  }));
  const limit = AXIS_LIMITS.find((candidate) => points.every(({ x, y }) => Math.max(x, y) <= candidate));
  const columns = [
    buildRateColumn(xTitle, 0),
    buildRateColumn(yTitle, 1),
    buildNumberColumn("Rows", (point) => point[2]),
  ];
  return renderCurveFigure(
    "calibration",
    "Calibration",
    "Each dot is a group of rows with similar predictions. On the diagonal, the state occurs as often as predicted. " +
      "Below it, the prediction is too high.",
    renderSquarePlot(xTitle, yTitle, points, limit),
    () => renderTable("calibration", calibration, columns),
  );
}

export function renderHoldoutCurves() {
  const { curves } = report.holdout;
  if (!curves?.length) return null;
  const figures = createElement("div.figures");
  const showCurves = () => {
    const curve = curves[menu.selectedIndex];
    setChildren(figures, renderRocFigure(curve), renderCalibrationFigure(curve));
  };
  const options = curves.map(({ state }) => createElement("option", {}, states[report.target][state]));
  const menu = createElement("select", { "aria-label": "State of the curves", onchange: showCurves }, options);
  const focusIndex = curves.findIndex(({ state }) => state === chooseFocusState(report.target));
  menu.selectedIndex = Math.max(focusIndex, 0);
  showCurves();
  return [
    createElement("h2", {}, "How far the probabilities can be trusted"),
    createElement("label.state-choice", {}, "Against all other states:", menu),
    figures,
  ];
}
