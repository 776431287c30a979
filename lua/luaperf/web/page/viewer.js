// The trace viewer: which frame is shown, the controls, and fetching what is new.
import { Flame, zoneColour } from "./flame.js";
import { byId, download, element, embedded, grouped, manageTheme, percent, quantity, swatch } from "./kit.js";
import { Plots } from "./plots.js";
import { Strip } from "./strip.js";
import { DURATION, NAME, START, Timeline } from "./timeline.js";

/**
 * @typedef {object} About
 * @property {string} source
 * @property {boolean} live More may come.
 * @property {string} frame
 * @property {string[]} warnings
 * @property {number} [budget_ns]
 * @property {number} first The serial of the oldest batch that the server has.
 * @property {number} from Of the first in this reply.
 * @property {number} last
 *
 * @typedef {{ about: About, batches: import("./timeline.js").RawBatch[] }} Reply
 * @typedef {import("./timeline.js").Frame} ShownFrame
 */

const TABLE_ROWS = 40;
const COLUMNS = /** @type {const} */ (["calls", "total", "self", "longest"]);

const timeline = new Timeline();
const search = /** @type {HTMLInputElement} */ (byId("search"));
const budget = /** @type {HTMLInputElement} */ (byId("budget"));
const scope = /** @type {HTMLSelectElement} */ (byId("scope"));

const state = {
  /** @type {About | undefined} */
  about: undefined,
  /** @type {ShownFrame | undefined} */
  chosen: undefined,
  /** @type {(typeof COLUMNS)[number]} */
  column: "self",
  following: true,
  variables: true,
  serial: 0,
  connected: true,
  drawing: false,
};

const flame = new Flame(timeline, redraw);
const strip = new Strip(choose);
const plots = new Plots((time) => choose(timeline.frameAt(time)));

/** @param {string} name */
function matchesSearch(name) {
  return name.toLowerCase().includes(search.value.toLowerCase());
}

/** @param {ShownFrame | undefined} frame */
function choose(frame) {
  state.chosen = frame ?? state.chosen;
  state.following = false;
  redraw();
}

/** @param {number} by */
function stepFrame(by) {
  choose(state.chosen && timeline.frames[timeline.frames.indexOf(state.chosen) + by]);
}

function chooseWorst() {
  choose(timeline.frames.reduce((a, b) => (b.duration > a.duration ? b : a), timeline.frames[0]));
  flame.fit();
}

function chooseLongestMatch() {
  let [longest, time] = [-1, 0];
  timeline.eachZone(-Infinity, Infinity, ({ zones, names }, at) => {
    if (zones[at + DURATION] > longest && matchesSearch(names[zones[at + NAME]]))
      [longest, time] = [zones[at + DURATION], zones[at + START]];
  });
  if (longest >= 0) choose(timeline.frameAt(time));
}

function toggleFollowing() {
  state.following = !state.following;
  redraw();
}

function redraw() {
  if (!state.drawing) requestAnimationFrame(draw);
  state.drawing = true;
}

/** @returns {number} The median. */
function drawStatistics() {
  const sorted = Float64Array.from(timeline.frames, (frame) => frame.duration).sort();
  const budgetNs = Number(budget.value) * 1e6;
  const late = budgetNs > 0 ? sorted.filter((duration) => duration > budgetNs).length : 0;
  const [median, p99, max] = [50, 99, 100].map((rank) => sorted[Math.ceil((sorted.length * rank) / 100) - 1]);
  byId("frames").hidden = !sorted.length;
  if (!sorted.length) return 0;
  const times = `median ${quantity(median, "ns")} · p99 ${quantity(p99, "ns")} · max ${quantity(max, "ns")}`;
  byId("statistics").replaceChildren(
    `${grouped(sorted.length)} · ${times} · `,
    element("span", late ? "bad" : "", `${grouped(late)} over budget`),
  );
  strip.draw(timeline.frames, state.chosen, Math.max(budgetNs, 0));
  return median;
}

/** @param {number} median */
function drawHeading(median) {
  const { chosen, about } = state;
  const slow = chosen?.slow;
  byId("title").textContent = chosen
    ? `Frame ${chosen.number} · ${quantity(chosen.duration, "ns")}`
    : "All zones";
  byId("details").textContent = chosen
    ? `at ${quantity(chosen.start, "ns")} · ${(chosen.duration / median || 1).toFixed(1)}× the median`
    : `there is no frame${about?.live ? " yet" : ""}: no zone named “${about?.frame}” has ended`;
  byId("evidence").hidden = !slow;
  if (!slow) return;
  const usually = slow.zone_usual_ns === undefined ? "" : `, usually ${quantity(slow.zone_usual_ns, "ns")}`;
  const cause = slow.cause === "unknown" ? "Slow. " : `Cause: ${slow.cause}. `;
  byId("evidence").replaceChildren(
    element("b", "", cause),
    `“${slow.zone}” took ${quantity(slow.zone_ns, "ns")}${usually}.`,
    slow.evidence && ` Evidence: ${slow.evidence}.`,
    slow.cause === "unknown"
      ? " For a cause, count task-clock, page-faults and lua.collections on frames."
      : "",
  );
}

