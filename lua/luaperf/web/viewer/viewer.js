// The main script of the trace viewer. It keeps track of which frame or period is shown, and connects the
// controls to the charts.
import { onChoice } from "../common/address.js";
import { byId, download, element, embedded, manageTheme } from "../common/kit.js";
import { givenBudgetNs, showBudget } from "./budget.js";
import { showFrameCaption, showSlowest, showStatistics, showTimelineCaption } from "./captions.js";
import { Connection } from "./connection.js";
import { Flame } from "./flame_chart.js";
import { chartBox, focusChart, keepingAnyFocus } from "./focus.js";
import { Framings } from "./frames.js";
import { Plots } from "./plots.js";
import { chromeTrace } from "./save.js";
import { Search } from "./search.js";
import { Strip } from "./strip.js";
import { Timeline } from "./timeline.js";
import { ZoneTable } from "./zones.js";

/** @typedef {import("./connection.js").About} About */
/** @typedef {import("./frames.js").Frame} Frame */
/** @typedef {import("./search.js").Match} Match */
/** @typedef {import("./timeline.js").Period} Period */

/** A live page without frames follows this much of the newest time. */
const FOLLOWED_NS = 2e9;

const scopeSelect = /** @type {HTMLSelectElement} */ (byId("scope"));

const state = {
  /** @type {Frame | undefined} This is the frame that the flame chart shows. Without one, it shows `period`. */
  chosen: undefined,
  /** @type {Period} */
  period: { start: 0, end: 1 },
  /** While this is true, the newest frame or period is always the one that is shown. */
  following: true,
  /** This is true once a reply has said that more may arrive. */
  wasLive: false,
  /** This is true once the page has had all the batches that the server had. */
  hasCaughtUp: false,
  showVariables: true,
  drawRequested: false,
};

const timeline = new Timeline();
const connection = new Connection(isHolding, acceptReply, redraw);
const framings = new Framings(timeline, showNewFrames);
const search = new Search(timeline, redraw);
const flame = new Flame(timeline, search, redraw);
const strip = new Strip(chooseFrame);
const plots = new Plots(chooseTime);
const zoneTable = new ZoneTable((name) => search.toggle(name), redraw);

// Choosing what to show

/**
 * Pauses on a frame. Without one, it pauses on what is shown.
 * @param {Frame | undefined} frame
 */
function chooseFrame(frame) {
  // The part in view carries over from frame to frame, but not from the timeline.
  if (frame && !state.chosen) flame.fit();
  if (frame) state.chosen = frame;
  // The lane of a frame's own coroutine is at the top.
  if (frame?.shares) chartBox.scrollTop = 0;
  state.following = false;
  redraw();
}

/** @param {Frame | undefined} frame */
function chooseWhole(frame) {
  chooseFrame(frame);
  flame.fit();
}

function chooseWorst() {
  chooseWhole(framings.current.slowest(1).at(0));
}

/** @param {number} offset It is 1 for the next frame, and -1 for the previous one. */
function chooseNeighbour(offset) {
  const { list } = framings.current;
  chooseFrame(list[state.chosen ? list.indexOf(state.chosen) + offset : 0]);
}

/** Pauses on the whole trace. */
function chooseTimeline() {
  state.chosen = undefined;
  state.period = timeline.extent();
  chooseWhole(undefined);
}

/**
 * Goes to the frame at a time, or to that time itself if there are no frames.
 * @param {number} time
 */
function chooseTime(time) {
  const frame = framings.current.at(time);
  if (frame) {
    chooseFrame(frame);
    return;
  }
  chooseTimeline();
  const margin = (state.period.end - state.period.start) / 50;
  flame.zoomTo({ start: time - margin, end: time + margin }, state.period);
}

function showNewFrames() {
  state.chosen = undefined;
  if (framings.current.list.length > 0) chooseWorst();
  else chooseTimeline();
}

/**
 * Returns the frame that a match belongs to, if there is one. Where frames overlap, time alone cannot tell.
 * @param {Match} match
 */
function frameOf({ start, duration, track, span }) {
  const { list, about } = framings.current;
  if (span) return list.find((frame) => isSpanOf(span, frame) && span.name === about.frame);
  const thread = timeline.threadOf(track ?? 0);
  return list.findLast((frame) => {
    const contains = frame.start <= start && start + duration <= frame.end;
    return contains && (frame.owner === undefined ? frame.threads.includes(thread) : frame.owner === track);
  });
}

