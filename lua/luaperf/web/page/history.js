// The page of a store: a ranking of the shifts, and a chart for each benchmark.
// docs/formats.md describes its data, in which places in lists count from 0.
import { chart, legend, table, tableRow } from "./chart.js";
import { element, grouped, percent, quantity, ticks } from "./kit.js";

/**
 * @typedef {object} Version
 * @property {"main" | "branch" | "try"} kind
 * @property {string} version
 * @property {string} [branch]
 * @property {string} [subject]
 * @property {number} [committed] In seconds since 1970.
 * @property {number} [after] The place of the main commit that it follows.
 *
 * @typedef {{ at: number[], value: number[], low: (number | null)[], high: (number | null)[] }} Points
 *
 * @typedef {object} Series
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} metric
 * @property {string} unit
 * @property {"lower" | "higher"} better
 * @property {Points} commits
 * @property {Points} others
 *
 * @typedef {object} Shift
 * @property {number} series
 * @property {number} at The place of the first commit at the new level.
 * @property {number} since The place of the last commit before it that has a result.
 * @property {number} before
 * @property {number} after
 * @property {boolean} worse
 * @property {boolean} [other_machine]
 *
 * @typedef {object} HistoryData
 * @property {"history"} kind
 * @property {Version[]} commits The main branch.
 * @property {Version[]} others Other branches, and try runs.
 * @property {Series[]} series
 * @property {Shift[]} shifts
 * @property {string[]} notes
 *
 * @typedef {object} Choice What the reader chose with the page's controls.
 * @property {string} metric
 * @property {number} last How many of the latest commits to show, or 0 for all.
 * @property {(name: string) => boolean} matches Returns whether a benchmark passes the filter.
 * @property {(metric: string, name: string) => void} show Chooses a metric, and scrolls to a benchmark.
 */

const SHIFTS_SHOWN = 8;

/** With fewer commits than this, the page says that small shifts cannot be found. */
const SHORT_HISTORY = 30;

const HISTORY_FOOTNOTE =
  "The shaded area is the 99% interval. An upright line is a shift: red if it is for the worse, " +
  "and green if for the better. □ is a commit on a branch, and ◇ is a try run.";

/**
 * Returns a version's name, with a commit's hash cut to seven digits.
 * @param {Version} version
 */
function shortName({ version }) {
  return version.replace(/^([0-9a-f]{7})[0-9a-f]{33,}/, "$1");
}

/**
 * Returns the size of a shift, such as "+2.1%", or "3.20×" from a doubling on. Where a ratio would mean
 * nothing, it returns "up" or "down".
 * @param {Shift} shift
 */
function shiftSize({ before, after }) {
  const rose = after > before;
  if (before <= 0 || after < 0) return rose ? "up" : "down";
  if (after >= 2 * before) return quantity(after / before) + "×";
  const sign = rose ? "+" : "";
  return sign + percent(after / before - 1);
}

/**
 * Formats a value. A whole count keeps all its digits, because exact counts may differ only in the last.
 * @param {number} value
 * @param {string} unit
 */
function preciseQuantity(value, unit) {
  if (unit === "ns" || !Number.isInteger(value)) return quantity(value, unit);
  if (unit === "count") return grouped(value);
  if (unit === "bytes") return grouped(value) + " B";
  return grouped(value) + " " + unit;
}

/**
 * Returns the cell that names the commit of a shift, with any reason to doubt that it is the cause.
 * @param {HistoryData} data
 * @param {Shift} shift
 */
function shiftCommitCell(data, shift) {
  const commit = data.commits[shift.at];
  const doubts = element("span", "dim");
  if (shift.at - shift.since > 1) doubts.append(` (or since ${shortName(data.commits[shift.since])})`);
  if (shift.other_machine) doubts.append(" (measured on another machine)");
  return element("td", "words", element("code", "", shortName(commit)), " ", commit.subject ?? "", doubts);
}

/**
 * @param {HistoryData} data
 * @param {Shift} shift
 * @param {Choice} choice
 */
