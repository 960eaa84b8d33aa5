// The values of continuous variables. Inference gives each bin a probability; within a bin, the values are distributed
// as in the training rows, in pieces of uniform density. A piece with `low` equal to `high` is a point mass.

import { cardinalities, getArray, report, sumValues, variables } from "./model.js";

const GRID_TOLERANCE = 1e-6;

export const isContinuous = (variable) => typeof report.resolutions[variable] === "number";
export const countBins = (variable) => report.edges[variable].length && report.edges[variable].length + 1;

const binPieces = variables.map((variable) => {
  const cells = getArray(variable, "pieces") ?? [];
  return Array.from({ length: cells.length / 4 }, (_, index) => {
    const [low, high, bin, mass] = cells.subarray(4 * index, 4 * index + 4);
    return { low, high, bin, mass };
  });
});

export const binMeans = binPieces.map((pieces, variable) => {
  const means = new Float64Array(pieces.length && countBins(variable));
  for (const { low, high, bin, mass } of pieces) means[bin] += (mass * (low + high)) / 2;
  return means;
});

// The mean among the cases that have a value. `weights` has a probability or a count for each state.
export function computeMean(variable, weights) {
  const means = binMeans[variable];
  return sumValues(means.map((mean, bin) => mean * weights[bin])) / sumValues(weights.slice(0, means.length));
}

// Returns the parts of `pieces` in the closed interval from `start` to `end`.
export function clipPieces(pieces, start, end) {
  const clipPiece = (piece) => {
    const [low, high] = [Math.max(piece.low, start), Math.min(piece.high, end)];
    const fraction = piece.high > piece.low ? (high - low) / (piece.high - piece.low) : Number(low <= high);
    return { ...piece, low, high, mass: fraction > 1e-9 ? fraction * piece.mass : 0 };
  };
  return pieces.map(clipPiece).filter(({ mass }) => mass > 0);
}

export const sumMasses = (pieces) => sumValues(pieces.map(({ mass }) => mass));

// Returns the distribution of the value as pieces whose masses sum to 1, or none if it has no probability.
export function getValueDistribution(variable, belief, observation) {
  if (observation?.value !== undefined) return [{ low: observation.value, high: observation.value, mass: 1 }];
  const pieces = clipPieces(binPieces[variable], ...(observation?.interval ?? [-Infinity, Infinity]));
  const total = sumValues(belief.slice(0, countBins(variable)));
  const getScale = (bin) => belief[bin] / total / (observation?.likelihood[bin] ?? 1);
  return pieces.map((piece) => ({ ...piece, mass: piece.mass * getScale(piece.bin) })).filter(({ mass }) => mass > 0);
}

export function computeMoments(variable, pieces) {
  const mean = sumValues(pieces.map(({ low, high, mass }) => (mass * (low + high)) / 2));
  const computeSquare = ({ low, high, mass }) =>
    mass * (Math.max((high - low) ** 2 - report.resolutions[variable] ** 2, 0) / 12 + ((low + high) / 2 - mean) ** 2);
  return { mean, deviation: Math.sqrt(sumValues(pieces.map(computeSquare))) };
}

export function computeQuantile(pieces, level) {
  let remainder = level;
  for (const { low, high, mass } of pieces) {
    if (remainder <= mass) return low + ((high - low) * remainder) / mass;
    remainder -= mass;
  }
  return pieces.at(-1).high;
}

export function roundToResolution(variable, value) {
  const step = report.resolutions[variable];
  return step ? Math.round(value / step) * step : value;
}

function createValueObservation(variable, value) {
  const bin = report.edges[variable].filter((edge) => edge <= value).length;
  const likelihood = new Float64Array(cardinalities[variable]).fill(1, bin, bin + 1);
  return { value, likelihood, comparisons: [["=", value]] };
}

// Returns the end of the closed interval that a comparison selects. A rounded value stands for its whole cell.
function findIntervalEnd(variable, [operator, value]) {
  const step = report.resolutions[variable];
  const isAbove = operator === ">" || operator === "<="; // Whether the end is above `value`.
  if (step)
    return (
      step *
      (isAbove ? Math.floor(value / step + GRID_TOLERANCE) + 0.5 : Math.ceil(value / step - GRID_TOLERANCE) - 0.5)
    );
  if (operator.endsWith("=")) return value;
  return value + (isAbove ? 1 : -1) * (Math.abs(value) * Number.EPSILON || Number.MIN_VALUE);
}

// `comparisons` has a lower limit, an upper limit or both, as [operator, value]. The likelihood of a bin is the
// fraction of it that they select.
function createRangeObservation(variable, comparisons) {
  const interval = [-Infinity, Infinity];
  for (const comparison of comparisons)
    interval[Number(comparison[0].startsWith("<"))] = findIntervalEnd(variable, comparison);
  const likelihood = new Float64Array(cardinalities[variable]);
  for (const { bin, mass } of clipPieces(binPieces[variable], ...interval)) likelihood[bin] += mass;
  return { interval, likelihood, comparisons };
}

export function createComparisonObservation(variable, comparisons) {
  const [[operator, value]] = comparisons;
  return operator === "=" ? createValueObservation(variable, value) : createRangeObservation(variable, comparisons);
}
