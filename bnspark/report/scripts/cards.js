// Variable cards: a name and probability bars. Bars are updated in place, which preserves the keyboard focus.

import { isDecision } from "./decisions.js";
import { renderDensity, updateDensity } from "./densities.js";
import { createElement, renderUserText } from "./dom.js";
import { renderEventCardBody } from "./event-log.js";
import { formatCount, formatInteger, formatPercent } from "./format.js";
import { cardinalities, getColumn, isLatent, names, report, states } from "./model.js";
import { countBins, isContinuous } from "./numbers.js";
import { addListener, pageState, priors, selectVariables, toggleEvidence } from "./store.js";

const MAX_UNFILTERED_STATES = 12;

const renderVariableName = (variable) => [
  renderUserText(names[variable]),
  isLatent(variable) && createElement("small", {}, "\u00a0(latent)"),
];

export function renderVariableLink(variable) {
  return createElement("button.link", { onclick: () => selectVariables(variable) }, renderVariableName(variable));
}

export function renderArcLink({ source, target, compelled }) {
  const arrow = createElement(
    "span.arrow",
    { title: compelled ? undefined : "The direction is undetermined" },
    compelled ? "\u00a0→ " : "\u00a0— ",
  );
  return createElement(
    "button.link",
    { onclick: () => selectVariables(source, target) },
    renderVariableName(source),
    arrow,
    renderVariableName(target),
  );
}

// Returns `count` states from `firstState` on, in index order: the observed state, then the most probable ones.
function chooseVisibleStates(variable, firstState, count) {
  const stateIndices = [...states[variable].keys()].slice(firstState);
  if (count === stateIndices.length) return stateIndices;
  const belief = (pageState.answer.beliefs ?? priors)[variable];
  const getPriority = (state) => (state === pageState.evidence.get(variable)?.state ? 2 : belief[state]);
  stateIndices.sort((a, b) => getPriority(b) - getPriority(a) || priors[variable][b] - priors[variable][a]);
  return stateIndices.slice(0, count).sort((a, b) => a - b);
}

function updateStateRow(row, variable, state) {
  const [bar, priorBar, label, value] = row.children;
  const { beliefs, margins } = pageState.answer;
  const [posterior, prior] = [beliefs?.[variable][state], priors[variable][state]];
  const margin = margins?.[variable][state] ?? 0;
  const hasChanged = Math.abs(posterior - prior) >= 0.001 + margin;
  Object.assign(row.dataset, { state, probability: posterior ?? "" });
  row.setAttribute("aria-pressed", pageState.evidence.get(variable)?.state === state);
  row.title = `${states[variable][state]}: ${formatPercent(posterior)}`;
  if (hasChanged) row.title += `, was ${formatPercent(prior)}`;
  bar.style.width = `${(posterior ?? 0) * 100}%`;
  priorBar.style.width = `${prior * 100}%`;
  priorBar.hidden = !hasChanged || pageState.evidence.has(variable);
  label.textContent = states[variable][state];
  value.textContent = formatPercent(posterior);
}

// The rows that the reader is using keep their states, so that a second click means the same state as the first.
function updateBars(bars) {
  const variable = Number(bars.dataset.variable);
  const rows = [...bars.querySelectorAll(".state")];
  const current = rows.map((row) => Number(row.dataset.state));
  const observed = pageState.evidence.get(variable)?.state;
  const isFixed = observed === undefined ? bars.matches(":hover, :focus-within") : current.includes(observed);
  const shown = isFixed ? current : chooseVisibleStates(variable, Number(bars.dataset.firstState), rows.length);
  for (const [index, state] of shown.entries()) updateStateRow(rows[index], variable, state);
}

