// One profile, or two that are set against each other, in the form that the parts of their view share.
// A side is one of the profiles: the only one, or base and then head. A routine is a function with its
// matches on all sides, and its id is its place in the list of routines.
import { element, percent, quantity } from "../common/kit.js";

/**
 * @typedef {object} ProfiledFunction
 * @property {string} name
 * @property {"lua" | "c" | "native" | "collector" | "unknown" | "truncated" | "object"} kind
 * @property {string} source
 * @property {number} line
 * @property {number} last_line
 * @property {number} self
 * @property {number} total
 * @property {string} [note] It says why its lines do not account for its total.
 * @property {number} [interpreted] On LuaJIT, this and the next are parts of `self`.
 * @property {number} [compiled]
 * @property {number} [objects] This and the next three are of the kind "object".
 * @property {string} [path]
 * @property {string[]} [via]
 * @property {string[]} [shared_with]
 *
 * @typedef {object} JitPlace A line that kept LuaJIT from compiling. Line 0 stands for the whole program.
 * @property {string} source
 * @property {number} line
 * @property {string} reason
 * @property {number} cost
 *
 * @typedef {object} ProfiledLine
 * @property {string} source
 * @property {number} line
 * @property {number} function
 * @property {number} self
 * @property {number} [total] With the Lua functions that it calls. An old profile lacks it.
 * @property {{ function: number, value: number }[]} [callees] The parts of `self` that are not Lua.
 *
 * @typedef {object} Profile The stored form, which docs/reference/formats.md describes.
 * @property {string} mode
 * @property {string} unit
 * @property {number} total
 * @property {number} samples
 * @property {ProfiledFunction[]} functions
 * @property {boolean} has_line_totals
 * @property {{ frames: number[], value: number, variance?: number }[]} stacks
 * @property {Record<string, string>} sources
 * @property {Record<string, string>} [source_faults]
 * @property {JitPlace[]} [jit] The costliest first.
 * @property {string} [jit_note] It tells of interpreted time that no place accounts for.
 *
 * @typedef {object} FunctionMatch
 * @property {number} [base] A place in that side's functions, as `head` is.
 * @property {number} [head]
 * @property {string} [remark]
 * @property {number[]} own
 *
 * @typedef {object} LineMatch
 * @property {ProfiledLine} [base]
 * @property {ProfiledLine} [head]
 * @property {number} [base_line]
 * @property {number} [head_line]
 * @property {boolean} [is_unknown]
 *
 * @typedef {object} ProfileViewData What web/profile/init.lua makes.
 * @property {Profile[]} profiles One for each side.
 * @property {ProfiledLine[]} [lines] Only with one side. The hottest first.
 * @property {number} top_lines How many lines are listed.
 * @property {FunctionMatch[]} [matches] This and the next two are there with two sides. The largest change first.
 * @property {LineMatch[]} [line_changes] In that order too.
 * @property {number} [noise_errors] A change of up to this many standard errors is within noise.
 * @property {import("./holders.js").HolderTable[]} [holders] Only in the mode "retained".
 * @property {string} about
 * @property {string[]} warnings
 *
 * @typedef {object} Routine
 * @property {number} id
 * @property {(ProfiledFunction | undefined)[]} versions One for each side.
 * @property {ProfiledFunction} latest That of the last side that has it.
 * @property {string} remark It says that the function is new, gone or renamed. It may be empty.
 * @property {number[]} [own] In a difference, each side's self with that of the C functions that it calls.
 * @property {Cost} self
 * @property {Cost} total
 *
 * @typedef {object} Cost
 * @property {number[]} values One for each side.
 * @property {number} variance What sampling gives the difference of two values.
 *
 * @typedef {object} Costs
 * @property {Profile[]} profiles
 * @property {Routine[]} routines
 * @property {number[][]} ids For each side, the id of each of its functions.
 * @property {string} unit
 * @property {boolean} isDifference
 * @property {number} noiseErrors
 */

export const SIDE_NAMES = ["base", "head"];

/**
 * Returns a cost of nothing on each side.
 * @param {Profile[]} profiles
 * @returns {Cost}
 */
