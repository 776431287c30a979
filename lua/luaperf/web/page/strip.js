// The strip of frame times. Its scale is the square root, so that one hitch does not flatten the rest.
import { byId, colour, labels, prepare, quantity, ticks, tooltip, write } from "./kit.js";

/** @typedef {import("./timeline.js").Frame} Frame */

const STRIP = { height: 104, left: 52, top: 8, widestBar: 14 };

export class Strip {
  /** @type {Frame[]} The longest of the frames in each bar. */
  #bars = [];
  #barWidth = 1;

  /** @param {(frame: Frame) => void} choose */
  constructor(choose) {
    /** @type {(x: number) => Frame | undefined} */
    const frameAt = (x) => this.#bars[Math.floor((x - STRIP.left) / this.#barWidth)];
    byId("strip").onpointerdown = byId("strip").onpointermove = (event) => {
      const frame = event.buttons === 1 && frameAt(event.offsetX);
      if (frame) choose(frame);
    };
    tooltip(byId("strip"), (x) => {
      const frame = frameAt(x);
      return frame && [`Frame ${frame.number}`, quantity(frame.duration, "ns")];
    });
  }

  /**
   * @param {Frame[]} frames
   * @param {Frame | undefined} chosen
   * @param {number} budget
   */
  draw(frames, chosen, budget) {
    const { pen, width } = prepare(byId("strip"), STRIP.height);
    const room = Math.max(width - STRIP.left, 2);
    const perBar = Math.ceil(frames.length / (room / 2));
    this.#bars = [];
    frames.forEach((frame, i) => {
      const bar = Math.floor(i / perBar);
      if (!this.#bars[bar] || frame.duration > this.#bars[bar].duration) this.#bars[bar] = frame;
    });
    const step = (this.#barWidth = Math.min(room / this.#bars.length, STRIP.widestBar));
    const most = this.#bars.reduce((high, frame) => Math.max(high, frame.duration), budget * 1.2 || 1);
    const floor = STRIP.height - 7;
    /** @param {number} ns */
    const yOf = (ns) => floor - Math.sqrt(ns / most) * (floor - STRIP.top);
    const marks = [most / 12, most / 2.5, most].map((near) => ticks(0, near, 4).at(-1) ?? 0);
    labels(marks, "ns").forEach((label, i) => {
      write(pen, label, STRIP.left - 6, yOf(marks[i]), "dim", "right");
      pen.fillStyle = colour("line");
      pen.fillRect(STRIP.left, Math.round(yOf(marks[i])), room, 1);
    });
    const chosenBar = chosen ? Math.floor(frames.indexOf(chosen) / perBar) : -1;
    this.#bars.forEach((frame, i) => {
      const [x, height] = [STRIP.left + i * step, Math.max(floor - yOf(frame.duration), 1)];
      pen.fillStyle = colour(budget && frame.duration > budget ? "bad" : "accent");
      pen.fillRect(x, floor - height, step - (step > 3 ? 1 : 0), height);
      if (i !== chosenBar) return;
      pen.fillStyle = colour("text");
      pen.fill(new Path2D(`M${x + step / 2} ${floor + 1} l5 6 h-10 z`));
    });
    if (!budget) return;
    pen.strokeStyle = colour("bad");
    pen.setLineDash([5, 4]);
    pen.stroke(new Path2D(`M${STRIP.left} ${Math.round(yOf(budget)) + 0.5} H${width}`));
  }
}
