// The graph as it is drawn. drawn_graph.py merges the lagged copies of a variable, and the arcs between two variables.

import { arcs, getLag, report, variables } from "./model.js";
import { pageState, selectVariables } from "./store.js";

export const getCurrentVariable = (variable) => report.currentVariables?.[variable] ?? variable;
export const drawnVariables = variables.filter((variable) => getCurrentVariable(variable) === variable);
export const listSteps = (variable) =>
  variables
    .filter((other) => getCurrentVariable(other) === getCurrentVariable(variable))
    .sort((a, b) => getLag(a) - getLag(b));

// `mainArc` is the strongest of the network's arcs that a drawn arc stands for.
const createDrawnArc = (fields) => ({ ...arcs[fields.mainArc], ...fields, mainArc: arcs[fields.mainArc] });

export const drawnArcs = report.links?.map(createDrawnArc) ?? arcs;
export const drawnArcsByStrength = drawnArcs.toSorted((a, b) => b.strength - a.strength);
export const loops = new Map(report.loops.map((fields) => [fields.source, createDrawnArc(fields)]));

export const hasEndpoint = (arc, variable) => arc.source === variable || arc.target === variable;

// The result includes `variable`.
export function getDrawnBlanket(variable) {
  const children = new Set(drawnArcs.filter((arc) => arc.source === variable).map((arc) => arc.target)).add(variable);
  return new Set([...children, ...drawnArcs.filter((arc) => children.has(arc.target)).map((arc) => arc.source)]);
}

export const getDrawnSelection = () => [...new Set(pageState.selection.map(getCurrentVariable))];

export function selectDrawnArc(arc) {
  const { source, target } = arc.mainArc ?? arc;
  selectVariables(source, target);
}
