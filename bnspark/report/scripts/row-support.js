// The number of training rows that match the evidence. The page has no rows, only the counts of its tables.

import { createElement } from "./dom.js";
import { formatCount, formatInteger } from "./format.js";
import { countCells, counts, isLatent, mechanisms, parents, report, variables } from "./model.js";
import { pageState } from "./store.js";
import { MIN_RELIABLE_ROWS } from "./table-panel.js";

const hasInterventionalRows = report.columns.some(({ treatment }) => treatment === "experiment");
const isComplete = (variable) => !mechanisms.has(variable) && !isLatent(variable);

// Returns the rows that match the evidence on the family of `child`, or null if its table does not count them all.
function countMatchingRows(child) {
  const family = [...parents[child], child];
  const isCounted = counts[child]?.length === countCells(family) && family.every(isComplete) && !hasInterventionalRows;
  if (!isCounted || !family.some((member) => pageState.evidence.has(member))) return null;
  const axes = family.flatMap((member, index) => {
    const likelihood = pageState.evidence.get(member)?.likelihood;
    return likelihood ? [{ likelihood, stride: countCells(family.slice(index + 1)) }] : [];
  });
  let count = 0;
  for (const [cell, cellCount] of counts[child].entries())
    if (cellCount && axes.every(({ likelihood, stride }) => likelihood[Math.floor(cell / stride) % likelihood.length]))
      count += cellCount;
  const isSplit = axes.some(({ likelihood }) => likelihood.some((fraction) => fraction > 0 && fraction < 1 - 1e-9));
  return { count, isExact: axes.length === pageState.evidence.size && !isSplit };
}

const rowBounds = new WeakMap(); // By evidence, since each refinement of a sampled answer asks again.

// The least upper bound over all tables. It is exact if one table has all the evidence.
function findRowBound() {
  if (!rowBounds.has(pageState.evidence)) {
    const bounds = variables.map(countMatchingRows).filter(Boolean);
    rowBounds.set(pageState.evidence, bounds.sort((a, b) => a.count - b.count || b.isExact - a.isExact)[0]);
  }
  return rowBounds.get(pageState.evidence);
}

const renderCaution = (finding) =>
  createElement("span.caution", {}, `${finding}, so the answer rests on the network's assumptions.`);

// Rows match an intervention if they have its state. `isCountShown` says that another sentence has the row count.
export function describeRowSupport(isCountShown) {
  const rowCount = report.run?.rows;
  const { beliefs, logProbability, status } = pageState.comparison ?? pageState.answer;
  if (!rowCount || !pageState.evidence.size || !pageState.answer.beliefs || status === "pending") return null;
  const [bound, total] = [findRowBound(), formatCount(rowCount, "training row")];
  if (bound?.count === 0 || (status === "exact" && !beliefs)) return renderCaution("No training row is like this");
  if (bound?.count < MIN_RELIABLE_ROWS) {
    const limit = bound.count < report.minValueRows ? report.minValueRows : MIN_RELIABLE_ROWS;
    return renderCaution(`Fewer than ${limit} training rows are like this`);
  }
  if (bound?.isExact) return !isCountShown && `${formatInteger(bound.count)} of ${total} are like this.`;
  if (typeof logProbability !== "number")
    return status === "sampled" && renderCaution("Few training rows, if any, are like this");
  const expected = Math.min(rowCount * Math.exp(logProbability), bound?.count ?? Infinity);
  if (expected < 0.5) return renderCaution(`Probably none of the ${total} is like this`);
  const estimate = `${formatInteger(Math.max(Number(expected.toPrecision(2)), 1))} of ${total}`;
  if (expected < MIN_RELIABLE_ROWS) return renderCaution(`Only about ${estimate} would be like this`);
  return !isCountShown && `About ${estimate} would match.`;
}
