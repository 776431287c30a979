// Draws the boxes of the flame chart, each of which is a zone or an async span.
import { colour, fitted, quantity, write } from "../common/kit.js";
import { LANES } from "./lanes.js";

/**
 * @typedef {object} Sheet What one drawing of the chart works with.
 * @property {CanvasRenderingContext2D} pen
 * @property {number} width
 * @property {import("./lanes.js").Lanes} lanes
 * @property {(time: number) => number} xOf
 * @property {Map<number, number>} lastPixels This has the last pixel that was drawn in each row, by its y.
 * @property {Map<number, Float32Array>} veils This has the suspended share of each pixel of a row, by its y.
 * @property {{ text: string, x: number, y: number, alpha: number }[]} captions They are written last.
 */

/** @typedef {{ x: number, y: number, width: number }} Box */

/** This is the opacity of the veil over the part of a zone in which it was suspended. */
const VEIL_OPACITY = 0.62;

/** A box gets a caption from this width, in CSS pixels. */
const MIN_CAPTIONED_WIDTH = 26;

/**
 * Returns the part of a box that is in view, if any. Of many tiny boxes in one pixel, only the first has one.
 * @param {Sheet} sheet
 * @param {number} start
 * @param {number} end
 * @param {number} y
 * @returns {Box | undefined}
 */
export function placeBox(sheet, start, end, y) {
  const x = Math.max(sheet.xOf(start), 0);
  const width = Math.min(sheet.xOf(end), sheet.width) - x;
  if (width < 0 || (width < 1 && sheet.lastPixels.get(y) === Math.floor(x))) return undefined;
  sheet.lastPixels.set(y, Math.floor(x));
  return { x, y, width };
}

/**
 * Fills a box with the pen's opacity, and adds its caption to the sheet's.
 * @param {Sheet} sheet
 * @param {Box} box
 * @param {string} cssColour
 * @param {string} name
 * @param {number} duration
 */
export function drawBox({ pen, captions }, { x, y, width }, cssColour, name, duration) {
  const gap = width > 3 ? 1 : 0;
  pen.fillStyle = cssColour;
  pen.fillRect(x, y, Math.max(width - gap, 1), LANES.rowHeight - 1);
  if (width <= MIN_CAPTIONED_WIDTH) return;
  const room = width - 8;
  const withDuration = `${name}  ${quantity(duration, "ns")}`;
  const text = pen.measureText(withDuration).width < room ? withDuration : fitted(pen, name, room);
  captions.push({ text, x: x + 4, y: y + LANES.rowHeight / 2, alpha: pen.globalAlpha });
}

/**
 * Notes that a row's zone was suspended between two times. Many tiny suspensions in one pixel add up.
 * @param {Sheet} sheet
 * @param {number} start
 * @param {number} end
 * @param {number} y
 */
export function addVeil({ veils, xOf, width }, start, end, y) {
  let shares = veils.get(y);
  if (!shares) {
    shares = new Float32Array(width);
    veils.set(y, shares);
  }
  const left = Math.max(xOf(start), 0);
  const right = Math.min(xOf(end), width);
  for (let x = Math.floor(left); x < right; x++) {
    shares[x] += Math.min(x + 1, right) - Math.max(x, left);
  }
}

/**
 * Fades the zones where they were suspended, and then writes the captions over them.
 * @param {Sheet} sheet
 */
export function finishBoxes({ pen, veils, captions }) {
  pen.fillStyle = colour("card");
  for (const [y, shares] of veils) {
    // A run of pixels with the same share is filled at once.
    let first = 0;
    for (let x = 1; x <= shares.length; x++) {
      if (shares[x] === shares[first]) continue;
      pen.globalAlpha = VEIL_OPACITY * Math.min(shares[first], 1);
      if (shares[first] > 0) pen.fillRect(first, y, x - first, LANES.rowHeight - 1);
      first = x;
    }
  }
  for (const { text, x, y, alpha } of captions) {
    pen.globalAlpha = alpha;
    write(pen, text, x, y, "text");
  }
  pen.globalAlpha = 1;
}
