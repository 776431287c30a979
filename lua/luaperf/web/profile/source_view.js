// The source of one function of a profile, with the cost of each line. A C function and the collector have no
// source, so the lines that they ran under stand in for it.
import { element, percent, quantity, tableHead } from "../common/kit.js";
import { callerParagraphs } from "./callers.js";
import {
  baseToHead,
  changeOfCost,
  definedAt,
  exceedsNoise,
  shownChange,
  SIDE_NAMES,
  signedQuantity,
} from "./costs.js";
import { pathFacts } from "./holders.js";
import { describeCallees, locateLine, notableLine, sizeOfCost, textOfSource } from "./lines.js";

/** @typedef {import("./costs.js").Costs} Costs */
/** @typedef {import("./costs.js").Routine} Routine */
/** @typedef {import("./lines.js").Line} Line */

/**
 * @typedef {(routineId: number, line?: string) => void} OpenSource Selects a routine, and moves to its source.
 *
 * @typedef {object} ListedLine
 * @property {string} label Its number, with its source if the lines are from several.
 * @property {string} text
 * @property {Line} [line] Its costs, if it has any.
 * @property {string[]} remarks
 * @property {import("./costs.js").JitPlace[]} [places] What on it kept code from being compiled.
 * @property {boolean} [followsGap]
 */

/** Of a function that has more lines than this, only its first line and those around a cost are shown. */
const MAX_SOURCE_LINES = 300;
const CONTEXT_LINES = 3;

/** A line's total is told apart from its self if it is greater by this factor, which rounding does not reach. */
const LEAST_TOTAL_FACTOR = 1.000001;

/** What the page says of a source whose text was kept out of it, by the source's fault. */
const LEFT_OUT = new Map([
  [
    "blanked",
    "This source is not public, so its strings and comments are left out. --sources all keeps them.",
  ],
  ["withheld", "The text of this source is left out. --sources all keeps it."],
]);

/**
 * Returns a line's name for a URL. That is its number on the last side, or a name such as "base12".
 * @param {Line} line
 */
