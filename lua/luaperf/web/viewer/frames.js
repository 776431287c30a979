// Holds the frames of the chosen name, and lets the user choose another. The choice is kept in the page's URL,
// such as "#frame=request". All times are in ns.
//
// The tool finds and explains frames. A served page asks it for those of any name, and a page that is a file has
// those of some names inside it. Without them, the page ranks the name's zones or spans, and explains none.
import { choose, chosen } from "../common/address.js";
import { button, byId, counted, element } from "../common/kit.js";
import { askServer } from "./connection.js";
import { DURATION, LEVEL, lowerBound, NAME, START, TRACK, ZONE_FIELDS } from "./timeline.js";

/** @typedef {import("./timeline.js").NameCount} NameCount */

/**
 * @typedef {object} Share The part of a frame that went to the zones of one name.
 * @property {string} name
 * @property {number} running
 * @property {number} suspended A wait counts for the innermost zone that was open.
 * @property {number} waits
 */

/**
 * @typedef {object} Frame
 * @property {number} serial The number of the batch that it came in.
 * @property {number} number
 * @property {number} start
 * @property {number} end
 * @property {number} duration For a merged frame, this is the duration of the longest.
 * @property {number[]} threads The ids of the threads' tracks.
 * @property {Frame[]} [members] If several threads ran a frame together, these were merged into it.
 * @property {number} [owner] If it is known, the id of the one track that did the frame's work.
 * @property {number} [thread] If other threads have no part in the frame, the id of its own.
 * @property {string} [id] The id of an async span.
 * @property {Share[]} [shares] Only a frame that shares its thread with others has them.
 * @property {{ name: string, self: number }[]} [partial] Its self time from zones that reach outside it.
 * @property {import("./timeline.js").SlowFrame} [slow]
 */

/**
 * @typedef {object} FramesAbout
 * @property {string} frame The name of the zones or async spans that are frames.
 * @property {number} [frame_level]
 * @property {boolean} lockstep It is true for a main loop's frames, which several threads may run together.
 * @property {number} [budget_ns] It is 0 if the user removed the budget before the trace was saved.
 * @property {string[]} warnings
 */

/**
 * Returns the candidate that ran together with a frame, if one did. It must be from other threads, and start
 * within half a frame of this one. Of two such frames, the nearer is chosen.
 * @param {Frame} frame
 * @param {Frame[]} candidates
 * @returns {Frame | undefined}
 */
function concurrentFrame(frame, candidates) {
  /** @param {Frame} other */
  const distance = (other) => Math.abs(other.start - frame.start);
  return candidates
    .filter((other) => !other.shares && !other.threads.includes(frame.threads[0]))
    .filter((other) => distance(other) <= Math.max(other.duration, frame.duration) / 2)
    .sort((a, b) => distance(a) - distance(b))
    .at(0);
}

/**
 * Merges one thread's frame into a frame of other threads. The longer one's explanation is kept.
 * @param {Frame} merged
 * @param {Frame} frame
 */
function mergeFrame(merged, frame) {
  merged.members = [...(merged.members ?? [{ ...merged }]), frame];
  if (frame.slow && frame.duration > merged.duration) merged.slow = frame.slow;
  merged.threads.push(frame.threads[0]);
  if (frame.partial) merged.partial = [...(merged.partial ?? []), ...frame.partial];
  merged.start = Math.min(merged.start, frame.start);
  merged.end = Math.max(merged.end, frame.end);
  merged.duration = Math.max(merged.duration, frame.duration);
}

/**
 * Returns the frames that the server put in a batch.
 * @param {import("./timeline.js").RawBatch} raw
 * @param {number} serial
 */
function decodeFrames(raw, serial) {
  /** @type {Frame[]} */
  const frames = [];
  for (let at = 0; at < raw.frames.length; at += 4) {
    const [thread, number, start, duration] = raw.frames.slice(at, at + 4);
    frames.push({ serial, number, start, end: start + duration, duration, threads: [thread] });
  }
  for (const slow of raw.slow) frames[slow.place - 1].slow = slow;
  for (let at = 0; at < raw.partial.length; at += 3) {
    const [index, name, self] = raw.partial.slice(at, at + 3);
    frames[index].partial ??= [];
    frames[index].partial.push({ name: raw.names[name], self });
  }
  for (const [index, owner, numbers, id] of raw.shared) {
    const shares = [];
    for (let at = 0; at < numbers.length; at += 4) {
      const [name, running, suspended, waits] = numbers.slice(at, at + 4);
      shares.push({ name: raw.names[name], running, suspended, waits });
    }
    Object.assign(frames[index], { owner, shares, id });
  }
  return frames;
}

export class Frames {
  /** @type {Frame[]} The frames in the order of their starts. */
  list = [];
  /** This is true if the page finds the frames itself, so that the server has explained none of them. */
  foundByPage = false;
  #lastNumber = 0;

  /** @param {FramesAbout} about */
  constructor(about) {
    this.about = about;
  }

