// The target tab: the drivers of the target, and the metrics on held-out rows.

import { renderVariableLink } from "./cards.js";
import { buildNumberColumn, buildPercentColumn } from "./columns.js";
import { createElement, redrawWhenIdle, renderMutedText, renderUserText, setChildren } from "./dom.js";
import { formatCount, formatNumber, formatPercent } from "./format.js";
import { renderHoldoutMetrics } from "./holdout.js";
import { arcs, connectsPair, getMarkovBlanket, names, report } from "./model.js";
import { addListener, pageState } from "./store.js";
import { renderTable } from "./tables.js";
import { hasTargetRates, renderTargetRates } from "./target-rates.js";

function renderDriverTable(drivers) {
  const { target } = report;
  const isEstimated = drivers.sampleCount > 0;
  const ending = drivers.status === "refining" ? ", refining…" : ".";
  const informative = drivers.ranked.filter(([, bits]) => bits > 0);
  const uninformativeCount = drivers.ranked.length - informative.length;
  const blanket = getMarkovBlanket(target);
  const describeRelation = ([variable]) => {
    const arc = arcs.find((candidate) => connectsPair(candidate, variable, target));
    if (arc?.compelled) return arc.target === target ? "Parent" : "Child";
    if (arc) return "Direct, direction undetermined";
    return blanket.has(variable) ? "Parent of a child" : "Through others";
  };
  const getFraction = ([, bits]) => bits / drivers.entropy;
  const formatBits = (bits) => [isEstimated && createElement("span.annotation", {}, "≈ "), formatNumber(bits)];
  const columns = [
    { title: "Variable", cell: ([variable]) => renderVariableLink(variable) },
    buildPercentColumn(
      "Uncertainty removed",
      getFraction,
      formatPercent,
      informative[0] && getFraction(informative[0]),
    ),
    buildNumberColumn("Bits", ([, bits]) => bits, formatBits, "number optional"),
    { title: "Link to the target", cell: describeRelation },
  ];
  return [
    renderMutedText(
      "How much each variable alone says about the target, according to the ",
      drivers.joints ? "network" : "rows",
      ". Drivers overlap, and need not be causes.",
    ),
    informative.length > 0 && renderTable("drivers", informative, columns, { pageSize: 8 }),
    uninformativeCount > 0 &&
      renderMutedText(
        `${formatCount(uninformativeCount, "other variable says", "other variables say")} nothing about it alone.`,
      ),
    isEstimated && renderMutedText(`≈ Estimated from ${formatCount(drivers.sampleCount, "simulated case")}${ending}`),
  ];
}

// The sections are redrawn when a better estimate arrives. The menu keeps its focus and the reader's choice.
function renderDriverSections() {
  const [ranking, rates] = [
    createElement("div", { id: "drivers" }, renderMutedText("Computing…")),
    createElement("div"),
  ];
  const showRates = () => setChildren(rates, menu.value && renderTargetRates(Number(menu.value)));
  const menu = createElement("select", { "aria-label": "Driver", onchange: showRates });
  const title = createElement("h2", {}, "How the target changes with a driver");
  const effects = createElement("div.effect", { hidden: "" }, title, menu, rates);
  const showDrivers = () => {
    if (!pageState.drivers) return;
    const chosen = menu.selectedIndex > 0 && menu.value;
    const listed = pageState.drivers.ranked.map(([variable]) => variable).filter(hasTargetRates);
    setChildren(ranking, renderDriverTable(pageState.drivers)).dataset.status = pageState.drivers.status;
    setChildren(
      menu,
      listed.map((variable) => createElement("option", { value: variable }, names[variable])),
    );
    if (chosen) menu.value = chosen;
    effects.hidden = !listed.length;
    showRates();
  };
  const heading = createElement("h2", {}, "Most informative about ", renderUserText(names[report.target]));
  const sections = createElement("div", {}, heading, ranking, effects);
  addListener("drivers", () => redrawWhenIdle(sections, showDrivers));
  showDrivers();
  return sections;
}

export const renderTargetTab = () => [
  report.target !== null && renderDriverSections(),
  report.holdout && renderHoldoutMetrics(),
];