export function lineField({ numbers }) {
  return String(numbers.at(-1) ?? "base" + numbers[0]);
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

/** @param {Line} line */
function callsLua({ self, total }) {
  return total.values.some((value, side) => value > self.values[side] * LEAST_TOTAL_FACTOR);
}

/**
 * Returns what is said under a line: its C functions, and in a difference its total and its other text.
 * @param {Costs} costs
 * @param {Line} line
 * @param {number} side The side whose text is shown.
 */
function remarksOnLine(costs, line, side) {
  const remarks = [describeCallees(costs, line)];
  if (costs.isDifference && !line.isUnknown) {
    if (callsLua(line)) remarks.push(`with the Lua that it calls, ${baseToHead(line.total, costs.unit)}`);
    const other = locateLine(costs, line, 1 - side);
    const isEdited = other.text.trim() !== locateLine(costs, line, side).text.trim();
    if (isEdited) remarks.push(`on ${SIDE_NAMES[other.side]}: ${other.text.trim()}`);
  }
  return remarks.filter(Boolean);
}

/**
 * Returns the lines of a Lua function on one side, and then those that only the other side has.
 * @param {Costs} costs
 * @param {Line[]} lines Those of the function that have a cost.
 * @param {import("./costs.js").ProfiledFunction} defined
 * @param {number} side
 * @returns {ListedLine[]}
 */
function ownLines(costs, lines, defined, side) {
  const { source, line: first, last_line } = defined;
  const text = textOfSource(costs.profiles[side], source);
  const here = lines.filter(({ numbers }) => numbers[side] !== undefined);
  const byNumber = new Map(here.map((line) => [line.numbers[side] ?? 0, line]));
  const places = (costs.profiles[side].jit ?? []).filter(
    (one) => one.source === source && one.line >= first && one.line <= (last_line || Infinity),
  );
  const numbers = linesToShow(defined, [...byNumber.keys(), ...places.map((one) => one.line)], text.length);
  const listed = numbers.map((number, i) => {
    const line = byNumber.get(number);
    return {
      label: String(number),
      text: text[number - 1] ?? "",
      line,
      remarks: line ? remarksOnLine(costs, line, side) : [],
      places: places.filter((one) => one.line === number),
      followsGap: i > 0 && number > numbers[i - 1] + 1,
    };
  });
  const elsewhere = lines
    .filter(({ numbers }) => numbers[side] === undefined)
    .map((line) => ({ line, ...locateLine(costs, line, side) }))
    .sort((a, b) => a.number - b.number)
    .map(({ line, side: other, number, text }, i) => ({
      label: `${number} of ${SIDE_NAMES[other]}`,
      text,
      line,
      remarks: remarksOnLine(costs, line, other),
      followsGap: i === 0,
    }));
  return [...listed, ...elsewhere];
}

/**
 * Returns the lines under which a C function or the collector ran, with only its part of their cost. The greatest cost
 * or the largest change comes first.
 * @param {Costs} costs
 * @param {Line[]} lines
 * @param {Routine} callee
 * @param {number} side
 * @returns {ListedLine[]}
 */
function callingLines(costs, lines, callee, side) {
  const parts = lines.flatMap((line) => {
    const part = line.callees.get(callee);
    return part ? [{ ...line, self: part, total: part }] : [];
  });
  parts.sort((a, b) => sizeOfCost(costs, b.self) - sizeOfCost(costs, a.self));
  return parts.slice(0, MAX_SOURCE_LINES).map((line) => {
    const { side: found, place, text } = locateLine(costs, line, side);
    const label = found === side ? place : `${place} of ${SIDE_NAMES[found]}`;
    return { label, text: text.trim(), line, remarks: [] };
  });
}

/**
 * A column of figures. An optional one is left out in a narrow window.
 * @typedef {{ title: string, isOptional?: boolean, cell: (line: Line) => string | Node }} FigureColumn
 */

/**
 * @param {Costs} costs
 * @param {Line[]} lines
 * @returns {FigureColumn[]}
 */
function figureColumns(costs, lines) {
  /** @param {number} value */
  const amount = (value) => (value ? quantity(value, costs.unit) : "");
  /** @param {number} value */
  const share = (value) => (value ? percent(value / costs.profiles[0].total) : "");
  if (costs.isDifference) {
    /** @param {Line} line */
    const hasChange = ({ self, isUnknown }) => !isUnknown && self.values.some(Boolean);
    return [
      { title: "base", cell: ({ self }) => amount(self.values[0]) },
      {
        title: "head",
        isOptional: !lines.some((line) => line.isUnknown),
        cell: ({ self }) => amount(self.values[1]),
      },
      { title: "change", cell: (line) => (hasChange(line) ? shownChange(costs, line.self) : "") },
    ];
  }
  /** @type {FigureColumn[]} */
  const columns = [
    { title: "own", cell: ({ self }) => amount(self.values[0]) },
    { title: "", isOptional: true, cell: ({ self }) => share(self.values[0]) },
    { title: "total", cell: ({ total }) => amount(total.values[0]) },
    { title: "", isOptional: true, cell: ({ total }) => share(total.values[0]) },
  ];
  return lines.some(callsLua) ? columns : columns.slice(0, 2);
}

/**
 * Returns the figure by which a line is coloured. In a difference, only a change beyond the noise counts.
 * @param {Costs} costs
 * @param {Line} line
 */
function heatOfLine(costs, { self, isUnknown }) {
  return costs.isDifference && (isUnknown || !exceedsNoise(costs, self)) ? 0 : sizeOfCost(costs, self);
}

/**
 * @param {Costs} costs
 * @param {ListedLine} listed
 * @param {FigureColumn[]} columns
 * @param {number} greatest The greatest heat of the lines that are shown.
 */
function sourceRow(costs, { label, text, line, remarks, places = [], followsGap }, columns, greatest) {
  const code = element("td", "code", text, ...remarks.map((remark) => element("div", "dim", remark)));
  for (const place of places) {
    code.append(element("div", "warn", `${place.reason}: ${quantity(place.cost, costs.unit)} interpreted`));
  }
  const figures = columns.map(({ isOptional, cell }) =>
    element("td", isOptional ? "optional" : "", line ? cell(line) : ""),
  );
  const row = element("tr", followsGap ? "after-gap" : "", ...figures, element("td", "dim", label), code);
  if (line && greatest > 0) {
    row.style.setProperty("--heat", String(heatOfLine(costs, line) / greatest));
    row.classList.toggle("cheaper", costs.isDifference && changeOfCost(line.self) < 0);
  }
  return row;
}

/**
 * Returns the table of some lines. It marks the one that the URL names, or else the most notable.
 * @param {Costs} costs
 * @param {ListedLine[]} listed
 * @param {string} wanted
 */
function sourceTable(costs, listed, wanted) {
  const lines = listed.flatMap(({ line }) => (line ? [line] : []));
  lines.sort((a, b) => sizeOfCost(costs, b.self) - sizeOfCost(costs, a.self));
  const marked = lines.find((line) => lineField(line) === wanted) ?? notableLine(costs, lines);
  const greatest = lines.reduce((most, line) => Math.max(most, heatOfLine(costs, line)), 0);
  const columns = figureColumns(costs, lines);
  const body = element("tbody", "");
  for (const one of listed) {
    const row = body.appendChild(sourceRow(costs, one, columns, greatest));
    row.classList.toggle("marked", marked !== undefined && one.line === marked);
  }
  const titles = columns.map(({ title, isOptional }) => element("th", isOptional ? "optional" : "", title));
  return element("table", "", tableHead([...titles, "line", ""]), body);
}

/**
 * Returns the sentence that leads from a function's self to the own cost that an explanation has, or "" if they are one.
 * @param {Costs} costs
 * @param {Routine} routine
 */
function describeOwnCost({ unit }, { latest, own, self }) {
  if (
    !own ||
    latest.kind !== "lua" ||
    !own.some((value, side) => value > self.values[side] * LEAST_TOTAL_FACTOR)
  )
    return "";
  const change = changeOfCost({ values: own });
  const inSelf = signedQuantity(changeOfCost(self), unit);
  const inC = signedQuantity(change - changeOfCost(self), unit);
  const figures = `${baseToHead({ values: own }, unit)} (${signedQuantity(change, unit)})`;
  return `Own cost ${figures}: ${inSelf} in its self, and ${inC} in the C functions that it calls.`;
}

/**
 * Returns the sentence that says why a function's text is not all there, or "" if it is.
 * @param {import("./costs.js").Profile} profile
 * @param {import("./costs.js").ProfiledFunction} defined
 * @param {boolean} hasLines
 */
function describeMissingText({ sources, source_faults }, { kind, source }, hasLines) {
  if (kind !== "lua")
    return "This has no Lua source." + (hasLines ? " Its self arose under these lines." : "");
  const missing = Object.hasOwn(sources, source) ? "" : "The profile does not have the text of this source.";
  return LEFT_OUT.get(source_faults?.[source] ?? "") ?? missing;
}

export class SourceView {
  /**
   * @param {Costs} costs
   * @param {Line[]} lines
   * @param {OpenSource} open
   */
  constructor(costs, lines, open) {
    this.costs = costs;
    this.lines = lines;
    this.open = open;
    /** What is shown. While it stays the same, so do the focus and the scrolling. */
    this.key = "";
    this.facts = element("div", "");
    this.scroller = element("div", "source-lines");
    this.scroller.tabIndex = 0;
    this.scroller.role = "region";
    this.element = element("section", "card source", this.facts, this.scroller);
  }

  /** Brings the source into the window, and gives it the arrow keys. */
  focus() {
    this.scroller.focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "nearest" });
  }

  /**
   * Shows a routine on one side, or on the other if that side lacks it. The view must be in the document.
   * @param {Routine} routine
   * @param {number} wantedSide
   * @param {string} wantedLine
   */
  show(routine, wantedSide, wantedLine) {
    const { costs } = this;
    const side = routine.versions[wantedSide] ? wantedSide : 1 - wantedSide;
    const key = [routine.id, side, wantedLine].join(" ");
    if (key === this.key) return;
    this.key = key;

    const defined = routine.versions[side] ?? routine.latest;
    const title = element("div", "bar", element("h2", "", defined.name));
    title.append(element("span", "dim", definedAt(defined)));
    if (costs.isDifference) title.append(element("span", "pill", SIDE_NAMES[side]));
    this.scroller.ariaLabel = "Source of " + defined.name;
    if (defined.kind === "object") {
      this.facts.replaceChildren(title);
      this.scroller.replaceChildren(...pathFacts(costs.profiles[side], defined));
      return;
    }

    const own = this.lines.filter((line) => line.routine === routine);
    const isLua = defined.kind === "lua";
    const listed = isLua
      ? ownLines(costs, own, defined, side)
      : callingLines(costs, this.lines, routine, side);
    const sentences = [
      describeOwnCost(costs, routine),
      defined.note ? `Note: ${defined.note}.` : "",
      describeMissingText(costs.profiles[side], defined, listed.length > 0),
      listed.some(({ line }) => line?.isUnknown)
        ? "Without the text of both sides, lines cannot be paired."
        : "",
    ];
    const paragraphs = sentences.filter(Boolean).map((sentence) => element("p", "dim", sentence));
    this.facts.replaceChildren(title, ...callerParagraphs(costs, routine, this.open), ...paragraphs);
    this.scroller.replaceChildren(
      listed.length > 0 ? sourceTable(costs, listed, isLua ? wantedLine : "") : "",
    );
    const marked = /** @type {HTMLElement | null} */ (this.scroller.querySelector(".marked"));
    this.scroller.scrollTop = marked ? marked.offsetTop - this.scroller.clientHeight / 2 : 0;
  }
}
