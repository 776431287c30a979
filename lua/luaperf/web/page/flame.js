// Draws the flame chart, in which each thread or coroutine is a track with a row for each level of zones.
// The chart can be zoomed and panned, and describes the zone under the pointer.
import { formatValue, zoneColour } from "./appearance.js";
import { DURATION, eachInstant, LEVEL, NAME, SELF, START, TRACK, ZONE_FIELDS } from "./batch.js";
import { byId, colour, fitted, labels, percent, prepare, quantity, ticks, tooltip, write } from "./kit.js";

/** @typedef {import("./timeline.js").Period} Period */

/** These sizes are in CSS pixels. */
const FLAME = {
  rulerHeight: 20,
  tickSpacing: 110,
  headingHeight: 20,
  rowHeight: 20,
  trackGap: 4,
  minHeight: 100,
  // A browser refuses a very tall canvas, so no track starts below `lastTrackTop`.
  lastTrackTop: 8000,
  maxHeight: 12000,
  minLabelledWidth: 26,
};

/** The view shows at least `minNs`, and can be zoomed out `maxStepsOut` times beyond the whole period. */
const ZOOM = { step: 1.25, minNs: 50, maxStepsOut: 8 };

/** A tooltip shows at most this many arguments, and this many characters of each. */
const ARGUMENTS_SHOWN = { count: 24, characters: 300 };

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * Returns a line of a tooltip for each of a zone's arguments.
 * @param {Record<string, unknown>} args
 */
function describeArguments(args) {
  const shown = Object.entries(args).slice(0, ARGUMENTS_SHOWN.count);
  return shown.map(([key, value]) => {
    if (typeof value === "number") return `${key}: ${formatValue(key, value)}`;
    return `${key}: ${JSON.stringify(value).slice(0, ARGUMENTS_SHOWN.characters)}`;
  });
}

export class Flame {
  /** @type {Period} This is the chosen frame, or the whole recording if it has no frames. */
  #period = { start: 0, end: 1 };
  /** This is the part in view, in shares of the period, so that it carries over from frame to frame. */
  #view = { from: 0, to: 1 };
  /** @type {Map<number, number>} This has the y of the first row of each track that is shown, by its id. */
  #trackTops = new Map();
  #canvas = byId("flame");
  #timeline;
  #redraw;

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {() => void} redraw It is called when the view has changed.
   */
  constructor(timeline, redraw) {
    this.#timeline = timeline;
    this.#redraw = redraw;
    const canvas = this.#canvas;
    // Any button drags the view, so the right one must not open a menu.
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (event.buttons) this.pan(-event.movementX / canvas.clientWidth);
    };
    canvas.ondblclick = () => this.fit();
    canvas.onwheel = (event) => {
      event.preventDefault();
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (isSideways) this.pan(event.deltaX / canvas.clientWidth);
      else this.zoom(clamp(-event.deltaY / 100, -1, 1), event.offsetX / canvas.clientWidth);
    };
    tooltip(canvas, (x, y) => this.#describeZoneAt(x, y) ?? this.#describeInstantAt(x, y));
  }

  /**
   * Moves the view to later times, or to earlier ones for a negative distance.
   * @param {number} widths The distance, in widths of the chart.
   */
  pan(widths) {
    const { from, to } = this.#view;
    const distance = (to - from) * widths;
    this.#view = { from: from + distance, to: to + distance };
    this.#redraw();
  }

  /**
   * Zooms in, or out for a negative number of steps.
   * @param {number} steps
   * @param {number} [around] The point that stays where it is, as a share of the chart's width.
   */
  zoom(steps, around = 0.5) {
    const { from, to } = this.#view;
    const narrowest = ZOOM.minNs / Math.max(this.#periodNs(), ZOOM.minNs);
    const widest = ZOOM.step ** ZOOM.maxStepsOut;
    const span = clamp((to - from) / ZOOM.step ** steps, narrowest, widest);
    const fixed = from + (to - from) * around;
    this.#view = { from: fixed - span * around, to: fixed + span * (1 - around) };
    this.#redraw();
  }

  /** Shows exactly the whole period. */
  fit() {
    this.#view = { from: 0, to: 1 };
    this.#redraw();
  }

  /** Returns the length of the period. It is at least 1, so that it can be divided by. */
  #periodNs() {
    return Math.max(this.#period.end - this.#period.start, 1);
  }

  /** Returns the times at the left and right edges of the chart. */
  #visibleTimes() {
    return {
      from: this.#period.start + this.#view.from * this.#periodNs(),
      to: this.#period.start + this.#view.to * this.#periodNs(),
    };
  }