function shiftRow(data, shift, choice) {
  const { benchmark_name: name, target, metric, unit } = data.series[shift.series];
  const row = tableRow(
    target === "default" ? name : `${name}/${target}`,
    metric,
    element("b", shift.worse ? "bad" : "good", shiftSize(shift)),
    `${preciseQuantity(shift.before, unit)} → ${preciseQuantity(shift.after, unit)}`,
    shift.worse ? "worse" : "better",
    shiftCommitCell(data, shift),
  );
  row.onclick = () => choice.show(metric, name);
  return row;
}

/**
 * @param {number} shiftCount
 * @param {number} commitCount
 */
function shiftsSubtitle(shiftCount, commitCount) {
  if (shiftCount > 0) return "the largest first";
  if (commitCount < SHORT_HISTORY) return "none found; with so few commits, only a large one would show";
  return "none found";
}

/**
 * Returns the card that ranks the shifts.
 * @param {HistoryData} data
 * @param {Choice} choice
 * @param {number} first The place of the first commit that is shown.
 */
function shiftsCard(data, choice, first) {
  const shifts = data.shifts.filter(
    (shift) => shift.at >= first && choice.matches(data.series[shift.series].benchmark_name),
  );
  const subtitle = element("span", "dim", shiftsSubtitle(shifts.length, data.commits.length));
  const heading = element("div", "bar", element("h2", "", "Shifts"), subtitle);
  const commitTitle = element("th", "words", "first result at the new level");
  const titles = ["benchmark", "metric", "change", "level", "effect", commitTitle];
  const card = element("section", "card");
  card.id = "shifts";

  /** @param {number} count */
  function showLargest(count) {
    card.replaceChildren(heading);
    if (shifts.length > 0) {
      const rows = shifts.slice(0, count).map((shift) => shiftRow(data, shift, choice));
      card.append(table(titles, rows));
    }
    if (shifts.length > count) {
      const more = element("button", "", `Show more of the ${grouped(shifts.length)}`);
      more.onclick = () => showLargest(count * 8);
      card.append(more);
    }
  }
  showLargest(SHIFTS_SHOWN);
  return card;
}

/**
 * Returns the lines of a tooltip that describe a version.
 * @param {Version} version
 */
function describeVersion(version) {
  let title = shortName(version);
  if (version.kind === "try") title += " · try run";
  else if (version.branch) title += " · branch " + version.branch;
  const lines = [title];
  if (version.subject) lines.push(version.subject);
  if (version.committed) {
    // The slice leaves out the day of the week and the seconds.
    const time = new Date(version.committed * 1000).toUTCString().slice(5, 22);
    lines.push(time + " UTC");
  }
  return lines;
}

/**
 * Returns the line of a tooltip that gives one point's value and interval.
 * @param {Series} series
 * @param {Points} points
 * @param {number} i
 */
function describePoint({ target, unit }, points, i) {
  const low = points.low[i];
  const high = points.high[i];
  let words = preciseQuantity(points.value[i], unit);
  if (target !== "default") words = `${target}: ${words}`;
  const hasInterval = low !== null && high !== null && low !== high;
  if (hasInterval) words += ` (${quantity(low, unit)} to ${quantity(high, unit)})`;
  return words;
}

/**
 * @param {Series} series
 * @param {Points} points
 * @param {Version[]} versions The list that the points' places refer to.
 * @param {(place: number) => number} xOf
 */
function historyDots(series, points, versions, xOf) {
  return points.at.map((place, i) => ({
    x: xOf(place),
    y: points.value[i],
    low: points.low[i],
    high: points.high[i],
    version: versions[place],
    describe: () => [...describeVersion(versions[place]), describePoint(series, points, i)],
  }));
}

/**
 * Returns the x of each version that is off the main branch. A branch's commits are spread out just right of
 * the main commit that they follow, and try runs right of those.
 * @param {Version[]} others
 * @param {number} commitsShown
 */
function offMainPositions(others, commitsShown) {
  /** @param {Version} version */
  const groupOf = (version) => `${version.after} ${version.branch ?? ""}`;
  const groups = Map.groupBy(others, groupOf);
  const groupWidth = Math.max(commitsShown / 25, 0.6);
  return others.map((version) => {
    const group = groups.get(groupOf(version)) ?? [];
    const share = (group.indexOf(version) + 1) / group.length;
    const offset = version.branch ? share : 1 + share / 2;
    return (version.after ?? 0) + groupWidth * offset;
  });
}

