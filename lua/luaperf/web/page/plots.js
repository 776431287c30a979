// Variables over the whole recording, with the chosen frame marked.
import { reading } from "./flame.js";
import { byId, colour, fitted, prepare, quantity, tooltip, write } from "./kit.js";
import { bisect } from "./timeline.js";

/** @typedef {import("./timeline.js").Point} Point */

const PLOT = { height: 58, heading: 18, most: 32 };

/**
 * @param {Point[]} points
 * @param {number} time
 * @returns {Point | undefined}
 */
function pointAt(points, time) {
  return points[bisect(points, (point) => point.time <= time) - 1];
}

export class Plots {
  /** @type {[string, Point[]][]} */
  #shown = [];
  #extent = { start: 0, end: 1 };

  /** @param {(time: number) => void} choose */
  constructor(choose) {
    const canvas = byId("plots");
    /** @param {number} x */
    const timeAt = (x) =>
      this.#extent.start + (x / canvas.clientWidth) * (this.#extent.end - this.#extent.start);
    canvas.onclick = (event) => choose(timeAt(event.offsetX));
    tooltip(canvas, (x, y) => {
      const [name, points] = this.#shown[Math.floor(y / PLOT.height)] ?? ["", []];
      const point = pointAt(points, timeAt(x));
      return point && [name, `${reading(name, point.value)} at ${quantity(point.time, "ns")}`];
    });
  }

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {{ start: number, end: number }} period
   * @param {(name: string) => boolean} matches These come first.
   */
  draw(timeline, period, matches) {
    const all = [...timeline.series].sort(([a], [b]) => +matches(b) - +matches(a));
    const more = all.length - PLOT.most;
    const { start, end } = (this.#extent = timeline.extent());
    this.#shown = all.slice(0, PLOT.most);
    const { pen, width } = prepare(byId("plots"), this.#shown.length * PLOT.height + (more > 0 ? 20 : 0));
    /** @param {number} time */
    const xOf = (time) => ((time - start) / (end - start || 1)) * width;
    if (more > 0) write(pen, `and ${more} more; search for them`, 0, PLOT.most * PLOT.height + 10);
    this.#shown.forEach(([name, points], i) => {
      const [top, height] = [i * PLOT.height + PLOT.heading, PLOT.height - PLOT.heading - 6];
      const low = points.reduce((least, point) => Math.min(least, point.value), Infinity);
      const high = points.reduce((most, point) => Math.max(most, point.value), low);
      const now = pointAt(points, period.end);
      write(
        pen,
        fitted(pen, name, width / 2) + (now ? `  ${reading(name, now.value)}` : ""),
        0,
        top - 9,
        "text",
      );
      const range = high > low ? `${reading(name, low)} to ${reading(name, high)}` : "constant";
      write(pen, range, width, top - 9, "dim", "right");
      pen.fillStyle = colour("page");
      pen.fillRect(0, top, width, height);
      pen.globalAlpha = 0.2;
      pen.fillStyle = colour("text");
      pen.fillRect(xOf(period.start), top, Math.max(xOf(period.end) - xOf(period.start), 2), height);
      pen.globalAlpha = 1;
      // A column of pixels spans its points, and the value that held when it began.
      pen.fillStyle = colour("accent");
      /** @param {number} value */
      const yOf = (value) => top + (height - 1.5) * (high > low ? (high - value) / (high - low) : 0.5);
      for (let x = Math.floor(xOf(points[0].time)), at = 0; x < width; x++) {
        let least = points[Math.max(at - 1, 0)].value;
        let most = least;
        for (; at < points.length && xOf(points[at].time) <= x + 1; at++) {
          least = Math.min(least, points[at].value);
          most = Math.max(most, points[at].value);
        }
        pen.fillRect(x, yOf(most), 1, yOf(least) - yOf(most) + 1.5);
      }
    });
  }
}
