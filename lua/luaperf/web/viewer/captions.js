// Writes the text above the viewer's charts: the statistics of all frames, and the facts of the chosen one.
import { button, byId, element, grouped, quantity } from "../common/kit.js";

/** @typedef {import("./frames.js").Frame} Frame */
/** @typedef {import("./frames.js").Frames} Frames */

const COUNTER_ADVICE = "For a cause, count task-clock, page-faults and lua.collections on frames.";

/**
 * Shows how long the frames took, and returns the median.
 * @param {Frame[]} frames There must be at least one.
 * @param {number} budgetNs A budget of 0 means that there is none.
 */
export function showStatistics(frames, budgetNs) {
  const sorted = Float64Array.from(frames, (frame) => frame.duration).sort();
  /** @param {number} rank */
  const percentile = (rank) => sorted[Math.ceil((sorted.length * rank) / 100) - 1];
  const [median, p99, max] = [50, 99, 100].map((rank) => quantity(percentile(rank), "ns"));
  byId("statistics").replaceChildren(
    `${grouped(sorted.length)} · median ${median} · p99 ${p99} · max ${max}`,
  );
  if (budgetNs > 0) {
    const overBudget = sorted.filter((duration) => duration > budgetNs).length;
    const words = element("span", overBudget > 0 ? "bad" : "", `${grouped(overBudget)} over budget`);
    byId("statistics").append(" · ", words);
  }
  return percentile(50);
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
    const buttons = slowest.map((frame) =>
      button(`#${frame.number} · ${quantity(frame.duration, "ns")}`, () => choose(frame)),
    );
    byId("slowest").replaceChildren(element("span", "dim", "Slowest:"), ...buttons);
  }
  for (const [i, each] of byId("slowest").querySelectorAll("button").entries()) {
    each.ariaPressed = String(slowest[i] === chosen);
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
 * @param {NonNullable<Frame["slow"]>} slow
 * @param {boolean} isShared The frame shares its thread with others, so counters would not help.
 */
function showEvidence(slow, isShared) {
  const hasCause = slow.cause !== "unknown";
  const heading = hasCause ? `Cause: ${slow.cause}. ` : "Slow. ";
  const usually = slow.zone_usual_ns === undefined ? "" : `, usually ${quantity(slow.zone_usual_ns, "ns")}`;
  const sentences = [`“${slow.zone}” took ${quantity(slow.zone_ns, "ns")}${usually}.`];
  if (slow.evidence) sentences.push(`Evidence: ${slow.evidence}.`);
  if (!hasCause && !isShared) sentences.push(COUNTER_ADVICE);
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
  if (frames.foundByPage) details.push("to explain it, name these frames with --frame");
  byId("title").textContent = `${frameTitle(frames.about.frame, frame)} · ${quantity(frame.duration, "ns")}`;
  byId("details").textContent = details.join(" · ");
  byId("evidence").hidden = !frame.slow;
  if (frame.slow) showEvidence(frame.slow, frame.shares !== undefined);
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