/**
 * Returns the lines of one series: the main branch, each other branch, and the try runs.
 * @param {HistoryData} data
 * @param {Series} series
 * @param {number} tone
 * @param {number} first The place of the first commit that is shown.
 * @param {number[]} positions The x of each of `data.others`.
 */
function historyLines(data, series, tone, first, positions) {
  /** @param {{ x: number }} dot */
  const isShown = (dot) => first === 0 || dot.x >= first;
  const mainDots = historyDots(series, series.commits, data.commits, (place) => place).filter(isShown);
  const otherDots = historyDots(series, series.others, data.others, (place) => positions[place]).filter(
    isShown,
  );
  /** @type {import("./chart.js").Line[]} */
  const lines = [{ tone, dots: mainDots }];
  for (const [branch, dots] of Map.groupBy(otherDots, (dot) => dot.version.branch)) {
    dots.sort((a, b) => a.x - b.x);
    lines.push({ tone, dots, offMain: branch === undefined ? "try" : "branch" });
  }
  return lines;
}

/**
 * @param {HistoryData} data
 * @param {Series[]} rivals The series of one benchmark's targets.
 * @param {number} first The place of the first commit that is shown.
 * @param {number[]} positions The x of each of `data.others`.
 * @returns {import("./chart.js").Chart}
 */
function historyChart(data, rivals, first, positions) {
  // With no main commit, the other versions all follow the place -1.
  const start = data.commits.length > 0 ? first : -1;
  const endOfMain = Math.max(data.commits.length - 1, start + 1);
  const end = positions.reduce((most, x) => Math.max(most, x), endOfMain);
  const shifts = data.shifts.filter(
    (shift) => shift.at > first && rivals.includes(data.series[shift.series]),
  );
  return {
    lines: rivals.flatMap((series, tone) => historyLines(data, series, tone, first, positions)),
    unit: rivals[0].unit,
    range: [start, end],
    axis(count) {
      const places = ticks(start, end, count).filter((x) => data.commits[x]);
      return places.map((x) => [x, shortName(data.commits[x]).slice(0, 12)]);
    },
    marks: shifts.map((shift) => ({ x: shift.at - 0.5, words: shiftSize(shift), worse: shift.worse })),
  };
}

/**
 * Returns the words beside a chart's title: its direction if that is unusual, and a single line's latest value.
 * @param {Series[]} rivals
 */
function chartSubtitle(rivals) {
  const { better, commits, unit } = rivals[0];
  const latest = commits.value.at(-1);
  const parts = [];
  if (better === "higher") parts.push("higher is better");
  if (rivals.length === 1 && latest !== undefined) parts.push("now " + preciseQuantity(latest, unit));
  return parts.join(" · ");
}

/**
 * Returns the card with the chart of one benchmark.
 * @param {Series[]} rivals The series of its targets.
 * @param {() => import("./chart.js").Chart} makeContents
 */
function historyChartCard(rivals, makeContents) {
  const name = rivals[0].benchmark_name;
  const heading = element(
    "div",
    "bar",
    element("h2", "grow", name),
    ...legend(rivals.map((series) => series.target)),
    element("span", "dim", chartSubtitle(rivals)),
  );
  const card = element("section", "card", heading, chart(name, makeContents));
  card.dataset.name = name;
  return card;
}

/**
 * Returns the contents of a store's page.
 * @param {HistoryData} data
 * @param {Choice} choice
 */
export function historyCards(data, choice) {
  const first = choice.last ? Math.max(data.commits.length - choice.last, 0) : 0;
  const positions = offMainPositions(data.others, data.commits.length - first);
  const chosen = data.series.filter(
    (series) => series.metric === choice.metric && choice.matches(series.benchmark_name),
  );
  const charts = element("div", "charts");
  for (const rivals of Map.groupBy(chosen, (series) => `${series.unit} ${series.benchmark_name}`).values()) {
    charts.append(historyChartCard(rivals, () => historyChart(data, rivals, first, positions)));
  }
  return [shiftsCard(data, choice, first), charts, element("footer", "dim", HISTORY_FOOTNOTE)];
}
