// The charts of a run's page: the histogram of an entry's batches, with its mean and interval above it, and a
// benchmark's time against a numeric parameter, with the fit of its growth if it has one.
import { colour, element, grouped, labels, quantity, ticks, tooltip, write } from "../common/kit.js";
import { chart, ink, lazyCanvas, legend } from "./chart.js";
import { classOf, rivalOf } from "./entries.js";

/** @typedef {import("./entries.js").Entry} Entry */

/**
 * @typedef {object} Colours The colours of one benchmark, which all its tables and charts share.
 * @property {string[]} keys The parameters whose values have colours.
 * @property {string[]} names What each colour stands for.
 * @property {(entry: Entry) => string} nameOf
 * @property {(entry: Entry) => number} toneOf
 */

/**
 * Returns words such as "n=10, order=sorted".
 * @param {Entry} entry
 * @param {string[]} keys
 */
function describeParams({ params }, keys) {
  return keys.map((key) => `${key}=${params[key]}`).join(", ");
}

/**
 * Gives each rival of a benchmark a colour. If there are no rivals, the parameters that are not numbers get them.
 * @param {Entry[]} entries All of the benchmark's, so that no filter and no failure changes a colour.
 * @returns {Colours}
 */
export function coloursOf(entries) {
  const hasRivals = new Set(entries.map(rivalOf)).size > 1;
  /** @param {string} key */
  const hasNoAxis = (key) => entries.every(({ params }) => typeof params[key] !== "number");
  const keys = hasRivals ? [] : Object.keys(entries[0].params).filter(hasNoAxis);
  /** @param {Entry} entry */
  const nameOf = (entry) => describeParams(entry, keys) || rivalOf(entry);
  const names = [...new Set(entries.map(nameOf))];
  return { keys, names, nameOf, toneOf: (entry) => names.indexOf(nameOf(entry)) };
}

// Sizes in pixels. The bars stand on the baseline, and the axis' labels are below it.
const HISTOGRAM = { height: 44, baseline: 30, binWidth: 3, tallestBar: 20, tickSpacing: 90 };

const HISTOGRAM_QUANTILES = /** @type {const} */ ([
  ["least", 0],
  ["median", 0.5],
  ["p90", 0.9],
  ["most", 1],
]);

/**
 * Returns the time at the right end of the axis. The slowest 2% of the batches do not stretch it.
 * @param {Entry[]} rivals
 */
function histogramEnd(rivals) {
  let longest = 0;
  for (const { samples, summary } of rivals) {
    if (samples.length > 0) {
      longest = Math.max(longest, samples[Math.floor(samples.length * 0.98)], summary.runtime.value);
    }
  }
  return longest > 0 ? longest * 1.12 : 1;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number} width
 * @param {Entry} entry
 * @param {number} end The time at the right end of the axis.
 * @param {number} tone
 */
function drawHistogram(pen, width, { samples, summary }, end, tone) {
  const { height, baseline, binWidth, tallestBar, tickSpacing } = HISTOGRAM;
  /** @param {number} ns */
  const xOf = (ns) => Math.min(ns / end, 1) * (width - binWidth);

  const marks = ticks(0, end * 0.92, width / tickSpacing);
  labels(marks, "ns").forEach((words, i) => {
    write(pen, words, xOf(marks[i]) + 3, baseline + 8);
    pen.fillStyle = colour("line");
    pen.fillRect(Math.round(xOf(marks[i])), 2, 1, height - 4);
  });

  const bins = new Array(Math.ceil(width / binWidth)).fill(0);
  for (const ns of samples) {
    bins[Math.floor(xOf(ns) / binWidth)] += 1;
  }
  const fullest = Math.max(...bins);
  pen.fillStyle = ink(tone);
  bins.forEach((count, i) => {
    if (count > 0) {
      const barHeight = 1.5 + (count / fullest) * tallestBar;
      pen.fillRect(i * binWidth, baseline, binWidth, -barHeight);
    }
  });

  const { value, low = value, high = value } = summary.runtime;
  pen.fillStyle = colour("text");
  pen.fillRect(xOf(low), 4, xOf(high) - xOf(low), 1.5);
  pen.fillRect(xOf(value) - 0.75, 1, 1.5, 7.5);
}

/** @param {number[]} samples Sorted. */
function quantileLines(samples) {
  return HISTOGRAM_QUANTILES.map(([words, share]) => {
    const sample = samples[Math.round((samples.length - 1) * share)];
    return `${words}: ${quantity(sample, "ns")}`;
  });
}

/**
 * Returns the histogram, on an axis that the entry's rivals share. An entry with no times has none.
 * @param {Entry} entry
 * @param {Entry[]} rivals They include the entry itself.
 * @param {number} tone
 */
