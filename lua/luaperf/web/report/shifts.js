// The card of a store's page that ranks the shifts, and the creeps among them.
import { choose } from "../common/address.js";
import {
  button,
  counted,
  element,
  grouped,
  percent,
  quantity,
  stackingTable,
  tableRow,
} from "../common/kit.js";
import { labelOf } from "./entries.js";
import { shortName, versionKey, versionLabel } from "./versions.js";

/** @typedef {import("./history.js").HistoryData} HistoryData */

/**
 * @typedef {object} Shift A lasting step. A creep, which is a slow change, has the same fields.
 * @property {number} series
 * @property {number} at The place of the first commit at the new level.
 * @property {number} since The place of the last commit at the old level that has a result.
 * @property {number} before
 * @property {number} after
 * @property {boolean} [worse] Absent from a workload shift, and if it is unknown which way is better.
 * @property {boolean} [other_machine]
 * @property {boolean} [other_spec] The workload changed too.
 * @property {boolean} [same_code] Of a workload shift: the code stayed the same.
 * @property {boolean} [from_anchor] Of a workload shift: the anchor's own figure moved.
 * @property {boolean} [creep] Of a workload shift: it is a slow change.
 * @property {boolean} [unconfirmed] Only the newest commit is at the new level.
 */

/** How many rows the table has. It lasts while the page is drawn again, and "Show more" raises it. */
let shiftsShown = 8;

/** With fewer commits than this and no anchor, the page says that small shifts cannot be found. */
const SHORT_HISTORY = 30;

/**
 * Returns the size of a shift, such as "+2.1%", or "3.20×" from a doubling on. Where a ratio would mean
 * nothing, it returns "up" or "down".
 * @param {Shift} shift
 */
export function shiftSize({ before, after }) {
  const rose = after > before;
  if (before <= 0 || after < 0) return rose ? "up" : "down";
  if (after >= 2 * before) return quantity(after / before) + "×";
  const sign = rose ? "+" : "";
  return sign + percent(after / before - 1);
}

/** @param {Shift} shift */
export function shiftColour({ worse }) {
  if (worse === undefined) return "dim";
  return worse ? "bad" : "good";
}

/**
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function effectOfShift({ workload_shifts }, shift) {
  if (workload_shifts.includes(shift)) return "other workload";
  if (shift.worse === undefined) return shift.after > shift.before ? "higher" : "lower";
  return shift.worse ? "worse" : "better";
}

/**
 * Formats a value. A whole count keeps all its digits, because exact counts may differ only in the last.
 * @param {number} value
 * @param {string} unit
 */
export function preciseQuantity(value, unit) {
  if (unit === "ns" || unit.endsWith("/s") || !Number.isInteger(value)) return quantity(value, unit);
  if (unit === "count") return grouped(value);
  if (unit === "bytes") return grouped(value) + " B";
  return grouped(value) + " " + unit;
}

/**
 * Returns the reasons to doubt that the code of a shift's commit is its cause.
 * @param {Shift} shift
 * @param {boolean} isOfWorkload
 */
function doubtsOfShift({ other_machine, other_spec, same_code, from_anchor, unconfirmed }, isOfWorkload) {
  const doubts = [];
  if (other_machine) doubts.push("measured on another machine");
  if (same_code) doubts.push("the workload changed, and no code of the project did");
  else if (from_anchor) doubts.push("the new workload changes the anchor's figure by this much");
  else if (isOfWorkload) doubts.push("the workload changed, so this does not judge the code");
  else if (other_spec) doubts.push("the workload changed too");
  if (unconfirmed) doubts.push("no later commit confirms it yet");
  return doubts;
}

