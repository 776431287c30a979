// Holds all that the viewer has received: batches of zones and async spans, and the variables in them.
// All times are in ns.
import { countZone, decodeBatch, DURATION, START, totalFor, TRACK, ZONE_FIELDS } from "./batch.js";

/** @typedef {import("./batch.js").Batch} Batch */
/** @typedef {import("./batch.js").RawBatch} RawBatch */
/** @typedef {import("./batch.js").Total} Total */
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
export function bisect(sorted, isBefore) {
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
  /** @type {Map<number, import("./batch.js").Track>} The tracks by their ids. */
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
      const total = totalFor(totals, name);
      total.calls++;
      total.total += self;
      total.self += self;
      total.longest = Math.max(total.longest, self);
      total.uncertain ||= this.batches.some((batch) => batch.totals.get(name)?.uncertain);
    }
    return [...totals.values()];
  }

  /** Returns the totals of all zones. It adds up those of the batches, so it visits no zone. */
  totals() {
    /** @type {Map<string, Total>} */
    const totals = new Map();
    for (const batch of this.batches) {
      for (const part of batch.totals.values()) {
        const total = totalFor(totals, part.name);
        total.calls += part.calls;
        total.total += part.total;
        total.self += part.self;
        total.suspended += part.suspended;
        total.uncertain ||= part.uncertain;
        total.longest = Math.max(total.longest, part.longest);
      }
    }
    return [...totals.values()];
  }
}
