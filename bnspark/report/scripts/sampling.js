// Approximate posteriors of all variables, with margins of error: adaptive importance sampling, or Markov chains where
// its weights stay uneven. The error comes from the spread between independent groups of particles.

import { createChain, sweepChain } from "./markov-chain.js";
import { createStateArrays, sumValues, variables } from "./model.js";
import { createParticle, createProposal, drawOthers, drawUniform, isPossible } from "./proposal.js";
import { createAdaptiveSampler, initializeTilts } from "./tilts.js";

export const MARGIN_STANDARD_ERRORS = 3;
const GROUP_COUNT = 32;
const BATCH_SIZE = 16; // Consecutive particles of one group, whose sums then stay in the cache.
const WARM_UP_BATCH_COUNT = 7; // Batches of adaptation whose particles are discarded, unless they are efficient.
const SUFFICIENT_EFFICIENCY = 0.2;
const MIN_RELIABLE_SAMPLE_SIZE = 30;
const TURN_MILLISECONDS = { leader: 300, other: 100 };
const MAX_LOG_WEIGHT = 300; // Its square must not overflow.
const BURN_IN_SWEEPS = 10;

const createAccumulator = () => ({
  groups: Array.from({ length: GROUP_COUNT }, () => ({ weight: 0, sums: createStateArrays() })),
  squaredWeight: 0,
  logProbability: null, // Of the evidence; null if there is no reliable estimate.
});

// Completes `particle` and counts it. A variable that is no ancestor of the evidence adds its whole distribution,
// which has less variance than its state.
function addParticle(accumulator, groupIndex, proposal, particle, weight) {
  const group = accumulator.groups[groupIndex];
  drawOthers(proposal, particle);
  group.weight += weight;
  accumulator.squaredWeight += weight * weight;
  for (const variable of proposal.ancestors) group.sums[variable][particle.row[variable]] += weight;
  for (const variable of proposal.others) {
    const sums = group.sums[variable];
    const distribution = particle.distributions[variable];
    for (let state = 0; state < sums.length; state++) sums[state] += weight * distribution[state];
  }
}

// A particle that is lighter than the estimated mean is kept with a probability in proportion to its weight, which saves
// completing it.
function* sampleByImportance(proposal, sampler) {
  const [accumulator, particle, logScale] = [createAccumulator(), createParticle(), sampler.logProbability];
  let total = 0;
  for (let batch = 1; ; batch++) {
    const group = batch % GROUP_COUNT;
    for (let index = 0; index < BATCH_SIZE; index++) {
      const weight = Math.exp(Math.min(sampler.draw(particle) - logScale, MAX_LOG_WEIGHT));
      if (!isPossible(proposal, particle)) continue;
      total += weight;
      if (drawUniform() < weight) addParticle(accumulator, group, proposal, particle, Math.max(weight, 1));
    }
    const isReliable = total ** 2 >= MIN_RELIABLE_SAMPLE_SIZE * accumulator.squaredWeight;
    accumulator.logProbability = isReliable ? logScale + Math.log(total / (batch * BATCH_SIZE)) : null;
    yield accumulator;
  }
}

// Each group is a chain. A sweep's weight is its number, so that the start of the chain loses its influence.
function* sampleByChains(proposal) {
  const [accumulator, chains] = [createAccumulator(), []];
  while (chains.length < GROUP_COUNT) {
    chains.push(createChain(proposal));
    yield;
  }
  for (let sweep = -BURN_IN_SWEEPS; ; sweep++) {
    for (const [group, chain] of chains.entries()) {
      sweepChain(proposal, chain);
      if (sweep > 0 && isPossible(proposal, chain)) addParticle(accumulator, group, proposal, chain, sweep);
      yield sweep > 1 ? accumulator : undefined;
    }
  }
}

// Lets the generators take turns. The one with the smaller margin gets longer turns, and gives the answer.
function* raceSamplers(generators) {
  const entries = generators.map((steps) => ({ steps, accumulator: undefined, margin: Infinity }));
  let [leader] = entries;
  for (;;) {
    for (const entry of entries) {
      const end = performance.now() + TURN_MILLISECONDS[entry === leader ? "leader" : "other"];
      while (performance.now() < end) {
        entry.accumulator = entry.steps.next().value;
        yield leader.accumulator;
      }
      entry.margin = (entry.accumulator && summarizeSamples(entry.accumulator)?.maxMargin) ?? Infinity;
    }
    leader = entries.reduce((best, entry) => (entry.margin < best.margin ? entry : best));
  }
}

// Never ends. Yields the argument of `summarizeSamples`, or undefined until there is one.
export function* samplePosteriors(evidence) {
  const [proposal, particle] = [createProposal(evidence), createParticle()];
  const sampler = createAdaptiveSampler(proposal);
  if (!evidence.size) return yield* sampleByImportance(proposal, sampler);
  yield* initializeTilts(proposal);
  while (sampler.batchCount < WARM_UP_BATCH_COUNT && sampler.efficiency < SUFFICIENT_EFFICIENCY) {
    for (let index = 0; index < BATCH_SIZE; index++) sampler.draw(particle);
    yield;
  }
  const importanceSampling = sampleByImportance(proposal, sampler);
  if (sampler.efficiency >= SUFFICIENT_EFFICIENCY) return yield* importanceSampling;
  // The chains need tilts that no longer change.
  yield* raceSamplers([importanceSampling, sampleByChains(structuredClone(proposal))]);
}

// Returns `beliefs` and their `margins`, or null if no particle was possible. A margin covers the standard error of
// the ratio estimate, and a state that the effective sample is too small to contain.
export function summarizeSamples({ groups, squaredWeight, logProbability }) {
  const total = sumValues(groups.map((group) => group.weight));
  if (!total) return null;
  const [beliefs, margins] = [createStateArrays(), createStateArrays()];
  // The spread says nothing if a few groups have all the weight.
  const effectiveGroupCount = total ** 2 / sumValues(groups.map((group) => group.weight ** 2));
  const inflation = effectiveGroupCount / Math.max(effectiveGroupCount - 1, 1e-9);
  const minError = effectiveGroupCount < GROUP_COUNT / 4 ? 0.5 / effectiveGroupCount : squaredWeight / total ** 2;
  let maxMargin = 0;
  for (const variable of variables) {
    for (let state = 0; state < beliefs[variable].length; state++) {
      let [belief, variance] = [0, 0];
      for (const { sums } of groups) belief += sums[variable][state];
      belief /= total;
      for (const { sums, weight } of groups) variance += ((sums[variable][state] - belief * weight) / total) ** 2;
      beliefs[variable][state] = belief;
      margins[variable][state] = Math.min(MARGIN_STANDARD_ERRORS * (Math.sqrt(variance * inflation) + minError), 1);
      maxMargin = Math.max(maxMargin, margins[variable][state]);
    }
  }
  return { beliefs, margins, maxMargin, logProbability };
}
