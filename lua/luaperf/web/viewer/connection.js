// Fetches the batches that the page lacks, for as long as the page is open.

/**
 * @typedef {object} Terms The words and limits that the page has in common with `luaperf frames`.
 * @property {{ name: string, percent: number }[]} percentiles
 * @property {number} worst This many of the slowest frames are listed.
 * @property {number} candidates This many names are suggested if there are no frames.
 * @property {number} zones The table of zones has at most this many rows.
 * @property {string} counter_advice It says how to find a cause that is not known.
 */

/**
 * @typedef {object} TraceAbout What the server says about the trace as a whole.
 * @property {string} source The name of the input.
 * @property {boolean} live It is true while more may arrive.
 * @property {Record<string, unknown>} recorder How it was recorded, as the fields of `metadata.luaperf`.
 * @property {string[]} trace_warnings Those of the warnings that hold whichever zones are frames.
 * @property {string} [note] It says what the format of the input cannot show.
 * @property {Terms} terms
 * @property {number} [flag_budget_ns] That of --budget, which holds whichever zones are frames.
 * @property {number} default_budget_ns That of a main loop's frames which are given none.
 * @property {number} first The number of the oldest batch that the server has.
 * @property {number} from The number of the first batch in this reply.
 * @property {number} last The number of the newest batch that the server has.
 */

/** @typedef {TraceAbout & import("./frames.js").FramesAbout} About */

/**
 * @typedef {object} Reply
 * @property {About} about
 * @property {import("./timeline.js").RawBatch[]} batches
 * @property {import("./frames.js").Framing[]} [framings] Only a page without a server has them.
 */

/** The page waits this many ms before it asks the server again. */
const POLL_MS = { behind: 0, live: 100, retry: 1000, complete: 10000 };

/**
 * @param {string} path
 * @returns {Promise<any>} There is no answer if the server has gone, or refuses so long a request.
 */
export async function askServer(path) {
  try {
    const response = await fetch(path);
    return response.ok ? await response.json() : undefined;
  } catch (error) {
    // A failure of the network is a TypeError.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

export class Connection {
  /** @type {About | undefined} This comes from the latest reply. */
  about;
  /** This is the number of the last batch that the page has. */
  lastSerial = 0;
  connected = true;
  #isHolding;
  #accept;
  #redraw;

  /**
   * @param {(about: About) => boolean} isHolding Says whether the page is paused on a batch that the server
   *   has dropped. The page keeps that batch, and to bound its memory, it takes no others meanwhile.
   * @param {(reply: Reply) => void} accept It gets each reply whose batches the page takes.
   * @param {() => void} redraw
   */
  constructor(isHolding, accept, redraw) {
    this.#isHolding = isHolding;
    this.#accept = accept;
    this.#redraw = redraw;
  }

  /** Returns whether the server has batches that the page lacks. */
  isBehind() {
    return this.about !== undefined && this.lastSerial < this.about.last;
  }

  /** @param {Reply} reply */
  receive(reply) {
    const { about, batches } = reply;
    const aboutChanged = JSON.stringify(about) !== JSON.stringify(this.about);
    if (batches.length > 0 || aboutChanged || !this.connected) this.#redraw();
    this.connected = true;
    this.about = about;
    const followsOn = about.from <= Math.max(this.lastSerial + 1, about.first);
    if (this.#isHolding(about) || !followsOn) return;
    this.lastSerial = about.from + batches.length - 1;
    this.#accept(reply);
  }

  /** @param {About} about */
  #delayMs(about) {
    if (this.#isHolding(about)) return POLL_MS.retry;
    if (this.isBehind()) return POLL_MS.behind;
    return about.live ? POLL_MS.live : POLL_MS.complete;
  }

  /** Keeps asking for batches, even after the input has ended, so that the server knows a page is open. */
  async poll() {
    // A page that would take no batches asks for none.
    const after = this.about && this.#isHolding(this.about) ? this.about.last : this.lastSerial;
    /** @type {Reply | undefined} */
    const reply = await askServer(`data?after=${after}`);
    if (reply) {
      this.receive(reply);
    } else {
      this.connected = false;
      this.#redraw();
    }
    setTimeout(() => this.poll(), reply ? this.#delayMs(reply.about) : POLL_MS.retry);
  }
}
