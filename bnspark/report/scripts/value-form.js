// The part of a continuous variable's panel that shows its distribution, and sets a value or a range as evidence.

import { renderStateBars, renderStateDistribution } from "./cards.js";
import { getValueDistributions, renderDensity } from "./densities.js";
import { createElement, renderDisclosure, renderMutedText, setChildren } from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import { cardinalities, names } from "./model.js";
import {
  computeMoments,
  computeQuantile,
  countBins,
  createComparisonObservation,
  roundToResolution,
} from "./numbers.js";
import { addListener, pageState, setObservation } from "./store.js";

// The label of each choice, and the operator of each of its numbers.
const COMPARISON_CHOICES = [
  ["equal to", "="],
  ["above", ">"],
  ["at least", ">="],
  ["below", "<"],
  ["at most", "<="],
  ["between", ">=", "<="],
];

function renderValueStatistics(variable) {
  const [prior, posterior] = getValueDistributions(variable);
  if (!prior.length) return null;
  const format = (value) => formatValue(value, computeMoments(variable, prior).deviation);
  const renderRow = (tag, title, texts) =>
    createElement(
      "tr",
      {},
      createElement(tag, {}, title),
      texts.map((text) => createElement(`${tag}.number`, {}, text)),
    );
  const renderStatistics = (title, pieces) => {
    const { mean, deviation } = computeMoments(variable, pieces);
    const quantiles = [0.05, 0.5, 0.95].map((level) => roundToResolution(variable, computeQuantile(pieces, level)));
    return renderRow("td", title, [mean, deviation, ...quantiles].map(format));
  };
  const hasEvidence = pageState.evidence.size > 0;
  const rows = [
    renderStatistics(hasEvidence && "Before", prior),
    hasEvidence && posterior.length > 0 && renderStatistics("After", posterior),
  ];
  const header = renderRow("th", null, ["Mean", "Deviation", "5%", "Median", "95%"]);
  return createElement("table", {}, createElement("thead", {}, header), createElement("tbody", {}, rows));
}

// Sets the evidence, or returns the reason why it is invalid.
function applyComparisons(variable, comparisons) {
  const [[, value], [, upperValue] = []] = comparisons;
  if (!comparisons.every(([, number]) => Number.isFinite(number))) return "Enter a number.";
  if (upperValue < value) return "The first number must not exceed the second.";
  const observation = createComparisonObservation(variable, comparisons);
  if (!observation.likelihood.some(Boolean)) return "The network knows no value in this range.";
  setObservation(variable, observation);
  return "";
}

// A form element would need a `form-action` in the content security policy, and cannot be submitted in a sandbox.
function renderValueForm(variable) {
  const message = createElement("p.muted", { role: "alert" });
  const applyInputs = () => {
    const [, ...operators] = COMPARISON_CHOICES[choice.selectedIndex];
    const comparisons = operators.map((operator, index) => [operator, inputs[index].valueAsNumber]);
    message.textContent = applyComparisons(variable, comparisons);
  };
  const onkeydown = ({ key }) => key === "Enter" && applyInputs();
  const inputs = ["Value", "Upper limit"].map((label) =>
    createElement("input", { type: "number", step: "any", "aria-label": label, onkeydown }),
  );
  const showInputs = () => {
    inputs[1].hidden = COMPARISON_CHOICES[choice.selectedIndex].length < 3;
  };
  const choice = createElement(
    "select",
    { "aria-label": `Comparison for ${names[variable]}`, onchange: showInputs },
    COMPARISON_CHOICES.map(([label]) => createElement("option", {}, label)),
  );
  showInputs();
  const button = createElement("button.plain", { onclick: applyInputs }, "Assume");
  return [createElement("div.value-form", {}, choice, inputs, button), message];
}

export function renderValueSection(variable) {
  const binCount = countBins(variable);
  return [
    renderDensity(variable, "div.large"),
    cardinalities[variable] > binCount && renderStateBars(variable, { firstState: binCount }),
    createElement("div.probabilities", { id: "value-statistics" }, renderValueStatistics(variable)),
    renderValueForm(variable),
    renderMutedText(
      `The page computes with ${formatCount(binCount, "bin")}: a value counts as its whole bin, and values within a bin ` +
        "are spread as in the data. The command below is not limited to bins.",
    ),
    renderDisclosure("The probability of each bin", () => renderStateDistribution(variable)),
  ];
}

addListener("beliefs", () => {
  const statistics = document.getElementById("value-statistics");
  if (statistics) setChildren(statistics, renderValueStatistics(pageState.selection[0]));
});
