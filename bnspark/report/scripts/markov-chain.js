// Metropolis-Hastings moves on the ancestors of the evidence, for evidence that importance sampling cannot match.
// A move redraws one variable from the proposal. A coupled move also lets its descendants follow, by the maximal
// coupling of their old and new proposals, so that the chain does not stick on deterministic relations.

import { childLists, createStateArrays, variables } from "./model.js";
import { computeProposal, createParticle, drawAncestors, drawState, drawUniform } from "./proposal.js";

const CANDIDATE_COUNT = 8;

const candidate = createParticle(); // The values of the affected variables, until the move is accepted.
const residuals = createStateArrays();
const isAffected = new Uint8Array(variables.length);

// Returns a chain's first particle: the best of a few that no other chain shares.
export function createChain(proposal) {
  let [best, next, bestLogWeight] = [createParticle(), createParticle(), -Infinity];
  for (let index = 0; index < CANDIDATE_COUNT; index++) {
    const logWeight = drawAncestors(proposal, next);
    if (logWeight > bestLogWeight) [best, next, bestLogWeight] = [next, best, logWeight];
  }
  return best;
}

// Keeps the state of `variable` as often as its new proposal allows, and otherwise draws from the excess.
function drawCoupledState(proposal, chain, variable) {
  const before = chain.distributions[variable];
  const after = candidate.distributions[variable];
  const ratio = candidate.normalizers[variable] / chain.normalizers[variable];
  const current = chain.row[variable];
  if (drawUniform() * before[current] * ratio < after[current]) return current;
  const tilt = proposal.tilts[variable];
  let total = 0;
  for (let state = 0; state < tilt.length; state++) {
    residuals[variable][state] = Math.max(after[state] - before[state] * ratio, 0);
    total += residuals[variable][state] * tilt[state];
  }
  return total > 0 ? drawState(residuals[variable], tilt, total) : current;
}

// Sets a state in the candidate, and returns the change in the log-weight that the state itself causes.
function changeState({ logCorrections }, variable, state) {
  const previous = candidate.row[variable];
  if (state === previous) return 0;
  candidate.row[variable] = state;
  for (const child of childLists[variable]) isAffected[child] = 1;
  return logCorrections[variable][state] - logCorrections[variable][previous];
}

function moveVariable(proposal, chain, position, isCoupled) {
  const { ancestors } = proposal;
  const first = ancestors[position];
  const state = drawState(chain.distributions[first], proposal.tilts[first], chain.normalizers[first]);
  if (state === chain.row[first]) return;
  isAffected.fill(0);
  candidate.row.set(chain.row);
  let logRatio = changeState(proposal, first, state);
  const affected = [];
  for (let index = position + 1; index < ancestors.length && logRatio > -Infinity; index++) {
    const variable = ancestors[index];
    if (!isAffected[variable]) continue;
    affected.push(variable);
    const distribution = candidate.distributions[variable];
    candidate.normalizers[variable] = computeProposal(proposal, variable, candidate.row, distribution);
    if (isCoupled) {
      logRatio += Math.log(candidate.normalizers[variable] / chain.normalizers[variable]);
      logRatio += changeState(proposal, variable, drawCoupledState(proposal, chain, variable));
    } else logRatio += Math.log(distribution[chain.row[variable]] / chain.distributions[variable][chain.row[variable]]);
  }
  if (!(Math.log(drawUniform()) < logRatio)) return;
  chain.row.set(candidate.row);
  for (const variable of affected) {
    chain.distributions[variable].set(candidate.distributions[variable]);
    chain.normalizers[variable] = candidate.normalizers[variable];
  }
}

export function sweepChain(proposal, chain) {
  for (let position = 0; position < proposal.ancestors.length; position++)
    if (!proposal.isFixed[proposal.ancestors[position]]) moveVariable(proposal, chain, position, drawUniform() < 0.5);
}
