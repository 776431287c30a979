// The card of a store's page that ranks the shifts, and the creeps among them.
import { choose } from "../common/address.js";
import { button, element, grouped, quantity, stackingTable, tableRow } from "../common/kit.js";
import { caseOf, labelOf } from "./entries.js";
import { versionKey, versionLabel } from "./versions.js";

/** @typedef {import("./history.js").HistoryData} HistoryData */

/**
 * @typedef {object} Shift A lasting step. A creep, which is a slow change, has the same fields.
 * @property {number} series
 * @property {number} at The place of the first commit at the new level.
 * @property {number} since The place of the last commit at the old level that has a result.
 * @property {number} before
 * @property {number} after
 * @property {boolean} [worse] Absent from a workload shift, and if it is unknown which way is better.
 * @property {{ change: string, verdict: string, creep?: string, doubts: string[] }} shown A terminal's words for it.
 */

/** How many rows the table has. It lasts while the page is drawn again, and "Show more" raises it. */
let shiftsShown = 8;

/** With fewer commits than this and no anchor, the page says that small shifts cannot be found. */
const SHORT_HISTORY = 30;

/** @param {Shift} shift */
export function shiftColour({ worse }) {
  if (worse === undefined) return "dim";
  return worse ? "bad" : "good";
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
 * Returns the cell that names the commit of a shift, or the two ends of a creep.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function shiftCommitCell({ commits, remote }, { at, since, shown: { creep, doubts } }) {
  const cell = element(
    "td",
    "words",
    versionLabel(commits[at], remote),
    " ",
    creep ?? commits[at].subject ?? "",
  );
  if (creep) cell.prepend(versionLabel(commits[since], remote), " to ");
  if (doubts.length > 0) cell.append(element("span", "dim", ` (${doubts.join("; ")})`));
  return cell;
}

/**
 * Selects a shift's metric and commit, and scrolls to its chart.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function goToShift({ commits, series }, shift) {
  const name = caseOf(series[shift.series]);
  const { metric } = series[shift.series];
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
    element("b", shiftColour(shift), shift.shown.change),
    `${preciseQuantity(shift.before, unit)} → ${preciseQuantity(shift.after, unit)}`,
    shift.shown.verdict,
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
    (shift) => shift.at >= choice.first && choice.matches(caseOf(data.series[shift.series])),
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
