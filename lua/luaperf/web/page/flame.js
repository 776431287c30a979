// The flame chart: a band for each thread or coroutine, with zoom, pan and details under the pointer.
import {
  byId,
  colour,
  fitted,
  grouped,
  labels,
  percent,
  prepare,
  quantity,
  ticks,
  tooltip,
  write,
} from "./kit.js";
import { DURATION, LEVEL, NAME, SELF, START, STRIDE, TRACK } from "./timeline.js";

/** @typedef {{ start: number, end: number }} Period */

const FLAME = { ruler: 20, heading: 20, row: 20, tallest: 8000, zoomStep: 1.25 };

/** @type {Record<string, string>} */
const UNITS = { "task-clock": "ns", "system-time": "ns", "lua.bytes": "bytes", "lua.freed": "bytes" };

/**
 * @param {string} name Of a counter or a variable.
 * @param {number} value
 */
export function reading(name, value) {
  return Object.hasOwn(UNITS, name) ? quantity(value, UNITS[name]) : grouped(value);
}

/** @type {Map<string, number>} */
const hues = new Map();

/**
 * Each new name's hue is far from the last few. No reds, which mean "over the budget".
 * @param {string} name
 */
export function zoneColour(name) {
  if (!hues.has(name) && hues.size < 10000) hues.set(name, 30 + ((185 + hues.size * 103.1) % 270));
  return `oklch(${colour("fill-lightness")} 0.095 ${(hues.get(name) ?? 30 + ((name.length * 103) % 270)) + 35})`;
}

