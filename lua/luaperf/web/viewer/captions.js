// Writes the text above the viewer's charts: the statistics of all frames, and the facts of the chosen one.
import { button, byId, element, grouped, quantity } from "../common/kit.js";

/** @typedef {import("./frames.js").Frame} Frame */
/** @typedef {import("./frames.js").Frames} Frames */
/** @typedef {import("./connection.js").Terms} Terms */

/**
 * Shows how long the frames took, and returns the median.
 * @param {Frame[]} frames There must be at least one.
 * @param {number} budgetNs A budget of 0 means that there is none.
 * @param {Terms} terms
 */
export function showStatistics(frames, budgetNs, terms) {
  const sorted = Float64Array.from(frames, (frame) => frame.duration).sort();
  /** @param {number} percent */
  const percentile = (percent) => sorted[Math.max(Math.ceil((sorted.length * percent) / 100), 1) - 1];
  const figures = terms.percentiles.map(
    ({ name, percent }) => `${name} ${quantity(percentile(percent), "ns")}`,
  );
  // A line may break between two figures, but not within one.
  const parts = figures.flatMap((figure) => [" · ", element("span", "", figure)]);
  byId("statistics").replaceChildren(grouped(sorted.length), ...parts);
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
    const buttons = slowest.map((frame, place) => {
      const made = button(`#${frame.number} · ${quantity(frame.duration, "ns")}`, () => choose(frame));
      made.dataset.control = `slowest ${place}`;
      return made;
    });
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
 * @param {string | undefined} advice It is shown if the cause is not known.
 */
function showEvidence(slow, advice) {
  const hasCause = slow.cause !== "unknown";
  const heading = hasCause ? `Cause: ${slow.cause}. ` : "Slow. ";
  const sentences = [`${slow.growth}.`];
  if (slow.evidence) sentences.push(`Evidence: ${slow.evidence}.`);
  if (!hasCause && advice) sentences.push(`Hint: ${advice}.`);
  byId("evidence").replaceChildren(element("b", "", heading), sentences.join(" "));
}

/**
 * Describes the chosen frame, and says why it was slow if that has been explained.
 * @param {Frames} frames
 * @param {Frame} frame
 * @param {number} medianNs
 * @param {Terms} terms
 */
export function showFrameCaption(frames, frame, medianNs, terms) {
  // If the frame and the median both take no time, the division gives NaN.
  const ratio = frame.duration / medianNs || 1;
  const details = [`at ${quantity(frame.start, "ns")}`, `${ratio.toFixed(1)}× the median`];
  if (frame.id) details.unshift(`id ${frame.id}`);
  if (frames.foundByPage) details.push("to explain it, name these frames with --frame");
  byId("title").textContent = `${frameTitle(frames.about.frame, frame)} · ${quantity(frame.duration, "ns")}`;
  byId("details").textContent = details.join(" · ");
  byId("evidence").hidden = !frame.slow;
  // Counters do not help a frame that shares its thread, and a warning may have given the advice already.
  const needsAdvice = !frame.shares && !frames.about.warnings.includes(terms.counter_advice);
  if (frame.slow) showEvidence(frame.slow, needsAdvice ? terms.counter_advice : undefined);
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
