// The entry point: the heading, the tabs and the global keyboard shortcuts.

import { createElement, getElement, setChildren } from "./dom.js";
import { drawnVariables } from "./drawn-graph.js";
import { startRankingDrivers } from "./drivers.js";
import { initializeEvidence } from "./evidence.js";
import { formatCount } from "./format.js";
import { renderArcsTab, renderColumnsTab, renderEventTypesTab } from "./list-tabs.js";
import { arcs, report, VARIABLE_NOUN } from "./model.js";
import { closePanel, initializePanel } from "./panel.js";
import { renderRunTab } from "./run-tab.js";
import { initializeScenario } from "./scenario.js";
import { initializeSharing } from "./sharing.js";
import { addListener, pageState, refinePriors, updateState } from "./store.js";
import { renderTargetTab } from "./target-tab.js";
import { initializeToolbar } from "./toolbar.js";
import { canvas, fitView, zoomBy } from "./viewport.js";
import { initializeWatched } from "./watched.js";

const TABS = [
  { id: "network", title: "Network" },
  (report.target !== null || report.holdout) && {
    id: "target",
    title: report.target === null ? "Hold-out" : "Drivers",
    build: renderTargetTab,
  },
  arcs.length > 0 && { id: "arcs", title: "Arcs", build: renderArcsTab },
  report.eventLog
    ? { id: "columns", title: "Types", build: renderEventTypesTab }
    : { id: "columns", title: report.run ? "Columns" : "Variables", build: renderColumnsTab },
  report.run && { id: "run", title: "Run", build: renderRunTab },
  { id: "guide", title: "Guide" },
].filter(Boolean);

const ZOOM_KEYS = { "+": () => zoomBy(1.3), "=": () => zoomBy(1.3), "-": () => zoomBy(1 / 1.3), 0: () => fitView() };

function drawHeading() {
  const source = report.run?.input?.replace(/\?.*$/, "").split("/").findLast(Boolean);
  if (source) {
    getElement("title").textContent = source;
    document.title = `${source}: Bayesian network`;
  }
  const size = `${formatCount(drawnVariables.length, VARIABLE_NOUN)} and ${formatCount(arcs.length, "arc")}`;
  const rows = report.run?.rows;
  const kind = report.eventLog ? "trigger graph" : `${report.dynamics ? "dynamic " : ""}Bayesian network`;
  getElement("summary").textContent = rows
    ? `A ${kind} of ${size}, learned from ${formatCount(rows, report.eventLog ? "event" : "row")}`
    : size;
  // The guide has parts for each kind of model.
  for (const part of document.querySelectorAll("[data-models]"))
    part.hidden = !part.dataset.models.includes(report.eventLog ? "events" : report.dynamics ? "dynamic" : "static");
}

function buildTab({ id, build }) {
  const section = getElement(`${id}-tab`);
  if (build && !section.firstChild) setChildren(section, createElement("div.contents", {}, build()));
}

function showTab() {
  for (const tab of TABS) {
    const [button, isActive] = [getElement(`${tab.id}-button`), tab.id === pageState.tab];
    Object.assign(button, { ariaSelected: isActive, tabIndex: isActive ? 0 : -1 });
    if (isActive) buildTab(tab);
    getElement(`${tab.id}-tab`).hidden = !isActive;
  }
  if (document.activeElement.closest("[hidden]")) getElement(`${pageState.tab}-button`).focus();
}

// Returns the function that shows only the active tab again.
function showAllTabs() {
  for (const tab of TABS) {
    buildTab(tab);
    getElement(`${tab.id}-tab`).hidden = false;
  }
  return showTab;
}

function initializeTabs() {
  for (const [index, { id, title }] of TABS.entries()) {
    const onkeydown = ({ key }) => {
      const step = { ArrowLeft: TABS.length - 1, ArrowRight: 1 }[key];
      if (!step) return;
      updateState("tab", { tab: TABS[(index + step) % TABS.length].id });
      getElement(`${pageState.tab}-button`).focus();
    };
    const onclick = () => updateState("tab", { tab: id });
    const attributes = { id: `${id}-button`, role: "tab", "aria-controls": `${id}-tab`, onclick, onkeydown };
    getElement("tabs").append(createElement("button", attributes, title));
    getElement(`${id}-tab`).setAttribute("aria-labelledby", attributes.id);
  }
  addListener("tab", showTab);
  updateState("tab", { tab: "network" });
}

function onShortcut(event) {
  const isTyping = event.target.closest('input:not([type="range"]), dialog');
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
  if (pageState.tab === "network" && !canvas.hidden && Object.hasOwn(ZOOM_KEYS, event.key)) {
    event.preventDefault();
    ZOOM_KEYS[event.key]();
  }
  if (event.key === "Escape" && pageState.tab === "network" && !document.querySelector(":popover-open")) closePanel();
  if (event.key === "/") {
    event.preventDefault();
    updateState("tab", { tab: "network" });
    getElement("search").querySelector("input").focus();
  }
}

startRankingDrivers();
refinePriors();
drawHeading();
initializeTabs();
initializeWatched();
initializeEvidence();
initializeToolbar();
initializePanel();
initializeSharing(showAllTabs);
initializeScenario(TABS.map(({ id }) => id));
addEventListener("keydown", onShortcut);
document.body.dataset.ready = "true";