export function noCost(profiles) {
  return { values: profiles.map(() => 0), variance: 0 };
}

/**
 * Adds the variance of each stack to the routines in it.
 * @param {Costs} costs
 */
function addVariances({ profiles, routines, ids }) {
  profiles.forEach(({ stacks }, side) => {
    for (const { frames, variance = 0 } of stacks) {
      routines[ids[side][frames[frames.length - 1]]].self.variance += variance;
      for (const place of new Set(frames)) routines[ids[side][place]].total.variance += variance;
    }
  });
}

/**
 * @param {ProfileViewData} data
 * @returns {Costs}
 */
export function costsOf({ profiles, matches, noise_errors = 0 }) {
  /** @type {{ places: (number | undefined)[], remark?: string, own?: number[] }[]} */
  const matched =
    matches?.map(({ base, head, remark, own }) => ({ places: [base, head], remark, own })) ??
    profiles[0].functions.map((_, place) => ({ places: [place] }));
  /** @type {number[][]} */
  const ids = profiles.map(() => []);
  const routines = matched.map(({ places, remark = "", own }, id) => {
    const versions = places.map((place, side) => {
      if (place === undefined) return undefined;
      ids[side][place] = id;
      return profiles[side].functions[place];
    });
    const latest = /** @type {ProfiledFunction} */ (versions.findLast(Boolean));
    const self = { values: versions.map((one) => one?.self ?? 0), variance: 0 };
    const total = { values: versions.map((one) => one?.total ?? 0), variance: 0 };
    return { id, versions, latest, remark, own, self, total };
  });
  const isDifference = profiles.length === 2;
  const costs = { profiles, routines, ids, unit: profiles[0].unit, isDifference, noiseErrors: noise_errors };
  if (isDifference) addVariances(costs);
  return costs;
}

/**
 * Returns where a function is defined, such as "json.lua:120", or "" if it has no source.
 * @param {{ source: string, line: number }} defined
 */
export function definedAt({ source, line }) {
  return line > 0 ? `${source}:${line}` : source;
}

/**
 * Returns whether a routine's name or source contains some text, in either case. None contains "".
 * @param {Routine} routine
 * @param {string} search
 */
export function isFound({ versions }, search) {
  if (search === "") return false;
  const wanted = search.toLowerCase();
  return versions.some((one) => one && `${one.name} ${definedAt(one)}`.toLowerCase().includes(wanted));
}

/**
 * Formats a cost with its share of a profile, such as "610 ms (31%)".
 * @param {number} value
 * @param {Profile} profile
 */
export function costWithShare(value, { total, unit }) {
  return `${quantity(value, unit)} (${percent(value / total || 0)})`;
}

/**
 * Returns by how much a cost is greater on head than on base.
 * @param {{ values: number[] }} cost
 */
export function changeOfCost({ values: [base, head] }) {
  return head - base;
}

/**
 * Returns whether a cost changed by more than sampling alone would explain.
 * @param {Costs} costs
 * @param {Cost} cost
 */
export function exceedsNoise({ noiseErrors }, cost) {
  return Math.abs(changeOfCost(cost)) > noiseErrors * Math.sqrt(cost.variance);
}

/**
 * Formats a change of cost with its sign, such as "+41.0 µs".
 * @param {number} change
 * @param {string} unit
 */
export function signedQuantity(change, unit) {
  return (change > 0 ? "+" : "") + quantity(change, unit);
}

/**
 * Returns the change of a cost. It has a colour if it exceeds the noise.
 * @param {Costs} costs
 * @param {Cost} cost
 */
export function shownChange(costs, cost) {
  const change = changeOfCost(cost);
  const words = signedQuantity(change, costs.unit);
  if (!exceedsNoise(costs, cost)) return element("span", "dim", words);
  return element("b", change > 0 ? "bad" : "better", words);
}

/**
 * Formats both values of a cost, such as "14.3 µs → 36.6 µs".
 * @param {{ values: number[] }} cost
 * @param {string} unit
 */
export function baseToHead({ values }, unit) {
  return values.map((value) => quantity(value, unit)).join(" → ");
}
