// Decides where each async span and each track goes in the flame chart.
//
// A lane is a band of rows, with a row for each level of zones. A thread has a lane of its own. Coroutines
// share one if their lifetimes do not overlap, so that thousands of short ones need only a few lanes.
import { grouped } from "../common/kit.js";
import { DURATION, eachInstant, LEVEL, START, TRACK } from "./timeline.js";

/** @typedef {import("./timeline.js").Span} Span */
/** @typedef {import("./timeline.js").Period} Period */
/** @typedef {import("./timeline.js").Timeline} Timeline */

/** @typedef {{ id: number, rows: number, start: number, end: number }} Lifetime What a track has to show. */

/**
 * @typedef {object} Pinned These go at the top, where they are seen first and always fit.
 * @property {(span: Span) => boolean} hasSpan
 * @property {(number | undefined)[]} tracks
 */

/** These sizes are in CSS pixels. */
export const LANES = {
  rulerHeight: 20,
  headingHeight: 20,
  rowHeight: 20,
  gap: 4,
  // A browser refuses a very tall canvas, so no lane starts below `lastTop`.
  lastTop: 8000,
};

const MAX_SPAN_ROWS = 24;
const MAX_LANES = Math.ceil(LANES.lastTop / (LANES.headingHeight + LANES.rowHeight));

/**
 * Puts each period in the first row that is free at its start. This needs the fewest rows that any order can.
 * @template {Period} Item
 * @param {Item[]} periods Sorted by start.
 * @param {number} maxRows A period that would need a further row is left out.
 */
function packRows(periods, maxRows) {
  /** @type {Item[][]} */
  const rows = [];
  for (const period of periods) {
    const free = rows.find((row) => row[row.length - 1].end <= period.start);
    if (free) free.push(period);
    else if (rows.length < maxRows) rows.push([period]);
  }
  return rows;
}

/** @param {unknown[][]} rows */
function countPacked(rows) {
  return rows.reduce((sum, row) => sum + row.length, 0);
}

/**
 * Returns the lifetime of each track, as far as its zones and instants in a period go.
 * @param {Timeline} timeline
 * @param {Period} period
 */
function lifetimesIn(timeline, period) {
  /** @type {Map<number, Lifetime>} */
  const lifetimes = new Map();
  /**
   * @param {number} id
   * @param {number} level
   * @param {number} start
   * @param {number} end
   */
  function extend(id, level, start, end) {
    const lifetime = lifetimes.get(id);
    if (!lifetime) {
      lifetimes.set(id, { id, rows: level, start, end });
      return;
    }
    if (level > lifetime.rows) lifetime.rows = level;
    if (start < lifetime.start) lifetime.start = start;
    if (end > lifetime.end) lifetime.end = end;
  }
  timeline.eachZone(period.start, period.end, ({ zones }, at) => {
    const start = zones[at + START];
    extend(zones[at + TRACK], Math.abs(zones[at + LEVEL]), start, start + zones[at + DURATION]);
  });
  for (const batch of timeline.batchesBetween(period.start, period.end)) {
    eachInstant(batch, (track, _name, time) => {
      if (time >= period.start && time <= period.end) extend(track, 0, time, time);
    });
  }
  return [...lifetimes.values()];
}

export class Lanes {
  /** @type {{ text: string, y: number }[]} The y is that of the middle of the text. */
  headings = [];
  /** @type {{ top: number, spans: Span[] }[]} */
  spanRows = [];
  /** @type {Map<number, number>} This has the y of the first row of each track that is shown, by its id. */
  trackTops = new Map();
  height = LANES.rulerHeight;
  hiddenSpans = 0;
  hiddenTracks = 0;
  #timeline;

  /**
   * @param {Timeline} timeline
   * @param {Period} period All that is in it gets a place, unless there is too much.
   * @param {Pinned} pinned
   */
  constructor(timeline, period, pinned) {
    this.#timeline = timeline;
    const spans = timeline.spansBetween(period.start, period.end);
    const lifetimes = lifetimesIn(timeline, period);
    /** @param {Lifetime} lifetime */
    const isPinned = ({ id }) => pinned.tracks.includes(id) && timeline.threadOf(id) !== id;

    const pinnedSpans = spans.filter(pinned.hasSpan);
    this.#addSpans(pinnedSpans, pinnedSpans.map((span) => `${span.name} ${span.id}`).join(", "));
    for (const lifetime of lifetimes.filter(isPinned)) this.#addLane([lifetime]);
    const otherSpans = spans.filter((span) => !pinned.hasSpan(span));
    this.#addSpans(otherSpans, pinnedSpans.length > 0 ? "other async spans" : "async spans");
    this.#addThreads(lifetimes.filter((lifetime) => !isPinned(lifetime)));
    this.hiddenTracks = lifetimes.length - this.trackTops.size;
  }

  /** @param {string} text */
  #addHeading(text) {
    this.height += LANES.headingHeight;
    this.headings.push({ text, y: this.height - 9 });
  }

  /**
   * @param {Span[]} spans Sorted by start.
   * @param {string} heading
   */
  #addSpans(spans, heading) {
    if (spans.length === 0) return;
    this.#addHeading(heading);
    const rows = packRows(spans, MAX_SPAN_ROWS);
    for (const row of rows) {
      this.spanRows.push({ top: this.height, spans: row });
      this.height += LANES.rowHeight;
    }
    this.height += LANES.gap;
    this.hiddenSpans += spans.length - countPacked(rows);
  }

  /** @param {Lifetime[]} lifetimes */
  #addLane(lifetimes) {
    if (this.height > LANES.lastTop) return;
    const name = this.#timeline.tracks.get(lifetimes[0].id)?.name ?? "";
    this.#addHeading(lifetimes.length === 1 ? name : `${grouped(lifetimes.length)} coroutines`);
    let rows = 0;
    for (const lifetime of lifetimes) {
      this.trackTops.set(lifetime.id, this.height);
      rows = Math.max(rows, lifetime.rows);
    }
    this.height += rows * LANES.rowHeight + LANES.gap;
  }

  /**
   * Adds a lane for each thread, each followed by the lanes of its coroutines.
   * @param {Lifetime[]} lifetimes
   */
  #addThreads(lifetimes) {
    lifetimes.sort((a, b) => a.start - b.start || a.id - b.id);
    const byThread = Map.groupBy(lifetimes, ({ id }) => this.#timeline.threadOf(id));
    for (const [thread, tracks] of [...byThread].sort(([a], [b]) => a - b)) {
      const own = tracks.filter(({ id }) => id === thread);
      if (own.length > 0) this.#addLane(own);
      const coroutines = tracks.filter(({ id }) => id !== thread);
      for (const lane of packRows(coroutines, MAX_LANES)) this.#addLane(lane);
    }
  }

  /**
   * Returns the y of the row that a zone is in, or nothing if its track is not shown.
   * @param {number} track
   * @param {number} level It may be negative, as in a batch.
   */
  rowTop(track, level) {
    const trackTop = this.trackTops.get(track);
    if (trackTop === undefined) return undefined;
    return trackTop + (Math.abs(level) - 1) * LANES.rowHeight;
  }

  /** Says what was left out, or returns "" if nothing was. */
  describeHidden() {
    const parts = [];
    if (this.hiddenSpans > 0) parts.push(`${grouped(this.hiddenSpans)} more async spans`);
    if (this.hiddenTracks > 0) parts.push(`${grouped(this.hiddenTracks)} more tracks`);
    return parts.length > 0 ? `${parts.join(" and ")} do not fit; zoom in, or search for one` : "";
  }
}
