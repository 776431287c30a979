// Keeps track of which zones or async spans stand for frames, and lets the user choose others.
//
// The server finds and explains the frames of the name that it was started with. For another name, the page
// uses the frames that it was built with, or else asks the server, or else finds them itself.
import { Frames } from "./frames.js";
import { byId, counted, element } from "../common/kit.js";

/** @typedef {import("./frames.js").FramesAbout} FramesAbout */
/** @typedef {import("./timeline.js").NameCount} NameCount */

/** @typedef {{ about: FramesAbout, batch: import("./batch.js").RawBatch }} Framing The frames of one name. */

/** The menu has at most this many names. If there are more, it has those that match the search. */
const MAX_MENU_NAMES = 300;

/** A page without frames suggests this many names. */
const SUGGESTED_NAMES = 4;

/** @param {NameCount} entry */
function describeName({ name, count, areSpans }) {
  return `${name} (${counted(count, areSpans ? "async span" : "zone")})`;
}

/**
 * Asks the server for the frames of a name.
 * @param {string} name
 * @returns {Promise<Framing | undefined>} There are none if the server has gone, or refuses so long a name.
 */
async function fetchFraming(name) {
  try {
    const response = await fetch(`frames?name=${encodeURIComponent(name)}`);
    return response.ok ? await response.json() : undefined;
  } catch (error) {
    // A failure of the network is a TypeError.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

export class Framings {
  /** These are the frames that come with the batches. */
  recorded = new Frames({ frame: "frame", lockstep: true, warnings: [] });
  /** These are the frames that the page shows. */
  current = this.recorded;
  /** @type {Framing[]} These came inside the page. */
  embedded = [];
  /** This is true if the server can find the frames of another name. */
  canAsk = false;
  /** @type {string | undefined} This is the name that was chosen last, while its frames are being found. */
  wanted;
  #menu = /** @type {HTMLSelectElement} */ (byId("framing"));
  #menuKey = "";
  #timeline;
  #changed;

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {() => void} changed It is called when other frames have become the current ones.
   * @param {() => void} redraw
   */
  constructor(timeline, changed, redraw) {
    this.#timeline = timeline;
    this.#changed = changed;
    this.#menu.onchange = () => {
      // The keys work only while no field has the focus.
      this.#menu.blur();
      this.#choose(this.#menu.value);
      redraw();
    };
  }

  /**
   * Adds the frames of the batch that the timeline has just been given.
   * @param {import("./batch.js").RawBatch} raw
   * @param {number} serial
   */
  add(raw, serial) {
    this.recorded.add(raw, serial);
    if (this.current.foundByPage) this.#findIn(this.current, this.#timeline.batches.slice(-1));
  }

  /** @param {number} firstSerial The number of the oldest batch to keep. */
  dropBefore(firstSerial) {
    this.recorded.dropBefore(firstSerial);
    if (this.current.foundByPage) this.current.dropBefore(firstSerial);
  }

  /**
   * @param {Frames} frames
   * @param {import("./batch.js").Batch[]} batches
   */
  #findIn(frames, batches) {
    frames.findIn(batches, this.#timeline.names.get(frames.about.frame)?.areSpans ?? false);
  }

  /** @param {string} name */
  async #framesNamed(name) {
    if (name === this.recorded.about.frame && this.recorded.list.length > 0) return this.recorded;
    let framing = this.embedded.find(({ about }) => about.frame === name);
    if (this.canAsk) framing = await fetchFraming(name);
    if (framing && framing.batch.frames.length > 0) {
      const explained = new Frames(framing.about);
      explained.add(framing.batch, Infinity);
      return explained;
    }
    const frames = new Frames({ frame: name, lockstep: false, warnings: [] });
    frames.foundByPage = true;
    this.#findIn(frames, this.#timeline.batches);
    return frames;
  }

  /** @param {string} name */
  async #choose(name) {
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
   * @param {boolean} live While it is true, the counts keep changing, and so are left out.
   */
  draw(matches, live) {
    const hasFrames = this.current.list.length > 0;
    const chosen = this.wanted ?? this.current.about.frame;
    const { names } = this.#timeline;
    byId("frames").hidden = names.size === 0 && !hasFrames;
    byId("suggestions").hidden = hasFrames;
    // Replacing a menu would close it, and replacing a button would lose a click.
    const search = names.size > MAX_MENU_NAMES ? [...names.keys()].filter(matches).length : 0;
    const key = JSON.stringify([
      chosen,
      hasFrames,
      live,
      names.size,
      search,
      live || this.#timeline.batches.length,
    ]);
    if (key === this.#menuKey || document.activeElement === this.#menu) return;
    this.#menuKey = key;

    // The likeliest names recur, and cover much time.
    let listed = [...names.values()].sort(
      (a, b) => Number(b.count > 1) - Number(a.count > 1) || b.total - a.total,
    );
    if (listed.length > MAX_MENU_NAMES)
      listed = listed.filter(({ name }) => matches(name)).slice(0, MAX_MENU_NAMES);
    /** @param {NameCount} entry */
    const label = (entry) => (live ? entry.name : describeName(entry));
    const options = listed.map((entry) => new Option(label(entry), entry.name));
    const recordedName = this.recorded.about.frame;
    for (const name of new Set([hasFrames && chosen, this.recorded.list.length > 0 && recordedName])) {
      if (name !== false && !listed.some((entry) => entry.name === name))
        options.push(new Option(name, name));
    }
    const isChosen = hasFrames || this.wanted !== undefined;
    const placeholder = new Option("none");
    placeholder.disabled = true;
    this.#menu.replaceChildren(...(isChosen ? [] : [placeholder]), ...options);
    if (isChosen) this.#menu.value = chosen;
    else placeholder.selected = true;

    const buttons = listed.slice(0, SUGGESTED_NAMES).map((entry) => {
      const button = element("button", "", label(entry));
      button.onclick = () => this.#choose(entry.name);
      return button;
    });
    byId("suggestions").replaceChildren(element("span", "dim", "Rank the slowest:"), ...buttons);
  }
}
