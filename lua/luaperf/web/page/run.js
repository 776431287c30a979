// The page of a run: for each benchmark, rivals with their distributions, time against a parameter, and counters.
import { chart, ink, lazyCanvas, legend, table, tableRow } from "./chart.js";
import { colour, element, grouped, labels, quantity, swatch, ticks, tooltip, write } from "./kit.js";

/**
 * @typedef {object} Entry
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} [side]
 * @property {Record<string, string | number | boolean>} params
 * @property {Record<string, { value: number, low?: number, high?: number }>} summary
 * @property {number[]} samples Times per call, in order.
 * @property {string[]} shown Each metric, as the table has it.
 * @property {string} [ratio]
 * @property {string} [verdict]
 * @property {string} [error]
 *
 * @typedef {{ kind: "run", meta: Record<string, any>, benchmarks: Entry[], metrics: string[], legend: string, notes: string[], outcome?: import("./outcome.js").Outcome }} RunData
 */

const SPREAD = { height: 44, floor: 30 };

/** @param {Entry} entry */
function rivalOf({ target, side }) {
  return side && target === "default" ? side : target + (side ? " " + side : "");
}

/**
 * Its name, less some of its parameters.
 * @param {Entry} entry
 * @param {string[]} keys
 */
function nameWithout({ benchmark_name: name, params }, keys) {
  return keys.reduce((rest, key) => rest.replace(`/${key}=${params[key]}`, ""), name);
}

/**
 * A histogram of the batches, with the mean and its interval, on an axis that rivals share.
 * @param {Entry} entry
 * @param {Entry[]} rivals
 * @param {number} tone
 */
function spread({ samples, summary, benchmark_name: name }, rivals, tone) {
  const timed = rivals.filter((rival) => rival.samples.length);
  if (!samples.length) return "";
  const typical = timed.map((rival) => rival.samples[Math.floor(rival.samples.length * 0.98)]);
  const most = Math.max(...typical, ...timed.map((rival) => rival.summary.runtime.value)) * 1.12 || 1;
  const canvas = lazyCanvas(SPREAD.height, `Times of ${name}`, (pen, width) => {
    const bins = new Array(Math.ceil(width / 3)).fill(0);
    /** @param {number} ns */
    const xOf = (ns) => Math.min(ns / most, 1) * (width - 3);
    for (const ns of samples) bins[Math.floor(xOf(ns) / 3)]++;
    const [marks, tallest] = [ticks(0, most * 0.92, width / 90), Math.max(...bins)];
    labels(marks, "ns").forEach((words, i) => {
      write(pen, words, xOf(marks[i]) + 3, SPREAD.floor + 8);
      pen.fillStyle = colour("line");
      pen.fillRect(Math.round(xOf(marks[i])), 2, 1, SPREAD.height - 4);
    });
    pen.fillStyle = ink(tone);
    bins.forEach((count, i) => count && pen.fillRect(i * 3, SPREAD.floor, 3, -1.5 - (count / tallest) * 20));
    const { value, low = value, high = value } = summary.runtime;
    pen.fillStyle = colour("text");
    pen.fillRect(xOf(low), 4, xOf(high) - xOf(low), 1.5);
    pen.fillRect(xOf(value) - 0.75, 1, 1.5, 7.5);
  });
  const ranks = /** @type {const} */ ([
    ["least", 0],
    ["median", 0.5],
    ["p90", 0.9],
    ["most", 1],
  ]);
  tooltip(canvas, () => [
    "Time per call, by batch",
    ...ranks.map(
      ([words, share]) => `${words}: ${quantity(samples[Math.round((samples.length - 1) * share)], "ns")}`,
    ),
  ]);
  return canvas;
}

/**
 * @param {Entry[]} entries
 * @param {string} key
 */
