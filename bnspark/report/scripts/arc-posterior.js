// The posterior probabilities of arcs, from `--posterior-samples`.

import { buildNumberColumn, buildPercentColumn } from "./columns.js";
import { createElement, renderDescriptionList, renderMeter, renderMutedText, renderUserText } from "./dom.js";
import { formatPercent } from "./format.js";
import { buildArcColumn } from "./list-tabs.js";
import { names, parents, report } from "./model.js";
import { renderTable } from "./tables.js";

const POSTERIOR_EXPLANATION =
  "The probability of an arc over all graphs, each weighted by how well it explains the rows.";
const arcProbabilities = new Map(
  report.arcProbabilities?.map((arc) => [`${arc.source} ${arc.target}`, arc.probability]),
);

// An arc that the page does not list is improbable.
const getArcProbability = (source, target) => arcProbabilities.get(`${source} ${target}`) ?? null;

export const buildPosteriorColumn = () =>
  report.arcProbabilities && buildPercentColumn("Posterior", ({ source, target }) => getArcProbability(source, target));

export function renderPosteriorSection(x, y) {
  const describeDirection = (source, target) => {
    const probability = getArcProbability(source, target);
    const label = [renderUserText(names[source]), " → ", renderUserText(names[target])];
    return [label, probability !== null && renderMeter(probability, formatPercent(probability))];
  };
  if (getArcProbability(x, y) === null && getArcProbability(y, x) === null) return null;
  return [
    createElement("h3", {}, "Posterior probability"),
    renderMutedText(POSTERIOR_EXPLANATION),
    renderDescriptionList([describeDirection(x, y), describeDirection(y, x)]),
  ];
}

export function renderPosteriorList() {
  if (!report.arcProbabilities?.length) return null;
  const describePresence = ({ source, target }) => {
    if (parents[target].includes(source)) return "Yes";
    return parents[source].includes(target) ? "Reversed" : "No";
  };
  const columns = [
    buildArcColumn("Arc"),
    buildPosteriorColumn(),
    { ...buildNumberColumn("Standard error", (arc) => arc.standardError, formatPercent), isPercent: true },
    { title: "In the network", cell: describePresence },
  ];
  const directed = report.arcProbabilities.map((arc) => ({ ...arc, compelled: true }));
  return createElement(
    "section",
    { id: "arc-posterior" },
    createElement("h2", {}, "Posterior probabilities of arcs"),
    renderMutedText(POSTERIOR_EXPLANATION),
    renderTable("arc probabilities", directed, columns),
  );
}
