// The Run tab: the stages of learning, and the command that repeats the run.

import { buildMeterColumn, buildNumberColumn } from "./columns.js";
import { createElement, renderDescriptionList, renderMutedText, renderUserText } from "./dom.js";
import { renderCommand } from "./downloads.js";
import { capitalizeText, formatCount, formatDuration, formatInteger } from "./format.js";
import { isFittedByEm, report, sumValues } from "./model.js";
import { renderTable } from "./tables.js";

function renderStageTable(trace) {
  const lengths = trace.map((stage) => stage.description_length).filter((bits) => bits !== null);
  const [best, worst] = [Math.min(...lengths), Math.max(...lengths)];
  const maxSeconds = Math.max(...trace.map((stage) => stage.seconds));
  const getExcess = ({ description_length: bits }) => (bits === null ? null : bits - best);
  const formatExcess = (bits) => (bits < 0.5 ? "best" : `+${formatInteger(bits)}`);
  return renderTable("stages", trace, [
    {
      title: "Stage",
      className: "long-text",
      cell: ({ stage, note }) => [capitalizeText(stage), note && [" ", createElement("small.note", {}, note)]],
    },
    buildNumberColumn("Arcs", (stage) => stage.arcs),
    buildNumberColumn("Description length, bits", (stage) => stage.description_length),
    buildMeterColumn("Above the best", getExcess, formatExcess, worst - best),
    buildNumberColumn("Tables", (stage) => stage.tables),
    buildNumberColumn("Passes", (stage) => stage.passes),
    { ...buildMeterColumn("Time", (stage) => stage.seconds, formatDuration, maxSeconds), name: "Seconds" },
  ]);
}

function describeReplicates({ bootstrap, finishedReplicates }) {
  const requested = formatCount(bootstrap, "replicate");
  return finishedReplicates < bootstrap ? `${formatInteger(finishedReplicates)} of ${requested} finished` : requested;
}

function describeMethod({ givenStructure, algorithm, score }) {
  if (report.eventLog) return "A Hawkes process with a delay distribution for each arc";
  return givenStructure ? "Probabilities for a given graph" : `${algorithm} search, ${score} score`;
}

export function renderRunTab() {
  const { run, trace } = report;
  const versions = Object.entries(run.versions ?? {}).filter(([, version]) => version);
  return [
    createElement("h2", {}, "How the network was learned"),
    renderDescriptionList([
      ["Input", run.input && renderUserText(run.input)],
      ["Rows", formatInteger(run.rows)],
      ["Method", describeMethod(run)],
      ["Description length", run.description_length !== null && `${formatInteger(run.description_length)} bits`],
      ["Bootstrap", run.bootstrap && describeReplicates(run)],
      ["Engine", run.engine === "local" ? "In one process" : "Spark"],
      [
        "Counting",
        `${run.tables ? `${formatCount(run.tables, "table")} in ` : ""}${formatCount(run.passes, "pass", "passes")} over the data`,
      ],
      ["Time in the stages", trace.length && formatDuration(sumValues(trace.map((stage) => stage.seconds)))],
      ["Versions", versions.map((pair) => pair.join(" ")).join(", ")],
    ]),
    createElement("h2", {}, "To repeat the run"),
    renderMutedText("Settings that are not named had their default values."),
    renderCommand(run.command),
    run.config && [
      renderMutedText("Some names cannot be written as flags. Save this as settings.json:"),
      renderCommand(run.config),
    ],
    trace.length > 0 && [
      createElement("h2", {}, "Stages"),
      renderMutedText("A shorter description length is a better network. It is known once all links have a direction."),
      isFittedByEm &&
        renderMutedText(
          "Each round of EM (expectation maximization) draws the unknown values from the current network, then " +
            "searches again. Rounds use different draws, so only the last search has description lengths.",
        ),
      renderStageTable(trace),
    ],
  ];
}
