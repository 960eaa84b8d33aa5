// Finds the arcs of undetermined direction that an intervention's answer depends on, as inference/interventions.py does.

import { renderArcLink } from "./cards.js";
import { createElement, joinNodes, renderUserText } from "./dom.js";
import { formatInteger } from "./format.js";
import { getChildren, names, networkArcs, outgoingArcs, parents, variables } from "./model.js";
import { pageState } from "./store.js";

const listInterventions = () =>
  pageState.evidence
    .keys()
    .filter((variable) => pageState.evidence.get(variable).isIntervention)
    .toArray();

function findReachable(sources, listSuccessors) {
  const reached = new Set(sources);
  for (const variable of reached) for (const next of listSuccessors(variable)) reached.add(next);
  return reached;
}

// Equivalent networks have the same joint distribution, so only reversible arcs at an intervened variable matter.
function findReversibleArcs(targets) {
  const intervened = new Set(listInterventions());
  const listPossibleParents = (variable) =>
    intervened.has(variable)
      ? []
      : [...parents[variable], ...outgoingArcs[variable].filter((arc) => !arc.compelled).map((arc) => arc.target)];
  const relevant = findReachable([...targets, ...pageState.evidence.keys()], listPossibleParents).difference(
    intervened,
  );
  const listNeighbors = (variable) =>
    [...parents[variable], ...getChildren(variable)].filter((other) => relevant.has(other));
  const connected = findReachable(new Set(targets).difference(intervened), listNeighbors);
  const touches = (arc, members) => members.has(arc.source) || members.has(arc.target);
  return networkArcs.filter((arc) => !arc.compelled && touches(arc, intervened) && touches(arc, connected));
}

const MAX_NAMED_ARCS = 3;

export function describeInterventions() {
  if (!listInterventions().length) return null;
  const { watched, evidence } = pageState;
  const watchedArcs = watched === null ? [] : findReversibleArcs([watched]);
  const reversible = watchedArcs.length
    ? watchedArcs
    : findReversibleArcs(variables.filter((other) => !evidence.has(other)));
  if (!reversible.length) return null;
  const otherCount = reversible.length - MAX_NAMED_ARCS;
  return createElement(
    "span.caution",
    {},
    watchedArcs.length ? ["The answer for ", renderUserText(names[watched]), " depends"] : "Some bars depend",
    " on a direction that the data cannot tell: ",
    joinNodes(reversible.slice(0, MAX_NAMED_ARCS).map(renderArcLink)),
    otherCount > 0 && ` and ${formatInteger(otherCount)} more`,
    ". The reverse fits as well, and may give another answer.",
  );
}
