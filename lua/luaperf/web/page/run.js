// The page of a run. Each benchmark has a card with its times, a chart for each numeric parameter, and its counts.
import { chart, ink, legend, table, tableRow } from "./chart.js";
import { batchHistogram } from "./histogram.js";
import { element, grouped, swatch } from "./kit.js";

/**
 * @typedef {object} Entry
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} [side]
 * @property {Record<string, string | number | boolean>} params
 * @property {Record<string, { value: number, low?: number, high?: number }>} summary
 * @property {number[]} samples Times per call, sorted.
 * @property {string[]} shown Each metric, as the terminal's table shows it.
 * @property {string} [ratio]
 * @property {string} [verdict]
 * @property {string} [error]
 */

/**
 * @typedef {object} RunData
 * @property {"run"} kind
 * @property {Record<string, any>} meta
 * @property {Entry[]} benchmarks
 * @property {string[]} metrics
 * @property {string} legend
 * @property {string[]} notes
 * @property {import("./outcome.js").Outcome} [outcome]
 */

// A parameter whose largest value is this many times its smallest gets logarithmic axes.
const LOGARITHMIC_SPAN = 20;

/** @type {Record<string, string>} */
const VERDICT_CLASSES = { slower: "bad", faster: "good" };

/**
 * Returns what tells an entry from the others of its case: its target, its side, or both.
 * @param {Entry} entry
 */
function rivalOf({ target, side }) {
  if (!side) return target;
  return target === "default" ? side : `${target} ${side}`;
}

/**
 * Returns the name of an entry's benchmark, which is its case's name without the parameters.
 * @param {Entry} entry
 */
function benchmarkOf({ benchmark_name, params }) {
  let name = benchmark_name;
  for (const [key, value] of Object.entries(params)) {
    name = name.replace(`/${key}=${value}`, "");
  }
  return name;
}

/**
 * Returns the points of one line in the chart of a parameter.
 * @param {Entry[]} entries
 * @param {string} key
 * @param {string} lineName
 */
function parameterDots(entries, key, lineName) {
  const prefix = lineName === "default" ? "" : lineName + ": ";
  const dots = entries.map((entry) => {
    const { value, low, high } = entry.summary.runtime;
    const describe = () => [entry.benchmark_name, prefix + entry.shown[0]];
    return { x: Number(entry.params[key]), y: value, low, high, describe };
  });
  return dots.sort((a, b) => a.x - b.x);
}

/**
 * Returns the heading and the chart of time against a parameter, or nothing if that has fewer than two numbers.
 * @param {Entry[]} entries
 * @param {string} key
 */
function parameterChart(entries, key) {
  const timed = entries.filter((entry) => typeof entry.params[key] === "number" && entry.summary.runtime);
  const distinct = new Set(timed.map((entry) => Number(entry.params[key])));
  const values = [...distinct].sort((a, b) => a - b);
  if (values.length < 2) return [];

  // There is a line for each rival, and for each combination of the other parameters.
  const otherKeys = Object.keys(timed[0].params).filter((other) => other !== key);
  const groups = Map.groupBy(timed, (entry) => {
    const otherParams = otherKeys.map((other) => `${other}=${entry.params[other]}`);
    return [rivalOf(entry), ...otherParams].join(", ");
  });
  const lines = [...groups].map(([name, group], tone) => ({ tone, dots: parameterDots(group, key, name) }));

  const smallest = values[0];
  const largest = values[values.length - 1];
  const allPositive = smallest > 0 && timed.every((entry) => entry.summary.runtime.value > 0);
  const logarithmic = allPositive && largest / smallest >= LOGARITHMIC_SPAN;
  const title = `Time against ${key}${logarithmic ? ", on logarithmic axes" : ""}`;

  /**
   * @param {number} count The most labels that fit.
   * @returns {[number, string][]}
   */
  function axis(count) {
    const step = Math.ceil(values.length / count);
    return values.filter((_, i) => i % step === 0).map((value) => [value, grouped(value)]);
  }
  return [
    element("div", "bar", element("h3", "dim grow", title), ...legend([...groups.keys()])),
    chart(title, () => ({ lines, unit: "ns", logarithmic, range: [smallest, largest], axis })),
  ];
}

