// The top of a comparison's page: the outcome of its gate, what changed, and the functions whose own cost did.
import { card, element, stackingTable, tableRow } from "../common/kit.js";
import { costsOf } from "../profile/costs.js";
import { classOf } from "./entries.js";
import { profileLink } from "./run_profiles.js";

/** @typedef {import("./entries.js").ChangeRow} ChangeRow */

/**
 * @typedef {object} Outcome
 * @property {string} headline
 * @property {"red" | "yellow" | "green"} style
 * @property {{ label: string, words: string }[]} details They name every case that was not cleared.
 */

/**
 * @typedef {object} ExplainedFunction
 * @property {string} name
 * @property {string} source
 * @property {number} line
 * @property {number} [hottest_line]
 * @property {string} [hottest_text]
 * @property {{ text?: string }} [reached_from] The call through which most of its growth comes.
 * @property {number} change
 * @property {ShownFunction} shown
 *
 * @typedef {object} ShownFunction Its costs per call of the benchmark and its lines, as a terminal shows them.
 * @property {string} [status]
 * @property {string} base
 * @property {string} head
 * @property {string} change
 * @property {string} interval
 * @property {string} [place]
 * @property {string} [call]
 *
 * @typedef {import("./entries.js").Identity & ExplanationFields} Explanation
 *
 * @typedef {object} ExplanationFields
 * @property {string} words The sentence that introduces the functions, or that says why there are none.
 * @property {ExplainedFunction[]} functions The worst first.
 * @property {{ what: string, size: string, change: number }[]} places They keep more or less code from being compiled.
 * @property {{ what: string, remarks: string[] }[]} holders They hold what head keeps and base does not.
 * @property {string} [shortage] It says how to give the explanation more time.
 * @property {string} [error]
 * @property {string[]} [warnings]
 * @property {number} [profile] The place of the case's profiles, if they measure the same thing.
 */

const NO_GRAPH_NOTE =
  "This has no flame graph, because the run does not keep the profiles that it was made from.";

const OWN_COST_NOTE =
  "A function's own cost includes the C functions that it calls. Its self in the flame graph does not. " +
  "The graph also adds up all samples, while an explanation averages the processes, so their figures can differ a little.";

/**
 * Returns a function's name. It is a link to the function in the case's profile, if that has it.
 * @param {ExplainedFunction} explained
 * @param {number | undefined} place That of the profile.
 * @param {import("../profile/costs.js").Routine[]} routines
 */
function explainedName({ name, source, line, hottest_line, shown }, place, routines) {
  const routine = routines.find(
    ({ latest }) => latest.name === name && latest.source === source && latest.line === line,
  );
  const cell = element("td", "", routine ? profileLink(name, place, routine.id, hottest_line) : name);
  if (shown.status) cell.append(" ", element("span", "pill", shown.status));
  return cell;
}

/**
 * @param {import("./entries.js").RunData} data
 * @param {Explanation} explanation
 */
function explanationTable({ profiles }, { functions, profile }) {
  const routines = profile === undefined ? [] : costsOf(profiles[profile]).routines;
  const rows = functions.map((explained) => {
    const { shown, change, hottest_text = "", reached_from } = explained;
    const lines = [element("div", "dim", shown.place ?? ""), element("code", "", hottest_text)];
    if (shown.call)
      lines.push(element("div", "dim", shown.call), element("code", "", reached_from?.text ?? ""));
    return tableRow(
      explainedName(explained, profile, routines),
      `${shown.base} → ${shown.head}`,
      element("b", change > 0 ? "bad" : "good", shown.change),
      element("span", "dim", shown.interval),
      element("td", "words", ...lines),
    );
  });
  const lineTitle = element("th", "words", "hottest line");
  return stackingTable(["function", "own cost per benchmark call", "change", "interval", lineTitle], rows);
}

/**
 * @param {import("./entries.js").RunData} data
 * @param {Explanation} explanation
 */
function explanationCard(data, explanation) {
  const { words, functions, places, holders, shortage, error, warnings = [], profile } = explanation;
  const links = profile === undefined ? [] : [profileLink("differential flame graph", profile)];
  const made = card("explanation", [element("h2", error ? "grow warn" : "grow", words), ...links]);
  if (functions.length > 0) made.append(explanationTable(data, explanation));
  if (functions.length > 0)
    made.append(element("p", "dim", profile === undefined ? NO_GRAPH_NOTE : OWN_COST_NOTE));
  for (const { what, size, change } of places) {
    const cause = element("b", change > 0 ? "bad" : "good", what);
    made.append(element("p", "words jit-change", cause, element("div", "dim", size)));
  }
  for (const { what, remarks } of holders) {
    const lines = remarks.map((remark) => element("div", "dim", remark));
    made.append(element("p", "words jit-change", element("b", "bad", what), ...lines));
  }
  if (shortage) made.append(element("p", "dim", shortage));
  made.append(...warnings.map((warning) => element("p", "notice", "warning: " + warning)));
  return made;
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
  return explanations.filter((one) => matches(one.label)).map((one) => explanationCard(data, one));
}

/** @param {Outcome} outcome */
export function outcomeCard({ headline, style, details }) {
  const lines = details.map(({ label, words }) => element("p", "", element("b", "", label), " " + words));
  return card("outcome", [element("h2", classOf({ style }), headline)], ...lines);
}

/**
 * @param {ChangeRow} row
 * @param {string[]} countColumns
 */
function changeRow(row, countColumns) {
  const { name, metric, base, head, change, interval, verdict, counts } = row;
  const beside = counts.flatMap((count, i) => (count ? [`${countColumns[i]} ${count}`] : []));
  return tableRow(
    name,
    element("td", "words metric", metric),
    base === "" ? "" : `${base} → ${head}`,
    element("b", classOf(row), change),
    element("span", "dim", interval),
    element("span", classOf(row), verdict),
    element("td", "words dim", beside.join(", ")),
  );
}

/**
 * Returns the card with the terminal's table of a comparison, and its sentences on the other cases.
 * @param {import("./entries.js").RunData} data
 * @param {(name: string) => boolean} matches Says whether a case passes the filter.
 */
export function changesCard({ changes = [], count_columns = [], unchanged = [] }, matches) {
  const made = card("", [element("h2", "", "Changes")]);
  made.id = "changes";
  const rows = changes.filter(({ name }) => matches(name)).map((row) => changeRow(row, count_columns));
  if (rows.length > 0) {
    const titles = [
      "case",
      element("th", "words", "metric"),
      "base → head",
      "change",
      "interval",
      "verdict",
      "",
    ];
    made.append(stackingTable(titles, rows));
  }
  made.append(...unchanged.map((sentence) => element("p", "", sentence)));
  return made;
}
