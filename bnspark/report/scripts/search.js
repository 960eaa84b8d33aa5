// The search for a variable, or for one of its states.

import { createElement, renderUserText, setChildren } from "./dom.js";
import { drawnVariables } from "./drawn-graph.js";
import { names, report, states, variables } from "./model.js";

const MAX_SUGGESTIONS = 10;
const MIN_STATE_SUGGESTIONS = 3;
let searchBoxCount = 0;

// Returns those of `items` whose `label` contains `query`: earlier matches first, then shorter labels.
function rankMatches(items, query) {
  return items
    .map((item) => ({ ...item, offset: item.label.toLowerCase().indexOf(query) }))
    .filter(({ offset }) => offset >= 0)
    .sort((a, b) => a.offset - b.offset || (query ? a.label.length - b.label.length : 0));
}

// A match is { variable }, with a `state` if that is what matched. Variables come first, unless only a state is exact.
function findMatches(text, includesStates) {
  const query = text.trim().toLowerCase();
  const listStates = (variable) => states[variable].map((label, state) => ({ variable, state, label }));
  const variableMatches = rankMatches(
    variables.map((variable) => ({ variable, label: names[variable] })),
    query,
  );
  const stateMatches =
    includesStates && query && !report.eventLog ? rankMatches(drawnVariables.flatMap(listStates), query) : [];
  const isExact = ({ label }) => label.toLowerCase() === query;
  const leading = variableMatches.slice(0, MAX_SUGGESTIONS - Math.min(stateMatches.length, MIN_STATE_SUGGESTIONS));
  return [...leading, ...stateMatches].sort((a, b) => isExact(b) - isExact(a));
}

// `onSelect` receives a variable, and a state if one was chosen. A box with an `excluded` variable finds no states.
export function renderSearchBox(label, onSelect, excluded) {
  const id = `suggestions-${searchBoxCount++}`;
  const list = createElement("div.suggestions", { id, role: "listbox", "aria-label": label, hidden: "" });
  const input = createElement("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
  });
  Object.assign(input, { role: "combobox", ariaExpanded: "false", spellcheck: false });
  input.setAttribute("aria-controls", id);
  let [suggestions, active] = [[], 0];
  const setOpen = (shown) => {
    list.hidden = !shown;
    input.ariaExpanded = shown;
  };
  const acceptSuggestion = ({ variable, state }) => {
    input.value = "";
    setOpen(false);
    onSelect(variable, state);
  };
  const renderOption = ({ variable, state }, index) =>
    createElement(
      "div",
      {
        id: `${id}-${index}`,
        role: "option",
        "aria-selected": index === active,
        onclick: () => acceptSuggestion({ variable, state }),
      },
      renderUserText(names[variable]),
      state !== undefined && [" = ", renderUserText(states[variable][state])],
    );
  const showSuggestions = (index) => {
    suggestions = findMatches(input.value, excluded === undefined)
      .filter(({ variable }) => variable !== excluded)
      .slice(0, MAX_SUGGESTIONS);
    active = (index + suggestions.length) % suggestions.length || 0;
    setChildren(
      list,
      suggestions.length ? suggestions.map(renderOption) : createElement("p.muted", {}, "Nothing has that name."),
    );
    input.setAttribute("aria-activedescendant", `${id}-${active}`);
    setOpen(true);
  };
  list.addEventListener("mousedown", (event) => event.preventDefault());
  for (const eventType of ["input", "click"]) input.addEventListener(eventType, () => showSuggestions(0));
  input.addEventListener("blur", () => setOpen(false));
  input.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown") showSuggestions(list.hidden ? 0 : active + 1);
    else if (event.key === "ArrowUp") showSuggestions(active - 1);
    else if (event.key === "Enter" && !list.hidden && suggestions.length) acceptSuggestion(suggestions[active]);
    else if (event.key === "Escape" && !list.hidden) setOpen(false);
    else return;
    event.preventDefault();
  });
  return createElement("div.search", {}, input, list);
}
