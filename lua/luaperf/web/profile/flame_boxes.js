// Places and paints the boxes of a profile's flame graph. A box is one node of a call tree, with the root at
// the top.
import { lineageOf, ROOT_ID } from "./call_tree.js";
import { exceedsNoise } from "./costs.js";
import { colour, fitted, prepare, write } from "../common/kit.js";

/**
 * @typedef {object} FlameBox
 * @property {import("./call_tree.js").CallNode} node
 * @property {number} row
 * @property {number} x In CSS pixels, as is the width.
 * @property {number} width
 *
 * @typedef {object} FlameScene What the flame graph shows.
 * @property {import("./call_tree.js").CallTree} tree
 * @property {import("./call_tree.js").CallNode} zoomed The node that takes the whole width.
 * @property {number} side The side whose costs give the widths.
 * @property {Set<number>} [found] The ids of the routines that a search found, if there is a search.
 * @property {number} [selected] The id of the selected routine.
 */

export const BOX_HEIGHT = 19;

/** Narrower boxes are not drawn, and boxes narrower than the second width have no label. */
const LEAST_BOX_WIDTH = 0.7;
const LEAST_LABELLED_WIDTH = 26;

/** A canvas has a greatest height. Zooming brings the rows beyond these into view. */
const MAX_ROWS_ABOVE_ZOOM = 8;
const MAX_FLAME_ROWS = 300;

const FLAME_HUES = { lua: 62, c: 225, collector: 150, worse: 25, better: 250, found: 325 };

/** A change by this share of the whole profile gets the strongest colour. */
const STRONGEST_CHANGE = 0.3;

/**
 * Returns the boxes row by row, and from left to right. `isCut` says that there are more rows than fit.
 * @param {FlameScene} scene
 * @param {number} width
 */
export function placeBoxes({ tree, zoomed, side }, width) {
  const lineage = lineageOf(zoomed);
  const above = [lineage[0], ...lineage.slice(1).slice(-MAX_ROWS_ABOVE_ZOOM)];
  /** @type {FlameBox[]} */
  const boxes = above.map((node, row) => ({ node, row, x: 0, width }));
  const pixelsPerUnit = width / zoomed.values[side];
  // The loop also reaches the boxes that it adds.
  for (let i = boxes.length - 1; i < boxes.length; i++) {
    const parent = boxes[i];
    let x = parent.x;
    for (const node of tree.childrenOf(parent.node)) {
      const childWidth = node.values[side] * pixelsPerUnit;
      if (childWidth >= LEAST_BOX_WIDTH) {
        if (parent.row + 1 === MAX_FLAME_ROWS) return { boxes, isCut: true };
        boxes.push({ node, row: parent.row + 1, x, width: childWidth });
      }
      x += childWidth;
    }
  }
  return { boxes, isCut: false };
}

/**
 * Returns a colour on which text is legible in the current theme.
 * @param {keyof typeof FLAME_HUES} meaning
 * @param {number} [chroma] At 0 the colour is grey.
 * @param {number} [turn] Degrees to add to the hue.
 */
export function flameColour(meaning, chroma = 0.09, turn = 0) {
  return `oklch(${colour("fill-lightness")} ${chroma} ${FLAME_HUES[meaning] + turn})`;
}

/**
 * @param {import("./costs.js").Costs} costs
 * @param {number[]} values
 */
function colourOfChange(costs, [base, head]) {
  if (!exceedsNoise(costs, base, head)) return flameColour("lua", 0);
  const whole = Math.max(costs.profiles[0].total, costs.profiles[1].total);
  const strength = Math.min(Math.abs(head - base) / whole / STRONGEST_CHANGE, 1);
  return flameColour(head > base ? "worse" : "better", 0.04 + 0.1 * Math.sqrt(strength));
}

/**
 * @param {FlameScene} scene
 * @param {import("./call_tree.js").CallNode} node
 */
function colourOfNode({ tree: { costs }, found }, { id, values }) {
  if (found?.has(id)) return flameColour("found", 0.17);
  if (costs.isDifference) return colourOfChange(costs, values);
  if (id === ROOT_ID) return flameColour("lua", 0);
  const { kind } = costs.routines[id].latest;
  if (kind === "unknown" || kind === "truncated") return flameColour("lua", 0);
  // Each routine turns the hue a little, so that neighbours can be told apart.
  return flameColour(kind, found ? 0.03 : 0.09, ((id * 17) % 41) - 20);
}

/**
 * @param {import("./costs.js").Costs} costs
 * @param {import("./call_tree.js").CallNode} node
 */
export function nameOfNode({ routines }, { id }) {
  return id === ROOT_ID ? "all" : routines[id].latest.name;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {FlameScene} scene
 * @param {FlameBox[]} boxes
 */
export function paintBoxes(canvas, scene, boxes) {
  const rowCount = boxes[boxes.length - 1].row + 1;
  const { pen } = prepare(canvas, rowCount * BOX_HEIGHT);
  pen.strokeStyle = colour("text");
  for (const { node, row, x, width } of boxes) {
    const y = row * BOX_HEIGHT;
    const gap = width > 3 ? 1 : 0;
    pen.globalAlpha = node.depth < scene.zoomed.depth ? 0.5 : 1;
    pen.fillStyle = colourOfNode(scene, node);
    pen.fillRect(x, y, width - gap, BOX_HEIGHT - 1);
    pen.globalAlpha = 1;
    if (node.id === scene.selected) pen.strokeRect(x + 0.5, y + 0.5, width - gap - 1, BOX_HEIGHT - 2);
    if (width >= LEAST_LABELLED_WIDTH) {
      const label = fitted(pen, nameOfNode(scene.tree.costs, node), width - 8);
      write(pen, label, x + 4, y + BOX_HEIGHT / 2, "text");
    }
  }
}
