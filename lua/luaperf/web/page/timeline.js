// The viewer's data: batches of zones, and the frames and variables in them. Times are ns.

/**
 * @typedef {object} Slow
 * @property {number} place Among its batch's frames, from 1.
 * @property {string} cause
 * @property {string} evidence
 * @property {string} zone
 * @property {number} zone_ns
 * @property {number} [zone_usual_ns]
 *
 * @typedef {{ id: number, name: string, thread?: number }} Track
 *
 * @typedef {object} RawBatch Names are places in `names`.
 * @property {string[]} names
 * @property {Track[]} tracks
 * @property {number[]} zones Six numbers each, as below.
 * @property {[number, Record<string, unknown>][]} args By a zone's place.
 * @property {number[]} instants Track, name and time.
 * @property {number[]} values Name, time and value.
 * @property {number[]} frames Track, number, start and duration.
 * @property {Slow[]} slow
 *
 * @typedef {{ name: string, calls: number, total: number, self: number, longest: number }} Total
 *
 * @typedef {object} Batch
 * @property {number} serial
 * @property {string[]} names
 * @property {Float64Array} zones
 * @property {Map<number, Record<string, unknown>>} args
 * @property {number[]} instants
 * @property {number} from
 * @property {number} to
 * @property {Map<string, Total>} totals
 *
 * @typedef {object} Frame Those of several threads that ran together are one, as long as the longest.
 * @property {number} serial Of its batch.
 * @property {number} number
 * @property {number} start
 * @property {number} end
 * @property {number} duration
 * @property {number[]} threads
 * @property {Slow} [slow]
 *
 * @typedef {{ serial: number, time: number, value: number }} Point
 */

// A level counts from 1, and is negative for a zone inside another of its name.
export const [TRACK, NAME, START, DURATION, SELF, LEVEL, STRIDE] = [0, 1, 2, 3, 4, 5, 6];

/**
 * The place of the first item for which `isBefore` is false.
 * @template Item
 * @param {Item[]} sorted
 * @param {(item: Item) => boolean} isBefore
 */
