// Holds all that the viewer has received: batches of zones and async spans, and the variables in them.
// A batch is a part of a trace, as batches.lua encodes it. All times are in ns.
// A trace may have millions of zones, so they stay in one flat array of numbers and never become objects.

/**
 * @typedef {object} SlowFrame The explanation of a slow frame.
 * @property {number} place The frame's position among the frames of its batch, from 1.
 * @property {string} cause
 * @property {string} evidence
 * @property {string} growth It says which zone grew most, and by how much.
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
function totalFor(totals, name) {
  let total = totals.get(name);
  if (!total) {
    total = { name, calls: 0, total: 0, self: 0, suspended: 0, longest: 0, uncertain: false };
    totals.set(name, total);
  }
  return total;
}

/**
 * @param {Map<string, Total>} totals
 * @param {Total} part
 */
function addTotal(totals, part) {
  const total = totalFor(totals, part.name);
  total.calls += part.calls;
  total.total += part.total;
  total.self += part.self;
  total.suspended += part.suspended;
  total.uncertain ||= part.uncertain;
  total.longest = Math.max(total.longest, part.longest);
}

/**
 * Adds one zone to the total for its name.
 * @param {Map<string, Total>} totals
 * @param {Batch} batch
 * @param {number} at The offset of the zone in `batch.zones`.
 */
