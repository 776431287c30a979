// Finds the zones, async spans and instants that match the search, and steps through them, the longest first.
import { byId, grouped } from "../common/kit.js";
import { keepLongest } from "./frames.js";
import { DURATION, eachInstant, isSuspension, LEVEL, NAME, START, TRACK, ZONE_FIELDS } from "./timeline.js";

/**
 * @typedef {object} Match
 * @property {string} name
 * @property {number} start
 * @property {number} duration
 * @property {number} [track] A zone or an instant has one.
 * @property {number} [level] A zone has one.
 * @property {import("./timeline.js").Span} [span]
 */

/** Only this many of the longest matches can be stepped through. */
const MAX_MATCHES = 1000;

export class Search {
  input = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {Match | undefined} This is the match that was gone to last. */
  match;
  /** @type {Match[] | undefined} The matches are ranked at the first step after the text has changed. */
  #ranking;
  #count = 0;
  #index = 0;
  /** This is true if the text is the name and id of an async span. */
  #isForId = false;
  #timeline;
  #redraw;

  /**
   * @param {import("./timeline.js").Timeline} timeline
   * @param {() => void} redraw
   */
  constructor(timeline, redraw) {
    this.#timeline = timeline;
    this.#redraw = redraw;
    this.input.oninput = () => this.forget();
  }

  /** @param {string} name */
  #matchesName = (name) => name.toLowerCase().includes(this.input.value.toLowerCase());

  /**
   * The text may be a span's name and its whole id, such as "request 120".
   * @param {import("./timeline.js").Span} span
   */
  #matchesId = (span) => `${span.name} ${span.id}`.toLowerCase() === this.input.value.toLowerCase();

  /**
   * Returns whether zones, instants or variables of a name stay in view. A search for one async span keeps
   * them all, since the user wants to see what ran in it.
   * @param {string} name
   */
  keeps = (name) => this.#isForId || this.#matchesName(name);

  /** @param {import("./timeline.js").Span} span */
  matchesSpan = (span) => this.#matchesName(span.name) || this.#matchesId(span);

  /**
   * Searches for a name, or clears the search if it is for that name already.
   * @param {string} name
   */
  toggle(name) {
    this.input.value = this.input.value === name ? "" : name;
    this.forget();
  }

  /** Forgets the matches, so that the next step starts with the longest of those that there are then. */
  forget() {
    this.match = undefined;
    this.#ranking = undefined;
    this.#lookForId();
    byId("matches").textContent = "";
    this.#redraw();
  }

  #lookForId() {
    const mayHaveId = this.input.value.includes(" ");
    this.#isForId = mayHaveId && this.#timeline.batches.some((batch) => batch.spans.some(this.#matchesId));
  }

  /** Returns the longest matches, and counts all of them. */
  #rank() {
    /** @type {Match[]} */
    const ranking = [];
    this.#count = 0;
    /** @param {Match} match */
    const add = (match) => {
      this.#count++;
      keepLongest(ranking, match, MAX_MATCHES);
    };
    // The waits are named "(suspended)". Many short searches would match that, so it takes one that begins with "(".
    const wantsSuspensions = this.input.value.startsWith("(");
    for (const batch of this.#timeline.batches) {
      const { zones, names } = batch;
      const nameMatches = names.map(this.#matchesName);
      for (let at = 0; at < zones.length; at += ZONE_FIELDS) {
        if (!nameMatches[zones[at + NAME]] || (isSuspension(batch, at) && !wantsSuspensions)) continue;
        add({
          name: names[zones[at + NAME]],
          start: zones[at + START],
          duration: zones[at + DURATION],
          track: zones[at + TRACK],
          level: Math.abs(zones[at + LEVEL]),
        });
      }
      for (const span of batch.spans.filter(this.matchesSpan)) {
        add({ name: span.name, start: span.start, duration: span.end - span.start, span });
      }
      eachInstant(batch, (track, name, start) => {
        if (this.#matchesName(name)) add({ name, start, duration: 0, track });
      });
    }
    return ranking;
  }

  /**
   * Steps to another match, and returns it. The first step goes to the longest.
   * @param {number} offset It is 1 for the next shorter match, and -1 for the next longer one.
   * @returns {Match | undefined}
   */
  step(offset) {
    if (this.input.value === "") return undefined;
    if (this.#ranking?.length) {
      this.#index = (this.#index + offset + this.#ranking.length) % this.#ranking.length;
    } else {
      // More of the trace may have arrived since the text was typed.
      this.#lookForId();
      this.#ranking = this.#rank();
      this.#index = 0;
    }
    this.match = this.#ranking.at(this.#index);
    byId("matches").textContent = this.match ? `${this.#index + 1} of ${grouped(this.#count)}` : "no match";
    return this.match;
  }
}
