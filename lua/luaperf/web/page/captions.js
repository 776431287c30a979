// Writes the text above the viewer's charts: the statistics of all frames, and the facts of the chosen one.
import { byId, element, grouped, quantity } from "./kit.js";

/** @typedef {import("./timeline.js").Frame} Frame */

/**
 * @typedef {object} FrameStatistics The times are in ns.
 * @property {number} count
 * @property {number} median
 * @property {number} p99
 * @property {number} max
 * @property {number} overBudget The number of frames that are over the budget.
 */

/**
 * @param {Frame[]} frames There must be at least one.
 * @param {number} budgetNs A budget of 0 means that there is none.
 * @returns {FrameStatistics}
 */
export function frameStatistics(frames, budgetNs) {
  const sorted = Float64Array.from(frames, (frame) => frame.duration).sort();
  /** @param {number} rank */
  const percentile = (rank) => sorted[Math.ceil((sorted.length * rank) / 100) - 1];
  return {
    count: sorted.length,
    median: percentile(50),
    p99: percentile(99),
    max: percentile(100),
    overBudget: budgetNs > 0 ? sorted.filter((duration) => duration > budgetNs).length : 0,
  };
}

/** @param {FrameStatistics} statistics */
export function showStatistics({ count, median, p99, max, overBudget }) {
  const times = `median ${quantity(median, "ns")} · p99 ${quantity(p99, "ns")} · max ${quantity(max, "ns")}`;
  byId("statistics").replaceChildren(
    `${grouped(count)} · ${times} · `,
    element("span", overBudget > 0 ? "bad" : "", `${grouped(overBudget)} over budget`),
  );
}

/** @param {import("./batch.js").SlowFrame} slow */
function showEvidence(slow) {
  const hasCause = slow.cause !== "unknown";
  const heading = hasCause ? `Cause: ${slow.cause}. ` : "Slow. ";
  const usually = slow.zone_usual_ns === undefined ? "" : `, usually ${quantity(slow.zone_usual_ns, "ns")}`;
  const sentences = [`“${slow.zone}” took ${quantity(slow.zone_ns, "ns")}${usually}.`];
  if (slow.evidence) sentences.push(`Evidence: ${slow.evidence}.`);
  if (!hasCause) sentences.push("For a cause, count task-clock, page-faults and lua.collections on frames.");
  byId("evidence").replaceChildren(element("b", "", heading), sentences.join(" "));
}

/**
 * Describes the chosen frame, and says why it was slow if the server has explained it.
 * @param {Frame} frame
 * @param {number} medianNs
 */
export function showFrameCaption(frame, medianNs) {
  // If the frame and the median both take no time, the division gives NaN.
  const ratio = frame.duration / medianNs || 1;
  byId("title").textContent = `Frame ${frame.number} · ${quantity(frame.duration, "ns")}`;
  byId("details").textContent = `at ${quantity(frame.start, "ns")} · ${ratio.toFixed(1)}× the median`;
  byId("evidence").hidden = !frame.slow;
  if (frame.slow) showEvidence(frame.slow);
}

/**
 * Says that the chart shows all zones, because there is no frame to show.
 * @param {string} frameName The name of a frame's zone.
 * @param {boolean} live Whether more may arrive.
 */
export function showNoFrameCaption(frameName, live) {
  const problem = live ? "there is no frame yet" : "there is no frame";
  byId("title").textContent = "All zones";
  byId("details").textContent = `${problem}: no zone named “${frameName}” has ended`;
  byId("evidence").hidden = true;
}