  /**
   * Adds the frames that the server put in a batch.
   * @param {import("./timeline.js").RawBatch} raw
   * @param {number} serial
   */
  add(raw, serial) {
    for (const frame of decodeFrames(raw, serial)) {
      // Outside a main loop, what other threads do meanwhile is no part of a frame.
      if (!this.about.lockstep) frame.thread = frame.threads[0];
      const index = lowerBound(this.list, (other) => other.start <= frame.start);
      const neighbours = this.list.slice(Math.max(index - 1, 0), index + 1);
      const mayMerge = this.about.lockstep && !frame.shares;
      const concurrent = mayMerge ? concurrentFrame(frame, neighbours) : undefined;
      if (concurrent) mergeFrame(concurrent, frame);
      else this.list.splice(index, 0, frame);
    }
  }

  /**
   * Adds a frame for each zone or async span in some batches that has the name and has ended.
   * @param {import("./timeline.js").Timeline} timeline
   * @param {import("./timeline.js").Batch[]} batches
   */
  findIn(timeline, batches) {
    const areSpans = timeline.names.get(this.about.frame)?.areSpans;
    const found = batches.flatMap((batch) => (areSpans ? this.#spansIn(batch) : this.#zonesIn(batch)));
    found.sort((a, b) => a.start - b.start);
    for (const frame of found) {
      this.#lastNumber++;
      frame.number = this.#lastNumber;
      this.list.push(frame);
    }
    this.list.sort((a, b) => a.start - b.start);
  }

  /**
   * @param {import("./timeline.js").Batch} batch
   * @returns {Frame[]}
   */
  #zonesIn({ zones, names, args, serial }) {
    const name = names.indexOf(this.about.frame);
    const frames = [];
    for (let at = 0; name >= 0 && at < zones.length; at += ZONE_FIELDS) {
      const isOutermostOfName = zones[at + NAME] === name && zones[at + LEVEL] > 0;
      if (!isOutermostOfName || args.get(at / ZONE_FIELDS)?.unfinished) continue;
      const start = zones[at + START];
      const duration = zones[at + DURATION];
      const owner = zones[at + TRACK];
      frames.push({ serial, number: 0, start, end: start + duration, duration, threads: [], owner });
    }
    return frames;
  }

  /**
   * Only the server can attribute a span's time, so these frames have no shares of it.
   * @param {import("./timeline.js").Batch} batch
   * @returns {Frame[]}
   */
  #spansIn({ spans, serial }) {
    const ended = spans.filter((span) => span.name === this.about.frame && !span.args?.unfinished);
    return ended.map(({ start, end, id }) => {
      return { serial, number: 0, start, end, duration: end - start, threads: [], id, shares: [] };
    });
  }

  /**
   * Drops the frames of the older batches.
   * @param {number} firstSerial The number of the oldest batch to keep.
   */
  dropBefore(firstSerial) {
    this.list = this.list.filter((frame) => frame.serial >= firstSerial);
  }

  /**
   * Returns the last frame that had begun by a given time, or the first frame if none had.
   * @param {number} time
   * @returns {Frame | undefined}
   */
  at(time) {
    const begun = lowerBound(this.list, (frame) => frame.start <= time);
    return this.list[Math.max(begun - 1, 0)];
  }

  /**
   * Returns the longest frames, the longest first.
   * @param {number} count
   */
  slowest(count) {
    /** @type {Frame[]} */
    const slowest = [];
    for (const frame of this.list) keepLongest(slowest, frame, count);
    return slowest;
  }
}

/**
 * Puts an item in a ranking, if it is among the longest. Of two that are equal, the earlier one stays ahead.
 * @template {{ duration: number }} Item
 * @param {Item[]} ranking The longest comes first.
 * @param {Item} item
 * @param {number} count The most items that the ranking may have.
 */
export function keepLongest(ranking, item, count) {
  if (ranking.length === count && item.duration <= ranking[count - 1].duration) return;
  const index = lowerBound(ranking, (other) => other.duration >= item.duration);
  ranking.splice(index, 0, item);
  if (ranking.length > count) ranking.pop();
}

/** @typedef {{ about: FramesAbout, batch: import("./timeline.js").RawBatch }} Framing The frames of one name. */

const NO_FRAMES_OPTION = "none";

/** The menu has at most this many names. If there are more, it has those that match the search. */
const MAX_MENU_NAMES = 300;

/** @param {NameCount} entry */
function describeName({ name, count, areSpans }) {
  return `${name} (${counted(count, areSpans ? "async span" : "zone")})`;
}

export class Framings {
  /** These are the frames that come with the batches. */
  recorded = new Frames({ frame: "frame", lockstep: true, warnings: [] });
  /** These are the frames that the page shows. */
  current = this.recorded;
  /** @type {Framing[] | undefined} Only a page that has no server has these. */
  embedded;
  /** @type {string | undefined} This is the name that was chosen last, while its frames are being found. */
  wanted;
  #menu = /** @type {HTMLSelectElement} */ (byId("framing"));
  #menuKey = "";
  /** This is the name in the URL that was last acted on. */
  #addressedName = "";
  #timeline;
  #changed;

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {() => void} changed It is called when other frames have become the current ones.
   */
  constructor(timeline, changed) {
    this.#timeline = timeline;
    this.#changed = changed;
    this.#menu.onchange = () => this.#pick(this.#menu.value);
  }

