// The table of a profile's functions. A column's title sorts by it, and a function's name selects it.
import { choose, chosen } from "../common/address.js";
import { button, element, grouped, percent, quantity, table, tableRow } from "../common/kit.js";
import { changeOfCost, costWithShare, definedAt, shownChange } from "./costs.js";
import { makeOneTabStop } from "./row_keys.js";

/** @typedef {import("./costs.js").Routine} Routine */

/**
 * @typedef {object} FunctionColumn
 * @property {string} key Its name in the URL.
 * @property {string} title
 * @property {(a: Routine, b: Routine) => number} order
 * @property {boolean} [ascends] Its order is from the least up, unless it is reversed.
 * @property {(routine: Routine) => string | Node} cell
 */

const FUNCTIONS_SHOWN = 100;

/** @type {FunctionColumn} */
const NAME_COLUMN = {
  key: "name",
  title: "function",
  ascends: true,
  order: (a, b) => a.latest.name.localeCompare(b.latest.name, "en"),
  cell({ id, latest, remark }) {
    const name = element("button", "plain", latest.name);
    name.dataset.control = "function " + id;
    const cell = element("td", "", name, " ", element("span", "dim", definedAt(latest)));
    if (remark) cell.append(" ", element("span", "pill", remark));
    return cell;
  },
};

/**
 * @param {import("./costs.js").Costs} costs
 * @param {"self" | "total"} field
 * @returns {FunctionColumn}
 */
function shareColumn({ profiles }, field) {
  return {
    key: field,
    title: field,
    order: (a, b) => b.latest[field] - a.latest[field],
    cell: ({ latest }) => costWithShare(latest[field], profiles[0]),
  };
}

/**
 * @param {import("./costs.js").Costs} costs
 * @param {string} name
 * @param {number} side
 * @returns {FunctionColumn}
 */
function sideColumn({ unit }, name, side) {
  return {
    key: name,
    title: name + " self",
    order: (a, b) => b.self.values[side] - a.self.values[side],
    cell: ({ versions }) => (versions[side] ? quantity(versions[side].self, unit) : "-"),
  };
}

/**
 * @param {import("./costs.js").Costs} costs
 * @param {"self" | "total"} field
 * @returns {FunctionColumn}
 */
function changeColumn(costs, field) {
  /** @param {Routine} routine */
  const sizeOf = (routine) => Math.abs(changeOfCost(routine[field]));
  return {
    key: field,
    title: field + " change",
    order: (a, b) => sizeOf(b) - sizeOf(a),
    cell: (routine) => shownChange(costs, routine[field]),
  };
}

/**
 * Returns the share of a function's self that LuaJIT interpreted. It is "" for one that ran no Lua code.
 * @param {import("./costs.js").ProfiledFunction | undefined} version
 */
function interpretedShare(version) {
  const { interpreted = 0, compiled = 0, self = 0 } = version ?? {};
  return interpreted + compiled > 0 ? percent(interpreted / self) : "";
}

/** @type {FunctionColumn} */
const INTERPRETED_COLUMN = {
  key: "interpreted",
  title: "interpreted",
  order: (a, b) => (b.latest.interpreted ?? 0) - (a.latest.interpreted ?? 0),
  cell({ versions }) {
    const shares = versions.map(interpretedShare);
    return shares.some(Boolean) ? shares.map((share) => share || "-").join(" → ") : "";
  },
};

/** @param {import("./costs.js").Costs} costs */
function functionColumns(costs) {
  const isLuajit = costs.routines.some(({ latest }) => latest.interpreted !== undefined);
  const last = isLuajit ? [INTERPRETED_COLUMN] : [];
  if (!costs.isDifference)
    return [NAME_COLUMN, shareColumn(costs, "self"), shareColumn(costs, "total"), ...last];
  const sides = [sideColumn(costs, "base", 0), sideColumn(costs, "head", 1)];
  // The change comes first, so that a narrow window shows it without scrolling.
  return [NAME_COLUMN, changeColumn(costs, "self"), ...sides, changeColumn(costs, "total"), ...last];
}

/**
 * @param {FunctionColumn} column
 * @param {boolean} isSorted Whether the table is sorted by this column.
 * @param {boolean} isReversed
 */
function sortingTitle({ key, title, ascends = false }, isSorted, isReversed) {
  const control = element("button", "plain", title);
  control.dataset.control = "sort " + key;
  control.onclick = () => choose({ sort: key, reversed: isSorted && !isReversed ? "1" : "" });
  const cell = element("th", "", control);
  if (isSorted) cell.ariaSort = ascends === isReversed ? "descending" : "ascending";
  return cell;
}

export class FunctionTable {
  /**
   * @param {import("./costs.js").Costs} costs
   * @param {import("./source_view.js").OpenSource} open
   */
  constructor(costs, open) {
    this.open = open;
    this.columns = functionColumns(costs);
    this.limit = FUNCTIONS_SHOWN;
    this.element = element("div", "function-table");
  }

  /**
   * @param {Routine} routine
   * @param {boolean} isSelected
   */
  rowOf(routine, isSelected) {
    const row = tableRow(...this.columns.map((column) => column.cell(routine)));
    if (isSelected) row.ariaCurrent = "true";
    row.onclick = () => this.open(routine.id);
    return row;
  }

  /** Scrolls the table, and not the page, until the selected row is in it. */
  revealSelected() {
    const row = this.element.querySelector("[aria-current]");
    if (!row) return;
    const offset = row.getBoundingClientRect().top - this.element.getBoundingClientRect().top;
    this.element.scrollTop += offset - this.element.clientHeight / 2;
  }

  /**
   * Lists some routines in the order that the URL asks for, and by default by their self or its change.
   * @param {Routine[]} routines
   * @param {Routine} [selected]
   */
  show(routines, selected) {
    const byKey = new Map(this.columns.map((column) => [column.key, column]));
    const sortedBy = /** @type {FunctionColumn} */ (byKey.get(chosen("sort")) ?? byKey.get("self"));
    const isReversed = chosen("reversed") !== "";
    const sorted = routines.toSorted(sortedBy.order);
    if (isReversed) sorted.reverse();

    const titles = this.columns.map((column) => sortingTitle(column, column === sortedBy, isReversed));
    const rows = sorted.slice(0, this.limit).map((routine) => this.rowOf(routine, routine === selected));
    this.element.replaceChildren(table(titles, rows));
    makeOneTabStop(rows);
    if (sorted.length > this.limit) {
      const more = button(`Show more of the ${grouped(sorted.length)}`, () => {
        this.limit *= 4;
        this.show(routines, selected);
        // The focus goes to the first row that was added.
        this.element.querySelectorAll("tbody tr")[rows.length].querySelector("button")?.focus();
      });
      this.element.append(more);
    }
  }
}
