// The network data from content.py. Variables and states are indices.

import { getElement } from "./dom.js";

const ARRAY_TYPES = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};
const SET_OMITTED = 255;

async function unpackArrays({ index: arrayIndex, deflated }) {
  const text = atob(deflated);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const createView = ([name, [type, offset, length]]) => [name, new ARRAY_TYPES[type](buffer, offset, length)];
  return Object.fromEntries(Object.entries(arrayIndex).map(createView));
}

export const report = JSON.parse(getElement("data").textContent);
const arrays = await unpackArrays(report.arrays);

export const { names, states, parents, arcs } = report;
export const variables = names.map((_, variable) => variable);
export const cardinalities = states.map((labels) => labels.length);
export const countCells = (scope) => scope.reduce((cells, variable) => cells * cardinalities[variable], 1);
export const sumValues = (values) => values.reduce((sum, value) => sum + value, 0);

export function sumProducts(first, second) {
  let sum = 0;
  for (let index = 0; index < first.length; index++) sum += first[index] * second[index];
  return sum;
}

// Returns undefined if the page has no such array for `variable`.
export const getArray = (variable, name) => arrays[`${variable}/${name}`];

function splitArray(array, lengths) {
  let end = 0;
  return lengths.map((length) => {
    end += length;
    return array?.subarray(end - length, end);
  });
}

// An array over the states of each variable. They share a buffer, for locality.
export const createStateArrays = () => splitArray(new Float64Array(sumValues(cardinalities)), cardinalities);

const cellCounts = variables.map((variable) => arrays.rowCounts[variable] * cardinalities[variable]);
export const probabilities = splitArray(arrays.probabilities, cellCounts);
export const counts = splitArray(arrays.counts, cellCounts);
export const rowIndices = splitArray(arrays.rowIndices, [...arrays.rowCounts]);
export const marginals = splitArray(arrays.marginals, cardinalities);
export const hasCounts = Boolean(arrays.counts);
export const mechanisms = new Map(report.missingness.map((mechanism) => [mechanism.variable, mechanism]));
const columnsByName = new Map(report.columns.map((column) => [column.name, column]));
export const getColumn = (variable) => (report.eventLog ? {} : columnsByName.get(names[variable]));
const latentNames = new Set(report.columns.filter(({ treatment }) => treatment === "latent").map(({ name }) => name));
export const isLatent = (variable) => latentNames.has(names[variable]);
export const latentCount = latentNames.size;
export const isFittedByEm = mechanisms.size > 0 || latentCount > 0;
export const hasStrengths = arcs.some((arc) => arc.strength !== null);
export const hasConfidence = arcs.some((arc) => arc.confidence);
export const arcsByStrength = [...arcs].sort((a, b) => b.strength - a.strength);

export const getLag = (variable) => getColumn(variable).lag ?? 0;
export const VARIABLE_NOUN = report.eventLog ? "event type" : "variable";

// The arcs into the lagged variables of a dynamic network. Within a step, their direction is taken as undetermined.
const initialArcs = variables
  .filter(getLag)
  .flatMap((target) =>
    parents[target].map((source) => ({ source, target, compelled: getLag(source) !== getLag(target), strength: null })),
  );
export const networkArcs = [...arcsByStrength, ...initialArcs];

export const incomingArcs = variables.map(() => []);
export const outgoingArcs = variables.map(() => []);
for (const arc of networkArcs) {
  incomingArcs[arc.target].push(arc);
  outgoingArcs[arc.source].push(arc);
}

export const childLists = outgoingArcs.map((links) => links.map((arc) => arc.target));
export const getChildren = (variable) => childLists[variable];

export const topologicalOrder = variables.filter((variable) => !parents[variable].length);
const pendingParentCounts = parents.map((family) => family.length);
for (const variable of topologicalOrder)
  for (const child of childLists[variable]) if (--pendingParentCounts[child] === 0) topologicalOrder.push(child);

export function getMarkovBlanket(variable) {
  const children = getChildren(variable);
  const members = new Set([...parents[variable], ...children, ...children.flatMap((child) => parents[child])]);
  members.delete(variable);
  return members;
}

// The result includes `members`.
export function findAncestors(...members) {
  const ancestors = new Set(members);
  for (const member of ancestors) for (const parent of parents[member]) ancestors.add(parent);
  return ancestors;
}

// Returns a shortest path between `x` and `y` through their ancestors, or only the endpoints if there is none.
export function findPath(x, y) {
  const allowed = findAncestors(x, y);
  const predecessors = new Map([[x, x]]);
  for (const variable of predecessors.keys()) {
    for (const next of [...parents[variable], ...getChildren(variable)]) {
      if (allowed.has(next) && !predecessors.has(next)) predecessors.set(next, variable);
    }
  }
  const path = [y];
  while (path.at(-1) !== x) path.push(predecessors.get(path.at(-1)) ?? x);
  return path;
}

export const connectsPair = (link, x, y) =>
  (link.source === x && link.target === y) || (link.source === y && link.target === x);

// Returns null if no test separated the pair. separations.py documents the array layout.
export function getSeparation(x, y) {
  const larger = Math.max(x, y);
  const pair = (larger * (larger - 1)) / 2 + Math.min(x, y);
  const code = arrays.separations?.[pair];
  if (!code) return null;
  const getSetSize = (other) => (other === 0 || other === SET_OMITTED ? 0 : other - 1);
  const start = arrays.separations.subarray(0, pair).reduce((sum, other) => sum + getSetSize(other), 0);
  const testIndex = arrays.testedPairs.indexOf(pair);
  return {
    set: code === SET_OMITTED ? null : [...arrays.separators.subarray(start, start + getSetSize(code))],
    test: testIndex < 0 ? null : arrays.tests.subarray(4 * testIndex, 4 * testIndex + 4),
  };
}
