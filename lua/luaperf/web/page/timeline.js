// Holds all that the viewer has received: batches of zones, and the frames and variables in them.
// All times are in ns.
import { countZone, decodeBatch, DURATION, START, totalFor, ZONE_FIELDS } from "./batch.js";

/** @typedef {import("./batch.js").Batch} Batch */
/** @typedef {import("./batch.js").RawBatch} RawBatch */
/** @typedef {import("./batch.js").Total} Total */
/** @typedef {{ start: number, end: number }} Period */

/**
 * @typedef {object} Frame Frames that several threads ran together are merged into one.
 * @property {number} serial The number of the batch that it came in.
 * @property {number} number
 * @property {number} start
 * @property {number} end
 * @property {number} duration For a merged frame, this is the duration of the longest.
 * @property {number[]} threads The ids of the threads' tracks.
 * @property {{ name: string, self: number }[]} [partial] Its self time from zones that reach outside it.
 * @property {import("./batch.js").SlowFrame} [slow]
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

/**
 * Returns the candidate that ran together with a frame, if one did. It must be from other threads, and start
 * within half a frame of this one. Of two such frames, the nearer is chosen.
 * @param {Frame} frame
 * @param {Frame[]} candidates
 * @returns {Frame | undefined}
 */
function concurrentFrame(frame, candidates) {
  /** @param {Frame} other */
  const distance = (other) => Math.abs(other.start - frame.start);
  return candidates
    .filter((other) => !other.threads.includes(frame.threads[0]))
    .filter((other) => distance(other) <= Math.max(other.duration, frame.duration) / 2)
    .sort((a, b) => distance(a) - distance(b))
    .at(0);
}

/**
 * Merges one thread's frame into a frame of other threads. The longer one's explanation is kept.
 * @param {Frame} merged
 * @param {Frame} frame
 */
function mergeFrame(merged, frame) {
  if (frame.slow && frame.duration > merged.duration) merged.slow = frame.slow;
  merged.threads.push(frame.threads[0]);
  if (frame.partial) merged.partial = [...(merged.partial ?? []), ...frame.partial];
  merged.start = Math.min(merged.start, frame.start);
  merged.end = Math.max(merged.end, frame.end);
  merged.duration = Math.max(merged.duration, frame.duration);
}

export class Timeline {
  /** @type {Batch[]} */
  batches = [];
  /** @type {Map<number, import("./batch.js").Track>} The tracks by their ids. */
  tracks = new Map();
  /** @type {Frame[]} The frames in the order of their starts. */
  frames = [];
  /** @type {Map<string, Point[]>} Each variable's values in the order of time. */
  variables = new Map();

  /**
   * Adds the next batch.
   * @param {RawBatch} raw
   * @param {number} serial
   */
  add(raw, serial) {
    this.batches.push(decodeBatch(raw, serial));
    for (const track of raw.tracks) this.tracks.set(track.id, track);
    this.#addValues(raw, serial);
    this.#addFrames(raw, serial);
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
   * @param {RawBatch} raw
   * @param {number} serial
   */
  #addFrames(raw, serial) {
    const slowByIndex = new Map(raw.slow.map((slow) => [slow.place - 1, slow]));
    /** @type {Map<number, NonNullable<Frame["partial"]>>} */
    const partialByIndex = new Map();
    for (let at = 0; at < raw.partial.length; at += 3) {
      const [index, name, self] = raw.partial.slice(at, at + 3);
      const partial = partialByIndex.get(index) ?? [];
      partial.push({ name: raw.names[name], self });
      partialByIndex.set(index, partial);
    }
    for (let at = 0; at < raw.frames.length; at += 4) {
      const [thread, number, start, duration] = raw.frames.slice(at, at + 4);
      const slow = slowByIndex.get(at / 4);
      const partial = partialByIndex.get(at / 4);
      const end = start + duration;
      this.#addFrame({ serial, number, start, end, duration, threads: [thread], partial, slow });
    }
  }

  /** @param {Frame} frame */
  #addFrame(frame) {
    const index = bisect(this.frames, (other) => other.start <= frame.start);
    const neighbours = this.frames.slice(Math.max(index - 1, 0), index + 1);
    const concurrent = concurrentFrame(frame, neighbours);
    if (concurrent) mergeFrame(concurrent, frame);
    else this.frames.splice(index, 0, frame);
  }

  /**
   * Drops the older batches, with their frames and values.
   * @param {number} firstSerial The number of the oldest batch to keep.
   */
  dropBefore(firstSerial) {
    /** @param {{ serial: number }} item */
    const isKept = (item) => item.serial >= firstSerial;
    if (this.batches.length === 0 || isKept(this.batches[0])) return;
    this.batches = this.batches.filter(isKept);
    this.frames = this.frames.filter(isKept);
    for (const [name, points] of this.variables) {
      const kept = points.filter(isKept);
      if (kept.length > 0) this.variables.set(name, kept);
      else this.variables.delete(name);
    }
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
   * as one that yields does, counts with the self time that it has in the frame.
   * @param {Frame} frame
   */
  totalsWithin(frame) {
    /** @type {Map<string, Total>} */
    const totals = new Map();
    this.eachZone(frame.start, frame.end, (batch, at) => {
      const start = batch.zones[at + START];
      const end = start + batch.zones[at + DURATION];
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

  /**
   * Returns the last frame that had begun by a given time, or the first frame if none had.
   * @param {number} time
   * @returns {Frame | undefined}
   */
  frameAt(time) {
    const begun = bisect(this.frames, (frame) => frame.start <= time);
    return this.frames[Math.max(begun - 1, 0)];
  }

  /**
   * Returns the longest frame, if there are any frames.
   * @returns {Frame | undefined}
   */
  worstFrame() {
    let worst = this.frames[0];
    for (const frame of this.frames) {
      if (frame.duration > worst.duration) worst = frame;
    }
    return worst;
  }
}
