// The model check: the pairs of variables whose table in the network differs from the table of the rows.

import { createElement, paginateItems, renderMutedText, renderUserText } from "./dom.js";
import { formatCount, formatInteger, formatPercent } from "./format.js";
import { connectsPair, names, report } from "./model.js";
import { renderRule } from "./rules.js";
import { selectVariables } from "./store.js";

function describeDiscrepancy({ x, y, xState, yState, rowCount, observed, implied }) {
  const renderState = (variable, state) => renderRule({ conditions: new Map([[variable, [state]]]) });
  if (rowCount < report.minValueRows) return "They differ most in a state with very few rows.";
  return [
    "Where ",
    renderState(x, xState),
    `(${formatCount(rowCount, "row")}), `,
    renderState(y, yState),
    "in ",
    createElement("b", {}, formatPercent(observed)),
    " of the rows. The network says ",
    createElement("b", {}, formatPercent(implied)),
    ".",
  ];
}

function renderDiscrepancy(discrepancy) {
  const { x, y } = discrepancy;
  const label = [renderUserText(names[x]), " and ", renderUserText(names[y])];
  const link = createElement("button.link", { onclick: () => selectVariables(x, y) }, label);
  return createElement("li", {}, link, createElement("p", {}, describeDiscrepancy(discrepancy)));
}

export function renderModelCheck() {
  if (!report.modelCheck) return null;
  const { count, discrepancies } = report.modelCheck;
  const list = createElement("ul.discrepancies");
  const order =
    discrepancies.length < count ? `The ${formatInteger(discrepancies.length)} largest differences` : "Largest first";
  return createElement(
    "section",
    { id: "model-check" },
    createElement("h3", {}, "Model check"),
    count
      ? [
          renderMutedText(`The network misrepresents ${formatCount(count, "pair")} of variables. ${order}:`),
          list,
          paginateItems(discrepancies, list, renderDiscrepancy, 4),
        ]
      : renderMutedText("No pair of variables was found on which the network disagrees with the rows."),
  );
}

export function renderPairCheck(first, second) {
  const discrepancy = report.modelCheck?.discrepancies.find(({ x, y }) =>
    connectsPair({ source: x, target: y }, first, second),
  );
  return (
    discrepancy &&
    createElement("p.notice", {}, "The network misrepresents this pair. ", describeDiscrepancy(discrepancy))
  );
}