function parameterChart(entries, key) {
  const timed = entries.filter((entry) => typeof entry.params[key] === "number" && entry.summary.runtime);
  const xs = [...new Set(timed.map((entry) => Number(entry.params[key])))].sort((a, b) => a - b);
  if (xs.length < 2) return [];
  const others = Object.keys(timed[0].params).filter((other) => other !== key);
  const groups = Map.groupBy(timed, (entry) =>
    [rivalOf(entry), ...others.map((other) => `${other}=${entry.params[other]}`)].join(", "),
  );
  const last = xs[xs.length - 1];
  const logarithmic =
    xs[0] > 0 && last / xs[0] >= 20 && timed.every((entry) => entry.summary.runtime.value > 0);
  const lines = [...groups].map(([rival, group], tone) => ({
    tone,
    dots: group
      .map((entry) => {
        const { value, low, high } = entry.summary.runtime;
        const describe = () => [
          entry.benchmark_name,
          (rival === "default" ? "" : rival + ": ") + entry.shown[0],
        ];
        return { x: Number(entry.params[key]), y: value, low, high, describe };
      })
      .sort((a, b) => a.x - b.x),
  }));
  const title = `Time against ${key}${logarithmic ? ", on logarithmic axes" : ""}`;
  return [
    element("div", "bar", element("h3", "dim grow", title), ...legend([...groups.keys()])),
    chart(title, () => ({
      lines,
      unit: "ns",
      logarithmic,
      range: [xs[0], last],
      axis: (count) =>
        xs.filter((_, i) => i % Math.ceil(xs.length / count) === 0).map((x) => [x, grouped(x)]),
    })),
  ];
}

/**
 * @param {string} family
 * @param {Entry[]} entries
 * @param {string[]} metrics
 */
function familyCard(family, entries, metrics) {
  const names = [...new Set(entries.map(rivalOf))];
  const cases = Map.groupBy(entries, (entry) => entry.benchmark_name);
  /** @param {Entry} entry */
  function label(entry) {
    const parts = Object.entries(entry.params).map(([key, value]) => `${key}=${value}`);
    const words = [...parts, ...(rivalOf(entry) === "default" ? [] : [rivalOf(entry)])].join(" · ") || family;
    return element("span", "", swatch(ink(names.indexOf(rivalOf(entry)))), words);
  }
  const times = entries.map((entry) => {
    const tone = { slower: "bad", faster: "good" }[entry.verdict ?? ""] ?? "dim";
    const picture = spread(entry, cases.get(entry.benchmark_name) ?? [], names.indexOf(rivalOf(entry)));
    return tableRow(
      label(entry),
      entry.error ? element("b", "bad", "failed") : metrics[0] === "runtime" ? entry.shown[0] : "-",
      element("span", tone, entry.ratio ? `${entry.ratio} ${entry.verdict}` : ""),
      element("td", "spread", picture),
    );
  });
  const counted = [...metrics.keys()].filter(
    (i) => metrics[i] !== "runtime" && entries.some((entry) => entry.summary[metrics[i]]),
  );
  const counts = entries
    .filter((entry) => !entry.error)
    .map((entry) => tableRow(label(entry), ...counted.map((i) => entry.shown[i])));
  return element(
    "section",
    "card",
    element("div", "bar", element("h2", "", family)),
    table(
      [
        "",
        "time",
        names.length > 1 ? "ratio" : "",
        element("th", "words", "batches; above them, the mean and its interval"),
      ],
      times,
    ),
    ...Object.keys(entries[0].params).flatMap((key) => parameterChart(entries, key)),
    ...(counted.length ? [table(["", ...counted.map((i) => metrics[i])], counts)] : []),
  );
}

/**
 * @param {RunData} data
 * @param {(name: string) => boolean} matches
 */
export function runCards(data, matches) {
  const shown = data.benchmarks.filter((entry) => matches(entry.benchmark_name));
  const families = Map.groupBy(shown, (entry) => nameWithout(entry, Object.keys(entry.params)));
  const cards = [...families].map(([family, entries]) => familyCard(family, entries, data.metrics));
  return [...cards, element("footer", "dim", data.legend)];
}