/**
 * Returns the cell that names the commit of a shift, or the two ends of a creep.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function shiftCommitCell({ commits, creeps, workload_shifts, remote }, shift) {
  const commit = commits[shift.at];
  const span = shift.at - shift.since;
  const doubts = doubtsOfShift(shift, workload_shifts.includes(shift));
  const cell = element("td", "words");
  if (creeps.includes(shift) || shift.creep) {
    cell.append(versionLabel(commits[shift.since], remote), " to ", versionLabel(commit, remote));
    cell.append(` a slow creep over ${counted(span, "commit")}`);
  } else {
    cell.append(versionLabel(commit, remote), " ", commit.subject ?? "");
    if (span > 1 || commit.follows_gap) doubts.unshift(`or since ${shortName(commits[shift.since])}`);
  }
  if (doubts.length > 0) cell.append(element("span", "dim", ` (${doubts.join("; ")})`));
  return cell;
}

/**
 * Selects a shift's metric and commit, and scrolls to its chart.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function goToShift({ commits, series }, shift) {
  const { benchmark_name: name, metric } = series[shift.series];
  choose({ metric, commit: versionKey(commits[shift.at]) });
  document.querySelector(`[data-name="${CSS.escape(name)}"]`)?.scrollIntoView({ block: "center" });
}

/**
 * @param {HistoryData} data
 * @param {Shift} shift
 * @param {import("./history.js").Choice} choice
 */
function shiftRow(data, shift, choice) {
  const { metric, unit } = data.series[shift.series];
  const name = element("button", "plain link", labelOf(data.series[shift.series]));
  name.dataset.control = `shift ${shift.series} ${shift.since}`;
  const commitCell = shiftCommitCell(data, shift);
  const row = tableRow(
    name,
    metric,
    element("b", shiftColour(shift), shiftSize(shift)),
    `${preciseQuantity(shift.before, unit)} → ${preciseQuantity(shift.after, unit)}`,
    effectOfShift(data, shift),
    commitCell,
  );
  if (data.commits[shift.at] === choice.selected) row.ariaCurrent = "true";
  // A click in the commit's cell is for its link and its text.
  row.onclick = ({ target: clicked }) => {
    if (!commitCell.contains(/** @type {Node} */ (clicked))) goToShift(data, shift);
  };
  return row;
}

/**
 * @param {HistoryData} data
 * @param {number} shiftCount
 */
function shiftsSubtitle({ commits, series, workload_shifts }, shiftCount) {
  if (shiftCount > 0 && workload_shifts.length > 0)
    return "the largest first, and those of another workload last";
  if (shiftCount > 0) return "the largest first";
  if (commits.length < 2) return "it takes at least two commits of the main branch to find one";
  const isAnchored = series.some((one) => one.commits.basis.includes("anchor"));
  if (commits.length < SHORT_HISTORY && !isAnchored) {
    return "none found; with so few commits and no anchor, only a large one would show";
  }
  return "none found";
}

/**
 * Returns what ranks a shift. A halving is as large as a doubling, and a change of sign is the largest.
 * @param {Shift} shift
 */
function shiftRank({ before, after }) {
  const ratio = after / before;
  return ratio > 0 ? Math.min(Math.abs(Math.log(ratio)), Number.MAX_VALUE) : Number.MAX_VALUE;
}

/**
 * @param {HistoryData} data
 * @param {import("./history.js").Choice} choice
 */
export function shiftsCard(data, choice) {
  const ofCode = [...data.shifts, ...data.creeps].sort((a, b) => shiftRank(b) - shiftRank(a));
  // One edit of a spec can move every metric, which must not crowd out the shifts of the code.
  const shifts = [...ofCode, ...data.workload_shifts].filter(
    (shift) => shift.at >= choice.first && choice.matches(data.series[shift.series].benchmark_name),
  );
  const subtitle = element("span", "dim", shiftsSubtitle(data, shifts.length));
  const heading = element("div", "bar", element("h2", "", "Shifts"), subtitle);
  const commitTitle = element("th", "words", "first result at the new level");
  const titles = ["benchmark", "metric", "change", "level", "effect", commitTitle];
  const made = element("section", "card");
  made.id = "shifts";

  function showLargest() {
    made.replaceChildren(heading);
    if (shifts.length > 0) {
      const rows = shifts.slice(0, shiftsShown).map((shift) => shiftRow(data, shift, choice));
      made.append(stackingTable(titles, rows));
    }
    if (shifts.length > shiftsShown) {
      const more = button(`Show more of the ${grouped(shifts.length)}`, () => {
        shiftsShown *= 8;
        showLargest();
      });
      made.append(more);
    }
  }
  showLargest();
  return made;
}