  /**
   * Adds the frames of the batch that the timeline has just been given.
   * @param {import("./timeline.js").RawBatch} raw
   * @param {number} serial
   */
  add(raw, serial) {
    this.recorded.add(raw, serial);
    if (this.current.foundByPage) this.current.findIn(this.#timeline, this.#timeline.batches.slice(-1));
  }

  /** @param {number} firstSerial The number of the oldest batch to keep. */
  dropBefore(firstSerial) {
    this.recorded.dropBefore(firstSerial);
    if (this.current.foundByPage) this.current.dropBefore(firstSerial);
  }

  /** @param {string} name */
  async #framesNamed(name) {
    if (name === this.recorded.about.frame && this.recorded.list.length > 0) return this.recorded;
    /** @type {Framing | undefined} */
    const framing = this.embedded
      ? this.embedded.find(({ about }) => about.frame === name)
      : await askServer(`frames?name=${encodeURIComponent(name)}`);
    if (framing && framing.batch.frames.length > 0) {
      const explained = new Frames(framing.about);
      explained.add(framing.batch, Infinity);
      return explained;
    }
    const frames = new Frames({ frame: name, lockstep: false, warnings: [] });
    frames.foundByPage = true;
    frames.findIn(this.#timeline, this.#timeline.batches);
    return frames;
  }

  /** Shows the frames that the URL names, if that has changed. Call it once the trace has been loaded. */
  followAddress() {
    const name = chosen("frame");
    if (name === this.#addressedName) return;
    this.#addressedName = name;
    if (name !== "") {
      this.#load(name);
      return;
    }
    this.wanted = undefined;
    this.current = this.recorded;
    this.#changed();
  }

  /** @param {string} name The one that the user chose. */
  #pick(name) {
    this.#addressedName = name;
    choose({ frame: name });
    this.#load(name);
  }

  /** @param {string} name */
  async #load(name) {
    this.wanted = name;
    const frames = await this.#framesNamed(name);
    if (this.wanted !== name) return;
    this.wanted = undefined;
    this.current = frames;
    this.#changed();
  }

  /**
   * Fills the menu of names, and suggests some if there are no frames.
   * @param {(name: string) => boolean} matches
   * @param {import("./connection.js").About} about While it is live, the counts change, and so are left out.
   */
  draw(matches, { live, terms }) {
    const hasFrames = this.current.list.length > 0;
    const isChosen = hasFrames || this.wanted !== undefined;
    const shownName = isChosen ? (this.wanted ?? this.current.about.frame) : NO_FRAMES_OPTION;
    const { names } = this.#timeline;
    byId("frames").hidden = names.size === 0 && !hasFrames;
    byId("suggestions").hidden = hasFrames;
    // Replacing a menu would close it, and replacing a button would lose a click.
    const search = names.size > MAX_MENU_NAMES ? [...names.keys()].filter(matches).length : 0;
    const key = JSON.stringify([
      shownName,
      hasFrames,
      live,
      names.size,
      search,
      live || this.#timeline.batches.length,
    ]);
    const mayBeOpen = document.activeElement === this.#menu && this.#menu.value === shownName;
    if (key === this.#menuKey || mayBeOpen) return;
    this.#menuKey = key;

    // The likeliest names recur, and cover much time.
    let listed = [...names.values()].sort(
      (a, b) => Number(b.count > 1) - Number(a.count > 1) || b.total - a.total || (a.name < b.name ? -1 : 1),
    );
    if (listed.length > MAX_MENU_NAMES)
      listed = listed.filter(({ name }) => matches(name)).slice(0, MAX_MENU_NAMES);
    /** @param {NameCount} entry */
    const label = (entry) => (live ? entry.name : describeName(entry));
    const options = listed.map((entry) => new Option(label(entry), entry.name));
    const recordedName = this.recorded.about.frame;
    for (const name of new Set([hasFrames && shownName, this.recorded.list.length > 0 && recordedName])) {
      if (name !== false && !listed.some((entry) => entry.name === name))
        options.push(new Option(name, name));
    }
    const placeholder = new Option(NO_FRAMES_OPTION);
    placeholder.disabled = true;
    this.#menu.replaceChildren(...(isChosen ? [] : [placeholder]), ...options);
    if (isChosen) this.#menu.value = shownName;
    else placeholder.selected = true;

    // In a live stream, a name that has come once may yet recur.
    const suggested = listed.filter(({ count }) => live || count > 1).slice(0, terms.candidates);
    const buttons = suggested.map((entry) => {
      const made = button(label(entry), () => this.#pick(entry.name));
      made.dataset.control = `suggestion ${entry.name}`;
      return made;
    });
    byId("suggestions").replaceChildren(...buttons);
    if (buttons.length > 0) byId("suggestions").prepend(element("span", "dim", "Rank the slowest:"));
  }
}