export function renderStateBars(variable, { maxRows = Infinity, firstState = 0, tabindex } = {}) {
  const stateCount = cardinalities[variable] - firstState;
  const count = stateCount <= maxRows ? stateCount : maxRows - 1;
  const onclick = (event) => toggleEvidence(variable, Number(event.currentTarget.dataset.state));
  const renderRow = () =>
    createElement(
      "button.state",
      { onclick, tabindex },
      createElement("i.bar"),
      createElement("i.prior"),
      createElement("bdi.label"),
      createElement("span.value"),
    );
  const hiddenCount = stateCount - count;
  const bars = createElement(
    "div.bars",
    { "data-variable": variable, "data-first-state": firstState, role: "group", "aria-label": names[variable] },
    Array.from({ length: count }, renderRow),
    hiddenCount > 0 &&
      createElement(
        "button.more-states",
        { tabindex, onclick: () => selectVariables(variable) },
        `${formatInteger(hiddenCount)} more states`,
      ),
  );
  bars.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && updateBars(bars));
  updateBars(bars);
  return bars;
}

// All states of a variable, with a filter if there are many.
export function renderStateDistribution(variable) {
  const bars = renderStateBars(variable);
  const message = createElement("p.muted", { role: "status" });
  const oninput = ({ target }) => {
    const query = target.value.trim().toLowerCase();
    const matches = states[variable].map((label) => label.toLowerCase().includes(query));
    for (const [state, isMatch] of matches.entries()) bars.children[state].hidden = !isMatch;
    message.textContent = matches.includes(true) ? "" : "No state matches.";
  };
  const label = `Filter ${formatCount(cardinalities[variable], "state")}`;
  return [
    cardinalities[variable] > MAX_UNFILTERED_STATES &&
      createElement("input.state-filter", { type: "search", placeholder: label, "aria-label": label, oninput }),
    createElement("div.distribution", {}, bars, message),
  ];
}

// Moves the focus to a state in the panel, where Enter sets it as evidence.
export function revealState(variable, state) {
  const details = document.querySelector("#panel details");
  if (isContinuous(variable) && state < countBins(variable)) {
    details.open = true;
    details.dispatchEvent(new Event("toggle"));
  }
  const row = document.querySelector(`#panel .bars[data-variable="${variable}"] [data-state="${state}"]`);
  row.classList.add("found");
  row.focus();
}

// Shift-click on a second variable selects the pair.
function onNameClick(variable, event) {
  const [first] = pageState.selection;
  if (event.shiftKey && first !== undefined && first !== variable) selectVariables(first, variable);
  else selectVariables(variable);
}

// A continuous variable has a density, and bars only for the states that are not bins.
function renderCardBody(variable, tabindex) {
  if (report.eventLog) return renderEventCardBody(variable);
  if (!isContinuous(variable)) return renderStateBars(variable, { maxRows: report.maxCardRows, tabindex });
  const firstState = countBins(variable);
  return [
    renderDensity(variable, "button", { tabindex: -1, onclick: () => selectVariables(variable) }),
    cardinalities[variable] > firstState && renderStateBars(variable, { firstState, tabindex }),
  ];
}

export function renderCard(variable, { bars = true, tabindex } = {}) {
  const isTarget = variable === report.target;
  const { calendar } = getColumn(variable);
  const remarks = [
    isTarget && "the target",
    isLatent(variable) && "latent",
    calendar && `${calendar.part} of ${calendar.source}`,
  ];
  const title = names[variable] + remarks.map((remark) => (remark ? ` (${remark})` : "")).join("");
  const node = createElement(
    "div.card",
    { "data-variable": variable },
    createElement(
      "button.name",
      { title, tabindex, onclick: (event) => onNameClick(variable, event) },
      renderUserText(names[variable]),
    ),
    bars && renderCardBody(variable, tabindex),
  );
  node.classList.toggle("compact", !bars);
  node.classList.toggle("target", isTarget);
  node.classList.toggle("decision", isDecision(variable));
  node.classList.toggle("latent", isLatent(variable));
  node.classList.toggle("observed", pageState.evidence.has(variable));
  return node;
}

addListener("beliefs", () => {
  document.body.dataset.answer = pageState.answer.status;
  for (const bars of document.querySelectorAll(".bars")) updateBars(bars);
  for (const density of document.querySelectorAll(".density")) updateDensity(density);
});

addListener("evidence", () => {
  for (const node of document.querySelectorAll(".card")) {
    node.classList.toggle("observed", pageState.evidence.has(Number(node.dataset.variable)));
  }
});
