// The state of the page. Components register listeners for the topics that they display.

import { canInferExactly, computePosteriors } from "./inference.js";
import { cardinalities, marginals, report } from "./model.js";
import { samplePosteriors, summarizeSamples } from "./sampling.js";
import { cancelJob, startJob } from "./scheduler.js";

export const BACKGROUND_SLICE_MILLISECONDS = 6;
const FOREGROUND_SLICE_MILLISECONDS = 30;
const UPDATE_INTERVAL_MILLISECONDS = 400;
// Sampling ends once it has taken one of these times and reached the margin of error beside it.
const STOPPING_RULES = [
  { minMilliseconds: 0, maxMargin: 0.003 },
  { minMilliseconds: 10_000, maxMargin: 0.01 },
  { minMilliseconds: 30_000, maxMargin: 1 },
];
const INITIAL_SAMPLING_STEPS = 32;

const listeners = { evidence: [], beliefs: [], drivers: [], selection: [], view: [], tab: [], watched: [] };

// An answer is { status, beliefs, logProbability }, and has `margins` and `maxMargin` if it is sampled. `status` is
// "exact", "pending", "refining", "sampled" or "unavailable". `beliefs` is null if the evidence is impossible.
function computeInitialAnswer() {
  if (!report.hasAllCpds) return { status: "unavailable", beliefs: marginals };
  if (canInferExactly) return { status: "exact", ...computePosteriors(new Map()) };
  const accumulator = samplePosteriors(new Map()).drop(INITIAL_SAMPLING_STEPS).next().value;
  return { status: "refining", ...summarizeSamples(accumulator) };
}

let priorAnswer = computeInitialAnswer();
export let priors = priorAnswer.beliefs;

export const pageState = {
  evidence: new Map(), // From variables to { likelihood }, with the `state` if it is one, and `isIntervention`.
  answer: priorAnswer,
  comparison: null, // With interventions, the answer if their states were only observed.
  watched: report.target, // The variable that is always visible, or null.
  drivers: null,
  selection: [], // Zero, one or two variables.
  view: null,
  extraArcCount: 0, // How many arcs are drawn beyond those of the view.
  style: null, // "bars", "names", or null to choose by the scale of the view.
  tab: null,
};

export function addListener(topic, listener) {
  listeners[topic].push(listener);
}

export function updateState(topic, changes) {
  Object.assign(pageState, changes);
  for (const listener of listeners[topic]) listener();
}

// Calls `onAnswer` with ever better answers, until a stopping rule applies.
function startSampling(name, evidence, sliceMilliseconds, onAnswer) {
  let nextUpdate = UPDATE_INTERVAL_MILLISECONDS / 4;
  startJob(name, samplePosteriors(evidence), sliceMilliseconds, (accumulator, milliseconds) => {
    if (!accumulator || milliseconds < nextUpdate) return false;
    nextUpdate = milliseconds + UPDATE_INTERVAL_MILLISECONDS;
    const summary = summarizeSamples(accumulator);
    const margin = summary?.maxMargin ?? 0.01; // Without any possible sample, the second rule ends the search.
    const isFinal = STOPPING_RULES.some((rule) => milliseconds >= rule.minMilliseconds && margin <= rule.maxMargin);
    onAnswer({ status: isFinal ? "sampled" : "refining", beliefs: null, ...summary });
    return isFinal;
  });
}

export function refinePriors() {
  if (priorAnswer.status !== "refining") return;
  startSampling("priors", new Map(), BACKGROUND_SLICE_MILLISECONDS, (answer) => {
    [priorAnswer, priors] = [answer, answer.beliefs];
    updateState("beliefs", pageState.evidence.size ? {} : { answer });
  });
}

// Returns the first answer for `evidence`. Sampling later replaces `pageState[key]` with better ones.
function startAnswer(key, evidence, sliceMilliseconds) {
  if (!evidence.size || !report.hasAllCpds) return priorAnswer;
  if (canInferExactly) return { status: "exact", ...computePosteriors(evidence) };
  startSampling(key, evidence, sliceMilliseconds, (sampled) => updateState("beliefs", { [key]: sampled }));
  return { status: "pending", beliefs: pageState.answer.beliefs ?? priors };
}

export function setEvidence(evidence) {
  for (const key of ["answer", "comparison"]) cancelJob(key);
  const observations = new Map(
    [...evidence].map(([variable, entry]) => [variable, { ...entry, isIntervention: false }]),
  );
  const hasInterventions = evidence.values().some((entry) => entry.isIntervention);
  const answer = startAnswer("answer", evidence, FOREGROUND_SLICE_MILLISECONDS);
  const comparison = hasInterventions ? startAnswer("comparison", observations, FOREGROUND_SLICE_MILLISECONDS) : null;
  updateState("evidence", { evidence, answer, comparison });
  updateState("beliefs", {});
}

// An `observation` of null removes the evidence on `variable`. An intervention stays one, unless it becomes a range.
export function setObservation(variable, observation) {
  const evidence = new Map(pageState.evidence);
  const isIntervention = Boolean(evidence.get(variable)?.isIntervention) && !observation?.interval;
  if (observation) evidence.set(variable, { isIntervention, ...observation });
  else evidence.delete(variable);
  setEvidence(evidence);
}

export function createStateObservation(variable, state) {
  return { state, likelihood: new Float64Array(cardinalities[variable]).fill(1, state, state + 1) };
}

export function toggleEvidence(variable, state) {
  const isObserved = pageState.evidence.get(variable)?.state === state;
  setObservation(variable, isObserved ? null : createStateObservation(variable, state));
}

export function selectVariables(...selection) {
  if (pageState.tab !== "network") updateState("tab", { tab: "network" });
  updateState("selection", { selection });
}
