// Fills the viewer's table of zones, which has the calls and times of each name.
import {
  button,
  byId,
  element,
  grouped,
  percent,
  quantity,
  swatch,
  tableHead,
  tableRow,
} from "../common/kit.js";
import { zoneColour } from "./appearance.js";

/** @typedef {import("./timeline.js").Total} Total */
/** @typedef {"calls" | "total" | "self" | "suspended" | "longest"} ZoneColumn */

/** @type {ZoneColumn[]} The table can be sorted by each of these columns. */
const ZONE_COLUMNS = ["calls", "total", "self", "suspended", "longest"];

/**
 * Returns a cell's text. Times that depend on yields that were not recorded get a question mark.
 * @param {Total} total
 * @param {ZoneColumn} column
 */
function cellText(total, column) {
  if (column === "calls") return grouped(total.calls);
  const isBlank = column === "suspended" && total.suspended === 0;
  const time = isBlank ? "" : quantity(total[column], "ns");
  const isUncertain = total.uncertain && (column === "self" || column === "suspended");
  return isUncertain ? `${time}?` : time;
}

/**
 * @param {(string | Node)[]} titles
 * @param {HTMLElement[]} rows
 * @param {number} omitted If it is above 0, this many names got no row.
 */
function fillZoneTable(titles, rows, omitted) {
  const body = element("tbody", "", ...rows);
  if (omitted > 0) {
    const note = element("td", "dim", `and ${grouped(omitted)} more; search for them`);
    note.colSpan = titles.length;
    body.append(element("tr", "", note));
  }
  byId("zones").replaceChildren(tableHead(titles), body);
}

/**
 * Returns a button for the keyboard. The pointer passes through it, to the cell or the row.
 * @param {string} text
 * @param {string} control The name by which it keeps the focus.
 * @param {() => void} action
 */
function keyboardButton(text, control, action) {
  const made = button(text, action);
  made.className = "plain";
  made.dataset.control = control;
  return made;
}

// A live page replaces the table ten times a second, which would lose a click between the button's going down
// and coming up. So the table acts when the button goes down.
export class ZoneTable {
  /** @type {ZoneColumn} */
  #sortColumn = "self";
  #pick;
  #redraw;

  /**
   * @param {(name: string) => void} pick It is called with the name in the row that the user clicks.
   * @param {() => void} redraw It is called when the order has changed.
   */
  constructor(pick, redraw) {
    this.#pick = pick;
    this.#redraw = redraw;
  }

  /**
   * @param {Total[]} totals
   * @param {(name: string) => boolean} matches Only the names that match get a row.
   * @param {number} maxRows
   */
  draw(totals, matches, maxRows) {
    const allSelfNs = totals.reduce((sum, total) => sum + total.self, 0) || 1;
    const matching = totals.filter((total) => matches(total.name));
    matching.sort((a, b) => b[this.#sortColumn] - a[this.#sortColumn] || (a.name < b.name ? -1 : 1));

    const showsSuspended = totals.some((total) => total.suspended > 0 || total.uncertain);
    const columns = ZONE_COLUMNS.filter((column) => column !== "suspended" || showsSuspended);
    const rows = matching.slice(0, maxRows).map((total) => {
      const texts = columns.map((column) => cellText(total, column));
      return this.#row(total.name, [...texts, percent(total.self / allSelfNs)]);
    });
    const titles = columns.map((column) => this.#title(column));
    fillZoneTable(["zone", ...titles, "self %"], rows, matching.length - maxRows);
  }

  /**
   * Shows how the time of a frame that shares its thread divides. The rows add up to its duration.
   * @param {import("./frames.js").Share[]} shares
   * @param {number} duration
   * @param {(name: string) => boolean} matches Only the names that match get a row.
   * @param {number} maxRows
   */
  drawShares(shares, duration, matches, maxRows) {
    /** @param {import("./frames.js").Share} share */
    const timeOf = (share) => share.running + share.suspended;
    /** @param {number} ns */
    const timeOrBlank = (ns) => (ns > 0 ? quantity(ns, "ns") : "");
    const matching = shares.filter(({ name }) => matches(name)).sort((a, b) => timeOf(b) - timeOf(a));
    const rows = matching.slice(0, maxRows).map((share) => {
      const waits = share.waits > 0 ? grouped(share.waits) : "";
      const shareOfFrame = percent(timeOf(share) / duration);
      return this.#row(share.name, [
        timeOrBlank(share.running),
        timeOrBlank(share.suspended),
        waits,
        shareOfFrame,
      ]);
    });
    const rest = duration - shares.reduce((sum, share) => sum + timeOf(share), 0);
    if (rest > 0) {
      const texts = [`${quantity(rest, "ns")} not attributed`, "", "", "", percent(rest / duration)];
      rows.push(element("tr", "dim", ...texts.map((text) => element("td", "", text))));
    }
    fillZoneTable(["zone", "running", "suspended", "waits", "share"], rows, matching.length - maxRows);
  }

  /** @param {ZoneColumn} column */
  #title(column) {
    const sort = () => {
      this.#sortColumn = column;
      this.#redraw();
    };
    const title = element("th", "", keyboardButton(column, `sort ${column}`, sort));
    if (column === this.#sortColumn) title.ariaSort = "descending";
    title.onpointerdown = sort;
    return title;
  }

  /**
   * @param {string} name
   * @param {string[]} texts Those of the cells after the name.
   */
  #row(name, texts) {
    const pick = () => this.#pick(name);
    const label = keyboardButton(name, `zone ${name}`, pick);
    label.prepend(swatch(zoneColour(name)));
    const row = tableRow(label, ...texts);
    row.onpointerdown = pick;
    return row;
  }
}
