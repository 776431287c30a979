// Fills the viewer's table of zones, which has the calls and times of each name.
import { byId, element, grouped, percent, quantity, swatch, tableHead, tableRow } from "../common/kit.js";
import { zoneColour } from "./appearance.js";

/** @typedef {import("./timeline.js").Total} Total */
/** @typedef {"calls" | "total" | "self" | "suspended" | "longest"} ZoneColumn */

/** @type {ZoneColumn[]} The table can be sorted by each of these columns. */
const ZONE_COLUMNS = ["calls", "total", "self", "suspended", "longest"];

const MAX_ZONE_ROWS = 40;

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
 * @param {number} names The number of names that would have a row if there were no limit.
 */
function fillZoneTable(titles, rows, names) {
  const body = element("tbody", "", ...rows);
  if (names > MAX_ZONE_ROWS) {
    const note = element("td", "dim", `and ${grouped(names - MAX_ZONE_ROWS)} more; search for them`);
    body.append(element("tr", "", note));
  }
  byId("zones").replaceChildren(tableHead(titles), body);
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
   */
  draw(totals, matches) {
    const allSelfNs = totals.reduce((sum, total) => sum + total.self, 0) || 1;
    const matching = totals.filter((total) => matches(total.name));
    matching.sort((a, b) => b[this.#sortColumn] - a[this.#sortColumn]);

    const showsSuspended = totals.some((total) => total.suspended > 0 || total.uncertain);
    const columns = ZONE_COLUMNS.filter((column) => column !== "suspended" || showsSuspended);
    const rows = matching.slice(0, MAX_ZONE_ROWS).map((total) => {
      const texts = columns.map((column) => cellText(total, column));
      return this.#row(total.name, [...texts, percent(total.self / allSelfNs)]);
    });
    const titles = columns.map((column) => this.#title(column));
    fillZoneTable(["zone", ...titles, "self %"], rows, matching.length);
  }

  /**
   * Shows how the time of a frame that shares its thread divides. The rows add up to its duration.
   * @param {import("./frames.js").Share[]} shares
   * @param {number} duration
   * @param {(name: string) => boolean} matches Only the names that match get a row.
   */
  drawShares(shares, duration, matches) {
    /** @param {import("./frames.js").Share} share */
    const timeOf = (share) => share.running + share.suspended;
    /** @param {number} ns */
    const timeOrBlank = (ns) => (ns > 0 ? quantity(ns, "ns") : "");
    const matching = shares.filter(({ name }) => matches(name)).sort((a, b) => timeOf(b) - timeOf(a));
    const rows = matching.slice(0, MAX_ZONE_ROWS).map((share) => {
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
    fillZoneTable(["zone", "running", "suspended", "waits", "share"], rows, matching.length);
  }

  /** @param {ZoneColumn} column */
  #title(column) {
    const title = element("th", "", column);
    if (column === this.#sortColumn) title.ariaSort = "descending";
    title.onpointerdown = () => {
      this.#sortColumn = column;
      this.#redraw();
    };
    return title;
  }

  /**
   * @param {string} name
   * @param {string[]} texts Those of the cells after the name.
   */
  #row(name, texts) {
    const row = tableRow(element("td", "", swatch(zoneColour(name)), name), ...texts);
    row.onpointerdown = () => this.#pick(name);
    return row;
  }
}
