// The main script of the trace viewer. It fetches new batches, keeps track of which frame is shown, and
// connects the controls to the charts.
import { DURATION, NAME, START } from "./batch.js";
import { frameStatistics, showFrameCaption, showNoFrameCaption, showStatistics } from "./captions.js";
import { Flame } from "./flame.js";
import { byId, download, element, embedded, manageTheme } from "./kit.js";
import { Plots } from "./plots.js";
import { chromeTrace } from "./save.js";
import { Strip } from "./strip.js";
import { Timeline } from "./timeline.js";
import { ZoneTable } from "./zones.js";

/**
 * @typedef {object} About What the server says about the recording as a whole.
 * @property {string} source The name of the input.
 * @property {boolean} live It is true while more may arrive.
 * @property {string} frame The name of a frame's zone.
 * @property {string[]} warnings
 * @property {string} [note] It says what the format of the input cannot show.
 * @property {number} [budget_ns]
 * @property {number} first The number of the oldest batch that the server has.
 * @property {number} from The number of the first batch in this reply.
 * @property {number} last The number of the newest batch that the server has.
 */

/** @typedef {{ about: About, batches: import("./batch.js").RawBatch[] }} Reply */
/** @typedef {import("./timeline.js").Frame} Frame */

const DEFAULT_BUDGET_NS = 16.7e6;

/** The page waits this many ms before it asks the server again. */
const POLL_MS = { behind: 0, live: 100, retry: 1000, complete: 10000 };

const searchInput = /** @type {HTMLInputElement} */ (byId("search"));
const budgetInput = /** @type {HTMLInputElement} */ (byId("budget"));
const scopeSelect = /** @type {HTMLSelectElement} */ (byId("scope"));

const state = {
  /** @type {About | undefined} This comes from the latest reply. */
  about: undefined,
  /** @type {Frame | undefined} This is the frame that the flame chart shows. */
  chosen: undefined,
  /** While this is true, the newest frame is always the chosen one. */
  following: true,
  showVariables: true,
  /** This is the number of the last batch that the page has. */
  lastSerial: 0,
  connected: true,
  drawRequested: false,
};

const timeline = new Timeline();
const flame = new Flame(timeline, redraw);
const strip = new Strip(choose);
const plots = new Plots((time) => choose(timeline.frameAt(time)));
const zoneTable = new ZoneTable(toggleSearch, redraw);

// Choosing what to show

/** @param {string} name */
function matchesSearch(name) {
  return name.toLowerCase().includes(searchInput.value.toLowerCase());
}

/**
 * Searches for a name, or clears the search if it is for that name already.
 * @param {string} name
 */
function toggleSearch(name) {
  searchInput.value = searchInput.value === name ? "" : name;
  redraw();
}

/**
 * Pauses on a frame. Without one, it pauses on the frame that is shown.
 * @param {Frame | undefined} frame
 */
function choose(frame) {
  if (frame) state.chosen = frame;
  state.following = false;
  redraw();
}

/** @param {number} offset It is 1 for the next frame, and -1 for the previous one. */
function chooseNeighbour(offset) {
  const index = state.chosen ? timeline.frames.indexOf(state.chosen) + offset : -1;
  choose(timeline.frames[index]);
}

function chooseWorst() {
  choose(timeline.worstFrame());
  flame.fit();
}

/** Chooses the frame with the longest zone that matches the search. */
function chooseLongestMatch() {
  let longest = -1;
  let start = 0;
  timeline.eachZone(-Infinity, Infinity, ({ zones, names }, at) => {
    if (zones[at + DURATION] > longest && matchesSearch(names[zones[at + NAME]])) {
      longest = zones[at + DURATION];
      start = zones[at + START];
    }
  });
  if (longest >= 0) choose(timeline.frameAt(start));
}

function toggleFollowing() {
  state.following = !state.following;
  redraw();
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
  requestAnimationFrame(draw);
}

/** @param {About} about */
function statusOf(about) {
  if (!about.live) return state.lastSerial < about.last ? "loading" : "complete";
  if (!state.connected) return "disconnected";
  return state.following ? "live" : "paused";
}

/** @param {About} about */
function drawHeader(about) {
  byId("status").textContent = statusOf(about);
  byId("source").textContent = about.source;
  byId("follow").hidden = !about.live;
  byId("follow").ariaPressed = String(state.following);
  byId("note").hidden = !about.note;
  byId("note").textContent = about.note ?? "";
  byId("notices").hidden = about.warnings.length === 0;
  byId("notices").replaceChildren(...about.warnings.map((warning) => element("p", "notice", warning)));
}

/**
 * Draws the strip of frame times and its statistics, or hides them if there are no frames.
 * @returns {number} The median frame time, or 0 if there are no frames.
 */
