// Writes the text above the viewer's charts: the statistics of all frames, and the facts of the chosen one.
import { byId, element, grouped, quantity } from "../common/kit.js";

/** @typedef {import("./frames.js").Frame} Frame */
/** @typedef {import("./frames.js").Frames} Frames */

/**
 * @typedef {object} FrameStatistics The times are in ns.
 * @property {number} count
 * @property {number} median
 * @property {number} p99
 * @property {number} max
 * @property {number} [overBudget] The number of frames that are over the budget, if there is one.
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
    overBudget: budgetNs > 0 ? sorted.filter((duration) => duration > budgetNs).length : undefined,
  };
}

/** @param {FrameStatistics} statistics */
export function showStatistics({ count, median, p99, max, overBudget }) {
  const times = `median ${quantity(median, "ns")} · p99 ${quantity(p99, "ns")} · max ${quantity(max, "ns")}`;
  byId("statistics").replaceChildren(`${grouped(count)} · ${times}`);
  if (overBudget === undefined) return;
  byId("statistics").append(
    " · ",
    element("span", overBudget > 0 ? "bad" : "", `${grouped(overBudget)} over budget`),
  );
}

/** @type {Frame[]} These are the frames that have buttons. */
let rankedFrames = [];

/**
 * Shows a button for each of the slowest frames.
 * @param {Frame[]} slowest
 * @param {Frame | undefined} chosen
 * @param {(frame: Frame) => void} choose
 */
export function showSlowest(slowest, chosen, choose) {
  // Replacing a button would lose a click, so that is done only when the ranking has changed.
  const isSame =
    slowest.length === rankedFrames.length && slowest.every((frame, i) => frame === rankedFrames[i]);
  if (!isSame) {
    rankedFrames = slowest;
    const buttons = slowest.map((frame) => {
      const button = element("button", "", `#${frame.number} · ${quantity(frame.duration, "ns")}`);
      button.onclick = () => choose(frame);
      return button;
    });
    byId("slowest").replaceChildren(element("span", "dim", "Slowest:"), ...buttons);
  }
  for (const [i, button] of byId("slowest").querySelectorAll("button").entries()) {
    button.ariaPressed = String(slowest[i] === chosen);
  }
}

/**
 * Returns words such as "Frame 90" or "request #120".
 * @param {string} name The name of the zones or async spans that are frames. "NULL" stands for any.
 * @param {Frame} frame
 */
export function frameTitle(name, frame) {
  return name === "frame" || name === "NULL" ? `Frame ${frame.number}` : `${name} #${frame.number}`;
}

/**
 * Says how a frame of an unknown cause could get one.
 * @param {Frames} frames
 * @param {Frame} frame
 */
function adviceFor(frames, frame) {
  if (frames.foundByPage) return "For a cause, name these frames with --frame.";
  return frame.shares ? "" : "For a cause, count task-clock, page-faults and lua.collections on frames.";
}

/**
 * @param {NonNullable<Frame["slow"]>} slow
 * @param {string} advice
 */
function showEvidence(slow, advice) {
  const hasCause = slow.cause !== "unknown";
  const heading = hasCause ? `Cause: ${slow.cause}. ` : "Slow. ";
  const usually = slow.zone_usual_ns === undefined ? "" : `, usually ${quantity(slow.zone_usual_ns, "ns")}`;
  const sentences = [`“${slow.zone}” took ${quantity(slow.zone_ns, "ns")}${usually}.`];
  if (slow.evidence) sentences.push(`Evidence: ${slow.evidence}.`);
  if (!hasCause) sentences.push(advice);
  byId("evidence").replaceChildren(element("b", "", heading), sentences.join(" "));
}

/**
 * Describes the chosen frame, and says why it was slow if that has been explained.
 * @param {Frames} frames
 * @param {Frame} frame
 * @param {number} medianNs
 */
export function showFrameCaption(frames, frame, medianNs) {
  // If the frame and the median both take no time, the division gives NaN.
  const ratio = frame.duration / medianNs || 1;
  const details = [`at ${quantity(frame.start, "ns")}`, `${ratio.toFixed(1)}× the median`];
  if (frame.id) details.unshift(`id ${frame.id}`);
  if (frames.foundByPage && frame.shares)
    details.push("to attribute its time, name these frames with --frame");
  byId("title").textContent = `${frameTitle(frames.about.frame, frame)} · ${quantity(frame.duration, "ns")}`;
  byId("details").textContent = details.join(" · ");
  byId("evidence").hidden = !frame.slow;
  if (frame.slow) showEvidence(frame.slow, adviceFor(frames, frame));
}

/**
 * Says that the chart shows a period of the timeline, and why if there is no frame to show.
 * @param {Frames} frames
 * @param {import("./timeline.js").Period} period
 * @param {boolean} live Whether more may arrive.
 */
export function showTimelineCaption({ list, about }, period, live) {
  const details = [`from ${quantity(period.start, "ns")}`];
  if (list.length === 0) {
    details.push(`there is no frame${live ? " yet" : ""}: no zone named “${about.frame}” has ended`);
  }
  byId("title").textContent = `Timeline · ${quantity(period.end - period.start, "ns")}`;
  byId("details").textContent = details.join(" · ");
  byId("evidence").hidden = true;
}
