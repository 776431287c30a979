// The tables of a report.
import { element } from "./kit.js";

/**
 * Returns a table that scrolls sideways if it is too wide.
 * @param {(string | Node)[]} titles Each is a column's title, or its whole th element.
 * @param {HTMLElement[]} rows
 */
export function table(titles, rows) {
  const titleCells = titles.map((title) => (title instanceof Node ? title : element("th", "", title)));
  const head = element("thead", "", element("tr", "", ...titleCells));
  const body = element("tbody", "", ...rows);
  return element("div", "scrolls", element("table", "", head, body));
}

/**
 * Returns a row of a table.
 * @param {...(string | Node)} contents Each is what a cell holds, or its whole td element.
 */
export function tableRow(...contents) {
  const cells = contents.map((item) =>
    item instanceof HTMLTableCellElement ? item : element("td", "", item),
  );
  return element("tr", "", ...cells);
}

/**
 * Returns a table whose rows wrap onto several lines in a narrow window. It has no titles there, so its cells
 * must be legible without them.
 * @param {(string | Node)[]} titles
 * @param {HTMLElement[]} rows
 */
export function stackingTable(titles, rows) {
  const made = table(titles, rows);
  made.classList.add("stacking");
  return made;
}
