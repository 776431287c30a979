// The page of a store: the shifts, ranked, and a chart for each benchmark.
import { chart, legend, table, tableRow } from "./chart.js";
import { element, grouped, percent, quantity, ticks } from "./kit.js";

/**
 * @typedef {object} Version
 * @property {"main" | "branch" | "try"} kind
 * @property {string} version
 * @property {string} [branch]
 * @property {string} [subject]
 * @property {number} [committed]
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
 * @property {number} at
 * @property {number} since The last commit before it that has a result.
 * @property {number} before
 * @property {number} after
 * @property {boolean} worse
 * @property {boolean} [other_machine]
 *
 * @typedef {{ kind: "history", commits: Version[], others: Version[], series: Series[], shifts: Shift[], notes: string[] }} HistoryData
 * @typedef {{ metric: string, last: number, matches: (name: string) => boolean, show: (metric: string, name: string) => void }} Choice
 */

const SHIFTS_SHOWN = 8;

/** @param {Version} version */
function shortName({ version }) {
  return version.replace(/^([0-9a-f]{7})[0-9a-f]{33,}/, "$1");
}

/** @param {Shift} shift */
function changeOf({ before, after }) {
  if (before <= 0 || after < 0) return after > before ? "up" : "down";
  return after >= 2 * before
    ? quantity(after / before) + "×"
    : (after > before ? "+" : "") + percent(after / before - 1);
}

/**
 * Exact counts may differ only in their last digits.
 * @param {number} value
 * @param {string} unit
 */
function precisely(value, unit) {
  if (unit === "ns" || !Number.isInteger(value)) return quantity(value, unit);
  return grouped(value) + (unit === "count" ? "" : unit === "bytes" ? " B" : " " + unit);
}

/**
 * @param {HistoryData} data
 * @param {Choice} choice
 */
function shiftsCard(data, choice) {
  const first = choice.last ? data.commits.length - choice.last : 0;
  const shifts = data.shifts.filter(
    (shift) => shift.at >= first && choice.matches(data.series[shift.series].benchmark_name),
  );
  /** @param {Shift} shift */
  function rowOf(shift) {
    const { benchmark_name: name, target, metric, unit } = data.series[shift.series];
    const commit = data.commits[shift.at];
    const notes = [
      shift.at - shift.since > 1 ? ` (or since ${shortName(data.commits[shift.since])})` : "",
      shift.other_machine ? " (measured on another machine)" : "",
    ];
    const row = tableRow(
      name + (target === "default" ? "" : "/" + target),
      metric,
      element("b", shift.worse ? "bad" : "good", changeOf(shift)),
      `${precisely(shift.before, unit)} → ${precisely(shift.after, unit)}`,
      shift.worse ? "worse" : "better",
      element(
        "td",
        "words",
        element("code", "", shortName(commit)),
        " ",
        commit.subject ?? "",
        element("span", "dim", ...notes),
      ),
    );
    row.onclick = () => choice.show(metric, name);
    return row;
  }
  const titles = [
    "benchmark",
    "metric",
    "change",
    "level",
    "effect",
    element("th", "words", "first result at the new level"),
  ];
  const card = Object.assign(element("section", "card"), { id: "shifts" });
  /** @param {number} count */
  function fill(count) {
    const more = element("button", "", `Show more of the ${grouped(shifts.length)}`);
    more.onclick = () => fill(count * 8);
    card.replaceChildren(
      element(
        "div",
        "bar",
        element("h2", "", "Shifts"),
        element(
          "span",
          "dim",
          shifts.length
            ? "the largest first"
            : "none found" + (data.commits.length < 30 ? "; so few commits show only large ones" : ""),
        ),
      ),
      ...(shifts.length ? [table(titles, shifts.slice(0, count).map(rowOf))] : []),
      ...(shifts.length > count ? [more] : []),
    );
  }
  fill(SHIFTS_SHOWN);
  return card;
}

/**
 * @param {Series} series
 * @param {Points} points
 * @param {Version[]} versions
 * @param {(place: number) => number} xOf
 */
