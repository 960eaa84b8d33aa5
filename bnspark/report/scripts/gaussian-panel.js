// A Gaussian CPD: its equation, with a table or a curve for each part that is not a constant.
// continuous.py describes the effects. The CPD's last terms repeat them at bin resolution, and are not shown.

import { buildNumberColumn } from "./columns.js";
import { getLeafValues, structuredCpds, visitJointStates } from "./cpds.js";
import { renderCurve } from "./densities.js";
import { createElement, joinNodes, renderMutedText, renderUserText } from "./dom.js";
import { formatNumber, formatValue } from "./format.js";
import { names, report, sumValues } from "./model.js";
import { binMeans } from "./numbers.js";
import { listRules, renderRule } from "./rules.js";
import { renderTable } from "./tables.js";

const formatCoefficient = (value) => formatValue(value, Math.abs(value) / 10);
const formatSigned = (value) => ` ${value < 0 ? "−" : "+"} ${formatCoefficient(Math.abs(value))}`;
const renderFunction = (name, scope) =>
  createElement("span", {}, `${name}(`, joinNodes(scope.map((variable) => renderUserText(names[variable]))), ")");

function renderRuleValues(title, rules, columns) {
  const table = renderTable(title.textContent ?? title, rules, [{ title: "If", cell: renderRule }, ...columns], {
    pageSize: 12,
  });
  return [createElement("h4", {}, title), createElement("div.rules", {}, table)];
}

function renderFactorTable(title, { conditions, factors }, scale) {
  const rules = [];
  visitJointStates(conditions, (row, index) =>
    rules.push({
      conditions: new Map(conditions.map((variable) => [variable, [row[variable]]])),
      factor: factors[index],
    }),
  );
  const column = buildNumberColumn("Factor", ({ factor }) => factor * scale, formatCoefficient);
  return renderRuleValues(title, rules, [column]);
}

// A part is { addend, details, constant }: its text in the equation, its table or curve, and what it adds to the
// intercept. `scale` converts to the unit of the left-hand side.
function describeEffect(effect, number, scale) {
  const { parent, conditions, factors, line, stateMeans } = effect;
  const name = renderUserText(names[parent]);
  if (line && !conditions.length) {
    const factor = factors[0] * scale;
    return { addend: [`${formatSigned(factor * line.slope)} × `, name], constant: factor * line.intercept };
  }
  const renderFactor = () => renderFunction(`b${number}`, conditions);
  if (line) {
    const shifted = line.intercept ? ["(", name, formatSigned(line.intercept / line.slope), ")"] : [name];
    const details = renderFactorTable(renderFactor(), effect, scale * line.slope);
    return { addend: [" + ", renderFactor(), " × ", ...shifted], details };
  }
  const curveScale = conditions.length ? scale : scale * factors[0];
  const points = Array.from(binMeans[parent], (mean, bin) => [mean, stateMeans[bin] * curveScale]);
  return {
    addend: [" + ", ...(conditions.length ? [renderFactor(), " × "] : []), renderFunction(`f${number}`, [parent])],
    details: [
      createElement("h4", {}, renderFunction(`f${number}`, [parent])),
      renderCurve(parent, `The effect of ${names[parent]}`, { lines: [points] }),
      conditions.length > 0 && renderFactorTable(renderFactor(), effect, 1),
    ],
  };
}

// Also returns the term's `variance`, which is null if it depends on the states.
function describeStateTerm(cpd, term, number, scale) {
  const rules = listRules(cpd, term);
  const getMean = ({ leaf }) => getLeafValues(cpd, leaf)[0] * scale;
  const getVariance = ({ leaf }) => getLeafValues(cpd, leaf)[1] * scale ** 2;
  const [hasMeans, hasVariances] = [getMean, getVariance].map((get) => new Set(rules.map(get)).size > 1);
  const spread = Math.max(...rules.map(getMean)) - Math.min(...rules.map(getMean));
  const columns = [
    hasMeans && buildNumberColumn("Adds", getMean, (mean) => formatValue(mean, spread)),
    hasVariances &&
      buildNumberColumn(
        "Noise",
        (rule) => Math.sqrt(getVariance(rule)),
        (value) => `± ${formatNumber(value)}`,
      ),
  ];
  return {
    addend: hasMeans && [" + ", renderFunction(`a${number}`, term.scope)],
    details:
      (hasMeans || hasVariances) &&
      renderRuleValues(hasMeans ? renderFunction(`a${number}`, term.scope) : "Noise", rules, columns),
    constant: hasMeans ? 0 : getMean(rules[0]),
    variance: hasVariances ? null : getVariance(rules[0]),
  };
}

function describeNoise(stateParts, hasNormalResidual) {
  const shape = hasNormalResidual ? "is normal" : "has the shape of the residuals in the data";
  const variances = stateParts.map(({ variance }) => variance);
  if (!variances.includes(null))
    return `The noise ${shape}, with a standard deviation of ${formatNumber(Math.sqrt(sumValues(variances)))}.`;
  const isSum = variances.filter((variance) => variance !== 0).length > 1;
  const constant = sumValues(variances) ? `, with ± ${formatNumber(Math.sqrt(sumValues(variances)))} in all cases` : "";
  return `The noise ${shape}. Its standard deviation is listed below${isSum ? ` in parts whose squares add up${constant}` : ""}.`;
}

export function renderGaussianCpd(variable) {
  const [cpd, { transform, residualMap, effects }] = [structuredCpds[variable], report.cpds[variable].equation];
  const scale = 1 / (transform?.slope ?? 1);
  const stateTerms = cpd.terms.slice(0, cpd.terms.length - effects.length);
  const stateParts = stateTerms.map((term, index) => describeStateTerm(cpd, term, index + 1, scale));
  const parts = [...effects.map((effect, index) => describeEffect(effect, index + 1, scale)), ...stateParts];
  const intercept = sumValues(parts.map(({ constant }) => constant ?? 0)) - (transform?.intercept ?? 0) * scale;
  const deviation = Math.sqrt(sumValues(stateParts.map(({ variance }) => variance)));
  const transformPoints = report.edges[variable].map((edge, index) => [edge, cpd.thresholds[index]]);
  return [
    createElement(
      "p.equation",
      {},
      transform ? renderUserText(names[variable]) : renderFunction("g", [variable]),
      ` = ${formatValue(intercept, deviation || Math.abs(intercept))}`,
      parts.map(({ addend }) => addend),
      " + noise",
    ),
    renderMutedText(describeNoise(stateParts, !residualMap)),
    !transform && [
      createElement("h4", {}, renderFunction("g", [variable])),
      renderCurve(variable, `The transformation of ${names[variable]}`, { lines: [transformPoints] }),
    ],
    parts.flatMap(({ details }) => details),
  ];
}
