// The proposal distribution of the samplers: each ancestor of the evidence is drawn, in topological order, from
// P(state | parents) × tilts[variable][state], normalized. The tilt of an observed variable includes its likelihood.
// Any positive tilts give correct answers after weighting; tilts.js finds those that give even weights.

import { computeDistribution } from "./cpds.js";
import { createStateArrays, findAncestors, sumProducts, topologicalOrder, variables } from "./model.js";

// Replaces a probability of zero for an observed state. An impossible particle is never counted, but its weight still
// says how many observations it violates, which leads adaptation and Markov chains to the possible ones.
const VIOLATION_PROBABILITY = 1e-30;
// This fraction of the particles ignores the adapted tilts, which bounds the weights where adaptation went wrong.
export const DEFENSIVE_FRACTION = 0.2;
const MIN_TILT = 1e-30; // Relative to the variable's largest tilt.

const randomState = Int32Array.of(0x2545f491);

// A uniform number in (0, 1): a Weyl sequence, scrambled by a multiply-xorshift hash.
export function drawUniform() {
  randomState[0] += 0x9e3779b9;
  let bits = Math.imul(randomState[0] ^ (randomState[0] >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (((bits ^ (bits >>> 16)) >>> 0) + 0.5) / 2 ** 32;
}

// `evidence` maps variables to { likelihood, isIntervention }.
export function createProposal(evidence) {
  const ancestors = findAncestors(...evidence.keys());
  const likelihoods = variables.map((variable) => evidence.get(variable)?.likelihood ?? null);
  const tilts = createStateArrays().map((tilt, variable) => likelihoods[variable]?.slice() ?? tilt.fill(1));
  return {
    observed: [...evidence.keys()],
    ancestors: topologicalOrder.filter((variable) => ancestors.has(variable)),
    others: topologicalOrder.filter((variable) => !ancestors.has(variable)),
    likelihoods,
    isIntervened: variables.map((variable) => Boolean(evidence.get(variable)?.isIntervention)),
    isFixed: likelihoods.map((likelihood) => likelihood?.filter(Boolean).length === 1),
    tilts,
    initialTilts: tilts.map((tilt) => tilt.slice()),
    logCorrections: createStateArrays(), // log(likelihood / tilt)
  };
}

// Multiplies the tilt of each state of `variable` by the positive number `getFactor(state)`.
export function scaleTilt({ likelihoods, tilts, logCorrections }, variable, getFactor) {
  const scaled = tilts[variable].map((tilt, state) => tilt && tilt * getFactor(state));
  const maximum = Math.max(...scaled);
  for (const [state, tilt] of scaled.entries()) {
    if (!tilt) continue;
    tilts[variable][state] = Math.max(tilt / maximum, MIN_TILT);
    logCorrections[variable][state] = Math.log((likelihoods[variable]?.[state] ?? 1) / tilts[variable][state]);
  }
}

// A row of states, with P(variable | parents) and the sum of its product with the tilt for each variable.
export const createParticle = () => ({
  row: new Int32Array(variables.length),
  distributions: createStateArrays(),
  normalizers: new Float64Array(variables.length),
});

// Fills `distribution` as `computeDistribution` does, and returns the normalizer of the proposal.
export function computeProposal(proposal, variable, row, distribution) {
  if (proposal.isIntervened[variable]) distribution.set(proposal.likelihoods[variable]);
  else computeDistribution(variable, row, distribution);
  const tilt = proposal.tilts[variable];
  const floor = proposal.likelihoods[variable] ? VIOLATION_PROBABILITY : 0;
  let normalizer = 0;
  for (let state = 0; state < tilt.length; state++) {
    if (distribution[state] === 0) distribution[state] = floor;
    normalizer += distribution[state] * tilt[state];
  }
  return normalizer;
}

// Draws a state with probability `weights[state] × tilt[state] / normalizer`. Rounding never selects a weight of zero.
export function drawState(weights, tilt, normalizer) {
  let remainder = drawUniform() * normalizer;
  let selected = 0;
  for (let state = 0; state < weights.length && remainder > 0; state++) {
    const weight = weights[state] * tilt[state];
    if (weight > 0) selected = state;
    remainder -= weight;
  }
  return selected;
}

// Draws the ancestors of the evidence into `particle`, with the initial tilts if `isDefensive`. Returns its log-weight
// under the mixture of both proposals.
export function drawAncestors(proposal, { row, distributions, normalizers }, isDefensive = false) {
  let logWeight = 0;
  let initialLogWeight = 0;
  for (const variable of proposal.ancestors) {
    const distribution = distributions[variable];
    const likelihood = proposal.likelihoods[variable];
    normalizers[variable] = computeProposal(proposal, variable, row, distribution);
    const initialNormalizer = likelihood ? sumProducts(distribution, likelihood) : 1;
    row[variable] = isDefensive
      ? drawState(distribution, proposal.initialTilts[variable], initialNormalizer)
      : drawState(distribution, proposal.tilts[variable], normalizers[variable]);
    logWeight += Math.log(normalizers[variable]) + proposal.logCorrections[variable][row[variable]];
    if (likelihood) initialLogWeight += Math.log(initialNormalizer);
  }
  const minimum = Math.min(logWeight, initialLogWeight);
  const density = (1 - DEFENSIVE_FRACTION) * Math.exp(minimum - logWeight);
  return minimum - Math.log(density + DEFENSIVE_FRACTION * Math.exp(minimum - initialLogWeight));
}

// Draws the other variables, whose CPDs the evidence does not affect.
export function drawOthers({ others, tilts }, { row, distributions }) {
  for (const variable of others) {
    computeDistribution(variable, row, distributions[variable]);
    row[variable] = drawState(distributions[variable], tilts[variable], 1);
  }
}

export const isPossible = ({ observed }, { row, distributions }) =>
  observed.every((variable) => distributions[variable][row[variable]] !== VIOLATION_PROBABILITY);
