// The target's rate or mean by the states of one driver: the network's answer beside that of the training rows.

import { buildLabelColumn, buildNumberColumn } from "./columns.js";
import { renderCurve } from "./densities.js";
import { createElement, joinNodes, renderMutedText, renderUserText } from "./dom.js";
import { getJointRow } from "./drivers.js";
import { formatCount, formatInteger, formatPercent, formatValue } from "./format.js";
import { cardinalities, getArray, mechanisms, names, report, states, sumValues } from "./model.js";
import { binMeans, computeMean, computeMoments, getValueDistribution, isContinuous } from "./numbers.js";
import { MARGIN_STANDARD_ERRORS } from "./sampling.js";
import { pageState, priors } from "./store.js";
import { MIN_RELIABLE_ROWS, renderShadedCell } from "./table-panel.js";
import { renderTable } from "./tables.js";

const MAX_COMPARED_STATES = 3;

// The state that a summary is about: the second most frequent, since the most frequent is the ordinary case.
export function chooseFocusState(variable) {
  const ranked = [...priors[variable].keys()].sort((a, b) => priors[variable][b] - priors[variable][a]);
  return ranked[1] ?? 0;
}

const computeTargetDeviation = (weights) =>
  computeMoments(report.target, getValueDistribution(report.target, weights)).deviation;

// An outcome reduces weights over the target's states to one number, and gives the deviation of a single case.
function listOutcomes() {
  const { target } = report;
  if (isContinuous(target)) {
    const format = (mean) => formatValue(mean, computeTargetDeviation(priors[target]));
    const compute = (weights) => computeMean(target, weights);
    return [{ label: "mean", compute, computeDeviation: computeTargetDeviation, format, render: format }];
  }
  return states[target].map((label, state) => {
    const compute = (weights) => weights[state] / sumValues(weights);
    const computeDeviation = (weights) => Math.sqrt(compute(weights) * (1 - compute(weights)));
    return { label, compute, computeDeviation, format: formatPercent, render: renderShadedCell };
  });
}

function listUnusualOutcomes() {
  const [outcomes, prior] = [listOutcomes(), priors[report.target]];
  return outcomes.length > 1 ? outcomes.toSpliced(prior.indexOf(Math.max(...prior)), 1) : outcomes;
}

// Each line has a `state` of the driver, and the `implied` and `observed` weights of the target's states in it.
function listRateLines(variable) {
  const [joint, counts] = [pageState.drivers?.joints?.[variable], getArray(variable, "target_counts")];
  const observedRowCount = report.run.rows - (mechanisms.get(variable)?.count ?? 0);
  const lines = states[variable].map((_, state) => {
    const [implied, observed] = [joint, counts].map((table) => table && getJointRow(table, state));
    return {
      state,
      implied,
      observed,
      rowCount: observed ? sumValues(observed) : sumValues(implied) * observedRowCount,
    };
  });
  return lines.filter(({ implied, rowCount }) => rowCount > 0 || !implied || sumValues(implied) > 0);
}

const isSparseLine = ({ rowCount }) => rowCount < MIN_RELIABLE_ROWS;

function buildOutcomeColumns(outcome, { implied, observed }) {
  const renderCell = (line, weights, mark = "") => {
    const value = outcome.compute(weights);
    if (!Number.isFinite(value)) return createElement("span.sparse", {}, "–");
    if (isSparseLine(line))
      return createElement("span.sparse", {}, outcome.format(value), createElement("span.annotation", {}, "*"));
    return createElement(
      "span.rate",
      {},
      outcome.render(value),
      mark && createElement("small.margin.annotation", {}, mark),
    );
  };
  const renderImplied = (line) => {
    const caseCount = pageState.drivers.sampleCount * sumValues(line.implied);
    const margin = (MARGIN_STANDARD_ERRORS * outcome.computeDeviation(line.implied)) / Math.sqrt(caseCount);
    return renderCell(line, line.implied, caseCount && margin ? `±${outcome.format(margin).replace("<", "")}` : "");
  };
  const buildColumn = (source, key, cell) => ({
    title: observed ? source : renderUserText(outcome.label),
    name: `${names[report.target]}: ${outcome.label} (${source.toLowerCase()})`,
    className: "number shaded",
    number: (line) => outcome.compute(line[key]),
    isPercent: !isContinuous(report.target),
    cell,
  });
  return [
    implied && buildColumn("Network", "implied", renderImplied),
    observed && buildColumn("Observed", "observed", (line) => renderCell(line, line.observed)),
  ].filter(Boolean);
}

function renderRateCurve(variable, lines, outcome) {
  const listPoints = (key) =>
    lines
      .filter((line) => line[key] && line.state < binMeans[variable].length && !isSparseLine(line))
      .map((line) => [binMeans[variable][line.state], outcome.compute(line[key])])
      .filter(([, value]) => Number.isFinite(value));
  const [label, dots] = [`${names[report.target]}: ${outcome.label}`, listPoints("observed")];
  const curve = renderCurve(variable, label, { lines: [listPoints("implied")], dots }, outcome.format);
  const legend = dots.length ? ". The line is the network, and the dots are the observed rows." : "";
  return curve && [renderMutedText(renderUserText(label), legend), curve];
}

