// Draws the frame times as a strip of bars.
// A bar's height is the square root of its time, so that one very slow frame does not flatten the rest.
import { byId, colour, drawLevels, prepare, quantity, ticks, tooltip } from "../common/kit.js";
import { frameTitle } from "./captions.js";

/** @typedef {import("./frames.js").Frame} Frame */

/** These sizes and positions are in CSS pixels. The bars stand on `baseline`, to the right of `left`. */
const STRIP = { height: 104, left: 52, top: 8, baseline: 97, minBarWidth: 2, maxBarWidth: 14 };

/**
 * Divides the frames into groups of a given size, and returns the longest frame of each group.
 * @param {Frame[]} frames
 * @param {number} groupSize
 */
function longestOfGroups(frames, groupSize) {
  /** @type {Frame[]} */
  const longest = [];
  frames.forEach((frame, i) => {
    const group = Math.floor(i / groupSize);
    if (!longest[group] || frame.duration > longest[group].duration) longest[group] = frame;
  });
  return longest;
}

export class Strip {
  /** @type {Frame[]} When a bar stands for several frames, this has the longest of them. */
  #bars = [];
  #name = "frame";
  #barWidth = 1;
  /** This is the time at the top of the scale. */
  #topNs = 1;
  #canvas = byId("strip");

  /** @param {(frame: Frame) => void} choose It gets the frame that the user clicks or drags over. */
  constructor(choose) {
    /** @param {PointerEvent} event */
    const chooseUnderPointer = (event) => {
      const isLeftButton = event.buttons === 1;
      const frame = this.#frameAt(event.offsetX);
      if (isLeftButton && frame) choose(frame);
    };
    this.#canvas.onpointerdown = chooseUnderPointer;
    this.#canvas.onpointermove = chooseUnderPointer;
    tooltip(this.#canvas, (x) => {
      const frame = this.#frameAt(x);
      if (!frame) return undefined;
      return [frameTitle(this.#name, frame), quantity(frame.duration, "ns")];
    });
  }

  /**
   * @param {number} x
   * @returns {Frame | undefined}
   */
  #frameAt(x) {
    return this.#bars[Math.floor((x - STRIP.left) / this.#barWidth)];
  }

  /** @param {number} ns */
  #yOf(ns) {
    return STRIP.baseline - Math.sqrt(ns / this.#topNs) * (STRIP.baseline - STRIP.top);
  }

  /**
   * @param {import("./frames.js").Frames} all There must be at least one.
   * @param {Frame | undefined} chosen
   * @param {number} budgetNs A budget of 0 means that there is none.
   */
  draw(all, chosen, budgetNs) {
    const frames = all.list;
    this.#name = all.about.frame;
    const { pen, width } = prepare(this.#canvas, STRIP.height);
    const room = Math.max(width - STRIP.left, STRIP.minBarWidth);
    const framesPerBar = Math.ceil(frames.length / (room / STRIP.minBarWidth));
    this.#bars = longestOfGroups(frames, framesPerBar);
    this.#barWidth = Math.min(room / this.#bars.length, STRIP.maxBarWidth);
    // The scale reaches a little above the budget, so that its line is always in view.
    this.#topNs = Math.max(budgetNs * 1.2 || 1, ...this.#bars.map((frame) => frame.duration));

    // These three lines are at round times, which are about evenly spaced on this scale.
    const roughLevels = [this.#topNs / 12, this.#topNs / 2.5, this.#topNs];
    const levels = roughLevels.map((ns) => ticks(0, ns, 4).at(-1) ?? 0);
    drawLevels({ pen, width, yOf: (ns) => this.#yOf(ns) }, levels, "ns", STRIP.left);
    this.#drawBars(pen, budgetNs);
    const chosenIndex = chosen ? frames.indexOf(chosen) : -1;
    if (chosenIndex >= 0) this.#drawMarker(pen, Math.floor(chosenIndex / framesPerBar));
    if (budgetNs > 0) {
      const y = Math.round(this.#yOf(budgetNs)) + 0.5;
      pen.strokeStyle = colour("bad");
      pen.setLineDash([5, 4]);
      pen.stroke(new Path2D(`M${STRIP.left} ${y} H${width}`));
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} budgetNs
   */
  #drawBars(pen, budgetNs) {
    const gap = this.#barWidth > 3 ? 1 : 0;
    for (const [i, frame] of this.#bars.entries()) {
      const height = Math.max(STRIP.baseline - this.#yOf(frame.duration), 1);
      const isOverBudget = budgetNs > 0 && frame.duration > budgetNs;
      pen.fillStyle = colour(isOverBudget ? "bad" : "accent");
      pen.fillRect(STRIP.left + i * this.#barWidth, STRIP.baseline - height, this.#barWidth - gap, height);
    }
  }

  /**
   * Draws a small triangle under a bar.
   * @param {CanvasRenderingContext2D} pen
   * @param {number} bar The index of the bar.
   */
  #drawMarker(pen, bar) {
    const x = STRIP.left + (bar + 0.5) * this.#barWidth;
    pen.fillStyle = colour("text");
    pen.fill(new Path2D(`M${x} ${STRIP.baseline + 1} l5 6 h-10 z`));
  }
}
