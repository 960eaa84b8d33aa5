// The junction tree for exact inference: one clique for each variable, in elimination order.

import { cardinalities, countCells, parents, variables } from "./model.js";

const MAX_INFERENCE_CELLS = 10_000_000;
const ACCEPTABLE_CELLS = 200_000;

// The cost of a fill-in edge under min-fill, weighted min-fill and min-weight. No heuristic is best on all networks.
const FILL_COSTS = [() => 1, (a, b) => cardinalities[a] * cardinalities[b], () => 0];

function buildMoralGraph() {
  const neighbors = variables.map(() => new Set());
  for (const child of variables) {
    // A variable with one state carries no information, and would only widen the cliques.
    const family = [child, ...parents[child]].filter((member) => cardinalities[member] > 1);
    for (const a of family) for (const b of family) if (a !== b) neighbors[a].add(b);
  }
  return neighbors;
}

// The cost of the fill-in edges from eliminating `variable`. The clique size breaks ties.
function computeEliminationCost(variable, neighbors, fillCost) {
  let cells = cardinalities[variable];
  for (const other of neighbors[variable]) {
    cells *= cardinalities[other];
    if (cells > MAX_INFERENCE_CELLS) return Infinity;
  }
  let cost = cells / (MAX_INFERENCE_CELLS + 1);
  for (const a of neighbors[variable]) {
    for (const b of neighbors[variable]) if (a < b && !neighbors[a].has(b)) cost += fillCost(a, b);
  }
  return cost;
}

// Removes `variable` and connects its neighbors. Returns the variables whose cost may have changed.
function eliminateVariable(variable, neighbors) {
  const stale = new Set(neighbors[variable]);
  for (const a of neighbors[variable]) {
    neighbors[a].delete(variable);
    for (const b of neighbors[variable]) {
      if (a >= b || neighbors[a].has(b)) continue;
      for (const common of neighbors[a]) if (neighbors[b].has(common)) stale.add(common);
      neighbors[a].add(b);
      neighbors[b].add(a);
    }
  }
  stale.delete(variable);
  return stale;
}

// Greedy elimination. Returns null if the cliques exceed `maxCells`. A scope starts with the eliminated variable.
function triangulateGraph(fillCost, maxCells) {
  const neighbors = buildMoralGraph();
  const costs = Float64Array.from(variables, (variable) => computeEliminationCost(variable, neighbors, fillCost));
  const scopes = [];
  let cells = 0;
  while (scopes.length < variables.length) {
    let next = 0;
    for (let other = 1; other < costs.length; other++) if (costs[other] < costs[next]) next = other;
    if (costs[next] === Infinity) return null;
    scopes.push([next, ...neighbors[next]]);
    cells += countCells(scopes.at(-1));
    if (cells > maxCells) return null;
    costs[next] = Infinity;
    for (const other of eliminateVariable(next, neighbors))
      costs[other] = computeEliminationCost(other, neighbors, fillCost);
  }
  return { scopes, cells };
}

// Returns the cliques, children before parents, with each CPT assigned to one clique. Returns null if too large.
export function buildJunctionTree() {
  let best = null;
  for (const fillCost of FILL_COSTS) {
    if (best && best.cells <= ACCEPTABLE_CELLS) break;
    best = triangulateGraph(fillCost, best?.cells ?? MAX_INFERENCE_CELLS) ?? best;
  }
  if (!best) return null;
  const eliminationIndex = [];
  const cliques = best.scopes.map((scope, index) => {
    eliminationIndex[scope[0]] = index;
    return { scope, separator: scope.slice(1), cells: countCells(scope), assignedVariables: [] };
  });
  const findEarliestClique = (scope) => cliques[Math.min(...scope.map((variable) => eliminationIndex[variable]))];
  for (const clique of cliques) clique.parent = findEarliestClique(clique.separator);
  for (const child of variables) {
    const family = [child, ...parents[child]].filter((member) => cardinalities[member] > 1);
    findEarliestClique(family.length ? family : [child]).assignedVariables.push(child);
  }
  return cliques;
}
