// Adapts the tilts of a proposal to the evidence, so that rare evidence gets many particles of similar weight.
// One pass of approximate belief propagation finds rare explanations, and the cross-entropy method refines them.
// Generators yield wherever the scheduler may interrupt them.

import { computeDistribution, visitJointStates } from "./cpds.js";
import { cardinalities, countCells, createStateArrays, parents, sumProducts, sumValues } from "./model.js";
import {
  computeProposal,
  createParticle,
  DEFENSIVE_FRACTION,
  drawAncestors,
  drawUniform,
  scaleTilt,
} from "./proposal.js";

const MAX_ENUMERATED_CELLS = 30_000; // The messages of a larger family are averaged over particles.
const MESSAGE_PARTICLE_COUNT = 16;
const MIN_MESSAGE = 0.02; // Relative to its mean, since an estimate of zero must not exclude a state.
const MIN_TILT_RANGE = 1.5; // A variable whose tilts differ by a smaller factor sends no messages.
const FIRST_BATCH_SIZE = 500;
const BATCH_GROWTH = 1.3;
const MAX_BATCH_SIZE = Math.min(30_000, 4_000_000 / cardinalities.length);
const MIN_BATCH_EFFICIENCY = 0.05; // Weights are tempered until the effective sample is this fraction of the batch.
// A batch can miss an explanation, so adaptation stops suppressing states once they are so rare that a particle has
// about this many of them.
const RESERVED_STATE_COUNT = 2;
const PSEUDO_COUNT = 1;

const isEnumerable = (variable) => countCells([variable, ...parents[variable]]) <= MAX_ENUMERATED_CELLS;

// Returns each ancestor's distribution given the evidence upstream, as if its parents were independent.
function* propagateForward(proposal, particles) {
  const marginals = createStateArrays();
  for (const variable of proposal.ancestors) {
    const [marginal, distribution] = [marginals[variable], new Float64Array(cardinalities[variable])];
    const addRow = (row, weight) => {
      if (!weight) return;
      computeProposal(proposal, variable, row, distribution);
      for (let state = 0; state < marginal.length; state++)
        marginal[state] += weight * distribution[state] * proposal.tilts[variable][state];
    };
    if (isEnumerable(variable))
      visitJointStates(parents[variable], (row) => addRow(row, multiplyMarginals(marginals, parents[variable], row)));
    else for (const { row } of particles) addRow(row, 1);
    const total = sumValues(marginal);
    marginals[variable] = marginal.map((value) => value / total);
    yield;
  }
  return marginals;
}

function multiplyMarginals(marginals, scope, row, excluded = -1) {
  let product = 1;
  for (const variable of scope) if (variable !== excluded) product *= marginals[variable][row[variable]];
  return product;
}

// Returns, for each of `receivers`, the expected normalizer of the proposal of `child` in each of its states.
function* computeMessages(proposal, child, receivers, marginals, particles) {
  const distribution = new Float64Array(cardinalities[child]);
  const messages = receivers.map((parent) => new Float64Array(cardinalities[parent]));
  const computeNormalizer = (row) => {
    computeDistribution(child, row, distribution);
    return sumProducts(distribution, proposal.tilts[child]);
  };
  if (isEnumerable(child)) {
    visitJointStates(parents[child], (row) => {
      const normalizer = computeNormalizer(row);
      for (const [index, parent] of receivers.entries())
        messages[index][row[parent]] += normalizer * multiplyMarginals(marginals, parents[child], row, parent);
    });
    return messages;
  }
  for (const [index, parent] of receivers.entries()) {
    for (const row of particles.map((particle) => particle.row.slice())) {
      for (row[parent] = 0; row[parent] < cardinalities[parent]; row[parent]++)
        messages[index][row[parent]] += computeNormalizer(row);
    }
    yield;
  }
  return messages;
}

