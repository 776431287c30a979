// A profile's flame graph. A box is one node of a call tree, with the root at the top. The pointer and the
// keyboard choose a box, and zoom to it. The cursor is the box that the arrow keys are at.
import { choose } from "../common/address.js";
import { colour, element, fitted, prepare, tooltip, write } from "../common/kit.js";
import { lineageOf, pathTo, ROOT_ID } from "./call_tree.js";
import { changeOfCost, costWithShare, definedAt, exceedsNoise, signedQuantity } from "./costs.js";

/** @typedef {import("./call_tree.js").CallNode} CallNode */

/**
 * @typedef {object} FlameBox
 * @property {CallNode} node
 * @property {number} row
 * @property {number} x In CSS pixels, as is the width.
 * @property {number} width
 *
 * @typedef {object} FlameScene What the flame graph shows.
 * @property {import("./call_tree.js").CallTree} tree
 * @property {CallNode} zoomed The node that takes the whole width.
 * @property {number} side The side whose costs give the widths.
 * @property {Set<number>} [found] The ids of the routines that a search found, if there is a search.
 * @property {number} [selected] The id of the selected routine.
 */

const BOX_HEIGHT = 19;

/** Narrower boxes are not drawn, and boxes narrower than the second width have no label. */
const LEAST_BOX_WIDTH = 0.7;
const LEAST_LABELLED_WIDTH = 26;

/** A canvas has a greatest height. Zooming brings the rows beyond these into view. */
const MAX_ROWS_ABOVE_ZOOM = 8;
const MAX_FLAME_ROWS = 300;

const FLAME_HUES = { lua: 62, c: 225, native: 310, collector: 150, worse: 25, better: 250, found: 325 };

/** A change by this share of the whole profile gets the strongest colour. */
const STRONGEST_CHANGE = 0.3;

/**
 * Returns the boxes row by row, and from left to right. `isCut` says that there are more rows than fit.
 * @param {FlameScene} scene
 * @param {number} width
 */
