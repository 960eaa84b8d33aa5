// Exact posteriors of all variables by Hugin propagation: a collect and a distribute pass over the junction tree.
// Tables are flat, with the last variable of the scope varying fastest.

import { expandToTable, structuredCpds } from "./cpds.js";
import { buildJunctionTree } from "./junction-tree.js";
import { cardinalities, countCells, parents, report, sumValues, variables } from "./model.js";

const MAX_EXPANDED_CELLS = 2_000_000; // The total for all structured CPDs.

const countExpandedCells = (variable) => (structuredCpds[variable] ? countCells([variable, ...parents[variable]]) : 0);
const canExpand = report.hasAllCpds && sumValues(variables.map(countExpandedCells)) <= MAX_EXPANDED_CELLS;
const tree = canExpand ? buildJunctionTree() : null;
const cpts = tree && variables.map(expandToTable);
export const canInferExactly = tree !== null;
export const treeCellCount = tree && sumValues(tree.map((clique) => clique.cells));

const cellIndices = new Int32Array(tree ? Math.max(...tree.map((clique) => clique.cells)) : 0);
for (const clique of tree ?? []) clique.values = new Float64Array(clique.cells);

// Fills `cellIndices`: for each cell of a table over `scope`, the index of its cell in a table over `subscope`.
function mapCellIndices(scope, subscope) {
  let filledCount = 1;
  cellIndices[0] = 0;
  for (const variable of [...scope].reverse()) {
    const index = subscope.indexOf(variable);
    const stride = index < 0 ? 0 : countCells(subscope.slice(index + 1));
    const end = filledCount * cardinalities[variable];
    for (let cell = filledCount; cell < end; cell++) cellIndices[cell] = cellIndices[cell - filledCount] + stride;
    filledCount = end;
  }
}

// Multiplies a table into a clique and rescales it, so that long products do not underflow.
// Returns the logarithm of the scale.
function absorbTable({ scope, values }, table, subscope) {
  mapCellIndices(scope, subscope);
  let sum = 0;
  for (let cell = 0; cell < values.length; cell++) {
    values[cell] *= table[cellIndices[cell]];
    sum += values[cell];
  }
  if (sum > 0) for (let cell = 0; cell < values.length; cell++) values[cell] /= sum;
  return Math.log(sum);
}

function marginalizeClique({ scope, values }, subscope) {
  mapCellIndices(scope, subscope);
  const table = new Float64Array(countCells(subscope));
  for (let cell = 0; cell < values.length; cell++) table[cellIndices[cell]] += values[cell];
  return table;
}

// Returns the logarithm of the probability of the evidence.
function collectEvidence(evidence) {
  let logProbability = 0;
  for (const clique of tree) clique.values.fill(1);
  for (const clique of tree) {
    for (const child of clique.assignedVariables) {
      if (evidence.get(child)?.isIntervention) continue; // Its likelihood takes the place of its CPD.
      logProbability += absorbTable(clique, cpts[child], [...parents[child], child]);
    }
    const [variable] = clique.scope;
    if (evidence.has(variable)) logProbability += absorbTable(clique, evidence.get(variable).likelihood, [variable]);
    clique.message = marginalizeClique(clique, clique.separator);
    logProbability += clique.parent
      ? absorbTable(clique.parent, clique.message, clique.separator)
      : Math.log(clique.message[0]);
  }
  return logProbability;
}

function distributeEvidence() {
  const beliefs = [];
  for (const clique of [...tree].reverse()) {
    const { parent, separator, message, scope } = clique;
    if (parent) {
      const ratios = marginalizeClique(parent, separator).map((value, cell) =>
        message[cell] > 0 ? value / message[cell] : 0,
      );
      absorbTable(clique, ratios, separator);
    }
    const belief = marginalizeClique(clique, [scope[0]]);
    const total = sumValues(belief);
    beliefs[scope[0]] = belief.map((value) => value / total);
  }
  return beliefs;
}

// `evidence` maps variables to { likelihood, isIntervention }. `beliefs` is null if the evidence is impossible.
export function computePosteriors(evidence) {
  const logProbability = collectEvidence(evidence);
  return { logProbability, beliefs: logProbability === -Infinity ? null : distributeEvidence() };
}