export function* initializeTilts(proposal) {
  const particles = Array.from({ length: MESSAGE_PARTICLE_COUNT }, createParticle);
  for (const particle of particles) drawAncestors(proposal, particle);
  const marginals = yield* propagateForward(proposal, particles);
  for (const child of proposal.ancestors.toReversed()) {
    if (proposal.isIntervened[child]) continue;
    if (Math.min(...proposal.tilts[child]) * MIN_TILT_RANGE > Math.max(...proposal.tilts[child])) continue;
    const receivers = parents[child].filter((parent) => !proposal.isFixed[parent]);
    const messages = yield* computeMessages(proposal, child, receivers, marginals, particles);
    for (const [index, parent] of receivers.entries()) {
      const floor = MIN_MESSAGE * sumProducts(messages[index], marginals[parent]);
      if (floor > 1e-100) scaleTilt(proposal, parent, (state) => 1 + messages[index][state] / floor);
    }
    yield;
  }
}

// Returns the weights relative to the largest one, raised to `exponent`, and their effective sample size.
function temperWeights(logWeights, exponent) {
  const maximum = Math.max(...logWeights);
  const weights = logWeights.map((logWeight) => Math.exp(exponent * (logWeight - maximum)));
  const total = sumValues(weights);
  return { weights, total, maximum, effectiveSize: total ** 2 / sumProducts(weights, weights) };
}

// Moves the tilts toward the weighted frequencies of the batch. James-Stein shrinkage leaves out the sampling noise,
// which would add up over hundreds of variables.
function updateTilts(proposal, { rows, logWeights, defensiveFlags }) {
  let tempered = temperWeights(logWeights, 1);
  for (let exponent = 0.7; tempered.effectiveSize < MIN_BATCH_EFFICIENCY * rows.length; exponent *= 0.7)
    tempered = temperWeights(logWeights, exponent);
  const { weights, total, effectiveSize } = tempered;
  const tiltedCount = rows.length - sumValues(defensiveFlags);
  for (const variable of proposal.ancestors.filter((ancestor) => !proposal.isFixed[ancestor])) {
    const [weighted, drawn] = [0, 1].map(() => new Float64Array(cardinalities[variable]).fill(PSEUDO_COUNT));
    for (let index = 0; index < rows.length; index++) {
      weighted[rows[index][variable]] += (weights[index] / total) * effectiveSize;
      if (!defensiveFlags[index]) drawn[rows[index][variable]] += effectiveSize / tiltedCount;
    }
    const reserve = (effectiveSize * RESERVED_STATE_COUNT) / (proposal.ancestors.length * cardinalities[variable]);
    for (const [state, count] of drawn.entries()) weighted[state] = Math.max(weighted[state], Math.min(count, reserve));
    const chiSquare = sumValues(weighted.map((count, state) => (count - drawn[state]) ** 2 / drawn[state]));
    const noise =
      sumValues(drawn.map((count) => 1 - PSEUDO_COUNT / count)) * Math.max(1 - effectiveSize / rows.length, 0.5);
    const step = chiSquare > noise ? 1 - noise / chiSquare : 0;
    if (step) scaleTilt(proposal, variable, (state) => (weighted[state] / drawn[state]) ** step);
  }
}

const createBatch = (size) => ({ size, rows: [], logWeights: [], defensiveFlags: [] });

// `draw(particle)` works like `drawAncestors`, and adapts the tilts after each of ever larger batches. The last batch
// gives `efficiency`, its effective sample size per particle, and `logProbability`, its estimate of log P(evidence).
export function createAdaptiveSampler(proposal) {
  let batch = createBatch(FIRST_BATCH_SIZE);
  const sampler = { batchCount: 0, efficiency: 0, logProbability: 0 };
  sampler.draw = (particle) => {
    if (!proposal.ancestors.length) return 0;
    const isDefensive = drawUniform() < DEFENSIVE_FRACTION;
    const logWeight = drawAncestors(proposal, particle, isDefensive);
    batch.rows.push(particle.row.slice());
    batch.defensiveFlags.push(isDefensive);
    if (batch.logWeights.push(logWeight) >= batch.size) {
      const { total, maximum, effectiveSize } = temperWeights(batch.logWeights, 1);
      sampler.batchCount++;
      sampler.efficiency = effectiveSize / batch.rows.length;
      sampler.logProbability = maximum + Math.log(total / batch.rows.length);
      updateTilts(proposal, batch);
      batch = createBatch(Math.min(batch.size * BATCH_GROWTH, MAX_BATCH_SIZE));
    }
    return logWeight;
  };
  return sampler;
}
