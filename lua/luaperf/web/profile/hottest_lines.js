// The list of the lines with the greatest cost, or with the largest change. A line leads to its place in the source.
import { element, percent, quantity, table, tableRow } from "../common/kit.js";
import { shownChange } from "./costs.js";
import { describeCallees, locateLine, sizeOfCost } from "./lines.js";
import { makeOneTabStop } from "./row_keys.js";
import { lineField } from "./source_view.js";

/**
 * @param {import("./costs.js").Costs} costs
 * @param {import("./lines.js").Line} line
 * @param {import("./source_view.js").OpenSource} open
 */
function hottestRow(costs, line, open) {
  const { profiles, unit, isDifference } = costs;
  const lastSide = profiles.length - 1;
  const { side, place, text } = locateLine(costs, line, lastSide);
  const link = element("button", "plain dim", side === lastSide ? place : place + " of base");
  const code = element("td", "words", element("div", "", link, " ", element("code", "", text.trim())));
  code.append(element("div", "dim", describeCallees(costs, line)));
  const [first] = line.self.values;
  const second = isDifference ? shownChange(costs, line.self) : percent(first / profiles[0].total);
  const row = tableRow(first ? quantity(first, unit) : "-", second, code);
  row.onclick = () => open(line.routine.id, lineField(line));
  return row;
}

/**
 * Returns the card of the first few lines, or nothing if no line has a cost or a change.
 * @param {import("./costs.js").Costs} costs
 * @param {import("./lines.js").Line[]} lines
 * @param {number} count
 * @param {import("./source_view.js").OpenSource} open
 */
export function hottestLinesCards(costs, lines, count, open) {
  const listed = lines.filter(({ self, isUnknown }) => !isUnknown && sizeOfCost(costs, self) > 0);
  if (listed.length === 0) return [];
  const rows = listed.slice(0, count).map((line) => hottestRow(costs, line, open));
  makeOneTabStop(rows);
  const titles = costs.isDifference
    ? ["base", "change", element("th", "words", "lines that changed most")]
    : ["cost", "", element("th", "words", "hottest lines")];
  const made = element("section", "card hottest-lines", table(titles, rows));
  if (lines.some(({ isUnknown }) => isUnknown)) {
    made.append(element("p", "dim", "Lines whose text a profile lacks cannot be paired, and are left out."));
  }
  return [made];
}
