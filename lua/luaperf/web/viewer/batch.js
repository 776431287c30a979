// A batch is a part of a trace, as web/viewer/batches.lua encodes it. All times are in ns.
// A trace may have millions of zones, so they stay in one flat array of numbers and never become objects.

/**
 * @typedef {object} SlowFrame The explanation of a slow frame.
 * @property {number} place The frame's position among the frames of its batch, from 1.
 * @property {string} cause
 * @property {string} evidence
 * @property {string} zone The name of the zone that grew most.
 * @property {number} zone_ns
 * @property {number} [zone_usual_ns]
 */

/**
 * @typedef {object} Track A thread or a coroutine.
 * @property {number} id
 * @property {string} name
 * @property {number} [thread] On a coroutine's track, the id of its thread's track.
 * @property {boolean} [suspensions] It is true if all of a coroutine's suspensions were recorded.
 */

/**
 * @typedef {object} RawBatch A batch as it arrives. In the flat arrays, a name is an index into `names`.
 * @property {string[]} names
 * @property {Track[]} tracks
 * @property {string[]} zones Runs of zones, packed as letters. csrc/tool/packed_zones.c describes them.
 * @property {number} zone_count
 * @property {[number, Record<string, unknown>][]} args Each item is a zone's index and its arguments.
 * @property {[number, number][]} suspended Each item is a zone's index and the time that it was suspended.
 * @property {RawSpan[]} spans They are in the order of their starts, also from one batch to the next.
 * @property {number[]} instants Each instant is three numbers: its track, name and time.
 * @property {number[]} values Each value of a variable is three numbers: its name, time and value.
 * @property {number[]} frames Each frame is four numbers: its track, number, start and duration.
 * @property {number[]} partial The self time that a frame has from zones that reach outside it. Each item is
 *   three numbers: the frame's index, a name and the time.
 * @property {RawShared[]} shared
 * @property {SlowFrame[]} slow
 */

/**
 * @typedef {[number, string, string, number, number, number, number, Record<string, unknown>?]} RawSpan
 * An async span's name, id, category, start, end, first track, last track and arguments.
 */

/**
 * @typedef {[number, number, number[], string?]} RawShared
 * A frame that shares its thread with others: its index, its owner's track, its shares, and a span's id.
 * Each share is four numbers: a name, the time running, the time suspended, and the number of waits.
 */

/**
 * @typedef {object} Span An async span. It need not nest, and may end on another track than it began on.
 * @property {string} name
 * @property {string} id
 * @property {string} category
 * @property {number} start
 * @property {number} end
 * @property {number} track
 * @property {number} endTrack
 * @property {Record<string, unknown>} [args]
 */

/**
 * @typedef {object} Total The sums over the zones of one name.
 * @property {string} name
 * @property {number} calls
 * @property {number} total It leaves out zones inside another of the same name, whose time would count twice.
 * @property {number} self
 * @property {number} suspended
 * @property {number} longest
 * @property {boolean} uncertain It is true if some ran in a coroutine whose yields were not all recorded.
 */

/**
 * @typedef {object} Batch A batch as the page keeps it.
 * @property {number} serial The number that the server gave it.
 * @property {string[]} names
 * @property {Float64Array} zones Each zone is six numbers, at the offsets that are defined below.
 * @property {Map<number, Record<string, unknown>>} args The arguments of zones, by the zone's index.
 * @property {Map<number, number>} suspended The time that zones were suspended, by the zone's index.
 * @property {Set<number>} uncertainTracks The coroutines whose yields were not all recorded.
 * @property {Span[]} spans
 * @property {number[]} instants
 * @property {number} from The time of its earliest event.
 * @property {number} to The time of its latest event.
 * @property {Map<string, Total>} totals
 */

// These are the offsets of a zone's numbers. A level counts from 1, and is negative for a zone that is
// inside another of the same name.
export const TRACK = 0;
export const NAME = 1;
export const START = 2;
export const DURATION = 3;
export const SELF = 4;
export const LEVEL = 5;
export const ZONE_FIELDS = 6;

/** A zone with this name and no self time is the time from a coroutine's yield to its next resume. */
export const SUSPENSION = "(suspended)";

/**
 * @param {Batch} batch
 * @param {number} at The offset of a zone in `batch.zones`.
 */
export function isSuspension({ zones, names }, at) {
  return zones[at + SELF] === 0 && names[zones[at + NAME]] === SUSPENSION;
}

