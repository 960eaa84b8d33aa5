// The paths of a decision tree as rules. A rule is { leaf, conditions }, and `conditions` maps variables to states.

import { createElement, joinNodes, renderUserText } from "./dom.js";
import { formatInteger } from "./format.js";
import { cardinalities, names, report, states, sumValues } from "./model.js";
import { countBins } from "./numbers.js";
import { priors } from "./store.js";

export const MAX_RULES = 20_000;
const MAX_NAMED_STATES = 8;

function* visitPaths(cpd, node, conditions) {
  if (node < 0) {
    yield { leaf: ~node, conditions };
    return;
  }
  const variable = cpd.nodeVariables[node];
  const reachable = conditions.get(variable) ?? states[variable].keys();
  const groups = Map.groupBy(reachable, (state) => cpd.branches[cpd.nodeOffsets[node] + state]);
  for (const [branch, group] of groups)
    yield* visitPaths(cpd, branch, groups.size > 1 ? new Map(conditions).set(variable, group) : conditions);
}

export const listRules = (cpd, { root }) => visitPaths(cpd, root, new Map()).take(MAX_RULES).toArray();

// The fraction of cases that a rule would cover if its variables were independent. It only serves to order rules.
export function estimateCoverage({ conditions }) {
  let coverage = 1;
  for (const [variable, group] of conditions) coverage *= sumValues(group.map((state) => priors[variable][state]));
  return coverage;
}

// Returns the label of each of the ascending `group`, with consecutive bins joined into one interval.
export function listStateLabels(variable, group) {
  const [edges, labels] = [report.edges[variable], []];
  for (let first = 0, last = 0; first < group.length; first = ++last) {
    while (group[last + 1] === group[last] + 1 && group[last + 1] < countBins(variable)) last++;
    const [low, high] = [edges[group[first] - 1], edges[group[last]]];
    if (first === last) labels.push(states[variable][group[first]]);
    else if (low === undefined) labels.push(high === undefined ? "any number" : `<${high}`);
    else labels.push(high === undefined ? `>=${low}` : `[${low}, ${high})`);
  }
  return labels;
}

export function renderStateSet(labels) {
  const renderTags = (texts) => texts.flatMap((text) => [createElement("bdi.tag", {}, text), " "]);
  if (labels.length <= MAX_NAMED_STATES + 1) return renderTags(labels);
  const others = labels.slice(MAX_NAMED_STATES);
  const onclick = (event) => event.currentTarget.replaceWith(...renderTags(others));
  const moreButton = createElement(
    "button.plain",
    { onclick, "data-text": others.join(" ") },
    `${formatInteger(others.length)} more`,
  );
  return [...renderTags(labels.slice(0, MAX_NAMED_STATES)), moreButton];
}

function renderCondition([variable, group]) {
  const others = [...states[variable].keys()].filter((state) => !group.includes(state));
  const isNegated = !countBins(variable) && group.length > 2 && 2 * group.length > cardinalities[variable];
  const labels = listStateLabels(variable, isNegated ? others : group);
  return createElement(
    "span",
    {},
    renderUserText(names[variable]),
    isNegated ? " is not " : " is ",
    renderStateSet(labels),
  );
}

export const renderRule = ({ conditions }) =>
  createElement("span", {}, conditions.size ? joinNodes([...conditions].map(renderCondition), " and ") : "Always");
