// The lines that have a cost, with their figures on each side. Their pairing and their order come with the data.
import { quantity } from "../common/kit.js";
import { changeOfCost, definedAt, exceedsNoise, noCost, signedQuantity } from "./costs.js";

/** @typedef {import("./costs.js").Cost} Cost */
/** @typedef {import("./costs.js").Costs} Costs */
/** @typedef {import("./costs.js").Routine} Routine */

/**
 * @typedef {object} Line
 * @property {Routine} routine
 * @property {(number | undefined)[]} numbers Its number on each side that has it.
 * @property {Cost} self It includes the C functions and the collector, which have no lines.
 * @property {{ values: number[] }} total It also includes the Lua functions that the line calls.
 * @property {Map<Routine, Cost>} callees The parts of `self` that are not Lua.
 * @property {boolean} isUnknown Nothing tells what it cost on the other side.
 */

/** A longer line is cut, since minified code may have all of a file on one. */
const MAX_LINE_LENGTH = 500;

/** A line may lead to dozens of native functions. Those beyond this many are added up. */
const MAX_CALLEES = 5;

/**
 * Returns the variance of a part of a routine's self on one side. It has that share of the side's samples.
 * @param {Routine} routine
 * @param {number} part
 */
function varianceOfPart({ self }, part) {
  const whole = self.values.reduce((sum, value) => sum + value);
  return whole > 0 ? (self.variance * Math.max(part, 0)) / whole : 0;
}

/**
 * @param {Costs} costs
 * @param {(import("./costs.js").ProfiledLine | undefined)[]} rows One for each side.
 * @param {(number | undefined)[]} numbers
 * @param {boolean} isUnknown
 * @returns {Line}
 */
function lineOfRows({ profiles, routines, ids }, rows, numbers, isUnknown) {
  const lastSide = rows.findLastIndex(Boolean);
  const routine = routines[ids[lastSide][rows[lastSide]?.function ?? 0]];
  const self = { values: rows.map((row) => row?.self ?? 0), variance: 0 };
  const hasTotals = profiles.every(({ has_line_totals }) => has_line_totals);
  const total = hasTotals ? { values: rows.map((row) => row?.total ?? 0) } : self;
  /** @type {Map<Routine, Cost>} */
  const callees = new Map();
  rows.forEach((row, side) => {
    let inLua = self.values[side];
    for (const { function: place, value } of row?.callees ?? []) {
      const callee = routines[ids[side][place]];
      const part = callees.get(callee) ?? noCost(profiles);
      callees.set(callee, part);
      part.values[side] = value;
      part.variance += varianceOfPart(callee, value);
      self.variance += varianceOfPart(callee, value);
      inLua -= value;
    }
    self.variance += varianceOfPart(routine, inLua);
  });
  return { routine, numbers, self, total, callees, isUnknown };
}

/**
 * Returns all the lines, with the greatest cost or the largest change first.
 * @param {Costs} costs
 * @param {import("./costs.js").ProfileViewData} data
 */
export function linesOfProfiles(costs, { lines = [], line_changes }) {
  if (!line_changes) return lines.map((row) => lineOfRows(costs, [row], [row.line], false));
  return line_changes.map(({ base, head, base_line, head_line, is_unknown = false }) =>
    lineOfRows(costs, [base, head], [base_line, head_line], is_unknown),
  );
}

/**
 * Returns a cost's value, or in a difference the size of its change.
 * @param {Costs} costs
 * @param {Cost} cost
 */
export function sizeOfCost({ isDifference }, cost) {
  return isDifference ? Math.abs(changeOfCost(cost)) : cost.values[0];
}

/**
 * Returns the first of some lines that has a cost. In a difference, it is the first that changed by more than noise,
 * and the way that they did together.
 * @param {Costs} costs
 * @param {Line[]} lines
 */
export function notableLine(costs, lines) {
  if (!costs.isDifference) return lines.find(({ self }) => self.values[0] > 0);
  const clear = lines.filter(({ self, isUnknown }) => !isUnknown && exceedsNoise(costs, self));
  const haveGrown = lines.reduce((sum, { self }) => sum + changeOfCost(self), 0) >= 0;
  return clear.find(({ self }) => changeOfCost(self) > 0 === haveGrown) ?? clear.at(0);
}

/** @type {WeakMap<import("./costs.js").Profile, Map<string, string[]>>} */
const splitSources = new WeakMap();

/**
 * Returns the lines of a source, or none if the profile lacks its text.
 * @param {import("./costs.js").Profile} profile
 * @param {string} source
 */
export function textOfSource(profile, source) {
  if (!Object.hasOwn(profile.sources, source)) return [];
  /** @type {Map<string, string[]>} */
  const known = splitSources.get(profile) ?? new Map();
  splitSources.set(profile, known);
  const text = known.get(source) ?? profile.sources[source].replace(/\n$/, "").split("\n").map(cutLongLine);
  known.set(source, text);
  return text;
}

/** @param {string} text */
function cutLongLine(text) {
  return text.length > MAX_LINE_LENGTH ? text.slice(0, MAX_LINE_LENGTH) + "…" : text;
}

/**
 * Returns where a line is and what it says, on one side or else on the other.
 * @param {Costs} costs
 * @param {Line} line
 * @param {number} wantedSide
 */
export function locateLine({ profiles }, { routine, numbers }, wantedSide) {
  const side = numbers[wantedSide] === undefined ? 1 - wantedSide : wantedSide;
  const number = numbers[side] ?? 0;
  const source = routine.versions[side]?.source ?? "";
  const text = textOfSource(profiles[side], source)[number - 1] ?? "";
  return { side, number, place: definedAt({ source, line: number }), text };
}

/**
 * Returns words such as "3 ms in string.find, 1 ms in (collector)". In a difference, the figures are changes.
 * @param {Costs} costs
 * @param {Line} line
 */
export function describeCallees(costs, { callees, isUnknown }) {
  const showsChange = costs.isDifference && !isUnknown;
  const format = showsChange ? signedQuantity : quantity;
  const all = [...callees]
    .map(([{ latest }, cost]) => ({
      name: latest.name,
      value: showsChange ? changeOfCost(cost) : Math.max(...cost.values),
    }))
    .filter(({ value }) => value !== 0)
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const parts = all.slice(0, MAX_CALLEES).map(({ name, value }) => `${format(value, costs.unit)} in ${name}`);
  const others = all.slice(MAX_CALLEES);
  const rest = others.reduce((sum, { value }) => sum + value, 0);
  if (others.length > 0) parts.push(`${format(rest, costs.unit)} in ${others.length} more`);
  return parts.join(", ");
}