function dotsOf({ target, unit }, points, versions, xOf) {
  return points.at.map((place, i) => {
    const [y, low, high, version] = [points.value[i], points.low[i], points.high[i], versions[place]];
    const kind = version.kind === "try" ? " · try run" : version.branch ? " · branch " + version.branch : "";
    const describe = () => [
      shortName(version) + kind,
      ...(version.subject ? [version.subject] : []),
      ...(version.committed ? [new Date(version.committed * 1000).toUTCString().slice(5, 22) + " UTC"] : []),
      (target === "default" ? "" : target + ": ") +
        precisely(y, unit) +
        (low === null || high === null || low === high
          ? ""
          : ` (${quantity(low, unit)} to ${quantity(high, unit)})`),
    ];
    return { x: xOf(place), y, low, high, describe, version };
  });
}

/**
 * A branch's commits and try runs go just right of the main commit that they follow.
 * @param {HistoryData} data
 * @param {number} shown Main commits.
 */
function asidePlaces({ others }, shown) {
  const lanes = Map.groupBy(others, (version) => `${version.after} ${version.branch ?? ""}`);
  const reach = Math.max(shown / 25, 0.6);
  return others.map((version) => {
    const lane = lanes.get(`${version.after} ${version.branch ?? ""}`) ?? [];
    const share = (lane.indexOf(version) + 1) / lane.length;
    return (version.after ?? 0) + reach * (version.branch ? share : 1 + share / 2);
  });
}

/**
 * @param {HistoryData} data
 * @param {Series[]} rivals
 * @param {number} first
 * @param {number[]} places
 * @returns {import("./chart.js").Chart}
 */
function historyChart(data, rivals, first, places) {
  /** @param {{ x: number }} dot */
  const inView = (dot) => !first || dot.x >= first;
  const lines = rivals.flatMap((series, tone) => {
    const asides = dotsOf(series, series.others, data.others, (place) => places[place]).filter(inView);
    return [
      { tone, dots: dotsOf(series, series.commits, data.commits, (place) => place).filter(inView) },
      ...[...Map.groupBy(asides, (dot) => dot.version.branch)].map(([branch, dots]) => ({
        tone,
        dots: dots.sort((a, b) => a.x - b.x),
        aside: /** @type {"branch" | "try"} */ (branch === undefined ? "try" : "branch"),
      })),
    ];
  });
  const start = data.commits.length ? first : -1;
  const end = places.reduce((most, x) => Math.max(most, x), Math.max(data.commits.length - 1, start + 1));
  return {
    lines,
    unit: rivals[0].unit,
    range: [start, end],
    axis: (count) =>
      ticks(start, end, count)
        .filter((x) => data.commits[x])
        .map((x) => [x, shortName(data.commits[x]).slice(0, 12)]),
    marks: data.shifts
      .filter((shift) => shift.at > first && rivals.includes(data.series[shift.series]))
      .map((shift) => ({ x: shift.at - 0.5, words: changeOf(shift), worse: shift.worse })),
  };
}

/**
 * @param {HistoryData} data
 * @param {Choice} choice
 */
export function historyCards(data, choice) {
  const first = choice.last ? Math.max(data.commits.length - choice.last, 0) : 0;
  const places = asidePlaces(data, data.commits.length - first);
  const chosen = data.series.filter(
    (series) => series.metric === choice.metric && choice.matches(series.benchmark_name),
  );
  const cards = [...Map.groupBy(chosen, (series) => `${series.unit} ${series.benchmark_name}`).values()].map(
    (rivals) => {
      const { benchmark_name: name, commits, unit } = rivals[0];
      const latest =
        rivals.length === 1 && commits.value.length
          ? "now " + precisely(commits.value.at(-1) ?? 0, unit)
          : "";
      const title = element(
        "div",
        "bar",
        element("h2", "grow", name),
        ...legend(rivals.map((series) => series.target)),
        element("span", "dim", latest),
      );
      const card = element(
        "section",
        "card",
        title,
        chart(name, () => historyChart(data, rivals, first, places)),
      );
      card.dataset.name = name;
      return card;
    },
  );
  const key =
    "The band is the 99% interval. An upright line is a shift, □ a commit on a branch, and ◇ a try run.";
  return [shiftsCard(data, choice), element("div", "charts", ...cards), element("footer", "dim", key)];
}