function countZone(totals, batch, at) {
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
function decodeBatch(raw, serial) {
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

/** @typedef {{ start: number, end: number }} Period */

/**
 * @typedef {object} NameCount How much there is of one name. If zones have it, async spans do not count.
 * @property {string} name
 * @property {boolean} areSpans
 * @property {number} count
 * @property {number} total
 */

/**
 * @typedef {object} Point The value of a variable at one moment.
 * @property {number} serial The number of the batch that it came in.
 * @property {number} time
 * @property {number} value
 */

/**
 * Returns the index of the first item for which `isBefore` is false, by a binary search.
 * @template Item
 * @param {Item[]} sorted
 * @param {(item: Item) => boolean} isBefore
 */
export function lowerBound(sorted, isBefore) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(sorted[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Timeline {
  /** @type {Batch[]} */
  batches = [];
  /** @type {Map<number, Track>} The tracks by their ids. */
  tracks = new Map();
  /** @type {Map<string, NameCount>} The names of all the zones and async spans. */
  names = new Map();
  /** @type {Map<string, Point[]>} Each variable's values in the order of time. */
  variables = new Map();

  /**
   * Adds the next batch.
   * @param {RawBatch} raw
   * @param {number} serial
   */
  add(raw, serial) {
    const batch = decodeBatch(raw, serial);
    this.batches.push(batch);
    for (const track of raw.tracks) this.tracks.set(track.id, track);
    this.#addValues(raw, serial);
    this.#countNames(batch, 1);
  }

  /**
   * @param {RawBatch} raw
   * @param {number} serial
   */
  #addValues({ names, values }, serial) {
    /** @type {Set<Point[]>} */
    const changed = new Set();
    for (let at = 0; at < values.length; at += 3) {
      const name = names[values[at]];
      let points = this.variables.get(name);
      if (!points) {
        points = [];
        this.variables.set(name, points);
      }
      points.push({ serial, time: values[at + 1], value: values[at + 2] });
      changed.add(points);
    }
    for (const points of changed) points.sort((a, b) => a.time - b.time);
  }

  /**
   * @param {Batch} batch
   * @param {number} sign It is 1 for a batch that is added, and -1 for one that is dropped.
   */
  #countNames(batch, sign) {
    /** @param {NameCount} part */
    const count = (part) => {
      let entry = this.names.get(part.name);
      if (!entry || (entry.areSpans && !part.areSpans)) {
        entry = { ...part, count: 0, total: 0 };
        this.names.set(part.name, entry);
      }
      if (entry.areSpans !== part.areSpans) return;
      entry.count += sign * part.count;
      entry.total += sign * part.total;
      if (entry.count === 0) this.names.delete(part.name);
    };
    for (const { name, calls, total } of batch.totals.values())
      count({ name, areSpans: false, count: calls, total });
    for (const { name, start, end } of batch.spans)
      count({ name, areSpans: true, count: 1, total: end - start });
  }

  /**
   * Drops the older batches, with their values. Returns whether there were any.
   * @param {number} firstSerial The number of the oldest batch to keep.
   */
  dropBefore(firstSerial) {
    /** @param {{ serial: number }} item */
    const isKept = (item) => item.serial >= firstSerial;
    if (this.batches.length === 0 || isKept(this.batches[0])) return false;
    for (const batch of this.batches) {
      if (!isKept(batch)) this.#countNames(batch, -1);
    }
    this.batches = this.batches.filter(isKept);
    for (const [name, points] of this.variables) {
      const kept = points.filter(isKept);
      if (kept.length > 0) this.variables.set(name, kept);
      else this.variables.delete(name);
    }
    return true;
  }

  /**
   * Returns the id of the thread that a track is or belongs to.
   * @param {number} track
   */
  threadOf(track) {
    return this.tracks.get(track)?.thread ?? track;
  }

  /**
   * Returns the period from the first event to the last. With no events, it is the first microsecond.
   * @returns {Period}
   */
  extent() {
    let start = Infinity;
    let end = -Infinity;
    for (const batch of this.batches) {
      start = Math.min(start, batch.from);
      end = Math.max(end, batch.to);
    }
    return start < Infinity ? { start, end } : { start: 0, end: 1000 };
  }

  /**
   * Returns the batches that may have events between two times.
   * @param {number} from
   * @param {number} to
   */
  batchesBetween(from, to) {
    return this.batches.filter((batch) => batch.from <= to && batch.to >= from);
  }

  /**
   * Returns the async spans that overlap the period between two times, in the order of their starts.
   * @param {number} from
   * @param {number} to
   */
  spansBetween(from, to) {
    const batches = this.batchesBetween(from, to);
    return batches.flatMap(({ spans }) => spans.filter((span) => span.start <= to && span.end >= from));
  }

  /**
   * Calls `visit` for each zone that overlaps the period between two times.
   * @param {number} from
   * @param {number} to
   * @param {(batch: Batch, at: number) => void} visit `at` is the offset of the zone in `batch.zones`.
   */
  eachZone(from, to, visit) {
    for (const batch of this.batchesBetween(from, to)) {
      const zones = batch.zones;
      for (let at = 0; at < zones.length; at += ZONE_FIELDS) {
        const start = zones[at + START];
        if (start <= to && start + zones[at + DURATION] >= from) visit(batch, at);
      }
    }
  }

  /**
   * Returns the totals of the zones that lie wholly within a frame. A zone that reaches outside the frame,
   * as one that yields does, counts with the self time that it has in the frame. If the frame has an owner
   * or a thread of its own, only the zones there count.
   * @param {import("./frames.js").Frame} frame
   */
  totalsWithin(frame) {
    /** @type {Map<string, Total>} */
    const totals = new Map();
    this.eachZone(frame.start, frame.end, (batch, at) => {
      const start = batch.zones[at + START];
      const end = start + batch.zones[at + DURATION];
      const track = batch.zones[at + TRACK];
      if (frame.owner !== undefined && frame.owner !== track) return;
      if (frame.thread !== undefined && frame.thread !== this.threadOf(track)) return;
      if (start >= frame.start && end <= frame.end) countZone(totals, batch, at);
    });
    for (const { name, self } of frame.partial ?? []) {
      const uncertain = this.batches.some((batch) => batch.totals.get(name)?.uncertain);
      addTotal(totals, { name, calls: 1, total: self, self, suspended: 0, longest: self, uncertain });
    }
    return [...totals.values()];
  }

  /** Returns the totals of all zones. It adds up those of the batches, so it visits no zone. */
  totals() {
    /** @type {Map<string, Total>} */
    const totals = new Map();
    for (const batch of this.batches) {
      for (const part of batch.totals.values()) addTotal(totals, part);
    }
    return [...totals.values()];
  }
}
