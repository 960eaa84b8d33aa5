// Evaluates P(variable | parents) for one row of states, from a table or from the terms of a structured CPD.

import { cardinalities, countCells, getArray, parents, probabilities, report, variables } from "./model.js";
import { computeIntervalProbabilities } from "./normal.js";

// Joins the trees of all terms. A root or a branch holds the index of a node, or ~leaf. Leaves are numbered across
// terms, and each has `width` consecutive `values`. Node i tests `nodeVariables[i]`, and its branches start at
// `nodeOffsets[i]`. structured_cpds.py writes the arrays.
function unpackTerms(variable) {
  if (!getArray(variable, "values")) return null;
  const { link } = report.cpds[variable];
  const nodeVariables = getArray(variable, "axes").map((axis) => parents[variable][axis]);
  const [nodeOffsets, branches] = [new Int32Array(nodeVariables.length), getArray(variable, "branches").slice()];
  let [node, branch, leaf] = [0, 0, 0];
  const terms = Array.from(getArray(variable, "node_counts"), (nodeCount, index) => {
    const firstNode = node;
    for (; node < firstNode + nodeCount; node++) {
      nodeOffsets[node] = branch;
      for (const end = branch + cardinalities[nodeVariables[node]]; branch < end; branch++)
        branches[branch] += branches[branch] < 0 ? -leaf : firstNode;
    }
    const term = { root: nodeCount ? firstNode : ~leaf, scope: [...new Set(nodeVariables.subarray(firstNode, node))] };
    leaf += getArray(variable, "leaf_counts")[index];
    return term;
  });
  const width = link === "normal" ? 2 : cardinalities[variable];
  const [values, thresholds] = [Float64Array.from(getArray(variable, "values")), getArray(variable, "thresholds")];
  const [roots, sums] = [Int32Array.from(terms, (term) => term.root), new Float64Array(width)];
  const residualMap = report.cpds[variable].equation?.residualMap;
  return { link, terms, roots, nodeVariables, nodeOffsets, branches, width, values, thresholds, residualMap, sums };
}

export const structuredCpds = variables.map(unpackTerms); // Null for a table.

export function findLeaf({ nodeVariables, nodeOffsets, branches }, root, row) {
  let node = root;
  while (node >= 0) node = branches[nodeOffsets[node] + row[nodeVariables[node]]];
  return ~node;
}

export const getLeafValues = ({ values, width }, leaf) => values.subarray(leaf * width, (leaf + 1) * width);

export function applySoftmax(logits, out) {
  let maximum = -Infinity;
  for (let state = 0; state < out.length; state++) if (logits[state] > maximum) maximum = logits[state];
  let total = 0;
  for (let state = 0; state < out.length; state++) {
    out[state] = Math.exp(logits[state] - maximum);
    total += out[state];
  }
  const scale = 1 / total;
  for (let state = 0; state < out.length; state++) out[state] *= scale;
}

// Fills `out` with the probabilities that the sum of the terms, `sums`, stands for.
export function applyLink({ link, thresholds, residualMap }, sums, out) {
  if (link === "softmax") applySoftmax(sums, out);
  else if (link === "normal") computeIntervalProbabilities(sums[0], sums[1], thresholds, residualMap, out);
  else if (link === "identity") out.set(sums);
  else {
    for (let rank = 0, previous = 0; rank < out.length; rank++) {
      const state = thresholds[rank] ?? rank; // Under this link, `thresholds` lists the states by severity.
      const cumulative = Math.exp(sums[state]);
      out[state] = Math.max(cumulative - previous, 0);
      previous = cumulative;
    }
  }
}

function sumTerms(cpd, row) {
  const { roots, values, width, sums } = cpd;
  for (let index = 0; index < width; index++) sums[index] = 0;
  let term = 0;
  // Four terms at a time, since loads and stores of `sums` dominate the time of sampling.
  for (; term + 4 <= roots.length; term += 4) {
    const a = findLeaf(cpd, roots[term], row) * width;
    const b = findLeaf(cpd, roots[term + 1], row) * width;
    const c = findLeaf(cpd, roots[term + 2], row) * width;
    const d = findLeaf(cpd, roots[term + 3], row) * width;
    for (let index = 0; index < width; index++)
      sums[index] += values[a + index] + values[b + index] + (values[c + index] + values[d + index]);
  }
  for (; term < roots.length; term++) {
    const offset = findLeaf(cpd, roots[term], row) * width;
    for (let index = 0; index < width; index++) sums[index] += values[offset + index];
  }
  return sums;
}

// Fills `out` with the distribution of `variable`, given its parents' states in `row`.
export function computeDistribution(variable, row, out) {
  const cpd = structuredCpds[variable];
  if (cpd) return applyLink(cpd, sumTerms(cpd, row), out);
  const family = parents[variable];
  const table = probabilities[variable];
  let offset = 0;
  for (let index = 0; index < family.length; index++)
    offset = offset * cardinalities[family[index]] + row[family[index]];
  for (let state = 0; state < out.length; state++) out[state] = table[offset * out.length + state];
}

// Calls `visit(row, index)` for each joint state of `scope`, with the last variable varying fastest.
export function visitJointStates(scope, visit) {
  const row = new Int32Array(variables.length);
  for (let index = 0, count = countCells(scope); index < count; index++) {
    visit(row, index);
    for (let axis = scope.length - 1; axis >= 0 && ++row[scope[axis]] === cardinalities[scope[axis]]; axis--)
      row[scope[axis]] = 0;
  }
}

// The caller must check the size of the table first.
export function expandToTable(variable) {
  if (!structuredCpds[variable]) return probabilities[variable];
  const distribution = new Float64Array(cardinalities[variable]);
  const table = new Float64Array(countCells([...parents[variable], variable]));
  visitJointStates(parents[variable], (row, index) => {
    computeDistribution(variable, row, distribution);
    table.set(distribution, index * distribution.length);
  });
  return table;
}