/**
 * Returns the first cell of an entry's row: its colour, its parameters and its rival's name.
 * @param {Entry} entry
 * @param {string[]} rivalNames
 */
function entryLabel(entry, rivalNames) {
  const rival = rivalOf(entry);
  const parts = Object.entries(entry.params).map(([key, value]) => `${key}=${value}`);
  if (rival !== "default") parts.push(rival);
  const words = parts.join(" · ") || benchmarkOf(entry);
  return element("span", "", swatch(ink(rivalNames.indexOf(rival))), words);
}

/**
 * @param {Entry} entry
 * @param {string[]} metrics
 */
function timeCell(entry, metrics) {
  if (entry.error) return element("b", "bad", "failed");
  return metrics[0] === "runtime" ? entry.shown[0] : "-";
}

/**
 * @param {Entry[]} entries
 * @param {string[]} rivalNames
 * @param {string[]} metrics
 */
function timeTable(entries, rivalNames, metrics) {
  const cases = Map.groupBy(entries, (entry) => entry.benchmark_name);
  const rows = entries.map((entry) => {
    const verdictClass = VERDICT_CLASSES[entry.verdict ?? ""] ?? "dim";
    const ratio = entry.ratio ? `${entry.ratio} ${entry.verdict}` : "";
    const rivals = cases.get(entry.benchmark_name) ?? [];
    return tableRow(
      entryLabel(entry, rivalNames),
      timeCell(entry, metrics),
      element("span", verdictClass, ratio),
      element("td", "spread", batchHistogram(entry, rivals, rivalNames.indexOf(rivalOf(entry)))),
    );
  });
  const histogramTitle = element("th", "words", "batches; above them, the mean and its interval");
  return table(["", "time", rivalNames.length > 1 ? "ratio" : "", histogramTitle], rows);
}

/**
 * Returns the table of the metrics besides the time, or nothing if the entries have none.
 * @param {Entry[]} entries
 * @param {string[]} rivalNames
 * @param {string[]} metrics
 */
function countTable(entries, rivalNames, metrics) {
  const columns = metrics.filter(
    (name) => name !== "runtime" && entries.some((entry) => entry.summary[name]),
  );
  if (columns.length === 0) return [];
  const measured = entries.filter((entry) => !entry.error);
  const rows = measured.map((entry) => {
    const cells = columns.map((name) => entry.shown[metrics.indexOf(name)]);
    return tableRow(entryLabel(entry, rivalNames), ...cells);
  });
  return [table(["", ...columns], rows)];
}

/**
 * @param {string} benchmark
 * @param {Entry[]} entries
 * @param {string[]} metrics
 */
function benchmarkCard(benchmark, entries, metrics) {
  const rivalNames = [...new Set(entries.map(rivalOf))];
  return element(
    "section",
    "card",
    element("div", "bar", element("h2", "", benchmark)),
    timeTable(entries, rivalNames, metrics),
    ...Object.keys(entries[0].params).flatMap((key) => parameterChart(entries, key)),
    ...countTable(entries, rivalNames, metrics),
  );
}

/**
 * @param {RunData} data
 * @param {(name: string) => boolean} matches Says whether a case passes the filter.
 */
export function runCards(data, matches) {
  const shown = data.benchmarks.filter((entry) => matches(entry.benchmark_name));
  const benchmarks = Map.groupBy(shown, benchmarkOf);
  const cards = [...benchmarks].map(([name, entries]) => benchmarkCard(name, entries, data.metrics));
  return [...cards, element("footer", "dim", data.legend)];
}
