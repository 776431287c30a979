// The cards of a comparison's page that name the functions whose own cost changed.
import { costsOf, definedAt, signedQuantity } from "../profile/costs.js";
import { labelOf } from "./entries.js";
import { element, quantity } from "../common/kit.js";
import { profileLink } from "./run_profiles.js";
import { stackingTable, tableRow } from "../common/tables.js";

/**
 * @typedef {object} ExplainedFunction The costs are per call.
 * @property {string} name
 * @property {string} source
 * @property {number} line
 * @property {"same" | "new" | "gone" | "renamed"} [status]
 * @property {string} [base_name]
 * @property {number} [hottest_line]
 * @property {string} [hottest_source] It is absent if it is `source`.
 * @property {string} [hottest_text]
 * @property {string} [callee] A C function that has most of the change.
 * @property {number} base
 * @property {number} head
 * @property {number} change
 * @property {number} low
 * @property {number} high
 *
 * @typedef {object} Explanation
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} metric
 * @property {string} unit
 * @property {ExplainedFunction[]} functions The worst first.
 * @property {number} [resolution] A smaller change could have been missed.
 * @property {string} [error]
 * @property {string[]} [warnings]
 * @property {number} [profile] The place of the case's profiles, if they are in this unit.
 */

/**
 * Returns a function's name. It is a link to the function in the case's profile, if that has it.
 * @param {ExplainedFunction} explained
 * @param {number | undefined} place That of the profile.
 * @param {import("../profile/costs.js").Routine[]} routines
 */
function explainedName({ name, source, line, status = "same", base_name }, place, routines) {
  const routine = routines.find(
    ({ latest }) => latest.name === name && latest.source === source && latest.line === line,
  );
  const cell = element("td", "", routine ? profileLink(name, place, routine.id) : name);
  const remark = status === "renamed" && base_name ? "was " + base_name : status;
  if (status !== "same") cell.append(" ", element("span", "pill", remark));
  return cell;
}

/**
 * Returns the cell that says where to look: the hottest line with its text, or else the definition.
 * @param {ExplainedFunction} explained
 */
function hottestLineCell({ source, line, hottest_source, hottest_line, hottest_text, callee, head }) {
  let place = definedAt({ source: hottest_source ?? source, line: hottest_line ?? line });
  if (place && head === 0) place += " of base";
  if (callee) place += ", in " + callee;
  return element("td", "words", element("div", "dim", place), element("code", "", hottest_text ?? ""));
}

/**
 * @param {import("./entries.js").RunData} data
 * @param {Explanation} explanation
 */
function explanationTable({ profiles }, { functions, unit, profile }) {
  const routines = profile === undefined ? [] : costsOf(profiles[profile]).routines;
  const rows = functions.map((explained) => {
    const { base, head, change, low, high } = explained;
    return tableRow(
      explainedName(explained, profile, routines),
      `${quantity(base, unit)} → ${quantity(head, unit)}`,
      element("b", change > 0 ? "bad" : "good", signedQuantity(change, unit)),
      element("span", "dim", `${signedQuantity(low, unit)} to ${signedQuantity(high, unit)}`),
      hottestLineCell(explained),
    );
  });
  const lineTitle = element("th", "words", "hottest line");
  return stackingTable(["function", "own cost per call", "change", "interval", lineTitle], rows);
}

/** @param {Explanation} explanation */
function nothingBlamed({ resolution, unit }) {
  const limit = resolution ? ` A change below ${quantity(resolution, unit)} a call could be missed.` : "";
  return "No function changed confidently, so none is blamed." + limit;
}

/**
 * @param {import("./entries.js").RunData} data
 * @param {Explanation} explanation
 */
function explanationCard(data, explanation) {
  const { metric, functions, error, warnings = [], profile } = explanation;
  const title = `The ${metric === "runtime" ? "time" : metric} of ${labelOf(explanation)}, by function`;
  const heading = element("div", "bar", element("h2", "grow", title));
  if (profile !== undefined) heading.append(profileLink("differential flame graph", profile));
  const card = element("section", "card explanation", heading);
  if (error) card.append(element("p", "notice", "It is not explained: " + error));
  else if (functions.length === 0) card.append(element("p", "", nothingBlamed(explanation)));
  else card.append(explanationTable(data, explanation));
  card.append(...warnings.map((words) => element("p", "notice", "warning: " + words)));
  return card;
}

/**
 * @param {import("./entries.js").RunData} data
 * @param {(name: string) => boolean} matches Says whether a case passes the filter.
 */
export function explanationCards(data, matches) {
  const { explanations } = data;
  if (!explanations) return [];
  if (explanations.length === 0) {
    return [
      element("p", "dim", "No case changed confidently in time or in lua.bytes, so nothing is blamed."),
    ];
  }
  return explanations.filter((one) => matches(labelOf(one))).map((one) => explanationCard(data, one));
}
