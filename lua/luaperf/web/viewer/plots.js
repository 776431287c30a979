// Plots each variable over the whole trace, and marks where the chosen frame is.
import { byId, colour, fitted, prepare, quantity, tooltip, write } from "../common/kit.js";
import { formatValue } from "./appearance.js";
import { lowerBound } from "./timeline.js";

/** @typedef {import("./timeline.js").Period} Period */
/** @typedef {import("./timeline.js").Point} Point */
/** @typedef {{ name: string, points: Point[] }} Variable */

/** These sizes are in CSS pixels. `height` is that of a heading, its graph and the gap below them. */
const PLOT = { height: 58, headingHeight: 18, graphHeight: 34, lineWidth: 1.5, noteHeight: 20 };

const MAX_PLOTS = 32;

/**
 * Returns the point whose value holds at a given time. There is none before the first point.
 * @param {Point[]} points
 * @param {number} time
 * @returns {Point | undefined}
 */
function pointAt(points, time) {
  return points[lowerBound(points, (point) => point.time <= time) - 1];
}

/**
 * Returns the lowest and the highest value.
 * @param {Point[]} points
 */
function rangeOfValues(points) {
  let low = Infinity;
  let high = -Infinity;
  for (const { value } of points) {
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return { low, high };
}

export class Plots {
  /** @type {Variable[]} */
  #shown = [];
  /** @type {Period} */
  #extent = { start: 0, end: 1 };
  #width = 1;
  #canvas = byId("plots");

  /** @param {(time: number) => void} choose It is called with the time that the user clicks on. */
  constructor(choose) {
    this.#canvas.onclick = (event) => choose(this.#timeAt(event.offsetX));
    tooltip(this.#canvas, (x, y) => {
      const variable = this.#shown[Math.floor(y / PLOT.height)];
      if (!variable) return undefined;
      const point = pointAt(variable.points, this.#timeAt(x));
      if (!point) return undefined;
      return [variable.name, `${formatValue(variable.name, point.value)} at ${quantity(point.time, "ns")}`];
    });
  }

  /** @param {number} x */
  #timeAt(x) {
    const { start, end } = this.#extent;
    return start + (x / this.#width) * (end - start);
  }

  /** @param {number} time */
  #xOf(time) {
    const { start, end } = this.#extent;
    return ((time - start) / (end - start || 1)) * this.#width;
  }

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {Period} period The period to mark.
   * @param {(name: string) => boolean} matches The variables whose names match come first.
   */
  draw(timeline, period, matches) {
    const variables = Array.from(timeline.variables, ([name, points]) => ({ name, points }));
    variables.sort((a, b) => Number(matches(b.name)) - Number(matches(a.name)));
    this.#shown = variables.slice(0, MAX_PLOTS);
    this.#extent = timeline.extent();

    const hidden = variables.length - this.#shown.length;
    const plotsHeight = this.#shown.length * PLOT.height;
    const { pen, width } = prepare(this.#canvas, hidden > 0 ? plotsHeight + PLOT.noteHeight : plotsHeight);
    this.#width = width;
    for (const [i, variable] of this.#shown.entries()) {
      this.#drawPlot(pen, variable, period, i * PLOT.height + PLOT.headingHeight);
    }
    if (hidden > 0) write(pen, `and ${hidden} more; search for them`, 0, plotsHeight + PLOT.noteHeight / 2);
  }

  /**
   * Draws a variable's graph, under a heading with its value at the end of the period and its range.
   * @param {CanvasRenderingContext2D} pen
   * @param {Variable} variable
   * @param {Period} period
   * @param {number} top The y of the top of the graph.
   */
  #drawPlot(pen, { name, points }, period, top) {
    const { low, high } = rangeOfValues(points);
    const current = pointAt(points, period.end);
    let title = fitted(pen, name, this.#width / 2);
    if (current) title += `  ${formatValue(name, current.value)}`;
    const range = high > low ? `${formatValue(name, low)} to ${formatValue(name, high)}` : "constant";
    write(pen, title, 0, top - 9, "text");
    write(pen, range, this.#width, top - 9, "dim", "right");

    pen.fillStyle = colour("page");
    pen.fillRect(0, top, this.#width, PLOT.graphHeight);

    const periodX = this.#xOf(period.start);
    const periodWidth = Math.max(this.#xOf(period.end) - periodX, 2);
    pen.globalAlpha = 0.2;
    pen.fillStyle = colour("text");
    pen.fillRect(periodX, top, periodWidth, PLOT.graphHeight);
    pen.globalAlpha = 1;

    this.#drawLine(pen, points, (value) => {
      const shareFromTop = high > low ? (high - value) / (high - low) : 0.5;
      return top + (PLOT.graphHeight - PLOT.lineWidth) * shareFromTop;
    });
  }

  /**
   * Draws a variable's values one column of pixels at a time, so that no spike is lost among many points.
   * A column spans the values of its points, and the value that held when it began.
   * @param {CanvasRenderingContext2D} pen
   * @param {Point[]} points
   * @param {(value: number) => number} yOf
   */
  #drawLine(pen, points, yOf) {
    pen.fillStyle = colour("accent");
    let next = 0;
    for (let x = Math.floor(this.#xOf(points[0].time)); x < this.#width; x++) {
      let lowest = points[Math.max(next - 1, 0)].value;
      let highest = lowest;
      while (next < points.length && this.#xOf(points[next].time) <= x + 1) {
        lowest = Math.min(lowest, points[next].value);
        highest = Math.max(highest, points[next].value);
        next++;
      }
      pen.fillRect(x, yOf(highest), 1, yOf(lowest) - yOf(highest) + PLOT.lineWidth);
    }
  }
}