function drawFrames() {
  byId("frames").hidden = timeline.frames.length === 0;
  if (timeline.frames.length === 0) return 0;
  const budgetNs = Math.max(Number(budgetInput.value) * 1e6, 0);
  const statistics = frameStatistics(timeline.frames, budgetNs);
  showStatistics(statistics);
  strip.draw(timeline.frames, state.chosen, budgetNs);
  return statistics.median;
}

function draw() {
  state.drawRequested = false;
  if (!state.about) return;
  if (state.following) state.chosen = timeline.frames.at(-1);
  const { about, chosen } = state;

  // A canvas takes its width from the layout, so the card is shown or hidden before anything is drawn.
  const plotsAreShown = state.showVariables && timeline.variables.size > 0;
  byId("variables").hidden = !plotsAreShown;

  drawHeader(about);
  const medianNs = drawFrames();
  if (chosen) showFrameCaption(chosen, medianNs);
  else showNoFrameCaption(about.frame, about.live);

  const period = chosen ?? timeline.extent();
  flame.draw(period, matchesSearch);
  const totals = chosen && scopeSelect.value === "frame" ? timeline.totalsWithin(chosen) : timeline.totals();
  zoneTable.draw(totals, matchesSearch);
  if (plotsAreShown) plots.draw(timeline, period, matchesSearch);
}

// Receiving data

/**
 * Adds a reply's batches, and drops those that the server has dropped.
 * @param {Reply} reply
 * @returns {boolean} It is false if the batches were refused, and must be asked for again.
 */
function acceptReply({ about, batches }) {
  if (!state.about) {
    const budgetMs = (about.budget_ns ?? DEFAULT_BUDGET_NS) / 1e6;
    budgetInput.value = String(Number(budgetMs.toPrecision(6)));
  }
  const wasLive = state.about?.live;
  const wasBehind = state.lastSerial < about.last;
  state.about = about;

  // The frame that the page is paused on is never dropped. To bound the memory, nothing is added either.
  const pausedFrame = state.following ? undefined : state.chosen;
  if (pausedFrame && pausedFrame.serial < about.first) return false;

  batches.forEach((batch, i) => timeline.add(batch, about.from + i));
  state.lastSerial = about.from + batches.length - 1;
  timeline.dropBefore(about.first);

  // A recording that was complete from the start opens on its worst frame, once all of it has arrived.
  const hasJustLoaded = wasBehind && state.lastSerial === about.last;
  if (hasJustLoaded && !wasLive && !about.live) chooseWorst();
  return true;
}

/**
 * Asks the server for the batches that the page lacks.
 * @returns {Promise<Reply | undefined>} There is no reply if the server cannot be reached.
 */
async function fetchReply() {
  try {
    const response = await fetch(`data?after=${state.lastSerial}`);
    return await response.json();
  } catch (error) {
    // A failure of the network is a TypeError.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

/** @param {About} about */
function pollDelayMs(about) {
  if (state.lastSerial < about.last) return POLL_MS.behind;
  return about.live ? POLL_MS.live : POLL_MS.complete;
}

/** Keeps asking for batches, even after the input has ended, so that the server knows a page is open. */
async function poll() {
  const reply = await fetchReply();
  if (!reply) {
    state.connected = false;
    redraw();
    setTimeout(poll, POLL_MS.retry);
    return;
  }
  const aboutChanged = JSON.stringify(reply.about) !== JSON.stringify(state.about);
  if (reply.batches.length > 0 || aboutChanged || !state.connected) redraw();
  state.connected = true;
  const accepted = acceptReply(reply);
  setTimeout(poll, accepted ? pollDelayMs(reply.about) : POLL_MS.retry);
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
  a: () => flame.pan(-0.1),
  d: () => flame.pan(0.1),
  "-": () => flame.zoom(-1),
  "=": () => flame.zoom(1),
  "+": () => flame.zoom(1),
  0: () => flame.fit(),
  v: toggleVariables,
  "/": () => searchInput.select(),
};

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const { target, key } = event;
  const isInField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (isInField) {
    if (key === "Enter" && target === searchInput) chooseLongestMatch();
    if (key === "Enter" || key === "Escape") target.blur();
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
  download(chromeTrace(timeline, state.about?.frame ?? "frame"), "trace.json");
}

addEventListener("keydown", handleKey);
byId("previous").onclick = () => chooseNeighbour(-1);
byId("next").onclick = () => chooseNeighbour(1);
byId("worst").onclick = chooseWorst;
byId("follow").onclick = toggleFollowing;
byId("save").onclick = saveTrace;
searchInput.oninput = redraw;
budgetInput.oninput = redraw;
scopeSelect.onchange = () => {
  // The keys work only while no field has the focus.
  scopeSelect.blur();
  redraw();
};
manageTheme(redraw);

// A page that was written as a file has its one reply inside it. A page that is served has none.
const embeddedReply = embedded();
if (embeddedReply) acceptReply(embeddedReply);
else poll();
