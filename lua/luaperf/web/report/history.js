// The page of a store: a ranking of the shifts, and a chart for each benchmark and runtime.
// docs/reference/formats.md describes its data, in which places in lists count from 0.
import { choose } from "../common/address.js";
import { card, element, grouped, quantity, ticks } from "../common/kit.js";
import { chart, legend } from "./chart.js";
import { classOf } from "./entries.js";
import { shiftsCard } from "./shifts.js";
import { describeVersion, hasLeftMain, versionKey } from "./versions.js";

/** @typedef {import("./versions.js").Version} Version */

/**
 * @typedef {object} Points Lists of the same length.
 * @property {number[]} at
 * @property {number[]} value
 * @property {(number | null)[]} low
 * @property {(number | null)[]} high
 * @property {("anchor" | "reference" | "raw")[]} basis What each value is drawn from.
 * @property {number[]} [measured] The values before any correction.
 *
 * @typedef {object} SetupChange A change in how a series was measured.
 * @property {"cpu" | "anchor" | "break" | "workload"} kind A break is a change of anchor with no ratio between the two.
 * @property {number} at The place of the first commit after it.
 * @property {string} words
 *
 * @typedef {import("./entries.js").Identity & SeriesFields} Series
 *
 * @typedef {object} SeriesFields
 * @property {string} case_label The name that it shares with its rivals.
 * @property {string} metric
 * @property {string} unit
 * @property {"lower" | "higher" | "unknown"} better
 * @property {Points} commits
 * @property {Points} others
 * @property {SetupChange[]} changes
 *
 * @typedef {object} HistoryData
 * @property {"history"} kind
 * @property {Version[]} commits The main branch.
 * @property {Version[]} others Other branches, try runs, and the commits that left the main line.
 * @property {Series[]} series
 * @property {import("./shifts.js").Shift[]} shifts
 * @property {import("./shifts.js").Shift[]} creeps
 * @property {import("./shifts.js").Shift[]} workload_shifts Those that a change of workload may have caused.
 * @property {string} [remote] The repository's address on the web.
 * @property {{ headline: string, legend: string, apart: string[] }} shown Words that a terminal has too.
 * @property {string[]} notes
 *
 * @typedef {object} Choice What the reader chose.
 * @property {string} metric
 * @property {number} first The place of the first commit that is shown.
 * @property {(series: Series) => boolean} matches Returns whether a series passes the filter.
 * @property {Version} [selected]
 */

const HISTORY_FOOTNOTE =
  "The shaded area is the 99% interval. An upright line is a shift, and a band is a slow creep or the commits " +
  "that may have made a shift: red if it is for the worse, and green if for the better. " +
  "□ is a commit off the main line, and ◇ is a try run. " +
  "Click a chart, or use the arrow keys on it, to select a commit.";

const CHANGE_LABELS = {
  cpu: "CPU changed",
  anchor: "new anchor",
  break: "unlinked anchor",
  workload: "new workload",
};

/**
 * Formats a point's value. A whole count keeps all its digits, because exact counts may differ only in the last.
 * @param {number} value
 * @param {string} unit
 */
function preciseQuantity(value, unit) {
  if (unit === "ns" || unit.endsWith("/s") || !Number.isInteger(value)) return quantity(value, unit);
  if (unit === "count") return grouped(value);
  if (unit === "bytes") return grouped(value) + " B";
  return grouped(value) + " " + unit;
}

/**
 * Returns the lines of a tooltip that give one point's value and interval, and any correction.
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
  if (!points.measured) return [words];
  return [words, `basis: ${points.basis[i]}; measured as ${quantity(points.measured[i], unit)}`];
}

/**
 * @param {Series} series
 * @param {Points} points
 * @param {Version[]} versions The list that the points' places refer to.
 * @param {(place: number) => number} xOf
 */
function historyDots(series, points, versions, xOf) {
  const changes = points === series.commits ? series.changes : [];
  return points.at.map((place, i) => ({
    x: xOf(place),
    y: points.value[i],
    low: points.low[i],
    high: points.high[i],
    version: versions[place],
    key: versionKey(versions[place]),
    describe: () => [
      ...describeVersion(versions[place]),
      ...describePoint(series, points, i),
      ...changes.filter(({ at }) => at === place).map(({ words }) => words),
    ],
  }));
}

