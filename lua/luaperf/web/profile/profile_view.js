// The view of one profile, or of the difference of two: a flame graph, the hottest lines, a table of functions,
// and the source of the selected one. All that the reader chooses is in the URL, in the fields of PROFILE_FIELDS.
import { choose, chooseByTyping, chosen } from "../common/address.js";
import { button, card, counted, element, keepingFocus, swatch } from "../common/kit.js";
import { CallTree, pathTo } from "./call_tree.js";
import { costsOf, costWithShare, isFound, SIDE_NAMES } from "./costs.js";
import { flameColour, FlameGraph } from "./flame_graph.js";
import { FunctionTable } from "./function_table.js";
import { holderCard } from "./holders.js";
import { hottestLinesCards } from "./hottest_lines.js";
import { jitCards } from "./jit_places.js";
import { linesOfProfiles, notableLine } from "./lines.js";
import { SourceView } from "./source_view.js";

export const PROFILE_FIELDS = [
  "zoom",
  "search",
  "inverted",
  "folded",
  "side",
  "function",
  "line",
  "sort",
  "reversed",
];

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
 * Returns the routine whose source is shown until the reader selects one. It has the most notable line, whose cost
 * includes that of the C functions that it calls. If no line stands for the first function, as in stripped code, it is
 * that function.
 * @param {import("./costs.js").Costs} costs
 * @param {import("./lines.js").Line[]} lines
 */
function mostNotableRoutine(costs, lines) {
  const first = costs.routines.at(0);
  if (!first) return undefined;
  const isCode = first.latest.kind === "lua" || first.latest.kind === "c";
  const hasLine = lines.some(
    (line) => !line.isUnknown && (line.routine === first || line.callees.has(first)),
  );
  return isCode && !hasLine ? first : (notableLine(costs, lines)?.routine ?? first);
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
    this.tree = new CallTree(this.costs, false, false);
    const lines = linesOfProfiles(this.costs, data);
    this.notable = mostNotableRoutine(this.costs, lines);
    /** @type {import("./source_view.js").OpenSource} */
    this.openSource = (id, line) => {
      choose({ function: String(id), line: line ?? "" });
      this.source.focus();
    };
    this.graph = new FlameGraph(this.costs);
    this.hottest = hottestLinesCards(this.costs, lines, data.top_lines, this.openSource);
    this.table = new FunctionTable(this.costs, this.openSource);
    this.source = new SourceView(this.costs, lines, this.openSource);
    this.legend = element("span", "bar");
    this.searchSummary = element("span", "dim grow search-summary");

    this.search = element("input", "");
    this.search.type = "search";
    this.search.placeholder = "Search functions";
    this.search.ariaLabel = "Search functions";
    chooseByTyping(this.search, "search");
    this.search.title = "Enter goes to the next match, and Shift with Enter to the one before";
    this.search.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) this.goToMatch(event.shiftKey);
    };

    this.invert = button("Inverted", () => choose({ inverted: chosen("inverted") ? "" : "1", zoom: "" }));
    this.invert.title = "Put the functions that were running at the top, and their callers below";
    this.fold = button("Fold recursion", () => choose({ folded: chosen("folded") ? "" : "1", zoom: "" }));
    this.fold.title = "Draw calls that repeat within a stack only once";
    this.fold.hidden = this.costs.profiles[0].mode === "retained";
    this.reset = button("Reset zoom", () => {
      choose({ zoom: "" });
      // The button is now disabled, and cannot keep the focus.
      this.graph.canvas.focus();
    });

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
    const controls = [
      this.search,
      this.invert,
      this.fold,
      this.sides,
      this.reset,
      this.searchSummary,
      this.legend,
    ];
    const graphCard = card("", controls, this.graph.element);
    const hasNoise = this.costs.isDifference && this.costs.profiles[0].mode !== "retained";
    if (hasNoise) graphCard.append(element("p", "flame-status dim", DIFFERENCE_CAVEAT));
    const tableCard = element("section", "card", this.table.element);
    const { profiles, isDifference } = this.costs;
    const places = profiles.flatMap((_, side) =>
      jitCards(this.costs, side, isDifference ? SIDE_NAMES[side] : "", this.openSource),
    );
    const lists = element("div", "profile", ...this.hottest, tableCard);
    return [graphCard, ...places, element("div", "side-by-side profile-details", lists, this.source.element)];
  }

  /**
   * Moves to the search box if a key is "/", and to the source if it is "s", unless it was typed into a box.
   * @param {KeyboardEvent} event
   */
  handleShortcut(event) {
    const isTyped = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (isTyped || (event.key !== "/" && event.key !== "s")) return;
    // Some keyboards need AltGr for "/", so only "s" yields to the browser's own shortcuts.
    if (event.key === "s" && (event.ctrlKey || event.metaKey || event.altKey)) return;
    event.preventDefault();
    (event.key === "/" ? this.search : this.source).focus();
  }

  /** Returns the side whose costs give the widths. */
  chosenSide() {
    return this.costs.isDifference && chosen("side") !== "base" ? 1 : 0;
  }

  /** Returns the routines that the search finds, or all of them if there is no search. */
  listedRoutines() {
    const search = chosen("search");
    return search ? this.costs.routines.filter((routine) => isFound(routine, search)) : this.costs.routines;
  }

  /**
   * Selects the next routine that the search finds, and zooms to its widest box.
   * @param {boolean} backwards
   */
  goToMatch(backwards) {
    const found = chosen("search") ? this.listedRoutines() : [];
    if (found.length === 0) return;
    const order = backwards ? found.toReversed() : found;
    const current = order.findIndex(({ id }) => String(id) === chosen("function"));
    const { id, versions } = order[(current + 1) % order.length];
    const side = versions[this.chosenSide()] ? this.chosenSide() : 1 - this.chosenSide();
    const sideField = this.costs.isDifference && side === 0 ? "base" : "";
    choose({
      function: String(id),
      line: "",
      side: sideField,
      zoom: pathTo(this.tree.widestNodeOf(id, side)),
    });
    this.table.revealSelected();
  }

  /** Shows what the URL asks for. The view must be in the document. */
  update() {
    const side = this.chosenSide();
    const inverted = chosen("inverted") !== "";
    const folded = chosen("folded") !== "";
    if (this.tree.inverted !== inverted || this.tree.folded !== folded) {
      this.tree = new CallTree(this.costs, inverted, folded);
    }
    const tree = this.tree;
    const zoomed = tree.nodeAt(chosen("zoom"));
    const selectedId = chosen("function");
    const selected = this.costs.routines.find(({ id }) => String(id) === selectedId);
    const search = chosen("search");
    const listed = this.listedRoutines();
    const found = search ? new Set(listed.map(({ id }) => id)) : undefined;

    this.search.value = search;
    this.invert.ariaPressed = String(inverted);
    this.fold.ariaPressed = String(folded);
    this.sides.selectedIndex = side === 1 ? 0 : 1;
    this.reset.disabled = zoomed === tree.root;
    this.searchSummary.textContent = found ? describeSearch(this.costs, side, found) : "";
    if (selected && found?.has(selected.id) && found.size > 1) {
      this.searchSummary.append(` · match ${listed.indexOf(selected) + 1}`);
    }
    this.legend.replaceChildren(...flameLegend(this.costs));

    this.graph.show({ tree, zoomed, side, found, selected: selected?.id });
    const shown = selected ?? this.notable;
    keepingFocus(() => this.table.show(listed, shown));
    if (shown) this.source.show(shown, side, chosen("line"));
  }
}
