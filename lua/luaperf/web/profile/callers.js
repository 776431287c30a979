// The paragraph that names the callers of a function. Each leads to its own source.
import { button, element, grouped } from "../common/kit.js";
import { baseToHead, costWithShare, noCost } from "./costs.js";

/** Further callers are counted. */
const MAX_CALLERS = 8;

/**
 * Returns the cost of the stacks in which each routine calls one, the greatest first. A stack counts once for a caller.
 * @param {import("./costs.js").Costs} costs
 * @param {number} id
 */
function callersOf({ profiles, ids }, id) {
  /** @type {Map<number, import("./costs.js").Cost>} */
  const callers = new Map();
  profiles.forEach(({ stacks }, side) => {
    const place = ids[side].indexOf(id);
    for (const { frames, value } of stacks) {
      if (!frames.includes(place)) continue;
      for (const caller of new Set(frames.filter((_, depth) => frames[depth + 1] === place))) {
        const cost = callers.get(ids[side][caller]) ?? noCost(profiles);
        cost.values[side] += value;
        callers.set(ids[side][caller], cost);
      }
    }
  });
  return [...callers].sort(([, a], [, b]) => Math.max(...b.values) - Math.max(...a.values));
}

/**
 * Returns the paragraph, or nothing if no function calls the routine.
 * @param {import("./costs.js").Costs} costs
 * @param {import("./costs.js").Routine} routine
 * @param {import("./source_view.js").OpenSource} open
 */
export function callerParagraphs(costs, routine, open) {
  const callers = callersOf(costs, routine.id);
  if (callers.length === 0) return [];
  const made = element("p", "callers dim", "Called by ");
  callers.slice(0, MAX_CALLERS).forEach(([id, cost], i) => {
    const link = button(costs.routines[id].latest.name, () => open(id));
    link.className = "plain";
    const figure = costs.isDifference
      ? baseToHead(cost, costs.unit)
      : costWithShare(cost.values[0], costs.profiles[0]);
    made.append(i > 0 ? ", " : "", link, " for " + figure);
  });
  if (callers.length > MAX_CALLERS) made.append(`, and ${grouped(callers.length - MAX_CALLERS)} more`);
  made.append(".");
  return [made];
}
