// Finds the zone that grew in a slow frame, for frames that the page found itself. The server does the same
// for its frames in timeline/worst.lua, where it also infers a cause.
import { SUSPENSION } from "./batch.js";

/** @typedef {import("./frames.js").Frame} Frame */

/** A frame is slow if it takes more than this many times the median. */
const SLOW_RATIO = 1.1;

/** What is usual is taken from at most this many frames, evenly spaced, because each takes a search. */
const USUAL_SAMPLE = 21;

/**
 * Returns the self time in a frame by name. The rest of its time is that for which it was suspended.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {Frame} frame
 * @param {string} frameName
 */
function selfTimes(timeline, frame, frameName) {
  const totals = timeline.totalsWithin(frame);
  const times = new Map(totals.map((total) => [total.name, total.self]));
  const suspended = totals.find((total) => total.name === frameName)?.suspended;
  if (suspended) times.set(SUSPENSION, suspended);
  return times;
}

/**
 * Returns the explanation of a frame, or nothing if it is not slow or has no zones of its own.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {import("./frames.js").Frames} frames
 * @param {Frame} frame
 * @param {number} medianNs
 * @returns {Frame["slow"]}
 */
export function explainGrowth(timeline, { list, about }, frame, medianNs) {
  if (frame.owner === undefined || frame.duration <= SLOW_RATIO * medianNs) return undefined;
  const step = Math.ceil(list.length / USUAL_SAMPLE);
  const sample = list
    .filter((_, i) => i % step === 0)
    .map((other) => selfTimes(timeline, other, about.frame));
  const explanations = Array.from(selfTimes(timeline, frame, about.frame), ([zone, ns]) => {
    const sorted = Float64Array.from(sample, (times) => times.get(zone) ?? 0).sort();
    const usual = sorted[(sorted.length - 1) >> 1];
    return { cause: "unknown", evidence: "", zone, zone_ns: ns, zone_usual_ns: usual };
  });
  return explanations.sort((a, b) => b.zone_ns - b.zone_usual_ns - (a.zone_ns - a.zone_usual_ns)).at(0);
}
