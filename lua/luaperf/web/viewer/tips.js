// Writes the lines of the flame chart's tooltips.
import { formatValue } from "./appearance.js";
import { DURATION, NAME, SELF, START, TRACK, ZONE_FIELDS } from "./batch.js";
import { percent, quantity } from "../common/kit.js";

/** @typedef {import("./timeline.js").Period} Period */
/** @typedef {import("./timeline.js").Timeline} Timeline */

/** A tooltip shows at most this many arguments, and this many characters of each. */
const ARGUMENTS_SHOWN = { count: 24, characters: 300 };

/**
 * Returns a line for each argument.
 * @param {Record<string, unknown>} args
 */
function describeArguments(args) {
  const shown = Object.entries(args).slice(0, ARGUMENTS_SHOWN.count);
  return shown.map(([key, value]) => {
    if (typeof value === "number") return `${key}: ${formatValue(key, value)}`;
    return `${key}: ${JSON.stringify(value).slice(0, ARGUMENTS_SHOWN.characters)}`;
  });
}

/**
 * Returns words such as "8.40 ms (93%)".
 * @param {number} duration
 * @param {Period} period
 */
function describeDuration(duration, period) {
  return `${quantity(duration, "ns")} (${percent(duration / Math.max(period.end - period.start, 1))})`;
}

/**
 * A coroutine's zone names the coroutine, because its lane may not.
 * @param {Timeline} timeline
 * @param {import("./batch.js").Batch} batch
 * @param {number} at The offset of the zone in `batch.zones`.
 * @param {Period} period
 */
export function describeZone(timeline, { zones, names, args, suspended }, at, period) {
  const suspendedNs = suspended.get(at / ZONE_FIELDS);
  const suspension = suspendedNs ? `, suspended ${quantity(suspendedNs, "ns")}` : "";
  const track = timeline.tracks.get(zones[at + TRACK]);
  const place = track?.thread === undefined ? "" : ` in ${track.name}`;
  return [
    names[zones[at + NAME]],
    `${describeDuration(zones[at + DURATION], period)}, self ${quantity(zones[at + SELF], "ns")}${suspension}`,
    `starts at ${quantity(zones[at + START] - period.start, "ns")}${place}`,
    ...describeArguments(args.get(at / ZONE_FIELDS) ?? {}),
  ];
}

/**
 * @param {Timeline} timeline
 * @param {import("./batch.js").Span} span
 * @param {Period} period
 */
export function describeSpan({ tracks }, span, period) {
  const ending = span.endTrack === span.track ? "" : `, ends in ${tracks.get(span.endTrack)?.name}`;
  return [
    `${span.name} ${span.id}`,
    `an async span of ${describeDuration(span.end - span.start, period)}`,
    `starts at ${quantity(span.start - period.start, "ns")} in ${tracks.get(span.track)?.name}${ending}`,
    ...describeArguments(span.args ?? {}),
  ];
}
