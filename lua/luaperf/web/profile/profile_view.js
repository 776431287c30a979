// The view of one profile, or of the difference of two: a flame graph, a table of functions, and the source of
// the selected one. All that the reader chooses is in the URL, in the fields of PROFILE_FIELDS.
import { choose, chooseByTyping, chosen } from "../common/address.js";
import { button, card, counted, element, keepingFocus, swatch } from "../common/kit.js";
import { CallTree } from "./call_tree.js";
import { costsOf, costWithShare, isFound } from "./costs.js";
import { flameColour, FlameGraph } from "./flame_graph.js";
import { FunctionTable } from "./function_table.js";
import { holderCard } from "./holders.js";
import { jitCards } from "./jit_places.js";
import { showSource } from "./source_view.js";

export const PROFILE_FIELDS = ["zoom", "search", "inverted", "side", "function", "sort", "reversed"];

const SIDE_NAMES = ["base", "head"];

const DIFFERENCE_CAVEAT =
  "The colours allow for sampling, but not for a difference in speed between processes or moments.";

/** @param {import("./costs.js").Costs} costs */
function flameLegend({ profiles, routines, isDifference }) {
  if (profiles[0].mode === "retained" && !isDifference) return [];
  const hasNative = routines.some(({ latest }) => latest.kind === "native");
  const kinds = [
    ["Lua", flameColour("lua")],
    ["C", flameColour("c")],
    ...(hasNative ? [["native", flameColour("native")]] : []),
    ["collector", flameColour("collector")],
  ];
  const changes = [
    ["costs more", flameColour("worse", 0.12)],
    ["costs less", flameColour("better", 0.12)],
    [profiles[0].mode === "retained" ? "unchanged" : "within noise", flameColour("lua", 0)],
  ];
  const entries = isDifference ? changes : kinds;
  return entries.map(([words, fill]) => element("span", "dim", swatch(fill), words));
}

/**
 * Returns the routine whose source is shown until the reader selects one. It is the Lua function with the
 * greatest cost of its own, or with the greatest rise of that.
 * @param {import("./costs.js").Costs} costs
 */
function mostNotableRoutine({ routines, isDifference }) {
  /** @param {import("./costs.js").Routine} routine */
  function weightOf({ versions, latest }) {
    if (!isDifference) return latest.self;
    return (versions[1]?.self ?? 0) - (versions[0]?.self ?? 0);
  }
  const ranked = routines.toSorted((a, b) => weightOf(b) - weightOf(a));
  return ranked.find(({ latest }) => latest.kind === "lua") ?? ranked.at(0);
}

/**
 * Returns the words that say what a search found. A stack counts once, however many of its frames match.
 * @param {import("./costs.js").Costs} costs
 * @param {number} side
 * @param {Set<number>} found
 */
function describeSearch({ profiles, ids }, side, found) {
  if (found.size === 0) return "no function matches";
  let sum = 0;
  for (const { frames, value } of profiles[side].stacks) {
    if (frames.some((place) => found.has(ids[side][place]))) sum += value;
  }
  return `${counted(found.size, "function")}, ${costWithShare(sum, profiles[side])}`;
}

export class ProfileView {
  /** @param {import("./costs.js").ProfileViewData} data */
  constructor(data) {
    this.costs = costsOf(data);
    this.trees = { upright: new CallTree(this.costs, false), inverted: new CallTree(this.costs, true) };
    this.notable = mostNotableRoutine(this.costs);
    this.graph = new FlameGraph(this.costs);
    this.table = new FunctionTable(this.costs);
    this.source = element("section", "card source");
    this.legend = element("span", "bar");
    this.searchSummary = element("span", "dim grow search-summary");

    this.search = element("input", "");
    this.search.type = "search";
    this.search.placeholder = "Search functions";
    this.search.ariaLabel = "Search functions";
    chooseByTyping(this.search, "search");

    this.invert = button("Inverted", () => choose({ inverted: chosen("inverted") ? "" : "1", zoom: "" }));
    this.invert.title = "Put the functions that were running at the top, and their callers below";
    this.reset = button("Reset zoom", () => choose({ zoom: "" }));

    this.sides = element(
      "select",
      "",
      new Option("Widths of head", ""),
      new Option("Widths of base", "base"),
    );
    this.sides.ariaLabel = "Version to draw";
    this.sides.hidden = !this.costs.isDifference;
    this.sides.onchange = () => choose({ side: this.sides.value });

    this.element = element("div", "profile", ...data.warnings.map((words) => element("p", "notice", words)));
    this.element.append(...(data.holders ?? []).map(holderCard), ...this.cards());
  }

  cards() {
    if (this.costs.profiles.every(({ stacks }) => stacks.length === 0)) {
      return [element("section", "card dim", "There are no samples to show.")];
    }
    const controls = [this.search, this.invert, this.sides, this.reset, this.searchSummary, this.legend];
    const graphCard = card("", controls, this.graph.element);
    const hasNoise = this.costs.isDifference && this.costs.profiles[0].mode !== "retained";
    if (hasNoise) graphCard.append(element("p", "flame-status dim", DIFFERENCE_CAVEAT));
    const tableCard = element("section", "card", this.table.element);
    const { profiles, isDifference } = this.costs;
    const places = profiles.flatMap((_, side) =>
      jitCards(this.costs, side, isDifference ? SIDE_NAMES[side] : ""),
    );
    return [graphCard, ...places, element("div", "side-by-side profile-details", tableCard, this.source)];
  }

  /**
   * Moves to the search box if a key is "/", and was not typed into a box.
   * @param {KeyboardEvent} event
   */
  handleShortcut(event) {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    this.search.focus();
  }

  /**
   * Shows a routine's source on one side, or on the other if that side lacks the routine.
   * @param {import("./costs.js").Routine} routine
   * @param {number} wantedSide
   */
  showSourceOf({ versions }, wantedSide) {
    const side = versions[wantedSide] ? wantedSide : 1 - wantedSide;
    const defined = /** @type {import("./costs.js").ProfiledFunction} */ (versions[side]);
    const sideName = this.costs.isDifference ? SIDE_NAMES[side] : "";
    showSource(this.source, this.costs.profiles[side], defined, sideName);
  }

  /** Shows what the URL asks for. The view must be in the document. */
  update() {
    const { routines, isDifference } = this.costs;
    const side = isDifference && chosen("side") !== "base" ? 1 : 0;
    const tree = chosen("inverted") ? this.trees.inverted : this.trees.upright;
    const zoomed = tree.nodeAt(chosen("zoom"));
    const selectedId = chosen("function");
    const selected = routines.find(({ id }) => String(id) === selectedId);
    const search = chosen("search");
    const listed = search ? routines.filter((routine) => isFound(routine, search)) : routines;
    const found = search ? new Set(listed.map(({ id }) => id)) : undefined;

    this.search.value = search;
    this.invert.ariaPressed = String(tree.inverted);
    this.sides.selectedIndex = side === 1 ? 0 : 1;
    this.reset.disabled = zoomed === tree.root;
    this.searchSummary.textContent = found ? describeSearch(this.costs, side, found) : "";
    this.legend.replaceChildren(...flameLegend(this.costs));

    this.graph.show({ tree, zoomed, side, found, selected: selected?.id });
    const shown = selected ?? this.notable;
    keepingFocus(() => this.table.show(listed, shown));
    if (shown) this.showSourceOf(shown, side);
  }
}
