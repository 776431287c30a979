// The source of one function of a profile, with the cost of each line. A C function and the collector have no
// source, so the lines that they ran under stand in for it.
import { element, percent, quantity } from "../common/kit.js";
import { definedAt } from "./costs.js";
import { pathFacts } from "./holders.js";

/** @typedef {import("./costs.js").Profile} Profile */

/**
 * @typedef {object} ListedLine
 * @property {string} label Its number, with its source if the lines are from several.
 * @property {string} text
 * @property {number} cost
 * @property {string} [remark]
 * @property {import("./costs.js").JitPlace[]} [places] What on it kept code from being compiled.
 * @property {boolean} [followsGap]
 */

/** Of a function that has more lines than this, only its first line and those around a cost are shown. */
const MAX_SOURCE_LINES = 300;
const CONTEXT_LINES = 3;

/** A longer line is cut, since minified code may have all of a file on one. */
const MAX_LINE_LENGTH = 500;

/** A line may lead to dozens of native functions. Those beyond this many are added up. */
const MAX_CALLEES = 5;

/**
 * Returns words such as "3 ms in string.find, 1 ms in (collector)".
 * @param {Profile} profile
 * @param {{ function: number, value: number }[]} callees The costliest first.
 */
function describeCallees({ functions, unit }, callees) {
  const named = callees.slice(0, MAX_CALLEES);
  const parts = named.map(
    (callee) => `${quantity(callee.value, unit)} in ${functions[callee.function].name}`,
  );
  const others = callees.slice(MAX_CALLEES);
  const rest = others.reduce((sum, { value }) => sum + value, 0);
  if (others.length > 0) parts.push(`${quantity(rest, unit)} in ${others.length} more`);
  return parts.join(", ");
}

/** What the page says of a source whose text was kept out of it, by the source's fault. */
const LEFT_OUT = new Map([
  [
    "blanked",
    "This source is not public, so its strings and comments are left out. --sources all keeps them.",
  ],
  ["withheld", "The text of this source is left out. --sources all keeps it."],
]);

/**
 * Returns the lines of a source, or none if the profile lacks its text.
 * @param {Profile} profile
 * @param {string} source
 */
function textOfSource({ sources }, source) {
  if (!Object.hasOwn(sources, source)) return [];
  return sources[source].replace(/\n$/, "").split("\n");
}

/**
 * Returns the numbers of the lines to show, in order.
 * @param {import("./costs.js").ProfiledFunction} defined
 * @param {number[]} costly The numbers of the lines that have a cost.
 * @param {number} lineCount The number of lines in the source's text.
 */
function linesToShow({ line, last_line }, costly, lineCount) {
  const numbers = new Set(costly);
  /**
   * @param {number} from
   * @param {number} to
   */
  function include(from, to) {
    for (let number = Math.max(from, 1); number <= Math.min(to, lineCount); number++) numbers.add(number);
  }
  // A main chunk is defined from line 0 to line 0.
  const first = line || 1;
  const last = last_line || lineCount;
  if (last - first < MAX_SOURCE_LINES) {
    include(first, last);
  } else {
    include(first, first);
    for (const number of costly) include(number - CONTEXT_LINES, number + CONTEXT_LINES);
  }
  return [...numbers].sort((a, b) => a - b);
}

/**
 * Returns the lines of a Lua function.
 * @param {Profile} profile
 * @param {number} place
 * @returns {ListedLine[]}
 */
function ownLines(profile, place) {
  const { functions, lines } = profile;
  const text = textOfSource(profile, functions[place].source);
  const byNumber = new Map(lines.filter((row) => row.function === place).map((row) => [row.line, row]));
  const { source, line, last_line } = functions[place];
  const places = (profile.jit ?? []).filter(
    (one) => one.source === source && one.line >= line && one.line <= (last_line || Infinity),
  );
  const numbers = linesToShow(
    functions[place],
    [...byNumber.keys(), ...places.map((one) => one.line)],
    text.length,
  );
  return numbers.map((number, i) => {
    const { self = 0, callees = [] } = byNumber.get(number) ?? {};
    return {
      label: String(number),
      text: text[number - 1] ?? "",
      cost: self,
      remark: describeCallees(profile, callees),
      places: places.filter((one) => one.line === number),
      followsGap: i > 0 && number > numbers[i - 1] + 1,
    };
  });
}

