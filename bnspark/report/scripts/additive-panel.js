// An additive CPD: the effect of each parent's states, and the interactions between parents.

import { applySoftmax, findLeaf, getLeafValues, structuredCpds } from "./cpds.js";
import { renderCurve } from "./densities.js";
import { createElement, joinNodes, renderDisclosure, renderMutedText, renderUserText, setChildren } from "./dom.js";
import { formatNumber, formatSignedNumber } from "./format.js";
import { names, states, sumProducts, sumValues, variables } from "./model.js";
import { binMeans, computeMean, isContinuous } from "./numbers.js";
import { estimateCoverage, listRules, listStateLabels, renderRule, renderStateSet } from "./rules.js";
import { priors } from "./store.js";
import { renderTable } from "./tables.js";
import { chooseFocusState } from "./target-rates.js";

// An effect is a weight for each state of the variable, and a measure reduces it to one number. This one is the log of
// the factor on the odds of `state`, against the other states in their usual proportions.
function createOddsMeasure(variable, state) {
  const others = priors[variable].with(state, 0);
  return {
    title: "Odds",
    compute: (weights) => weights[state] - sumProducts(weights, others) / (sumValues(others) || 1),
    toNumber: Math.exp,
    format: (effect) => `×${formatNumber(Math.exp(effect))}`,
  };
}

// The change in the mean when the weights are applied to the variable's overall distribution.
function createMeanMeasure(variable) {
  const compute = (weights) => {
    const shifted = weights.map((weight, state) => weight + Math.log(priors[variable][state]));
    applySoftmax(shifted, shifted);
    return computeMean(variable, shifted) - computeMean(variable, priors[variable]);
  };
  return { title: "Mean", compute, toNumber: Number, format: formatSignedNumber };
}

// Subtracts the weights of the average case from those of each line, and measures what remains.
function measureLines(lines, measure) {
  const total = sumValues(lines.map((line) => line.coverage));
  const center = lines[0].weights.map(
    (_, state) => sumValues(lines.map(({ weights, coverage }) => weights[state] * coverage)) / total,
  );
  for (const line of lines) line.effect = measure.compute(line.weights.map((weight, state) => weight - center[state]));
  return { lines, importance: sumValues(lines.map(({ effect, coverage }) => coverage * effect ** 2)) };
}

// One line for each group of the parent's states that have the same leaf in all of `terms`.
function listMainEffects(cpd, parent, terms) {
  const row = new Int32Array(variables.length);
  const findLeaves = (state) => terms.map(({ root }) => findLeaf(cpd, root, row.fill(state, parent, parent + 1)));
  const groups = Map.groupBy(states[parent].keys(), (state) => findLeaves(state).join());
  return Array.from(groups.values(), (group) => {
    const addends = findLeaves(group[0]).map((leaf) => getLeafValues(cpd, leaf));
    return {
      group,
      weights: addends.reduce((sums, addend) => sums.map((sum, state) => sum + addend[state])),
      coverage: sumValues(group.map((state) => priors[parent][state])),
    };
  });
}

function listInteractionEffects(cpd, term) {
  const addWeights = (rule) => ({ ...rule, weights: getLeafValues(cpd, rule.leaf), coverage: estimateCoverage(rule) });
  return listRules(cpd, term).map(addWeights);
}

function renderEffectLines({ scope, lines }, labelColumn, measure) {
  const maxEffect = Math.max(...lines.map(({ effect }) => Math.abs(effect))) || 1;
  const renderEffect = ({ effect }) => {
    const [start, end] = [Math.min(effect, 0), Math.max(effect, 0)].map((limit) => 50 + (50 * limit) / maxEffect);
    const bar = createElement("i", { style: { marginLeft: `${start}%`, width: `${end - start}%` } });
    const value = createElement("span.meter-value", {}, measure.format(effect));
    return createElement("span.meter", {}, createElement("span.track.centered", {}, bar), value);
  };
  const columns = [
    labelColumn,
    {
      title: measure.title,
      className: "number narrow",
      number: ({ effect }) => measure.toNumber(effect),
      cell: renderEffect,
    },
  ];
  const name = `effect of ${scope.map((parent) => names[parent]).join(" and ")}`;
  return createElement("div.rules", {}, renderTable(name, lines, columns, { pageSize: 12 }));
}

function renderMainEffect({ scope: [parent], lines }, measure) {
  const effects = new Map(lines.flatMap(({ group, effect }) => group.map((state) => [state, effect])));
  const points = Array.from(binMeans[parent], (mean, bin) => [mean, effects.get(bin)]);
  const cell = ({ group }) => renderStateSet(listStateLabels(parent, group));
  return [
    renderCurve(parent, `The effect of ${names[parent]}`, { lines: [points] }, measure.format),
    renderEffectLines({ scope: [parent], lines }, { title: "State", rank: ({ group }) => group[0], cell }, measure),
  ];
}

function renderInteraction({ scope, lines }, measure) {
  const getImportance = ({ effect, coverage }) => coverage * effect ** 2;
  const sorted = lines.toSorted((a, b) => getImportance(b) - getImportance(a));
  return renderEffectLines({ scope, lines: sorted }, { title: "If", cell: renderRule }, measure);
}

function renderEffectList(title, effects, render) {
  const renderItem = (effect, index) => {
    const label = joinNodes(
      effect.scope.map((parent) => renderUserText(names[parent])),
      " × ",
    );
    return renderDisclosure(label, () => render(effect), index === 0);
  };
  const sorted = effects.toSorted((a, b) => b.importance - a.importance);
  return effects.length > 0 && [createElement("h4", {}, title), sorted.map(renderItem)];
}

function renderAllEffects(variable, measure) {
  const cpd = structuredCpds[variable];
  const mainTerms = Map.groupBy(
    cpd.terms.filter(({ scope }) => scope.length === 1),
    ({ scope }) => scope[0],
  );
  const mainEffects = Array.from(mainTerms, ([parent, terms]) => ({
    scope: [parent],
    ...measureLines(listMainEffects(cpd, parent, terms), measure),
  }));
  const interactions = cpd.terms
    .filter(({ scope }) => scope.length > 1)
    .map((term) => ({ scope: term.scope, ...measureLines(listInteractionEffects(cpd, term), measure) }));
  return [
    renderEffectList("Effects of parents, largest first", mainEffects, (effect) => renderMainEffect(effect, measure)),
    renderEffectList("Interactions, on top of these", interactions, (effect) => renderInteraction(effect, measure)),
  ];
}

export function renderAdditiveCpd(variable) {
  if (isContinuous(variable)) {
    return [
      renderMutedText(
        "Each parent reweights the bins. Shown is how far that alone moves the mean, the other parents being equal.",
      ),
      renderAllEffects(variable, createMeanMeasure(variable)),
    ];
  }
  const effects = createElement("div");
  const showEffects = () =>
    setChildren(effects, renderAllEffects(variable, createOddsMeasure(variable, choice.selectedIndex)));
  const choice = createElement(
    "select",
    { "aria-label": "State", onchange: showEffects },
    states[variable].map((label) => createElement("option", {}, label)),
  );
  choice.selectedIndex = chooseFocusState(variable);
  showEffects();
  return [
    renderMutedText("Each parent multiplies the odds, the other parents being equal. ×1 is the average case."),
    createElement("label.state-choice", {}, "The odds of", choice),
    effects,
  ];
}