export function batchHistogram(entry, rivals, tone) {
  if (entry.samples.length === 0) return "";
  const end = histogramEnd(rivals);
  const canvas = lazyCanvas(HISTOGRAM.height, `Times of ${entry.case_label}`, (pen, width) =>
    drawHistogram(pen, width, entry, end, tone),
  );
  tooltip(canvas, () => ["Time per call, by batch", ...quantileLines(entry.samples)]);
  return canvas;
}

/**
 * @typedef {object} Complexity How the time of one target grows with a parameter.
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} [lua]
 * @property {string} [side]
 * @property {string} param
 * @property {string} words The fit and the exponent, or why they are unsure.
 * @property {string} [style] It is red if head's growth is worse than base's.
 * @property {{ size: number, fitted?: number }[]} points
 */

// A parameter whose largest value is this many times its smallest gets logarithmic axes.
const LOGARITHMIC_SPAN = 20;

/**
 * Returns the points of one line.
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
 * Returns the complexity over a parameter that an entry is a point of, if there is one.
 * @param {Entry} entry
 * @param {string} key
 * @param {Complexity[]} complexities
 */
function complexityOf({ complexity: family, target, lua, side }, key, complexities) {
  if (family?.param !== key) return undefined;
  return complexities.find(
    (one) =>
      one.benchmark_name === family.benchmark_name &&
      one.target === target &&
      one.lua === lua &&
      one.side === side,
  );
}

/**
 * Returns the fitted curve, which is empty if the fit is unsure.
 * @param {Complexity} complexity
 */
function fittedCurve({ points }) {
  return points.flatMap(({ size, fitted }) => (fitted === undefined ? [] : [{ x: size, y: fitted }]));
}

/**
 * @param {Complexity} complexity
 * @param {string} lineName
 */
function complexityParagraph({ words, style }, lineName) {
  const prefix = lineName === "default" ? "" : lineName + ": ";
  return element("p", style ? "growth " + classOf({ style }) : "growth", prefix + words);
}

/**
 * Returns the heading and the chart of time against a parameter, or nothing if that has fewer than two numbers.
 * @param {Entry[]} timed
 * @param {string} key
 * @param {string} fixed The values of the parameters that they all share, in words.
 * @param {Complexity[]} complexities
 * @param {Colours} colours
 */
function parameterChart(timed, key, fixed, complexities, colours) {
  const distinct = new Set(timed.map((entry) => Number(entry.params[key])));
  const values = [...distinct].sort((a, b) => a - b);
  if (values.length < 2) return [];

  const groups = Map.groupBy(timed, colours.nameOf);
  /** @type {HTMLElement[]} */
  const paragraphs = [];
  const lines = [...groups].map(([name, group]) => {
    const tone = colours.toneOf(group[0]);
    const complexity = complexityOf(group[0], key, complexities);
    if (complexity) paragraphs.push(complexityParagraph(complexity, name));
    return { tone, dots: parameterDots(group, key, name), curve: complexity && fittedCurve(complexity) };
  });

  const smallest = values[0];
  const largest = values[values.length - 1];
  const allPositive = smallest > 0 && timed.every((entry) => entry.summary.runtime.value > 0);
  const logarithmic = allPositive && largest / smallest >= LOGARITHMIC_SPAN;
  const titleParts = [`Time against ${key}`, fixed && `with ${fixed}`, logarithmic && "on logarithmic axes"];
  const title = titleParts.filter(Boolean).join(", ");

  /**
   * @param {number} count The most labels that fit.
   * @returns {[number, string][]}
   */
  function axis(count) {
    const step = Math.ceil(values.length / count);
    return values.filter((_, i) => i % step === 0).map((value) => [value, grouped(value)]);
  }
  return [
    element("div", "bar", element("h3", "dim grow", title), ...legend(colours.names, [...groups.keys()])),
    chart(title, () => ({ lines, unit: "ns", logarithmic, range: [smallest, largest], axis })),
    ...paragraphs,
  ];
}

/**
 * Returns the charts of time against a parameter. Each combination of the other parameters that have no colours
 * gets its own chart, so that no two lines of one have the same colour.
 * @param {Entry[]} entries
 * @param {string} key
 * @param {Complexity[]} complexities
 * @param {Colours} colours
 */
export function parameterCharts(entries, key, complexities, colours) {
  const timed = entries.filter((entry) => typeof entry.params[key] === "number" && entry.summary.runtime);
  const others = Object.keys(entries[0].params).filter(
    (other) => other !== key && !colours.keys.includes(other),
  );
  const groups = Map.groupBy(timed, (entry) => describeParams(entry, others));
  return [...groups].flatMap(([fixed, group]) => parameterChart(group, key, fixed, complexities, colours));
}