/**
 * Returns a name that the versions of one line off the main branch share. The try runs count as one line.
 * @param {Version} version
 */
function lineOf(version) {
  const { kind, branch, after } = version;
  return hasLeftMain(version) ? `${kind} ${after}` : `${kind} ${branch ?? ""}`;
}

/**
 * Returns the x of each version that is off the main branch. A branch's commits are spread out just right of
 * the main commit that they follow, and try runs right of those.
 * @param {Version[]} others
 * @param {number} commitsShown
 */
function offMainPositions(others, commitsShown) {
  /** @param {Version} version */
  const groupOf = (version) => `${version.after} ${lineOf(version)}`;
  const groups = Map.groupBy(others, groupOf);
  const groupWidth = Math.max(commitsShown / 25, 0.6);
  return others.map((version) => {
    const group = groups.get(groupOf(version)) ?? [];
    const share = (group.indexOf(version) + 1) / group.length;
    const offset = version.kind === "try" ? 1 + share / 2 : share;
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
  for (const dots of Map.groupBy(otherDots, (dot) => lineOf(dot.version)).values()) {
    dots.sort((a, b) => a.x - b.x);
    lines.push({ tone, dots, offMain: dots[0].version.kind === "try" ? "try" : "branch" });
  }
  return lines;
}

/**
 * Returns the changes of setup that a benchmark's targets have from some place on, each once, in order.
 * @param {Series[]} rivals
 * @param {number} first
 */
function setupChanges(rivals, first) {
  const shown = rivals.flatMap((series) => series.changes).filter(({ at }) => at > first);
  const distinct = new Map(shown.map((change) => [`${change.kind} ${change.at}`, change]));
  return [...distinct.values()].sort((a, b) => a.at - b.at);
}

/**
 * Returns a chart's marks: its shifts, its creeps, and its changes of setup.
 * @param {HistoryData} data
 * @param {Series[]} rivals
 * @param {number} first
 * @returns {import("./chart.js").Mark[]}
 */
function historyMarks(data, rivals, first) {
  /** @param {import("./shifts.js").Shift} shift */
  const isShown = (shift) => shift.at > first && rivals.includes(data.series[shift.series]);
  const shifts = data.shifts.filter(isShown).map(({ at, since, earliest = at, latest = at, shown }) => {
    const firstSuspect = Math.min(earliest, since + 1);
    const x = Math.max(firstSuspect - 0.5, first);
    const until = latest > firstSuspect ? Math.min(latest + 0.5, data.commits.length - 1) : x;
    return { x, until, words: shown.change, colourName: classOf(shown) };
  });
  const creeps = data.creeps.filter(isShown).map((creep) => ({
    x: Math.max(creep.since, first),
    until: creep.at,
    words: "creep " + creep.shown.change,
    colourName: classOf(creep.shown),
  }));
  const changes = setupChanges(rivals, first).map(({ at, kind }) => ({
    x: at - 0.5,
    words: CHANGE_LABELS[kind],
    colourName: "dim",
    dashed: true,
  }));
  return [...shifts, ...creeps, ...changes];
}

/**
 * @param {HistoryData} data
 * @param {Series[]} rivals The series of one benchmark's targets.
 * @param {string[]} targets The place of each is its tone.
 * @param {Choice} choice
 * @param {number[]} positions The x of each of `data.others`.
 * @returns {import("./chart.js").Chart}
 */
function historyChart(data, rivals, targets, { first, selected }, positions) {
  // With no main commit, the other versions all follow the place -1.
  let start = data.commits.length > 0 ? first : -1;
  let end = positions.reduce((most, x) => Math.max(most, x), data.commits.length - 1);
  if (end - start < 1) {
    // A lone commit goes in the middle.
    end = start + 1;
    start -= 1;
  }
  return {
    lines: rivals.flatMap((series) =>
      historyLines(data, series, targets.indexOf(series.target), first, positions),
    ),
    unit: rivals[0].unit,
    range: [start, end],
    axis(count) {
      const places = ticks(start, end, count).filter((x) => data.commits[x]);
      return places.map((x) => [x, data.commits[x].name.slice(0, 12)]);
    },
    marks: historyMarks(data, rivals, first),
    selected: selected && versionKey(selected),
  };
}

/**
 * Returns a series' value at the selected version, or else its latest value, with words that say which.
 * @param {HistoryData} data
 * @param {Series} series
 * @param {Version | undefined} selected
 */
function valueOfNote({ commits, others }, series, selected) {
  const latest = series.commits.at.at(-1);
  const version = selected ?? commits[latest ?? -1];
  if (!version) return "";
  const [versions, points] = version.kind === "main" ? [commits, series.commits] : [others, series.others];
  const value = points.value[points.at.indexOf(versions.indexOf(version))];
  if (value === undefined) return "no result at " + version.name;
  const words = preciseQuantity(value, series.unit);
  if (selected) return `${words} at ${version.name}`;
  return version === commits.at(-1) ? "now " + words : `${words} at ${version.name}, and no result since`;
}

/**
 * Returns the words that say what the points of a time or a rate are drawn from. A count needs none.
 * @param {Series[]} rivals
 */
function describeBases(rivals) {
  const bases = new Set(rivals.flatMap(({ commits, others }) => [...commits.basis, ...others.basis]));
  const { unit } = rivals[0];
  const followsSpeed = unit === "ns" || unit.endsWith("/s") || !bases.has("raw");
  return followsSpeed || bases.size > 1 ? "basis: " + [...bases].sort().join(", ") : "";
}

/**
 * Returns a paragraph for each kind of change of setup, about the latest of that kind.
 * @param {SetupChange[]} changes In order.
 */
function changeParagraphs(changes) {
  return [...Map.groupBy(changes, ({ kind }) => kind).values()].map((alike) => {
    const latest = alike[alike.length - 1];
    const more = alike.length > 1 ? ` (the latest of ${alike.length} such changes)` : "";
    return element("p", "dim", latest.words + more);
  });
}

/**
 * Returns the card with the chart of one benchmark. Each runtime of the setting `lua` has its own, because one may be
 * so much faster than another that a shared scale would hide its shifts.
 * @param {HistoryData} data
 * @param {Series[]} rivals The series of those of its targets that are shown.
 * @param {string[]} targets All of them, in any metric, so that each keeps its colour.
 * @param {Choice} choice
 * @param {number[]} positions The x of each of `data.others`.
 */
function historyChartCard(data, rivals, targets, choice, positions) {
  const { case_label: name, better } = rivals[0];
  const facts = [better === "higher" ? "higher is better" : "", describeBases(rivals)];
  if (rivals.length === 1) facts.push(valueOfNote(data, rivals[0], choice.selected));
  const drawn = rivals.map((series) => series.target);
  const heading = [
    element("h2", "grow", name),
    ...legend(targets, drawn),
    element("span", "dim", facts.filter(Boolean).join(" · ")),
  ];
  const canvas = chart(
    name,
    () => historyChart(data, rivals, targets, choice, positions),
    (key, gesture) => {
      choose({ commit: key }, gesture);
      // The card of the commit may have come up over this chart.
      document.activeElement?.scrollIntoView({ block: "nearest" });
    },
  );
  const changes = changeParagraphs(setupChanges(rivals, choice.first));
  const made = card("", heading, canvas, ...changes);
  made.dataset.name = name;
  return made;
}

/**
 * Returns the contents of a store's page.
 * @param {HistoryData} data
 * @param {Choice} choice
 */
export function historyCards(data, choice) {
  const positions = offMainPositions(data.others, data.commits.length - choice.first);
  const shown = data.series.filter((series) => series.metric === choice.metric && choice.matches(series));
  const charts = element("div", "side-by-side charts");
  const cases = Map.groupBy(data.series, (series) => series.case_label);
  for (const rivals of Map.groupBy(shown, (series) => `${series.unit} ${series.case_label}`).values()) {
    const targets = new Set(cases.get(rivals[0].case_label)?.map((series) => series.target));
    charts.append(historyChartCard(data, rivals, [...targets], choice, positions));
  }
  if (shown.length === 0)
    charts.append(element("p", "dim", "No benchmark with this metric matches the filter."));
  return [
    shiftsCard(data, choice),
    charts,
    ...data.shown.apart.map((phrase) =>
      element("p", "dim apart", `Drawn apart as □, and not searched for shifts: ${phrase}.`),
    ),
    element("footer", "dim", `${HISTORY_FOOTNOTE} ${data.shown.legend}`),
  ];
}
