// The scenario in the fragment of the address: the tab, the view, the selection and the evidence. It names variables
// and states by the labels that the page shows, so it holds no masked value, and it survives a new export.

import { getElement, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { names, report, states } from "./model.js";
import { createComparisonObservation, isContinuous } from "./numbers.js";
import { addListener, createStateObservation, pageState, selectVariables, setEvidence, updateState } from "./store.js";
import { restoreView } from "./toolbar.js";

const OPERATOR_KEYS = { "=": "equal", ">": "above", ">=": "min", "<": "below", "<=": "max" };
const variablesByName = new Map(names.map((name, variable) => [name, variable]));
let isRestoring = false;
let storedScenario = null;

// Evidence is "given.NAME=STATE" or "above.NAME=NUMBER", and "do=NAME" makes it an intervention.
export function formatScenario() {
  const { tab, view, selection, watched, evidence } = pageState;
  const entries = [["tab", tab], ["view", view.type], ...selection.map((variable) => ["select", names[variable]])];
  if (Number.isInteger(view.center)) entries.push(["center", names[view.center]]);
  if (watched !== report.target) entries.push(["watch", names[watched]]);
  for (const [variable, { state, comparisons, isIntervention }] of evidence) {
    const name = names[variable];
    if (comparisons)
      entries.push(...comparisons.map(([operator, value]) => [`${OPERATOR_KEYS[operator]}.${name}`, value]));
    else entries.push([`given.${name}`, states[variable][state]]);
    if (isIntervention) entries.push(["do", name]);
  }
  return new URLSearchParams(entries).toString();
}

// `entries` has [key, text]. Returns null if they describe no state or range of `variable`.
function parseObservation(variable, entries) {
  const [[firstKey, firstText]] = entries;
  if (firstKey === "given") {
    const state = states[variable].indexOf(firstText);
    return state < 0 || entries.length > 1 ? null : createStateObservation(variable, state);
  }
  const findOperator = (key) => Object.keys(OPERATOR_KEYS).find((operator) => OPERATOR_KEYS[operator] === key);
  const comparisons = entries.map(([key, text]) => [findOperator(key), text.trim() ? Number(text) : NaN]);
  const isValid = ([operator, value]) =>
    operator && Number.isFinite(value) && (operator !== "=" || entries.length === 1);
  if (!isContinuous(variable) || !comparisons.every(isValid)) return null;
  const observation = createComparisonObservation(variable, comparisons);
  return observation.likelihood.some(Boolean) ? observation : null;
}

// Returns the evidence, and the number of variables whose evidence does not apply to this network.
function parseEvidence(parameters) {
  const entries = [...parameters].flatMap(([key, text]) => {
    const [, prefix, name] = key.match(/^(\w+)\.(.*)$/s) ?? [];
    return prefix ? [[prefix, text, name]] : [];
  });
  const [groups, evidence] = [Map.groupBy(entries, ([, , name]) => name), new Map()];
  for (const [name, group] of groups) {
    const variable = variablesByName.get(name);
    const observation = variable !== undefined && parseObservation(variable, group);
    const isIntervention = parameters.has("do", name);
    if (observation && !(isIntervention && observation.interval))
      evidence.set(variable, { ...observation, isIntervention });
  }
  return { evidence, ignoredCount: groups.size - evidence.size };
}

function restoreScenario(text, tabIds) {
  const parameters = new URLSearchParams(text);
  const readVariables = (key) =>
    [...new Set(parameters.getAll(key))].flatMap((name) => variablesByName.get(name) ?? []);
  const { evidence, ignoredCount } = parseEvidence(parameters);
  const selection = readVariables("select").slice(0, 2);
  isRestoring = true;
  updateState("tab", { tab: "network" }); // A hidden graph has no size to lay out in.
  updateState("watched", { watched: readVariables("watch")[0] ?? report.target });
  setEvidence(evidence);
  // The first evidence can enlarge the strip over a graph that was fitted without it.
  restoreView(
    parameters.get("view"),
    readVariables("center")[0],
    selection,
    storedScenario === null && evidence.size > 0,
  );
  if (selection.join() !== pageState.selection.join()) selectVariables(...selection);
  if (tabIds.includes(parameters.get("tab"))) updateState("tab", { tab: parameters.get("tab") });
  isRestoring = false;
  storedScenario = formatScenario();
  const notice = `The address has evidence on ${formatCount(ignoredCount, "variable")} that does not apply to this network. It is left out.`;
  setChildren(getElement("scenario-notice"), ignoredCount > 0 && notice).hidden = !ignoredCount;
}

function storeScenario() {
  if (formatScenario() === storedScenario) return;
  storedScenario = formatScenario();
  getElement("scenario-notice").hidden = true;
  try {
    history.pushState(null, "", `#${storedScenario}`);
  } catch {
    // A sandboxed frame, as in a notebook, has no history. A saved copy still holds the scenario.
  }
}

// Without a fragment, a saved copy opens on the scenario that it was saved with.
export function initializeScenario(tabIds) {
  const restore = () =>
    restoreScenario(location.hash.slice(1) || (document.documentElement.dataset.scenario ?? ""), tabIds);
  // One action can change several topics, and must add only one history entry.
  for (const topic of ["tab", "view", "selection", "evidence", "watched"])
    addListener(topic, () => isRestoring || queueMicrotask(storeScenario));
  addEventListener("popstate", restore);
  restore();
}