  /**
   * Returns the period that lies within some pixels of a position.
   * @param {number} x
   * @param {number} pixels
   */
  #timesNear(x, pixels) {
    const { from, to } = this.#visibleTimes();
    const pixelNs = (to - from) / this.#canvas.clientWidth;
    return { from: from + (x - pixels) * pixelNs, to: from + (x + pixels) * pixelNs };
  }

  /**
   * Calls `visit` for each instant between two times whose track is shown.
   * @param {number} from
   * @param {number} to
   * @param {(name: string, time: number, trackTop: number) => void} visit
   */
  #eachShownInstant(from, to, visit) {
    for (const batch of this.#timeline.batchesBetween(from, to)) {
      eachInstant(batch, (track, name, time) => {
        const top = this.#trackTops.get(track);
        if (top && time >= from && time <= to) visit(name, time, top);
      });
    }
  }

  /**
   * Returns a tooltip's lines if an instant's marker is at a position. Markers are just above their track.
   * @param {number} x
   * @param {number} y
   */
  #describeInstantAt(x, y) {
    const { from, to } = this.#timesNear(x, 4);
    /** @type {string[] | undefined} */
    let lines;
    this.#eachShownInstant(from, to, (name, time, top) => {
      const isOnMarker = y < top && y > top - 10;
      if (isOnMarker) lines = [name, `an instant at ${quantity(time - this.#period.start, "ns")}`];
    });
    return lines;
  }

  /**
   * Returns a tooltip's lines if a zone is at a position.
   * @param {number} x
   * @param {number} y
   */
  #describeZoneAt(x, y) {
    const { from, to } = this.#timesNear(x, 1);
    /** @type {string[] | undefined} */
    let lines;
    this.#timeline.eachZone(from, to, ({ zones, names, args, suspended }, at) => {
      const top = this.#rowTop(zones, at);
      if (top === undefined || y < top || y >= top + FLAME.rowHeight) return;
      const duration = zones[at + DURATION];
      const share = percent(duration / this.#periodNs());
      const suspendedNs = suspended.get(at / ZONE_FIELDS);
      const suspension = suspendedNs ? `, suspended ${quantity(suspendedNs, "ns")}` : "";
      lines = [
        names[zones[at + NAME]],
        `${quantity(duration, "ns")} (${share}), self ${quantity(zones[at + SELF], "ns")}${suspension}`,
        `starts at ${quantity(zones[at + START] - this.#period.start, "ns")}`,
        ...describeArguments(args.get(at / ZONE_FIELDS) ?? {}),
      ];
    });
    return lines;
  }

  /**
   * Returns the y of the row that a zone is in, or nothing if its track is not shown.
   * @param {Float64Array} zones
   * @param {number} at
   */
  #rowTop(zones, at) {
    const trackTop = this.#trackTops.get(zones[at + TRACK]);
    if (trackTop === undefined) return undefined;
    return trackTop + (Math.abs(zones[at + LEVEL]) - 1) * FLAME.rowHeight;
  }

  /** Returns the number of rows that each track needs for its zones in the period or in view. */
  #rowCounts() {
    const visible = this.#visibleTimes();
    const from = Math.min(visible.from, this.#period.start);
    const to = Math.max(visible.to, this.#period.end);
    /** @type {Map<number, number>} */
    const rowCounts = new Map();
    this.#timeline.eachZone(from, to, ({ zones }, at) => {
      const track = zones[at + TRACK];
      const level = Math.abs(zones[at + LEVEL]);
      if (level > (rowCounts.get(track) ?? 0)) rowCounts.set(track, level);
    });
    return rowCounts;
  }

  /**
   * Compares the ids of two tracks, so that each thread is followed by its coroutines.
   * @param {number} a
   * @param {number} b
   */
  #compareTracks(a, b) {
    const threadOfA = this.#timeline.tracks.get(a)?.thread ?? a;
    const threadOfB = this.#timeline.tracks.get(b)?.thread ?? b;
    if (threadOfA !== threadOfB) return threadOfA - threadOfB;
    if (a === threadOfA) return -1;
    if (b === threadOfB) return 1;
    return a - b;
  }

  /** Places the tracks one below the other. Returns their tops, the height, and how many did not fit. */
  #layOut() {
    const tracks = [...this.#rowCounts()].sort(([a], [b]) => this.#compareTracks(a, b));
    /** @type {Map<number, number>} */
    const trackTops = new Map();
    let y = FLAME.rulerHeight;
    for (const [id, rows] of tracks) {
      if (y > FLAME.lastTrackTop) break;
      trackTops.set(id, y + FLAME.headingHeight);
      y += FLAME.headingHeight + rows * FLAME.rowHeight + FLAME.trackGap;
    }
    const height = clamp(y, FLAME.minHeight, FLAME.maxHeight);
    return { trackTops, height, hiddenTracks: tracks.length - trackTops.size };
  }

  /**
   * @param {Period} period
   * @param {(name: string) => boolean} matches Zones and instants whose names do not match are dimmed.
   */
  draw(period, matches) {
    this.#period = period;
    const { trackTops, height, hiddenTracks } = this.#layOut();
    this.#trackTops = trackTops;
    const { pen, width } = prepare(this.#canvas, height);
    const { from, to } = this.#visibleTimes();
    /** @param {number} time */
    const xOf = (time) => ((time - from) / (to - from)) * width;

    // Shade what lies before and after the period.
    pen.fillStyle = colour("page");
    pen.fillRect(0, 0, xOf(period.start), height);
    pen.fillRect(xOf(period.end), 0, Math.max(width - xOf(period.end), 0), height);

    this.#drawRuler(pen, width, height, xOf);
    for (const [id, top] of trackTops) write(pen, this.#timeline.tracks.get(id)?.name ?? "", 4, top - 9);
    if (hiddenTracks > 0) {
      write(pen, `${hiddenTracks} more tracks do not fit`, width, FLAME.rulerHeight + 11, "warn", "right");
    }
    this.#drawZones(pen, width, xOf, matches);
    this.#eachShownInstant(from, to, (name, time, top) => {
      pen.fillStyle = colour(matches(name) ? "text" : "line");
      const downwardTriangle = new Path2D(`M${xOf(time)} ${top - 1} l4 -7 h-8 z`);
      pen.fill(downwardTriangle);
    });
  }

  /**
   * Draws vertical lines, labelled with the time since the start of the period.
   * @param {CanvasRenderingContext2D} pen
   * @param {number} width
   * @param {number} height
   * @param {(time: number) => number} xOf
   */
  #drawRuler(pen, width, height, xOf) {
    const { from, to } = this.#visibleTimes();
    const start = this.#period.start;
    const marks = ticks(from - start, to - start, width / FLAME.tickSpacing);
    for (const [i, label] of labels(marks, "ns").entries()) {
      const x = Math.round(xOf(start + marks[i]));
      const labelFits = x + 4 + pen.measureText(label).width < width;
      if (labelFits) write(pen, label, x + 4, 8);
      pen.fillStyle = colour("line");
      pen.fillRect(x, 0, 1, height);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} width
   * @param {(time: number) => number} xOf
   * @param {(name: string) => boolean} matches
   */
  #drawZones(pen, width, xOf, matches) {
    const { from, to } = this.#visibleTimes();
    // Of many tiny zones in one pixel only the first is drawn, so each row remembers its last pixel.
    /** @type {Map<number, number>} */
    const lastPixelByRow = new Map();
    this.#timeline.eachZone(from, to, ({ zones, names }, at) => {
      const y = this.#rowTop(zones, at);
      if (y === undefined) return;
      const x = Math.max(xOf(zones[at + START]), 0);
      const zoneWidth = Math.min(xOf(zones[at + START] + zones[at + DURATION]), width) - x;
      if (zoneWidth < 1 && lastPixelByRow.get(y) === Math.floor(x)) return;
      lastPixelByRow.set(y, Math.floor(x));

      const name = names[zones[at + NAME]];
      const gap = zoneWidth > 3 ? 1 : 0;
      pen.globalAlpha = matches(name) ? 1 : 0.22;
      pen.fillStyle = zoneColour(name);
      pen.fillRect(x, y, Math.max(zoneWidth - gap, 1), FLAME.rowHeight - 1);
      if (zoneWidth > FLAME.minLabelledWidth) {
        const room = zoneWidth - 8;
        const withDuration = `${name}  ${quantity(zones[at + DURATION], "ns")}`;
        const label = pen.measureText(withDuration).width < room ? withDuration : fitted(pen, name, room);
        write(pen, label, x + 4, y + FLAME.rowHeight / 2, "text");
      }
    });
    pen.globalAlpha = 1;
  }
}
