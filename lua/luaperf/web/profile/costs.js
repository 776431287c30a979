// One profile, or two that are set against each other, in the form that the parts of their view share.
// A side is one of the profiles: the only one, or base and then head. A routine is a function with its
// matches on all sides, and its id is its place in the list of routines.
import { percent, quantity } from "../common/kit.js";

/**
 * @typedef {object} ProfiledFunction
 * @property {string} name
 * @property {"lua" | "c" | "native" | "collector" | "unknown" | "truncated" | "object"} kind
 * @property {string} source
 * @property {number} line
 * @property {number} last_line
 * @property {number} self
 * @property {number} total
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
 * @property {{ function: number, value: number }[]} [callees] The parts of `self` that are not Lua.
 *
 * @typedef {object} Profile The stored form, which docs/formats.md describes.
 * @property {string} mode
 * @property {string} unit
 * @property {number} total
 * @property {number} samples
 * @property {ProfiledFunction[]} functions
 * @property {ProfiledLine[]} lines
 * @property {{ frames: number[], value: number }[]} stacks
 * @property {Record<string, string>} sources
 * @property {Record<string, string>} [source_faults]
 * @property {JitPlace[]} [jit] The costliest first.
 * @property {string} [jit_note] It tells of interpreted time that no place accounts for.
 *
 * @typedef {object} ProfileViewData What web/profile/init.lua makes.
 * @property {Profile[]} profiles One for each side.
 * @property {{ base?: number, head?: number, status: string }[]} [matches] Only with two sides.
 * @property {import("./holders.js").HolderTable[]} [holders] Only in the mode "retained".
 * @property {string} about
 * @property {string[]} warnings
 *
 * @typedef {object} Routine
 * @property {number} id
 * @property {(ProfiledFunction | undefined)[]} versions One for each side.
 * @property {ProfiledFunction} latest That of the last side that has it.
 * @property {string} remark It says that the function is new, gone or renamed. It may be empty.
 *
 * @typedef {object} Costs
 * @property {Profile[]} profiles
 * @property {Routine[]} routines
 * @property {number[][]} ids For each side, the id of each of its functions.
 * @property {string} unit
 * @property {boolean} isDifference
 */

/** A change must be this many standard errors to count. A page shows hundreds of changes, so 2 is too few. */
const NOISE_LIMIT = 3.3;

/**
 * @param {string} status
 * @param {(ProfiledFunction | undefined)[]} versions
 */
function remarkOfMatch(status, versions) {
  if (status === "renamed") return "was " + versions[0]?.name;
  // Any other kind of function that one side lacks may only have gone without a sample there.
  const hasDefinition = versions.some((one) => one?.kind === "lua");
  return status !== "same" && hasDefinition ? status : "";
}

/**
 * @param {ProfileViewData} data
 * @returns {Costs}
 */
export function costsOf({ profiles, matches }) {
  const matched =
    matches?.map(({ base, head, status }) => ({ places: [base, head], status })) ??
    profiles[0].functions.map((_, place) => ({ places: [place], status: "same" }));
  /** @type {number[][]} */
  const ids = profiles.map(() => []);
  const routines = matched.map(({ places, status }, id) => {
    const versions = places.map((place, side) => {
      if (place === undefined) return undefined;
      ids[side][place] = id;
      return profiles[side].functions[place];
    });
    const latest = /** @type {ProfiledFunction} */ (versions.findLast(Boolean));
    return { id, versions, latest, remark: remarkOfMatch(status, versions) };
  });
  return { profiles, routines, ids, unit: profiles[0].unit, isDifference: profiles.length === 2 };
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
 * Returns whether two costs differ by more than sampling alone would explain. The number of samples in a
 * cost is taken to have a Poisson distribution.
 * @param {Costs} costs
 * @param {number} base
 * @param {number} head
 */
export function exceedsNoise({ profiles }, base, head) {
  // A snapshot of a heap has every object.
  if (profiles[0].mode === "retained") return base !== head;
  const weights = profiles.map(({ total, samples }) => total / samples);
  // A side with no samples, such as code that allocates nothing, is taken to be sampled like the other.
  const baseWeight = weights[0] || weights[1];
  const headWeight = weights[1] || weights[0];
  // If nothing changed, both sides estimate one cost, and the side with more samples estimates it better.
  const common = (base / baseWeight + head / headWeight) / (1 / baseWeight + 1 / headWeight);
  const standardError = Math.sqrt(common * (baseWeight + headWeight));
  return Math.abs(head - base) > NOISE_LIMIT * standardError;
}

/**
 * Formats a change of cost with its sign, such as "+41.0 µs".
 * @param {number} change
 * @param {string} unit
 */
export function signedQuantity(change, unit) {
  return (change > 0 ? "+" : "") + quantity(change, unit);
}
