// The histogram of an entry's batches, with its mean and interval above it.
import { ink, lazyCanvas } from "./chart.js";
import { colour, labels, quantity, ticks, tooltip, write } from "../common/kit.js";

/** @typedef {import("./run.js").Entry} TimedEntry */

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
 * @param {TimedEntry[]} rivals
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
 * @param {TimedEntry} entry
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
 * @param {TimedEntry} entry
 * @param {TimedEntry[]} rivals They include the entry itself.
 * @param {number} tone
 */
export function batchHistogram(entry, rivals, tone) {
  if (entry.samples.length === 0) return "";
  const end = histogramEnd(rivals);
  const canvas = lazyCanvas(HISTOGRAM.height, `Times of ${entry.benchmark_name}`, (pen, width) =>
    drawHistogram(pen, width, entry, end, tone),
  );
  tooltip(canvas, () => ["Time per call, by batch", ...quantileLines(entry.samples)]);
  return canvas;
}