/**
 * Returns the lines under which a C function or the collector ran, the costliest first.
 * @param {Profile} profile
 * @param {number} place
 * @returns {ListedLine[]}
 */
function callingLines(profile, place) {
  const calls = profile.lines.flatMap(({ source, line, callees = [] }) => {
    const matching = callees.filter((callee) => callee.function === place);
    return matching.map(({ value }) => ({ source, line, value }));
  });
  const costliest = calls.sort((a, b) => b.value - a.value).slice(0, MAX_SOURCE_LINES);
  const sources = new Set(costliest.map(({ source }) => source));
  const texts = new Map([...sources].map((source) => [source, textOfSource(profile, source)]));
  return costliest.map(({ source, line, value }) => {
    const text = texts.get(source)?.[line - 1] ?? "";
    return { label: `${source}:${line}`, text: text.trim(), cost: value };
  });
}

/**
 * @param {ListedLine} listed
 * @param {Profile} profile
 * @param {number} greatest The greatest cost of the lines that are shown.
 */
function sourceRow({ label, text, cost, remark, places = [], followsGap }, { total, unit }, greatest) {
  const shownText = text.length > MAX_LINE_LENGTH ? text.slice(0, MAX_LINE_LENGTH) + "…" : text;
  const code = element("td", "code", shownText);
  if (remark) code.append(element("div", "dim", remark));
  for (const place of places) {
    code.append(element("div", "warn", `${place.reason}: ${quantity(place.cost, unit)} interpreted`));
  }
  const row = element(
    "tr",
    followsGap ? "after-gap" : "",
    element("td", "", cost ? quantity(cost, unit) : ""),
    element("td", "", cost ? percent(cost / total) : ""),
    element("td", "dim", label),
    code,
  );
  if (cost > 0) {
    row.style.setProperty("--heat", String(cost / greatest));
    row.classList.toggle("hottest", cost === greatest);
  }
  return row;
}

/**
 * Shows a function's source in an element of the document, scrolled to its costliest line.
 * @param {HTMLElement} target
 * @param {Profile} profile
 * @param {import("./costs.js").ProfiledFunction} defined
 * @param {string} sideName It is empty if there is one side.
 */
export function showSource(target, profile, defined, sideName) {
  const title = element("div", "bar", element("h2", "", defined.name));
  title.append(element("span", "dim", definedAt(defined)));
  if (sideName) title.append(element("span", "pill", sideName));
  target.replaceChildren(title);

  if (defined.kind === "object") {
    target.append(...pathFacts(profile, defined));
    return;
  }

  const place = profile.functions.indexOf(defined);
  const isLua = defined.kind === "lua";
  const lines = isLua ? ownLines(profile, place) : callingLines(profile, place);
  const leftOut = LEFT_OUT.get(profile.source_faults?.[defined.source] ?? "");
  if (!isLua) {
    const more = lines.length > 0 ? " Its own cost arose under these lines." : "";
    target.append(element("p", "dim", "This has no Lua source." + more));
  } else if (leftOut) {
    target.append(element("p", "dim", leftOut));
  } else if (!Object.hasOwn(profile.sources, defined.source)) {
    target.append(element("p", "dim", "The profile does not have the text of this source."));
  }

  const greatest = lines.reduce((most, { cost }) => Math.max(most, cost), 0);
  const body = element("tbody", "");
  for (const line of lines) body.append(sourceRow(line, profile, greatest));
  const scroller = element("div", "source-lines", element("table", "", body));
  target.append(scroller);
  const hottest = /** @type {HTMLElement | null} */ (body.querySelector(".hottest"));
  if (hottest) scroller.scrollTop = hottest.offsetTop - scroller.clientHeight / 2;
}
