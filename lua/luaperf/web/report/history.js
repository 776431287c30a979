// The page of a store: a ranking of the shifts, and a chart for each benchmark and runtime.
// docs/formats.md describes its data, in which places in lists count from 0.
import { choose } from "../common/address.js";
import { card, counted, element, quantity, ticks } from "../common/kit.js";
import { chart, legend } from "./chart.js";
import { caseOf } from "./entries.js";
import { preciseQuantity, shiftColour, shiftsCard } from "./shifts.js";
import { APART_WORDS, describeVersion, shortName, versionKey } from "./versions.js";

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
 * @property {string} from
 * @property {string} to
 *
 * @typedef {import("./entries.js").Identity & SeriesFields} Series
 *
 * @typedef {object} SeriesFields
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
 * @property {string[]} notes
 *
 * @typedef {object} Choice What the reader chose.
 * @property {string} metric
 * @property {number} first The place of the first commit that is shown.
 * @property {(name: string) => boolean} matches Returns whether a benchmark passes the filter.
 * @property {Version} [selected]
 */

const HISTORY_FOOTNOTE =
  "The shaded area is the 99% interval. An upright line is a shift, and a band is a slow creep: red if it is " +
  "for the worse, and green if for the better. □ is a commit off the main line, and ◇ is a try run. " +
  "Click a chart, or use the arrow keys on it, to select a commit.";

const BASIS_WORDS = {
  anchor: "from the ratio to an anchor",
  reference: "corrected by the reference",
  raw: "as measured",
};

/** The page names at most this many of the commits that have left the main line. */
const MAX_APART_NAMES = 5;

const CHANGE_LABELS = {
  cpu: "CPU changed",
  anchor: "new anchor",
  break: "unlinked anchor",
  workload: "new workload",
};

/** @param {SetupChange} change */
function describeChange({ kind, from, to }) {
  if (kind === "cpu") return `the CPU changed from ${from} to ${to}`;
  if (kind === "workload") return "the workload changed: the spec, a helper or a data file";
  if (from === to)
    return "the anchor began to run each commit's workload, so the two sides line up only roughly";
  const words = `the anchor changed from ${shortName({ version: from })} to ${shortName({ version: to })}`;
  if (kind === "anchor") return words;
  return words + ", with no ratio between them, so the two sides line up only roughly";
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
  if (points.basis[i] === "raw") return [words, BASIS_WORDS.raw];
  return [words, `${BASIS_WORDS[points.basis[i]]}; measured as ${quantity(points.measured[i], unit)}`];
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
      ...changes.filter(({ at }) => at === place).map(describeChange),
    ],
  }));
}

/**
 * Returns a name that the versions of one line off the main branch share. The try runs count as one line.
 * @param {Version} version
 */
