// A profile's flame graph as a control: the pointer and the keyboard choose a box, and zoom to it.
// The cursor is the box that the arrow keys are at.
import { choose } from "../common/address.js";
import { pathTo, ROOT_ID } from "./call_tree.js";
import { costWithShare, definedAt, exceedsNoise, signedQuantity } from "./costs.js";
import { BOX_HEIGHT, nameOfNode, paintBoxes, placeBoxes } from "./flame_boxes.js";
import { element, tooltip } from "../common/kit.js";

/**
 * @typedef {import("./call_tree.js").CallNode} GraphNode
 * @typedef {import("./flame_boxes.js").FlameBox} GraphBox
 */

const FLAME_HELP =
  "Click a box to zoom. Or use the keys: the arrows move, Enter zooms, Escape zooms out, and / searches.";

/**
 * Returns the lines that describe a node: its name, where it is defined, and its cost.
 * @param {import("./costs.js").Costs} costs
 * @param {GraphNode} node
 */
function describeNode(costs, node) {
  const { profiles, routines, unit } = costs;
  const lines = [nameOfNode(costs, node)];
  if (node.id !== ROOT_ID) lines.push(definedAt(routines[node.id].latest), routines[node.id].remark);
  if (costs.isDifference) {
    const [base, head] = node.values;
    const doubt = exceedsNoise(costs, base, head) ? "" : ", within the noise of sampling";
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
 * @param {GraphNode} node
 */
function zoomToNode(node) {
  choose({ zoom: pathTo(node), function: node.id === ROOT_ID ? "" : String(node.id) });
}

/**
 * Returns the box that an arrow key leads to, or nothing if there is none that way.
 * @param {GraphBox[]} boxes
 * @param {GraphBox} from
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
    /** @type {GraphBox[]} */
    this.boxes = [];
    /** @type {GraphBox | undefined} */
    this.cursor = undefined;
    /** @type {GraphNode | undefined} */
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

  /** @param {GraphBox} box */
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
   * @param {import("./flame_boxes.js").FlameScene} scene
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
