// Fills the viewer's table of zones, which has the calls and times of each name.
import { zoneColour } from "./appearance.js";
import { byId, element, grouped, percent, quantity, swatch } from "./kit.js";

/** @typedef {import("./batch.js").Total} Total */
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
    const rows = matching.slice(0, MAX_ZONE_ROWS).map((total) => this.#row(total, columns, allSelfNs));
    const hidden = matching.length - rows.length;
    if (hidden > 0) {
      const note = element("td", "dim", `and ${grouped(hidden)} more; search for them`);
      rows.push(element("tr", "", note));
    }
    const titles = columns.map((column) => this.#title(column));
    const heading = element("tr", "", element("th", "", "zone"), ...titles, element("th", "", "self %"));
    byId("zones").replaceChildren(element("thead", "", heading), element("tbody", "", ...rows));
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
   * @param {Total} total
   * @param {ZoneColumn[]} columns
   * @param {number} allSelfNs The self time of all zones, whether they match or not.
   */
  #row(total, columns, allSelfNs) {
    const row = element("tr", "", element("td", "", swatch(zoneColour(total.name)), total.name));
    for (const column of columns) row.append(element("td", "", cellText(total, column)));
    row.append(element("td", "", percent(total.self / allSelfNs)));
    row.onpointerdown = () => this.#pick(total.name);
    return row;
  }
}