function renderRateNotes(lines) {
  const [{ implied, observed }] = lines;
  return [
    implied &&
      pageState.drivers.sampleCount > 0 &&
      renderMutedText("The network's figures are approximate, by sampling. ± is the margin of error."),
    observed && isContinuous(report.target) && renderMutedText("Both means are computed from the bins of the target."),
    lines.some(isSparseLine) &&
      renderMutedText(
        `* Fewer than ${MIN_RELIABLE_ROWS} rows have this state, so its line is unreliable.`,
        observed && ` Fewer than ${report.minValueRows} rows are not shown.`,
      ),
  ];
}

export const hasTargetRates = (variable) => Boolean(pageState.drivers?.joints || getArray(variable, "target_counts"));

// `isNarrow` leaves out the target's most frequent state, whose rate follows from the others.
export function renderTargetRates(variable, isNarrow = false) {
  const [lines, outcomes] = [listRateLines(variable), isNarrow ? listUnusualOutcomes() : listOutcomes()];
  const [{ implied, observed }] = lines;
  const formatRowCount = (count) => (count ? formatInteger(count) : `<${report.minValueRows}`);
  const groups = outcomes.map((outcome) => buildOutcomeColumns(outcome, lines[0]));
  const columns = [
    buildLabelColumn(names[variable], states[variable], ({ state }) => state),
    observed
      ? buildNumberColumn("Rows", ({ rowCount }) => rowCount || null, formatRowCount)
      : {
          ...buildNumberColumn("Fraction of cases", (line) => sumValues(line.implied), formatPercent),
          isPercent: true,
        },
    ...groups.flat(),
  ];
  const renderGroup = (colspan, text) => createElement("th", { colspan }, renderUserText(text));
  const groupHeader = createElement(
    "tr.groups",
    {},
    createElement("td", { colspan: 2 }),
    observed
      ? outcomes.map(({ label }) => renderGroup(implied ? 2 : 1, `${names[report.target]}: ${label}`))
      : renderGroup(outcomes.length, names[report.target]),
  );
  const focusOutcome = listOutcomes()[isContinuous(report.target) ? 0 : chooseFocusState(report.target)];
  return createElement(
    "div.target-rates",
    {},
    renderRateCurve(variable, lines, focusOutcome),
    createElement(
      "div.probabilities",
      {},
      renderTable(`${names[report.target]} by ${names[variable]}`, lines, columns, {
        pageSize: lines.length > 25 ? 12 : 25,
        groupHeader,
      }),
    ),
    renderRateNotes(lines),
  );
}

// The outcomes worth a sentence: without the most frequent state, and among many those that the evidence moves most.
function chooseComparedOutcomes(belief) {
  const [outcomes, prior] = [listOutcomes(), priors[report.target]];
  if (outcomes.length <= MAX_COMPARED_STATES) return listUnusualOutcomes();
  const measureChange = ({ compute }) => Math.abs(compute(belief) - compute(prior));
  return outcomes.sort((a, b) => measureChange(b) - measureChange(a)).slice(0, MAX_COMPARED_STATES);
}

// With evidence on exactly one driver, returns a sentence that compares the answer with the rows that match it.
export function describeObservedRate() {
  const [[variable, observation] = []] = pageState.evidence;
  const counts = pageState.evidence.size === 1 && !observation.isIntervention && getArray(variable, "target_counts");
  if (!counts) return null;
  const observed = new Float64Array(cardinalities[report.target]);
  for (const [cell, count] of counts.entries())
    observed[cell % observed.length] += count * observation.likelihood[Math.floor(cell / observed.length)];
  if (sumValues(observed) < report.minValueRows)
    return `Fewer than ${report.minValueRows} rows are like this, too few for an observed rate.`;
  const { beliefs, status } = pageState.answer;
  const belief = ["pending", "unavailable"].includes(status) ? null : beliefs?.[report.target];
  const describeOutcome = ({ label, compute, format }) =>
    createElement(
      "span",
      {},
      createElement("bdi.tag", {}, label),
      " ",
      belief && [createElement("b", {}, format(compute(belief))), " in the network, "],
      createElement("b", {}, format(compute(observed))),
      " observed",
    );
  const isSplit = observation.likelihood.some((fraction) => fraction > 1e-9 && fraction < 1 - 1e-9);
  const rows = `${isSplit ? "about " : ""}${formatCount(Math.round(sumValues(observed)), "row")}`;
  return [
    renderUserText(names[report.target]),
    ": ",
    joinNodes(chooseComparedOutcomes(belief ?? observed).map(describeOutcome), "; "),
    ` (${rows}${observation.value === undefined ? "" : " in the same bin"}).`,
  ];
}