export function bisect(sorted, isBefore) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(sorted[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @param {Map<string, Total>} totals
 * @param {string} name
 */
function totalOf(totals, name) {
  let total = totals.get(name);
  if (!total) totals.set(name, (total = { name, calls: 0, total: 0, self: 0, longest: 0 }));
  return total;
}

/**
 * @param {Map<string, Total>} totals
 * @param {Batch} batch
 * @param {number} at
 */
function countZone(totals, { names, zones }, at) {
  const total = totalOf(totals, names[zones[at + NAME]]);
  total.calls++;
  total.total += zones[at + LEVEL] > 0 ? zones[at + DURATION] : 0;
  total.self += zones[at + SELF];
  total.longest = Math.max(total.longest, zones[at + DURATION]);
}

export class Timeline {
  /** @type {Batch[]} */
  batches = [];
  /** @type {Map<number, Track>} */
  tracks = new Map();
  /** @type {Frame[]} By their starts. */
  frames = [];
  /** @type {Map<string, Point[]>} */
  series = new Map();

  /**
   * @param {RawBatch} raw
   * @param {number} serial
   */
  add(raw, serial) {
    const { names, instants, values, frames } = raw;
    const zones = new Float64Array(raw.zones);
    const [args, totals] = [new Map(raw.args), new Map()];
    const batch = { serial, names, zones, args, instants, from: Infinity, to: -Infinity, totals };
    /** @type {(from: number, to: number) => void} */
    const cover = (from, to) => {
      batch.from = Math.min(batch.from, from);
      batch.to = Math.max(batch.to, to);
    };
    for (let at = 0; at < zones.length; at += STRIDE) {
      cover(zones[at + START], zones[at + START] + zones[at + DURATION]);
      countZone(totals, batch, at);
    }
    for (let at = 2; at < instants.length; at += 3) cover(instants[at], instants[at]);
    for (const track of raw.tracks) this.tracks.set(track.id, track);
    const changed = new Set(values.filter((_, at) => at % 3 === 0).map((name) => names[name]));
    for (const name of changed) this.series.set(name, this.series.get(name) ?? []);
    for (let at = 0; at < values.length; at += 3) {
      cover(values[at + 1], values[at + 1]);
      this.series.get(names[values[at]])?.push({ serial, time: values[at + 1], value: values[at + 2] });
    }
    for (const name of changed) this.series.get(name)?.sort((a, b) => a.time - b.time);
    const reasons = new Map(raw.slow.map((slow) => [slow.place - 1, slow]));
    for (let at = 0; at < frames.length; at += 4) {
      const [thread, number, start, duration] = frames.slice(at, at + 4);
      const slow = reasons.get(at / 4);
      this.#addFrame({ serial, number, start, end: start + duration, duration, threads: [thread], slow });
    }
    this.batches.push(batch);
  }

  /** @param {Frame} frame */
  #addFrame(frame) {
    const place = bisect(this.frames, (other) => other.start <= frame.start);
    /** @param {Frame} other */
    const distance = (other) => Math.abs(other.start - frame.start);
    const [partner] = this.frames
      .slice(Math.max(place - 1, 0), place + 1)
      .filter((other) => !other.threads.includes(frame.threads[0]))
      .filter((other) => distance(other) <= Math.max(other.duration, frame.duration) / 2)
      .sort((a, b) => distance(a) - distance(b));
    if (!partner) return void this.frames.splice(place, 0, frame);
    if (frame.duration > partner.duration) partner.slow = frame.slow ?? partner.slow;
    partner.threads.push(frame.threads[0]);
    partner.start = Math.min(partner.start, frame.start);
    partner.end = Math.max(partner.end, frame.end);
    partner.duration = Math.max(partner.duration, frame.duration);
  }

  /** @param {number} first The serial of the oldest batch to keep. */
  forgetBefore(first) {
    /** @param {{ serial: number }} item */
    const kept = (item) => item.serial >= first;
    if (!this.batches[0] || kept(this.batches[0])) return;
    this.batches = this.batches.filter(kept);
    this.frames = this.frames.filter(kept);
    for (const [name, points] of this.series) {
      if (points.some(kept)) this.series.set(name, points.filter(kept));
      else this.series.delete(name);
    }
  }

  /** From the first event to the last. */
  extent() {
    const start = this.batches.reduce((least, batch) => Math.min(least, batch.from), Infinity);
    const end = this.batches.reduce((most, batch) => Math.max(most, batch.to), start);
    return start < Infinity ? { start, end } : { start: 0, end: 1000 };
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  overlapping(from, to) {
    return this.batches.filter((batch) => batch.from <= to && batch.to >= from);
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {(batch: Batch, at: number) => void} visit Gets each zone that overlaps.
   */
  eachZone(from, to, visit) {
    for (const batch of this.overlapping(from, to)) {
      const zones = batch.zones;
      for (let at = 0; at < zones.length; at += STRIDE) {
        if (zones[at + START] <= to && zones[at + START] + zones[at + DURATION] >= from) visit(batch, at);
      }
    }
  }

  /** @param {Frame} [frame] Only the zones that lie within it. */
  totals(frame) {
    /** @type {Map<string, Total>} */
    const totals = new Map();
    if (frame) {
      this.eachZone(frame.start, frame.end, (batch, at) => {
        const start = batch.zones[at + START];
        if (start >= frame.start && start + batch.zones[at + DURATION] <= frame.end)
          countZone(totals, batch, at);
      });
    }
    for (const batch of frame ? [] : this.batches) {
      for (const part of batch.totals.values()) {
        const total = totalOf(totals, part.name);
        total.calls += part.calls;
        total.total += part.total;
        total.self += part.self;
        total.longest = Math.max(total.longest, part.longest);
      }
    }
    return [...totals.values()];
  }

  /**
   * The last that had begun by then, or else the first.
   * @param {number} time
   * @returns {Frame | undefined}
   */
  frameAt(time) {
    return this.frames[Math.max(bisect(this.frames, (frame) => frame.start <= time) - 1, 0)];
  }

  /**
   * As pieces of Chrome Trace JSON.
   * @param {string} frame The name of a frame's zone.
   */
  chromeTrace(frame) {
    const origin = Math.min(this.extent().start, 0);
    /** @type {(name: string, ph: string, time: number, track: number, more: object) => string} */
    const event = (name, ph, time, track, more) =>
      ",\n" +
      JSON.stringify({ name, cat: "lua", ph, ts: (time - origin) / 1000, pid: 1, tid: track + 1, ...more });
    const parts = [
      '{"traceEvents":[',
      event("process_name", "M", origin, 0, { args: { name: "luaperf" } }).slice(1),
    ];
    for (const { id, name, thread } of this.tracks.values())
      parts.push(
        event("thread_name", "M", origin, id, {
          args: { name, thread: thread === undefined ? thread : thread + 1 },
        }),
      );
    for (const { names, zones, args, instants } of this.batches) {
      let piece = "";
      // Of two zones with the same times, readers take the later in the file for the outer.
      for (let at = zones.length - STRIDE; at >= 0; at -= STRIDE) {
        const more = { dur: zones[at + DURATION] / 1000, args: args.get(at / STRIDE) };
        piece += event(names[zones[at + NAME]], "X", zones[at + START], zones[at + TRACK], more);
      }
      for (let at = 0; at < instants.length; at += 3)
        piece += event(names[instants[at + 1]], "I", instants[at + 2], instants[at], { s: "t" });
      parts.push(piece);
    }
    for (const [name, points] of this.series)
      parts.push(points.map(({ time, value }) => event(name, "C", time, 0, { args: { value } })).join(""));
    return [...parts, `\n],\n"metadata":${JSON.stringify({ luaperf: { format: 1, frame } })}}\n`];
  }
}
