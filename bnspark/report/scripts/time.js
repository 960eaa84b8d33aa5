// What the page says about the time axis of a dynamic network.

import { renderArcLink, renderCard } from "./cards.js";
import { createElement, joinNodes, renderMutedText } from "./dom.js";
import { getCurrentVariable, listSteps } from "./drawn-graph.js";
import { formatCount, formatNumber } from "./format.js";
import { arcs, getLag, report } from "./model.js";

const TIME_UNITS = Object.entries({ d: 86_400, h: 3600, min: 60, s: 1 });

export function describeStep() {
  const { step, hasTimestamps, timeColumn } = report.dynamics;
  if (!hasTimestamps) return step === 1 ? "" : ` (one step is ${formatNumber(step)} in ${timeColumn})`;
  const [unit, seconds] = TIME_UNITS.find(([, size]) => step >= size) ?? TIME_UNITS.at(-1);
  return ` (one step is ${formatNumber(step / seconds)} ${unit})`;
}

export function renderOtherSteps(variable) {
  if (!report.dynamics) return null;
  const others = listSteps(variable).filter((other) => other !== variable);
  if (!others.length) return renderMutedText("It is static: constant for each entity.");
  return [
    createElement("h3", {}, "At other steps"),
    renderMutedText(`[t-1] is one step earlier${describeStep()}. Evidence can be set at each step.`),
    others.map((other) => renderCard(other)),
  ];
}

// The lag of `arc`, and the other lags at which the same two columns are linked.
export function renderLagSection(arc) {
  if (!report.dynamics) return null;
  const isParallel = (other) =>
    other !== arc && other.target === arc.target && getCurrentVariable(other.source) === getCurrentVariable(arc.source);
  const [lag, others] = [getLag(arc.source) - getLag(arc.target), arcs.filter(isParallel)];
  return [
    createElement("h3", {}, "Lag"),
    createElement(
      "p",
      {},
      lag > 0 ? `The parent is ${formatCount(lag, "step")} earlier${describeStep()}.` : "Both are in the same step.",
    ),
    others.length > 0 && createElement("p", {}, "Also ", joinNodes(others.map(renderArcLink)), "."),
  ];
}
