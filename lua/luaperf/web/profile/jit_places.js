// The lines that kept LuaJIT from compiling, with what each cost. A line leads to the source of its function.
import { button, card, element, stackingTable, tableRow } from "../common/kit.js";
import { costWithShare, definedAt } from "./costs.js";

/**
 * Returns the place of the function in whose source a line is shown, or -1. That is the innermost one around it. The
 * first line of a function is also a line of the code that makes it, which is preferred.
 * @param {import("./costs.js").Profile} profile
 * @param {import("./costs.js").JitPlace} place
 */
function functionAround({ functions }, { source, line }) {
  const around = functions.filter(
    (one) =>
      one.kind === "lua" &&
      one.source === source &&
      one.line <= line &&
      (one.line === 0 || line <= one.last_line),
  );
  const innermostFirst = around.sort((a, b) => b.line - a.line);
  const maker = innermostFirst.find((one) => one.line > 0 && one.line < line);
  return functions.indexOf(maker ?? innermostFirst[0]);
}

/**
 * @param {import("./costs.js").Costs} costs
 * @param {number} side
 * @param {import("./costs.js").JitPlace} place
 * @param {import("./source_view.js").OpenSource} open
 */
function placeRow({ profiles, ids }, side, place, open) {
  const id = ids[side][functionAround(profiles[side], place)];
  const cell = element("td", "words", definedAt(place));
  if (id !== undefined) {
    const link = button(definedAt(place), () => open(id));
    link.className = "plain";
    link.dataset.control = `place ${definedAt(place)} ${place.reason}`;
    cell.replaceChildren(link);
  }
  return tableRow(cell, costWithShare(place.cost, profiles[side]), element("td", "words", place.reason));
}

/**
 * Returns the card of one side's places, or nothing if there is nothing to tell.
 * @param {import("./costs.js").Costs} costs
 * @param {number} side
 * @param {string} sideName It is empty if there is one side.
 * @param {import("./source_view.js").OpenSource} open
 */
export function jitCards(costs, side, sideName, open) {
  const { jit = [], jit_note } = costs.profiles[side];
  if (jit.length === 0 && !jit_note) return [];
  const pills = sideName ? [element("span", "pill", sideName)] : [];
  const made = card("jit-places", [element("h2", "", "What kept code from being compiled"), ...pills]);
  if (jit.length > 0) {
    const titles = [element("th", "words", "line"), "time interpreted", element("th", "words", "reason")];
    made.append(
      stackingTable(
        titles,
        jit.map((place) => placeRow(costs, side, place, open)),
      ),
    );
  }
  if (jit_note) made.append(element("p", "dim", jit_note + "."));
  return [made];
}
