// The card of a store's page that lists the shifts and creeps. report/history/shifts.lua words and ranks them.
import { choose } from "../common/address.js";
import { button, counted, element, stackingTable, tableRow } from "../common/kit.js";
import { classOf } from "./entries.js";
import { versionKey, versionLabel } from "./versions.js";

/** @typedef {import("./history.js").HistoryData} HistoryData */

/**
 * @typedef {object} Shift A lasting step. A creep, which is a slow change, has the same fields.
 * @property {number} series
 * @property {number} at The place of the first commit at the new level.
 * @property {number} since The place of the last commit at the old level that has a result.
 * @property {number} [earliest] With `latest`, the places between which `at` may be, if the noise hides it.
 * @property {number} [latest]
 * @property {ShiftWords} shown
 *
 * @typedef {object} ShiftWords What a terminal says of a shift.
 * @property {string} name
 * @property {string} before
 * @property {string} after
 * @property {string} change
 * @property {string} verdict
 * @property {string} style
 * @property {string} [creep] It stands in place of the commit's subject.
 * @property {string} [suspects] It stands before the commit, if that is not sure.
 * @property {string[]} doubts
 * @property {number} rank
 * @property {boolean} [is_minor] A terminal leaves it out.
 */

/** "Show more" adds at most this many rows. */
const MORE_SHIFTS = 200;

/** How many minor shifts the table has. It lasts while the page is drawn again. */
let minorShiftsShown = 0;

/**
 * Returns the cell that names the commit of a shift, or the two ends of a creep.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function shiftCommitCell({ commits, remote }, { at, since, shown: { creep, suspects, doubts } }) {
  const cell = element(
    "td",
    "words",
    versionLabel(commits[at], remote),
    " ",
    creep ?? commits[at].subject ?? "",
  );
  if (creep) cell.prepend(versionLabel(commits[since], remote), " to ");
  if (suspects) cell.prepend(element("b", "warn", suspects), " ");
  if (doubts.length > 0) cell.append(element("div", "warn", doubts.join("; ")));
  return cell;
}

/**
 * Selects a shift's metric and commit, and scrolls to its chart.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function goToShift({ commits, series }, shift) {
  const { case_label, metric } = series[shift.series];
  choose({ metric, commit: versionKey(commits[shift.at]) });
  const chartCard = document.querySelector(`[data-name="${CSS.escape(case_label)}"]`);
  chartCard?.querySelector("canvas")?.focus({ preventScroll: true });
  chartCard?.scrollIntoView({ block: "center" });
}

/**
 * @param {HistoryData} data
 * @param {Shift} shift
 * @param {import("./history.js").Choice} choice
 */
function shiftRow(data, shift, choice) {
  const { shown } = shift;
  const name = element("button", "plain link", shown.name);
  name.dataset.control = "shift " + shown.rank;
  const commitCell = shiftCommitCell(data, shift);
  const row = tableRow(
    name,
    element("td", "words metric", data.series[shift.series].metric),
    element("b", classOf(shown), shown.change),
    `${shown.before} → ${shown.after}`,
    shown.verdict,
    commitCell,
  );
  if (data.commits[shift.at] === choice.selected) row.ariaCurrent = "true";
  // A click in the commit's cell is for its link and its text. So is one that ends a selection, to copy a name.
  row.onclick = ({ target: clicked, detail: clicks }) => {
    const selection = getSelection();
    const hasSelected = clicks > 0 && selection?.type === "Range" && row.contains(selection.anchorNode);
    if (!hasSelected && !commitCell.contains(/** @type {Node} */ (clicked))) goToShift(data, shift);
  };
  return row;
}

/**
 * @param {HistoryData} data
 * @param {import("./history.js").Choice} choice
 */
export function shiftsCard(data, choice) {
  const all = [...data.shifts, ...data.creeps, ...data.workload_shifts];
  const shifts = all
    .filter((shift) => shift.at >= choice.first && choice.matches(data.series[shift.series]))
    .sort((a, b) => a.shown.rank - b.shown.rank);
  const majorCount = shifts.filter(({ shown }) => !shown.is_minor).length;
  const heading = element(
    "div",
    "bar",
    element("h2", "", "Shifts"),
    element("span", "dim", data.shown.headline),
  );
  const titles = [
    "benchmark",
    element("th", "words", "metric"),
    "change",
    "level",
    "verdict",
    element("th", "words", "commit"),
  ];
  const made = element("section", "card");
  made.id = "shifts";

  function fill() {
    const rows = shifts.slice(0, majorCount + minorShiftsShown).map((shift) => shiftRow(data, shift, choice));
    made.replaceChildren(heading);
    if (rows.length > 0) made.append(stackingTable(titles, rows));
    if (all.length > 0 && shifts.length === 0) {
      made.append(element("p", "dim", "There is none among the chosen commits and benchmarks."));
    }
    if (shifts.length > rows.length) {
      const words = `Show more: ${counted(shifts.length - rows.length, "smaller change")} of other metrics`;
      const more = button(words, () => {
        minorShiftsShown += MORE_SHIFTS;
        fill();
        // The reader goes on at the first new row.
        /** @type {HTMLElement} */ (made.querySelectorAll("button.link")[rows.length]).focus();
      });
      more.dataset.control = "more shifts";
      made.append(more);
    }
  }
  fill();
  return made;
}