/**
 * @param {import("./timeline.js").Span} span
 * @param {Frame} frame
 */
function isSpanOf(span, frame) {
  return span.id === frame.id && span.start === frame.start && span.end === frame.end;
}

/** @param {number} offset It is 1 for the next shorter match, and -1 for the next longer one. */
function goToMatch(offset) {
  const match = search.step(offset);
  if (!match) return;
  const frame = frameOf(match);
  if (frame) chooseFrame(frame);
  else chooseTimeline();
  flame.reveal(match, frame ?? state.period);
}

function toggleFollowing() {
  if (!connection.about?.live && !connection.isBehind()) return;
  state.following = !state.following;
  if (state.following && !state.chosen) flame.fit();
  search.forget();
}

function toggleVariables() {
  state.showVariables = !state.showVariables;
  redraw();
}

// Drawing

/** Asks for the page to be drawn. However often it is called, the page is drawn once per screen refresh. */
function redraw() {
  if (state.drawRequested) return;
  state.drawRequested = true;
  requestAnimationFrame(() => keepingAnyFocus(draw));
}

/** @param {About} about */
function statusOf(about) {
  const isUnfinished = about.live || connection.isBehind();
  if (isUnfinished && !connection.connected) return "disconnected";
  if (isHolding(about) && isUnfinished) return "paused";
  if (about.live) return state.following ? "live" : "paused";
  return connection.isBehind() || framings.wanted !== undefined ? "loading" : "complete";
}

/** @param {About} about */
function drawHeader(about) {
  const status = statusOf(about);
  byId("status").textContent = status;
  byId("source").textContent = about.source;
  byId("follow").hidden = status !== "live" && status !== "paused";
  byId("follow").ariaPressed = String(state.following);
  byId("whole").ariaPressed = String(!state.chosen);
  for (const id of ["previous", "next", "worst"]) byId(id).hidden = framings.current.list.length === 0;
  byId("note").hidden = !about.note;
  byId("note").textContent = about.note ?? "";

  const { current, recorded } = framings;
  const warnings =
    current === recorded ? about.warnings : [...about.trace_warnings, ...current.about.warnings];
  byId("notices").hidden = warnings.length === 0;
  byId("notices").replaceChildren(...warnings.map((warning) => element("p", "notice", warning)));
}

/**
 * Draws the strip of frame times, its statistics and the slowest frames, or hides them if there are no frames.
 * @param {About} about
 * @returns {number} The median frame time, or 0 if there are no frames.
 */
function drawFrames(about) {
  const frames = framings.current;
  for (const id of ["statistics", "budget-field", "strip", "slowest"])
    byId(id).hidden = frames.list.length === 0;
  if (frames.list.length === 0) return 0;

  const budgetNs = showBudget(about, frames.about);
  showSlowest(frames.slowest(about.terms.worst), state.chosen, chooseWhole);
  strip.draw(frames, state.chosen, budgetNs);
  return showStatistics(frames.list, budgetNs, about.terms);
}

/**
 * @param {Frame | undefined} frame
 * @param {number} maxRows
 */
function drawZoneTable(frame, maxRows) {
  scopeSelect.hidden = !frame;
  if (!frame || scopeSelect.value === "all") zoneTable.draw(timeline.totals(), search.keeps, maxRows);
  else if (frame.shares) zoneTable.drawShares(frame.shares, frame.duration, search.keeps, maxRows);
  else zoneTable.draw(timeline.totalsWithin(frame), search.keeps, maxRows);
}

/** @param {About} about */
function followNewest(about) {
  const { start, end } = timeline.extent();
  state.chosen = framings.current.list.at(-1);
  state.period = { start: about.live ? Math.max(start, end - FOLLOWED_NS) : start, end };
}