function drawTable() {
  const all = timeline.totals(scope.value === "frame" ? state.chosen : undefined);
  const whole = all.reduce((sum, total) => sum + total.self, 0) || 1;
  const totals = all
    .filter((total) => matchesSearch(total.name))
    .sort((a, b) => b[state.column] - a[state.column]);
  const titles = COLUMNS.map((column) => {
    const title = element("th", "", column);
    title.ariaSort = column === state.column ? "descending" : null;
    title.onpointerdown = () => ((state.column = column), redraw());
    return title;
  });
  const rows = totals.slice(0, TABLE_ROWS).map((total) => {
    const cells = COLUMNS.map((column) =>
      column === "calls" ? grouped(total.calls) : quantity(total[column], "ns"),
    );
    const name = element("td", "", swatch(zoneColour(total.name)), total.name);
    const row = element(
      "tr",
      "",
      name,
      ...[...cells, percent(total.self / whole)].map((cell) => element("td", "", cell)),
    );
    row.onpointerdown = () => ((search.value = search.value === total.name ? "" : total.name), redraw());
    return row;
  });
  const more = totals.length - TABLE_ROWS;
  if (more > 0)
    rows.push(element("tr", "", element("td", "dim", `and ${grouped(more)} more; search for them`)));
  const heading = element("tr", "", element("th", "", "zone"), ...titles, element("th", "", "self %"));
  byId("zones").replaceChildren(element("thead", "", heading), element("tbody", "", ...rows));
}

function draw() {
  const { about } = state;
  state.drawing = false;
  if (!about) return;
  if (state.following) state.chosen = timeline.frames.at(-1);
  const live = state.following ? "live" : "paused";
  const status = about.live ? (state.connected ? live : "disconnected") : "complete";
  byId("status").textContent = state.serial < about.last && !about.live ? "loading" : status;
  byId("source").textContent = about.source;
  byId("follow").hidden = !about.live;
  byId("follow").ariaPressed = String(state.following);
  byId("notices").hidden = !about.warnings.length;
  byId("notices").replaceChildren(...about.warnings.map((words) => element("p", "notice", words)));
  byId("variables").hidden = !state.variables || !timeline.series.size;
  drawHeading(drawStatistics());
  const period = state.chosen ?? timeline.extent();
  flame.draw(period, matchesSearch);
  drawTable();
  if (!byId("variables").hidden) plots.draw(timeline, period, matchesSearch);
}

/** @param {Reply} reply */
function take({ about, batches }) {
  if (!state.about) budget.value = String(Number(((about.budget_ns ?? 16.7e6) / 1e6).toPrecision(6)));
  const opening = !state.about?.live && state.serial < about.last;
  state.about = about;
  // A frame that is being looked at is never dropped; then nothing more is taken either.
  if (!state.following && state.chosen && state.chosen.serial < about.first) return false;
  batches.forEach((batch, i) => timeline.add(batch, about.from + i));
  state.serial = about.from + batches.length - 1;
  timeline.forgetBefore(about.first);
  if (opening && !about.live && state.serial === about.last) chooseWorst();
  return true;
}

/** It goes on after the end, which tells the server that a page is open. */
async function poll() {
  let pause = 1000;
  try {
    const reply = await (await fetch(`data?after=${state.serial}`)).json();
    const changed =
      reply.batches.length || !state.connected || JSON.stringify(reply.about) !== JSON.stringify(state.about);
    state.connected = true;
    if (take(reply)) pause = state.serial < reply.about.last ? 0 : reply.about.live ? 100 : 10000;
    if (changed) redraw();
  } catch (problem) {
    if (!(problem instanceof TypeError)) throw problem;
    state.connected = false;
    redraw();
  }
  setTimeout(poll, pause);
}

/** @type {Record<string, () => void>} */
const KEYS = {
  " ": toggleFollowing,
  h: () => stepFrame(-1),
  l: () => stepFrame(1),
  arrowleft: () => stepFrame(-1),
  arrowright: () => stepFrame(1),
  1: chooseWorst,
  a: () => flame.pan(-0.1),
  d: () => flame.pan(0.1),
  "-": () => flame.zoom(-1),
  "=": () => flame.zoom(1),
  "+": () => flame.zoom(1),
  0: () => flame.fit(),
  v: () => ((state.variables = !state.variables), redraw()),
  "/": () => search.select(),
};

addEventListener("keydown", (event) => {
  const { target } = event;
  const action = KEYS[event.key.toLowerCase()];
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
    if (event.key === "Enter" && target === search) chooseLongestMatch();
    if (event.key === "Enter" || event.key === "Escape") target.blur();
  } else if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    action();
  }
});

byId("previous").onclick = KEYS.h;
byId("next").onclick = KEYS.l;
byId("worst").onclick = chooseWorst;
byId("follow").onclick = toggleFollowing;
byId("save").onclick = () => download(timeline.chromeTrace(state.about?.frame ?? "frame"), "trace.json");
search.oninput = budget.oninput = redraw;
scope.onchange = () => (scope.blur(), redraw());
manageTheme(redraw);

const whole = embedded();
if (whole) take(whole);
else poll();