function lineOf({ kind, branch, after }) {
  return kind in APART_WORDS ? `${kind} ${after}` : `${kind} ${branch ?? ""}`;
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
  const shifts = data.shifts.filter(isShown).map((shift) => ({
    x: shift.at - 0.5,
    words: shift.shown.change,
    colourName: shiftColour(shift),
  }));
  const creeps = data.creeps.filter(isShown).map((creep) => ({
    x: Math.max(creep.since, first),
    until: creep.at,
    words: "creep " + creep.shown.change,
    colourName: shiftColour(creep),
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
 * @param {Choice} choice
 * @param {number[]} positions The x of each of `data.others`.
 * @returns {import("./chart.js").Chart}
 */
function historyChart(data, rivals, { first, selected }, positions) {
  // With no main commit, the other versions all follow the place -1.
  let start = data.commits.length > 0 ? first : -1;
  let end = positions.reduce((most, x) => Math.max(most, x), data.commits.length - 1);
  if (end - start < 1) {
    // A lone commit goes in the middle.
    end = start + 1;
    start -= 1;
  }
  return {
    lines: rivals.flatMap((series, tone) => historyLines(data, series, tone, first, positions)),
    unit: rivals[0].unit,
    range: [start, end],
    axis(count) {
      const places = ticks(start, end, count).filter((x) => data.commits[x]);
      return places.map((x) => [x, shortName(data.commits[x]).slice(0, 12)]);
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
  if (value === undefined) return "no result at " + shortName(version);
  const words = preciseQuantity(value, series.unit);
  if (selected) return `${words} at ${shortName(version)}`;
  return version === commits.at(-1)
    ? "now " + words
    : `${words} at ${shortName(version)}, and no result since`;
}

/**
 * Returns the words that say what the points of a time or a rate are drawn from. A count needs none.
 * @param {Series[]} rivals
 */
function describeBases(rivals) {
  const bases = new Set(rivals.flatMap(({ commits, others }) => [...commits.basis, ...others.basis]));
  const words = Object.entries(BASIS_WORDS)
    .filter(([basis]) => bases.has(/** @type {keyof typeof BASIS_WORDS} */ (basis)))
    .map(([, phrase]) => phrase);
  if (words.length > 1) return words.map((phrase) => "partly " + phrase).join(", ");
  const { unit } = rivals[0];
  const followsSpeed = unit === "ns" || unit.endsWith("/s") || !bases.has("raw");
  return followsSpeed ? words[0] : "";
}

/**
 * Returns a paragraph for each kind of change of setup, about the latest of that kind.
 * @param {HistoryData} data
 * @param {SetupChange[]} changes In order.
 */
function changeParagraphs({ commits }, changes) {
  return [...Map.groupBy(changes, ({ kind }) => kind).values()].map((alike) => {
    const latest = alike[alike.length - 1];
    const more = alike.length > 1 ? ` That is the latest of ${alike.length} such changes.` : "";
    return element("p", "dim", `At ${shortName(commits[latest.at])}, ${describeChange(latest)}.${more}`);
  });
}

/**
 * Returns the card with the chart of one benchmark. Each runtime of the setting `lua` has its own, because one may be
 * so much faster than another that a shared scale would hide its shifts.
 * @param {HistoryData} data
 * @param {Series[]} rivals The series of its targets.
 * @param {Choice} choice
 * @param {number[]} positions The x of each of `data.others`.
 */
function historyChartCard(data, rivals, choice, positions) {
  const name = caseOf(rivals[0]);
  const { better } = rivals[0];
  const facts = [better === "higher" ? "higher is better" : "", describeBases(rivals)];
  if (rivals.length === 1) facts.push(valueOfNote(data, rivals[0], choice.selected));
  const targets = legend(rivals.map((series) => series.target));
  const heading = [
    element("h2", "grow", name),
    ...targets,
    element("span", "dim", facts.filter(Boolean).join(" · ")),
  ];
  const canvas = chart(
    name,
    () => historyChart(data, rivals, choice, positions),
    (key, gesture) => choose({ commit: key }, gesture),
  );
  const changes = changeParagraphs(data, setupChanges(rivals, choice.first));
  const made = card("", heading, canvas, ...changes);
  made.dataset.name = name;
  return made;
}

/**
 * Returns a paragraph for each kind of commit that has left the line of the main branch.
 * @param {HistoryData} data
 */
function apartParagraphs({ others }) {
  return Object.entries(APART_WORDS).flatMap(([kind, words]) => {
    const names = others.filter((version) => version.kind === kind).map(shortName);
    if (names.length === 0) return [];
    const listed = (names.length > MAX_APART_NAMES ? "…, " : "") + names.slice(-MAX_APART_NAMES).join(", ");
    const sentence = `Drawn apart as □, and not searched for shifts: ${counted(names.length, "commit")} ${words}`;
    return [element("p", "dim apart", `${sentence} (${listed}).`)];
  });
}

/**
 * Returns the contents of a store's page.
 * @param {HistoryData} data
 * @param {Choice} choice
 */
export function historyCards(data, choice) {
  const positions = offMainPositions(data.others, data.commits.length - choice.first);
  const shown = data.series.filter(
    (series) => series.metric === choice.metric && choice.matches(caseOf(series)),
  );
  const charts = element("div", "side-by-side charts");
  for (const rivals of Map.groupBy(shown, (series) => `${series.unit} ${caseOf(series)}`).values()) {
    charts.append(historyChartCard(data, rivals, choice, positions));
  }
  if (shown.length === 0)
    charts.append(element("p", "dim", "No benchmark with this metric matches the filter."));
  return [
    shiftsCard(data, choice),
    charts,
    ...apartParagraphs(data),
    element("footer", "dim", HISTORY_FOOTNOTE),
  ];
}
