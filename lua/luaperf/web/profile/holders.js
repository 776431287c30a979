// What the page of a heap has besides that of any profile: the holders that matter, and the facts of one path.
import { card, element, grouped, table, tableRow } from "../common/kit.js";
import { costWithShare } from "./costs.js";

/**
 * @typedef {object} HolderTable As a terminal shows it.
 * @property {string} [heading]
 * @property {string[]} titles
 * @property {string[][]} rows The last cell of each has the path, with its indent.
 * @property {string} [note]
 */

/** @param {HolderTable} shown */
export function holderCard({ heading, titles, rows, note }) {
  const head = [...titles.slice(0, -1), element("th", "path", titles[titles.length - 1])];
  const body = rows.map((row) => tableRow(...row.slice(0, -1), element("td", "path", row[row.length - 1])));
  const made = card("holders", heading ? [element("h2", "", heading)] : [], table(head, body));
  if (note) made.append(element("p", "dim", note));
  return made;
}

/**
 * Returns the paragraphs that tell what a path holds, and how else it is reached.
 * @param {import("./costs.js").Profile} profile
 * @param {import("./costs.js").ProfiledFunction} path
 */
export function pathFacts(profile, { self, total, objects = 0, via = [], shared_with = [] }) {
  const lines = [
    `With it, ${costWithShare(total, profile)} in ${grouped(objects)} objects would be freed.`,
    `Its own objects take ${costWithShare(self, profile)}.`,
    ...via.map((way) => "via " + way),
    ...shared_with.map((other) => "also held by " + other),
  ];
  return lines.map((line) => element("p", "words", line));
}
