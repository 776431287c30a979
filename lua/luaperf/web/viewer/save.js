// Writes what the viewer holds as a Chrome trace, for the button "Save trace".
import { DURATION, eachInstant, NAME, START, TRACK, ZONE_FIELDS } from "./timeline.js";

/** This is the version of the `metadata.luaperf` that the page writes. docs/reference/formats.md describes it. */
const SAVED_FORMAT = Number(document.documentElement.dataset.format);

/** @typedef {import("./connection.js").About} About */
/** @typedef {import("./frames.js").Frames} Frames */

/**
 * Returns the `metadata.luaperf`: how the trace was recorded, and under `view` what the page shows of it.
 * @param {About} about
 * @param {Frames} frames
 * @param {number | undefined} budgetNs It is 0 if the user removed the budget, which is saved too.
 */
function savedMetadata(about, frames, budgetNs) {
  // A stream does not say which zones are its main loop's frames, so the viewer was told.
  const mainLoop = about.lockstep ? { frame: about.frame, frame_level: about.frame_level } : {};
  const { frame, frame_level } = frames.about;
  const view = { frame, frame_level, budget_ns: budgetNs && Math.round(budgetNs) };
  return { format: SAVED_FORMAT, ...mainLoop, ...about.recorder, view };
}

/**
 * Returns the number of each frame by its start and duration, if a reader could not count them itself,
 * because the oldest frames of a live stream have been dropped.
 * @param {About} about
 * @param {Frames} frames
 */
function numbersToSave(about, frames) {
  const numbered = about.first > 1 ? frames.list.flatMap((frame) => frame.members ?? [frame]) : [];
  return new Map(numbered.map(({ start, duration, number }) => [`${start} ${duration}`, number]));
}

/**
 * Returns a Chrome trace's JSON in pieces, because it may be longer than the longest possible string.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {About} about
 * @param {Frames} frames
 * @param {number | undefined} budgetNs
 * @returns {string[]}
 */
export function chromeTrace(timeline, about, frames, budgetNs) {
  const numbers = numbersToSave(about, frames);
  /** @type {Map<string, number>} This has the latest end of the async spans so far, by their name and id. */
  const spanEnds = new Map();
  const origin = Math.min(timeline.extent().start, 0);

  /**
   * Returns an event's JSON, after the comma that separates it from the event before.
   * @param {string} name
   * @param {"M" | "X" | "I" | "C" | "b" | "e"} kind It stands for metadata, a zone, an instant, a counter,
   *   or the beginning or the end of an async span.
   * @param {number} time
   * @param {number} track
   * @param {object} fields The fields that are particular to this kind of event.
   */
  function event(name, kind, time, track, fields) {
    const ts = (time - origin) / 1000;
    return ",\n" + JSON.stringify({ name, cat: "lua", ph: kind, ts, pid: 1, tid: track + 1, ...fields });
  }

  /** @param {import("./timeline.js").Span} span */
  function spanEvents({ name, id, category, start, end, track, endTrack, args }) {
    // Spans of different processes may have the same id at once. Here they are in one, so each needs a scope.
    const key = `${name} ${id}`;
    const earlierEnd = spanEnds.get(key) ?? -Infinity;
    spanEnds.set(key, Math.max(earlierEnd, end));
    const fields = { id, cat: category || "lua", scope: start < earlierEnd ? `${start} ${end}` : undefined };
    return event(name, "b", start, track, { ...fields, args }) + event(name, "e", end, endTrack, fields);
  }

  /**
   * Returns a zone's arguments, with its number if it is a frame that needs one.
   * @param {import("./timeline.js").Batch} batch
   * @param {number} at
   */
  function zoneArguments({ names, zones, args }, at) {
    const own = args.get(at / ZONE_FIELDS);
    if (numbers.size === 0 || ![names[zones[at + NAME]], "NULL"].includes(frames.about.frame)) return own;
    const number = numbers.get(`${zones[at + START]} ${zones[at + DURATION]}`);
    return number === undefined ? own : { "frame-number": number, ...own };
  }

  /** @param {import("./timeline.js").Batch} batch */
  function batchEvents(batch) {
    const { names, zones } = batch;
    let json = batch.spans.map(spanEvents).join("");
    // The zones go in reverse: of two with the same times, readers take the later in the file as the outer.
    for (let at = zones.length - ZONE_FIELDS; at >= 0; at -= ZONE_FIELDS) {
      const fields = { dur: zones[at + DURATION] / 1000, args: zoneArguments(batch, at) };
      json += event(names[zones[at + NAME]], "X", zones[at + START], zones[at + TRACK], fields);
    }
    eachInstant(batch, (track, name, time) => {
      json += event(name, "I", time, track, { s: "t" });
    });
    return json;
  }

  const firstEvent = event("process_name", "M", origin, 0, { args: { name: "luaperf" } });
  const parts = ['{"traceEvents":[', firstEvent.slice(",".length)];
  for (const track of timeline.tracks.values()) {
    const thread = track.thread === undefined ? undefined : track.thread + 1;
    const args = { name: track.name, thread, suspensions: track.suspensions };
    parts.push(event("thread_name", "M", origin, track.id, { args }));
  }
  for (const batch of timeline.batches) parts.push(batchEvents(batch));
  for (const [name, points] of timeline.variables) {
    const events = points.map(({ time, value }) => event(name, "C", time, 0, { args: { value } }));
    parts.push(events.join(""));
  }
  const metadata = { luaperf: savedMetadata(about, frames, budgetNs) };
  parts.push(`\n],\n"metadata":${JSON.stringify(metadata)}}\n`);
  return parts;
}