function draw() {
  state.drawRequested = false;
  const { about } = connection;
  if (!about) return;
  if (state.following) followNewest(about);
  const { chosen } = state;
  const frames = framings.current;

  // A canvas takes its width from the layout, so the cards are shown or hidden before anything is drawn.
  const plotsAreShown = state.showVariables && timeline.variables.size > 0;
  byId("variables").hidden = !plotsAreShown;
  framings.draw(search.keeps, about);

  drawHeader(about);
  const medianNs = drawFrames(about);
  if (chosen) showFrameCaption(frames, chosen, medianNs, about.terms);
  else showTimelineCaption(frames, state.period, about.live);

  const period = chosen ?? state.period;
  const { match } = search;
  flame.draw(period, {
    hasSpan: (span) => (chosen !== undefined && isSpanOf(span, chosen)) || span === match?.span,
    tracks: [chosen?.owner, chosen?.owner === undefined ? match?.track : undefined],
  });
  drawZoneTable(chosen, about.terms.zones);
  if (plotsAreShown) plots.draw(timeline, period, search.keeps);
}

// Receiving data

/**
 * Returns whether the page is paused on a batch that the server has dropped.
 * @param {About} about
 */
function isHolding(about) {
  if (state.following) return false;
  const shown = state.chosen ?? timeline.batchesBetween(state.period.start, state.period.end).at(0);
  return shown !== undefined && shown.serial < about.first;
}

/**
 * Adds a reply's batches, and drops those that the server has dropped.
 * @param {import("./connection.js").Reply} reply
 */
function acceptReply({ about, batches, framings: embeddedFramings }) {
  framings.recorded.about = about;
  framings.embedded = embeddedFramings;
  batches.forEach((batch, i) => {
    timeline.add(batch, about.from + i);
    framings.add(batch, about.from + i);
  });
  if (timeline.dropBefore(about.first)) framings.dropBefore(about.first);

  // A trace that was complete before the page saw any of it opens on its worst frame, or on the timeline.
  state.wasLive ||= about.live && batches.length > 0;
  const hasJustLoaded = batches.length > 0 && !about.live && !connection.isBehind();
  if (hasJustLoaded && !state.wasLive && state.following) showNewFrames();

  state.hasCaughtUp ||= batches.length > 0 && !connection.isBehind();
  followAddress();
}

function followAddress() {
  if (state.hasCaughtUp) framings.followAddress();
}

// Controls

/** @type {Record<string, () => void>} These are the actions of the keys, by the key's name in lower case. */
const KEYS = {
  " ": toggleFollowing,
  h: () => chooseNeighbour(-1),
  l: () => chooseNeighbour(1),
  arrowleft: () => chooseNeighbour(-1),
  arrowright: () => chooseNeighbour(1),
  1: chooseWorst,
  t: chooseTimeline,
  a: () => flame.pan(-0.1),
  d: () => flame.pan(0.1),
  "-": () => flame.zoom(-1),
  "=": () => flame.zoom(1),
  "+": () => flame.zoom(1),
  0: () => flame.fit(),
  v: toggleVariables,
  "/": () => search.input.select(),
};

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const { target, key } = event;
  if (key === "Enter" && (target === search.input || target === chartBox || target === document.body))
    goToMatch(event.shiftKey ? -1 : 1);
  const isInField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (isInField) {
    // Enter opens and closes a menu.
    if (key === "Escape" || (key === "Enter" && target instanceof HTMLInputElement)) focusChart();
    return;
  }
  const action = KEYS[key.toLowerCase()];
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (action && !hasModifier) {
    event.preventDefault();
    action();
  }
}

function saveTrace() {
  const { about } = connection;
  if (!about) return;
  const frames = framings.current;
  download(chromeTrace(timeline, about, frames, givenBudgetNs(about, frames.about)), "trace.json");
}

addEventListener("keydown", handleKey);
byId("previous").onclick = () => chooseNeighbour(-1);
byId("next").onclick = () => chooseNeighbour(1);
byId("worst").onclick = chooseWorst;
byId("whole").onclick = chooseTimeline;
byId("follow").onclick = toggleFollowing;
byId("save").onclick = saveTrace;
scopeSelect.onchange = redraw;
onChoice(() => {
  followAddress();
  redraw();
});
manageTheme(redraw);

// A page that was written as a file has its one reply inside it. A page that is served has none.
/** @type {import("./connection.js").Reply | null} */
const embeddedReply = embedded();
if (embeddedReply) connection.receive(embeddedReply);
else connection.poll();