export class Flame {
  /** What is in view, in lengths of the period: it stays as it is from frame to frame. */
  #view = { from: 0, to: 1 };
  /** @type {Period} */
  #period = { start: 0, end: 1 };
  /** @type {Map<number, number>} The y of each track's first row. */
  #tops = new Map();
  #canvas = byId("flame");
  #timeline;
  #redraw;

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {() => void} redraw
   */
  constructor(timeline, redraw) {
    const canvas = this.#canvas;
    this.#timeline = timeline;
    this.#redraw = redraw;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => event.buttons && this.pan(-event.movementX / canvas.clientWidth);
    canvas.ondblclick = () => this.fit();
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / canvas.clientWidth);
      else this.zoom(Math.max(Math.min(-event.deltaY / 100, 1), -1), event.offsetX / canvas.clientWidth);
    };
    tooltip(canvas, (x, y) => this.#describe(x, y));
  }

  /** @param {number} widths */
  pan(widths) {
    const shift = (this.#view.to - this.#view.from) * widths;
    this.#view = { from: this.#view.from + shift, to: this.#view.to + shift };
    this.#redraw();
  }

  /**
   * @param {number} steps
   * @param {number} [around] The share of the width that stays where it is.
   */
  zoom(steps, around = 0.5) {
    const { from, to } = this.#view;
    const narrowest = 50 / Math.max(this.#period.end - this.#period.start, 50);
    const span = Math.min(Math.max((to - from) / FLAME.zoomStep ** steps, narrowest), FLAME.zoomStep ** 8);
    const fixed = from + (to - from) * around;
    this.#view = { from: fixed - span * around, to: fixed + span * (1 - around) };
    this.#redraw();
  }

  fit() {
    this.#view = { from: 0, to: 1 };
    this.#redraw();
  }

  #range() {
    const { start, end } = this.#period;
    return [this.#view.from, this.#view.to].map((share) => start + share * Math.max(end - start, 1));
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {(name: string, time: number, y: number) => void} visit
   */
  #eachInstant(from, to, visit) {
    for (const { instants, names } of this.#timeline.overlapping(from, to)) {
      for (let at = 0; at < instants.length; at += 3) {
        const [top, time] = [this.#tops.get(instants[at]), instants[at + 2]];
        if (top && time >= from && time <= to) visit(names[instants[at + 1]], time, top);
      }
    }
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  #describe(x, y) {
    const [from, to] = this.#range();
    const pixel = (to - from) / this.#canvas.clientWidth;
    const time = from + x * pixel;
    /** @type {string[] | undefined} */
    let lines;
    this.#eachInstant(time - 4 * pixel, time + 4 * pixel, (name, at, top) => {
      if (y < top && y > top - 10) lines = [name, `an instant at ${quantity(at - this.#period.start, "ns")}`];
    });
    this.#timeline.eachZone(time - pixel, time + pixel, ({ zones, names, args }, at) => {
      const row = Math.floor((y - (this.#tops.get(zones[at + TRACK]) ?? Infinity)) / FLAME.row);
      if (row !== Math.abs(zones[at + LEVEL]) - 1) return;
      const share = percent(zones[at + DURATION] / Math.max(this.#period.end - this.#period.start, 1));
      lines = [
        names[zones[at + NAME]],
        `${quantity(zones[at + DURATION], "ns")} (${share}), self ${quantity(zones[at + SELF], "ns")}`,
        `starts at ${quantity(zones[at + START] - this.#period.start, "ns")}`,
        ...Object.entries(args.get(at / STRIDE) ?? {})
          .slice(0, 24)
          .map(
            ([key, value]) =>
              `${key}: ${typeof value === "number" ? reading(key, value) : JSON.stringify(value).slice(0, 300)}`,
          ),
      ];
    });
    return lines;
  }

  /** Gives a band to each track that has zones in the period or in view. Returns the height. */
  #layOut() {
    const [from, to] = this.#range();
    /** @type {Map<number, number>} */
    const depths = new Map();
    this.#timeline.eachZone(
      Math.min(from, this.#period.start),
      Math.max(to, this.#period.end),
      ({ zones }, at) => {
        const level = Math.abs(zones[at + LEVEL]);
        if (level > (depths.get(zones[at + TRACK]) ?? 0)) depths.set(zones[at + TRACK], level);
      },
    );
    /** @param {number} id */
    const threadOf = (id) => this.#timeline.tracks.get(id)?.thread ?? id;
    /** @param {number} id */
    const rank = (id) => (threadOf(id) === id ? -1 : id);
    let y = FLAME.ruler;
    this.#tops.clear();
    for (const id of [...depths.keys()].sort((a, b) => threadOf(a) - threadOf(b) || rank(a) - rank(b))) {
      if (y > FLAME.tallest) break;
      this.#tops.set(id, y + FLAME.heading);
      y += FLAME.heading + (depths.get(id) ?? 0) * FLAME.row + 4;
    }
    return { height: Math.min(Math.max(y, 100), FLAME.tallest * 1.5), hidden: depths.size - this.#tops.size };
  }

  /**
   * @param {Period} period
   * @param {(name: string) => boolean} matches The others are dimmed.
   */
  draw(period, matches) {
    this.#period = period;
    const { height, hidden } = this.#layOut();
    const { pen, width } = prepare(this.#canvas, height);
    const [from, to] = this.#range();
    /** @param {number} time */
    const xOf = (time) => ((time - from) / (to - from)) * width;
    pen.fillStyle = colour("page");
    pen.fillRect(0, 0, xOf(period.start), height);
    pen.fillRect(xOf(period.end), 0, Math.max(width - xOf(period.end), 0), height);
    const marks = ticks(from - period.start, to - period.start, width / 110);
    labels(marks, "ns").forEach((label, i) => {
      const x = Math.round(xOf(period.start + marks[i]));
      if (x + 4 + pen.measureText(label).width < width) write(pen, label, x + 4, 8);
      pen.fillStyle = colour("line");
      pen.fillRect(x, 0, 1, height);
    });
    for (const [id, top] of this.#tops) write(pen, this.#timeline.tracks.get(id)?.name ?? "", 4, top - 9);
    if (hidden) write(pen, `${hidden} more tracks do not fit`, width, FLAME.ruler + 11, "warn", "right");
    this.#drawZones(pen, width, xOf, matches);
    this.#eachInstant(from, to, (name, time, top) => {
      pen.fillStyle = colour(matches(name) ? "text" : "line");
      pen.fill(new Path2D(`M${xOf(time)} ${top - 1} l4 -7 h-8 z`));
    });
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} width
   * @param {(time: number) => number} xOf
   * @param {(name: string) => boolean} matches
   */
  #drawZones(pen, width, xOf, matches) {
    const [from, to] = this.#range();
    /** @type {Map<number, number>} By row: of many zones in one pixel, one is drawn. */
    const lastPixels = new Map();
    this.#timeline.eachZone(from, to, ({ zones, names }, at) => {
      const top = this.#tops.get(zones[at + TRACK]);
      if (!top) return;
      const y = top + (Math.abs(zones[at + LEVEL]) - 1) * FLAME.row;
      const x = Math.max(xOf(zones[at + START]), 0);
      const span = Math.min(xOf(zones[at + START] + zones[at + DURATION]), width) - x;
      if (span < 1 && lastPixels.get(y) === Math.floor(x)) return;
      lastPixels.set(y, Math.floor(x));
      const name = names[zones[at + NAME]];
      pen.globalAlpha = matches(name) ? 1 : 0.22;
      pen.fillStyle = zoneColour(name);
      pen.fillRect(x, y, Math.max(span - (span > 3 ? 1 : 0), 1), FLAME.row - 1);
      if (span > 26) {
        const full = `${name}  ${quantity(zones[at + DURATION], "ns")}`;
        const label = pen.measureText(full).width < span - 8 ? full : fitted(pen, name, span - 8);
        write(pen, label, x + 4, y + FLAME.row / 2, "text");
      }
    });
    pen.globalAlpha = 1;
  }
}
