// The joint distribution of the target with each other variable, and the ranking by mutual information.
// A joint is flat, with the target's state varying fastest, like the observed counts.

import { canInferExactly, computePosteriors, treeCellCount } from "./inference.js";
import { cardinalities, findAncestors, getArray, report, sumValues, topologicalOrder, variables } from "./model.js";
import { createParticle, createProposal, drawOthers } from "./proposal.js";
import { startJob } from "./scheduler.js";
import { BACKGROUND_SLICE_MILLISECONDS, createStateObservation, priors, updateState } from "./store.js";

const MAX_EXACT_CELLS = 50_000_000; // Over the propagations for all states of the target.
const MAX_BLOCKING_CELLS = 1_000_000; // Up to this, the drivers are computed before the page is shown.
const MAX_SAMPLE_COUNT = 500_000;
const MAX_DRIVER_MILLISECONDS = 15_000;
const FIRST_ESTIMATE_MILLISECONDS = 250;

const classCount = cardinalities[report.target];
const createJoints = () => variables.map((variable) => new Float64Array(cardinalities[variable] * classCount));

export const getJointRow = (joint, state) => joint.subarray(state * classCount, (state + 1) * classCount);

function computeEntropy(weights) {
  const total = sumValues(weights);
  return -sumValues(weights.map((weight) => weight && (weight / total) * Math.log2(weight / total)));
}

function computeMutualInformation(joint) {
  const [rowSums, columnSums] = [new Float64Array(joint.length / classCount), new Float64Array(classCount)];
  for (const [cell, weight] of joint.entries()) {
    rowSums[Math.floor(cell / classCount)] += weight;
    columnSums[cell % classCount] += weight;
  }
  return computeEntropy(rowSums) + computeEntropy(columnSums) - computeEntropy(joint);
}

// `ranked` has [variable, bits] in descending order. Variables without a common ancestor are exactly independent.
function rankDrivers(joints, computeBits) {
  const ancestors = findAncestors(report.target);
  const isConnected = [];
  for (const variable of topologicalOrder)
    isConnected[variable] = ancestors.has(variable) || report.parents[variable].some((parent) => isConnected[parent]);
  const getBits = (variable) => (isConnected[variable] ? Math.max(Number(computeBits(variable).toFixed(12)), 0) : 0);
  const ranked = variables.filter((variable) => variable !== report.target).map((other) => [other, getBits(other)]);
  return { joints, ranked: ranked.sort((a, b) => b[1] - a[1]), entropy: computeEntropy(priors[report.target]) };
}

function* computeExactDrivers() {
  const joints = createJoints();
  for (const [targetState, prior] of priors[report.target].entries()) {
    const { beliefs } = computePosteriors(
      new Map([[report.target, createStateObservation(report.target, targetState)]]),
    );
    for (const [variable, belief] of beliefs?.entries() ?? [])
      for (const [state, probability] of belief.entries())
        joints[variable][state * classCount + targetState] = prior * probability;
    yield;
  }
  yield { status: "exact", ...rankDrivers(joints, (variable) => computeMutualInformation(joints[variable])) };
}

// Of the two variables, the later in topological order adds its whole distribution instead of its state.
function addToJoints(joints, { row, distributions }) {
  let isAfterTarget = false;
  for (const variable of topologicalOrder) {
    isAfterTarget ||= variable === report.target;
    const joint = joints[variable];
    const distribution = distributions[isAfterTarget ? variable : report.target];
    const offset = isAfterTarget ? row[report.target] : row[variable] * classCount;
    const stride = isAfterTarget ? classCount : 1;
    for (let state = 0; state < distribution.length; state++) joint[offset + state * stride] += distribution[state];
  }
}

function* sampleJoints() {
  const [proposal, particle] = [createProposal(new Map()), createParticle()];
  const halves = [createJoints(), createJoints()];
  for (let sampleCount = 1; ; sampleCount++) {
    drawOthers(proposal, particle);
    addToJoints(halves[sampleCount % 2], particle);
    if (sampleCount % 32 === 0) yield { halves, sampleCount };
  }
}

// Each half of the sample has twice the bias of the whole, which the jackknife removes.
function summarizeJoints({ halves, sampleCount }) {
  const [first, second] = halves;
  const joints = first.map((joint, variable) => joint.map((sum, cell) => (sum + second[variable][cell]) / sampleCount));
  const computeBits = (variable) => {
    const [whole, ...parts] = [joints, ...halves].map((tables) => computeMutualInformation(tables[variable]));
    return 2 * whole - sumValues(parts) / 2;
  };
  return { sampleCount, ...rankDrivers(joints, computeBits) };
}

// Sets `pageState.drivers`. Updates are ever rarer, since each rebuilds the tables that show it.
export function startRankingDrivers() {
  if (report.target === null) return;
  const publish = (drivers) => updateState("drivers", { drivers });
  if (!report.hasAllCpds) {
    const computeBits = (variable) =>
      computeMutualInformation(getArray(variable, "target_counts") ?? Float64Array.of()) || 0;
    publish({ status: "unavailable", ...rankDrivers(null, computeBits) });
  } else if (canInferExactly && classCount * treeCellCount <= MAX_BLOCKING_CELLS) {
    publish(computeExactDrivers().find(Boolean));
  } else if (canInferExactly && classCount * treeCellCount <= MAX_EXACT_CELLS) {
    startJob("drivers", computeExactDrivers(), 0, (drivers) => drivers && publish(drivers));
  } else {
    let nextUpdate = FIRST_ESTIMATE_MILLISECONDS;
    startJob("drivers", sampleJoints(), BACKGROUND_SLICE_MILLISECONDS, (sample, milliseconds) => {
      const isFinal = milliseconds > MAX_DRIVER_MILLISECONDS || sample.sampleCount >= MAX_SAMPLE_COUNT;
      if (!isFinal && milliseconds < nextUpdate) return false;
      nextUpdate = 4 * milliseconds;
      publish({ status: isFinal ? "sampled" : "refining", ...summarizeJoints(sample) });
      return isFinal;
    });
  }
}