function placeBoxes({ tree, zoomed, side }, width) {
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
 * @param {CallNode} node
 */
function colourOfChange(costs, node) {
  if (!exceedsNoise(costs, node)) return flameColour("lua", 0);
  const change = changeOfCost(node);
  const whole = Math.max(costs.profiles[0].total, costs.profiles[1].total);
  const strength = Math.min(Math.abs(change) / whole / STRONGEST_CHANGE, 1);
  return flameColour(change > 0 ? "worse" : "better", 0.04 + 0.1 * Math.sqrt(strength));
}

/**
 * @param {FlameScene} scene
 * @param {CallNode} node
 */
function colourOfNode({ tree: { costs }, found }, node) {
  const { id } = node;
  if (found?.has(id)) return flameColour("found", 0.17);
  if (costs.isDifference) return colourOfChange(costs, node);
  if (id === ROOT_ID) return flameColour("lua", 0);
  const { kind } = costs.routines[id].latest;
  if (kind === "unknown" || kind === "truncated") return flameColour("lua", 0);
  // Each routine turns the hue a little, so that neighbours can be told apart.
  return flameColour(kind === "object" ? "lua" : kind, found ? 0.03 : 0.09, ((id * 17) % 41) - 20);
}

/**
 * @param {import("./costs.js").Costs} costs
 * @param {CallNode} node
 */
function nameOfNode({ routines }, { id }) {
  return id === ROOT_ID ? "all" : routines[id].latest.name;
}

/**
 * Returns the text in a box. That of a path leaves out the path of the box above.
 * @param {import("./costs.js").Costs} costs
 * @param {CallNode} node
 */
function labelOfNode(costs, node) {
  const name = nameOfNode(costs, node);
  const above = node.parent && costs.routines[node.parent.id]?.latest.path;
  const rest = above && name.startsWith(above) ? name.slice(above.length) : "";
  return /^[.[]/.test(rest) ? rest : name;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {FlameScene} scene
 * @param {FlameBox[]} boxes
 */
function paintBoxes(canvas, scene, boxes) {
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
      const label = fitted(pen, labelOfNode(scene.tree.costs, node), width - 8);
      write(pen, label, x + 4, y + BOX_HEIGHT / 2, "text");
    }
  }
}

const FLAME_HELP =
  "Click a box to zoom. Or use the keys: the arrows move, Enter zooms, Escape zooms out, / searches, and s goes to the source.";

/**
 * Returns the lines that describe a node: its name, where it is defined, and its cost.
 * @param {import("./costs.js").Costs} costs
 * @param {CallNode} node
 */
function describeNode(costs, node) {
  const { profiles, routines, unit } = costs;
  const lines = [nameOfNode(costs, node)];
  if (node.id !== ROOT_ID) lines.push(definedAt(routines[node.id].latest), routines[node.id].remark);
  if (costs.isDifference) {
    const [base, head] = node.values;
    const doubt = exceedsNoise(costs, node) || node.variance === 0 ? "" : ", within the noise of sampling";
    lines.push("base: " + costWithShare(base, profiles[0]));
    lines.push("head: " + costWithShare(head, profiles[1]));
    lines.push("change: " + signedQuantity(head - base, unit) + doubt);
  } else {
    lines.push(costWithShare(node.values[0], profiles[0]));
  }
  return lines.filter(Boolean);
}

/**
 * Zooms to a node, and selects its routine.
 * @param {CallNode} node
 */
function zoomToNode(node) {
  choose({ zoom: pathTo(node), function: node.id === ROOT_ID ? "" : String(node.id), line: "" });
}

/**
 * Returns the box that an arrow key leads to, or nothing if there is none that way.
 * @param {FlameBox[]} boxes
 * @param {FlameBox} from
 * @param {string} key
 */
function boxBeside(boxes, from, key) {
  if (key === "ArrowDown") {
    return boxes.find((box) => box.row === from.row + 1 && box.x >= from.x && box.x < from.x + from.width);
  }
  if (key === "ArrowUp") return boxes.findLast((box) => box.row === from.row - 1 && box.x <= from.x);
  const neighbour = boxes[boxes.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
  return neighbour?.row === from.row ? neighbour : undefined;
}

export class FlameGraph {
  /** @param {import("./costs.js").Costs} costs */
  constructor(costs) {
    this.costs = costs;
    /** @type {FlameBox[]} */
    this.boxes = [];
    /** @type {FlameBox | undefined} */
    this.cursor = undefined;
    /** @type {CallNode | undefined} */
    this.zoomed = undefined;

    this.canvas = element("canvas", "");
    this.canvas.tabIndex = 0;
    this.canvas.role = "application";
    this.canvas.ariaLabel = "Flame graph";
    this.outline = element("div", "flame-cursor");
    this.scroller = element("div", "flame-graph", this.canvas, this.outline);
    this.cutNotice = element("p", "notice", "The stacks go deeper than this. Zoom to a low box to see more.");
    this.status = element("p", "flame-status dim", FLAME_HELP);
    this.status.role = "status";
    this.element = element("div", "", this.scroller, this.cutNotice, this.status);

    tooltip(this.canvas, (x, y) => {
      const box = this.boxAt(x, y);
      return box && describeNode(costs, box.node);
    });
    this.canvas.onclick = (event) => {
      const box = this.boxAt(event.offsetX, event.offsetY);
      if (box) zoomToNode(box.node);
    };
    this.canvas.onkeydown = (event) => this.handleKey(event);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  boxAt(x, y) {
    const row = Math.floor(y / BOX_HEIGHT);
    return this.boxes.find((box) => box.row === row && x >= box.x && x < box.x + box.width);
  }

  /** @param {FlameBox} box */
  moveCursor(box) {
    this.cursor = box;
    this.outline.style.left = box.x + "px";
    this.outline.style.top = box.row * BOX_HEIGHT + "px";
    this.outline.style.width = box.width + "px";
    this.outline.style.height = BOX_HEIGHT + "px";
  }

  /** @param {KeyboardEvent} event */
  handleKey(event) {
    // Alt with an arrow is the browser's Back or Forward.
    if (!this.cursor || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") {
      zoomToNode(this.cursor.node);
    } else if (event.key === "Escape") {
      choose({ zoom: "" });
    } else if (event.key.startsWith("Arrow")) {
      this.moveCursor(boxBeside(this.boxes, this.cursor, event.key) ?? this.cursor);
    } else {
      return;
    }
    event.preventDefault();
    this.outline.scrollIntoView({ block: "nearest" });
    this.status.textContent = describeNode(this.costs, this.cursor.node).join(" · ");
  }

  /**
   * Draws a scene. The graph must be in the document, because it takes its width from there.
   * @param {FlameScene} scene
   */
  show(scene) {
    const { boxes, isCut } = placeBoxes(scene, this.canvas.clientWidth);
    this.boxes = boxes;
    this.cutNotice.hidden = !isCut;
    paintBoxes(this.canvas, scene, boxes);

    const hasZoomed = scene.zoomed !== this.zoomed;
    const cursorNode = hasZoomed ? scene.zoomed : this.cursor?.node;
    this.zoomed = scene.zoomed;
    this.moveCursor(boxes.find((box) => box.node === cursorNode) ?? boxes[0]);
    if (hasZoomed) {
      this.scroller.scrollTop = 0;
      this.status.textContent = FLAME_HELP;
    }
  }
}
