// The tail of the standard normal distribution, with a small relative error far from the mean too.

const GRID_STEP = 1 / 256;
const MAX_DEVIATIONS = 40; // The tail underflows before this.

// The Taylor series of the Mills ratio R(z) = tail / density, from R' = z R - 1. Returns R(z + step).
function extrapolateMillsRatio(z, ratio, step) {
  const first = z * ratio - 1;
  const second = (z * first + ratio) / 2;
  const third = (z * second + first) / 3;
  const fourth = (z * third + second) / 4;
  return ratio + step * (first + step * (second + step * (third + step * fourth)));
}

// Integration toward zero is stable, so the error of the first value vanishes.
const millsRatios = new Float64Array(MAX_DEVIATIONS / GRID_STEP + 1).fill(1 / MAX_DEVIATIONS);
for (let index = millsRatios.length - 1; index > 0; index--)
  millsRatios[index - 1] = extrapolateMillsRatio(index * GRID_STEP, millsRatios[index], -GRID_STEP);

// Returns P(Z > z) for z >= 0.
function computeNormalTail(z) {
  if (!(z < MAX_DEVIATIONS)) return 0;
  const index = Math.round(z / GRID_STEP);
  const ratio = extrapolateMillsRatio(index * GRID_STEP, millsRatios[index], z - index * GRID_STEP);
  return (ratio * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI);
}

// Evaluates the piecewise-linear function through (`knots`, `values`), whose first and last segments are unbounded.
function interpolateLinearly({ knots, values }, x) {
  let [low, high] = [0, knots.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (x < knots[middle]) high = middle;
    else low = middle;
  }
  return values[low] + ((values[high] - values[low]) * (x - knots[low])) / (knots[high] - knots[low]);
}

// Fills `out` with the probability of each interval between `thresholds`. A `residualMap` turns the standardized
// residual into a standard normal one.
export function computeIntervalProbabilities(mean, variance, thresholds, residualMap, out) {
  const deviation = Math.sqrt(variance);
  let lower = -Infinity;
  let lowerTail = 0;
  for (let state = 0; state < out.length; state++) {
    const residual = state < thresholds.length ? (thresholds[state] - mean) / deviation : Infinity;
    const upper = residualMap ? interpolateLinearly(residualMap, residual) : residual;
    const upperTail = computeNormalTail(Math.abs(upper));
    out[state] = lower < 0 && upper >= 0 ? 1 - lowerTail - upperTail : Math.abs(upperTail - lowerTail);
    lower = upper;
    lowerTail = upperTail;
  }
}
