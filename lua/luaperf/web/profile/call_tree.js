// The tree that a flame graph draws. A node stands for all the stacks that begin with the same routines, or
// in an inverted tree, that end with them. A node's children are found when they are first asked for, so a
// large profile costs only what is drawn of it.
import { noCost } from "./costs.js";

/** @typedef {import("./costs.js").Costs} Costs */

/**
 * @typedef {object} Stack
 * @property {number} side
 * @property {number[]} frames Places in that side's functions, the outermost first.
 * @property {number} value
 * @property {number} variance
 *
 * @typedef {object} CallNode
 * @property {number} id That of its routine, or ROOT_ID.
 * @property {number} depth The root's is 0.
 * @property {number[]} values The cost of its stacks on each side.
 * @property {number} variance What sampling gives the difference of two values.
 * @property {Stack[]} stacks
 * @property {CallNode} [parent]
 * @property {CallNode[]} [children]
 */

export const ROOT_ID = -1;

/**
 * Returns a stack without the loops that only repeat it, so "a b b b c" becomes "a b c". A loop stays if it has a
 * function that is not above it. Each function then keeps its self and its total, and no call is made up.
 * @param {number[]} frames
 */
function withoutRecursion(frames) {
  /** @type {number[]} */
  const kept = [];
  // The depth of the last function that is not also further up.
  let newest = 0;
  for (const place of frames) {
    const earlier = kept.lastIndexOf(place);
    if (earlier >= newest) kept.length = earlier;
    else if (earlier < 0) newest = kept.length;
    kept.push(place);
  }
  return kept;
}

/**
 * @param {CallNode} node
 * @param {Stack} stack
 */
function addStack(node, stack) {
  node.stacks.push(stack);
  node.values[stack.side] += stack.value;
  node.variance += stack.variance;
}

export class CallTree {
  /**
   * @param {Costs} costs
   * @param {boolean} inverted
   * @param {boolean} folded Whether recursion is folded.
   */
  constructor(costs, inverted, folded) {
    this.costs = costs;
    this.inverted = inverted;
    this.folded = folded;
    this.root = this.emptyNode(ROOT_ID, undefined);
    costs.profiles.forEach((profile, side) => {
      for (const { frames, value, variance = 0 } of profile.stacks) {
        addStack(this.root, { side, frames: folded ? withoutRecursion(frames) : frames, value, variance });
      }
    });
  }

  /**
   * @param {number} id
   * @param {CallNode | undefined} parent
   * @returns {CallNode}
   */
  emptyNode(id, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    return { id, depth, parent, ...noCost(this.costs.profiles), stacks: [] };
  }

  /**
   * Returns a node's children, the costliest first. Their order is the same whichever side is drawn.
   * @param {CallNode} node
   */
  childrenOf(node) {
    if (node.children) return node.children;
    /** @type {Map<number, CallNode>} */
    const children = new Map();
    for (const stack of node.stacks) {
      const { side, frames } = stack;
      if (frames.length <= node.depth) continue;
      const place = this.inverted ? frames[frames.length - 1 - node.depth] : frames[node.depth];
      const id = this.costs.ids[side][place];
      const child = children.get(id) ?? this.emptyNode(id, node);
      children.set(id, child);
      addStack(child, stack);
    }
    node.children = [...children.values()].sort((a, b) => Math.max(...b.values) - Math.max(...a.values));
    return node.children;
  }

  /**
   * Returns the node that a path from `pathTo` names. Of a path that leads nowhere, it follows what it can.
   * @param {string} path
   */
  nodeAt(path) {
    let node = this.root;
    for (const step of path.split(".")) {
      const child = this.childrenOf(node).find(({ id }) => String(id) === step);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /**
   * Returns the costliest node of a routine on one side, or the root if that side lacks the routine.
   * @param {number} id
   * @param {number} side
   */
  widestNodeOf(id, side) {
    let widest = this.root;
    let greatest = 0;
    const waiting = [this.root];
    for (let node = waiting.pop(); node; node = waiting.pop()) {
      if (node.values[side] <= greatest) continue;
      if (node.id === id) {
        widest = node;
        greatest = node.values[side];
      } else {
        waiting.push(...this.childrenOf(node).toReversed());
      }
    }
    return widest;
  }
}

/**
 * Returns the nodes from the root to a node, both included.
 * @param {CallNode} node
 */
export function lineageOf(node) {
  const nodes = [node];
  for (let above = node.parent; above; above = above.parent) nodes.push(above);
  return nodes.reverse();
}

/**
 * Returns a node's name for a URL, such as "3.1.0". The root's is "".
 * @param {CallNode} node
 */
export function pathTo(node) {
  const ids = lineageOf(node).map(({ id }) => id);
  return ids.slice(1).join(".");
}