/**
 * Returns the total for a name, and adds an empty one if there is none yet.
 * @param {Map<string, Total>} totals
 * @param {string} name
 */
export function totalFor(totals, name) {
  let total = totals.get(name);
  if (!total) {
    total = { name, calls: 0, total: 0, self: 0, suspended: 0, longest: 0, uncertain: false };
    totals.set(name, total);
  }
  return total;
}

/**
 * Adds one zone to the total for its name.
 * @param {Map<string, Total>} totals
 * @param {Batch} batch
 * @param {number} at The offset of the zone in `batch.zones`.
 */
export function countZone(totals, batch, at) {
  if (isSuspension(batch, at)) return;
  const { names, zones, suspended, uncertainTracks } = batch;
  const total = totalFor(totals, names[zones[at + NAME]]);
  const isRecursive = zones[at + LEVEL] < 0;
  total.calls++;
  if (!isRecursive) total.total += zones[at + DURATION];
  total.self += zones[at + SELF];
  total.longest = Math.max(total.longest, zones[at + DURATION]);
  if (suspended.size > 0 && !isRecursive) total.suspended += suspended.get(at / ZONE_FIELDS) ?? 0;
  if (uncertainTracks.size > 0 && uncertainTracks.has(zones[at + TRACK])) total.uncertain = true;
}

/**
 * Calls `visit` for each instant of a batch.
 * @param {Batch} batch
 * @param {(track: number, name: string, time: number) => void} visit
 */
export function eachInstant({ instants, names }, visit) {
  for (let at = 0; at < instants.length; at += 3) {
    visit(instants[at], names[instants[at + 1]], instants[at + 2]);
  }
}

const CAPITAL_A = 65;
const SMALL_A = 97;

/** @param {number} packed It is 2n for a number n of 0 or more, and -2n - 1 for a negative one. */
function withSign(packed) {
  return packed % 2 === 0 ? packed / 2 : -(packed + 1) / 2;
}

/** @param {RawBatch} raw */
function unpackZones(raw) {
  const zones = new Float64Array(raw.zone_count * ZONE_FIELDS);
  let filled = 0;
  let number = 0;
  let scale = 1;
  for (const letter of new TextEncoder().encode(raw.zones.join(""))) {
    if (letter < SMALL_A) {
      number += (letter - CAPITAL_A) * scale;
      scale *= 16;
    } else {
      zones[filled++] = number + (letter - SMALL_A) * scale;
      number = 0;
      scale = 1;
    }
  }
  let start = 0;
  for (let at = 0; at < zones.length; at += ZONE_FIELDS) {
    start += withSign(zones[at + START]);
    zones[at + START] = start;
    zones[at + SELF] = withSign(zones[at + SELF]);
    zones[at + LEVEL] = withSign(zones[at + LEVEL]);
  }
  return zones;
}

/**
 * Turns a batch that has arrived into one to keep, with its totals and its range of time.
 * @param {RawBatch} raw
 * @param {number} serial
 * @returns {Batch}
 */
export function decodeBatch(raw, serial) {
  const zones = unpackZones(raw);
  const uncertain = raw.tracks.filter((track) => track.thread !== undefined && !track.suspensions);
  /** @type {Batch} */
  const batch = {
    serial,
    names: raw.names,
    zones,
    args: new Map(raw.args),
    suspended: new Map(raw.suspended),
    uncertainTracks: new Set(uncertain.map((track) => track.id)),
    spans: raw.spans.map(([name, id, category, start, end, track, endTrack, args]) => {
      return { name: raw.names[name], id, category, start, end, track, endTrack, args };
    }),
    instants: raw.instants,
    from: Infinity,
    to: -Infinity,
    totals: new Map(),
  };
  /**
   * @param {number} from
   * @param {number} to
   */
  function widenRange(from, to) {
    batch.from = Math.min(batch.from, from);
    batch.to = Math.max(batch.to, to);
  }

  for (let at = 0; at < zones.length; at += ZONE_FIELDS) {
    widenRange(zones[at + START], zones[at + START] + zones[at + DURATION]);
    countZone(batch.totals, batch, at);
  }
  for (const span of batch.spans) widenRange(span.start, span.end);
  eachInstant(batch, (_track, _name, time) => widenRange(time, time));
  for (let at = 0; at < raw.values.length; at += 3) {
    const time = raw.values[at + 1];
    widenRange(time, time);
  }
  return batch;
}
