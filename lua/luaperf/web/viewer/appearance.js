// Decides how a name appears in all parts of the viewer: a zone's colour, and the unit of a variable.
import { colour, grouped, quantity } from "../common/kit.js";
import { SUSPENSION } from "./timeline.js";

/** @type {Record<string, string>} */
const COUNTER_UNITS = {
  "task-clock": "ns",
  "system-time": "ns",
  "compiler-time": "ns",
  "lua.bytes": "bytes",
  "lua.freed": "bytes",
};

/**
 * Formats the value of a counter or a variable, with its unit if that is known.
 * @param {string} name
 * @param {number} value
 */
export function formatValue(name, value) {
  return Object.hasOwn(COUNTER_UNITS, name) ? quantity(value, COUNTER_UNITS[name]) : grouped(value);
}

/** Zones take their hues from this range of degrees. It has no reds, which mean "over the budget". */
const HUES = { first: 65, span: 270 };

/** Only this many hues are remembered, so that a stream of ever new names cannot fill the memory. */
const MAX_HUES = 10000;

/** @type {Map<string, number>} */
const hueByName = new Map();

/** @param {string} name */
function hueOf(name) {
  const known = hueByName.get(name);
  if (known !== undefined) return known;
  if (hueByName.size >= MAX_HUES) return HUES.first + ((name.length * 103) % HUES.span);
  // The step is the golden section of the range, which keeps each new hue far from the last few.
  const hue = HUES.first + ((185 + hueByName.size * 103.1) % HUES.span);
  hueByName.set(name, hue);
  return hue;
}

/**
 * Returns the CSS colour of the zones that have a given name. Suspensions are grey.
 * @param {string} name
 */
export function zoneColour(name) {
  if (name === SUSPENSION) return `oklch(${colour("fill-lightness")} 0 0)`;
  return `oklch(${colour("fill-lightness")} 0.095 ${hueOf(name)})`;
}
