// Writes what the viewer holds as a Chrome trace, for the button "Save trace".
import { DURATION, eachInstant, NAME, START, TRACK, ZONE_FIELDS } from "./batch.js";

/** This is the version of the `metadata.luaperf` that the page writes. docs/formats.md describes it. */
const SAVED_FORMAT = Number(document.documentElement.dataset.format);

/**
 * Returns a Chrome trace's JSON in pieces, because it may be longer than the longest possible string.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {string} frameName The name of a frame's zone.
 * @returns {string[]}
 */
export function chromeTrace(timeline, frameName) {
  const origin = Math.min(timeline.extent().start, 0);

  /**
   * Returns an event's JSON, after the comma that separates it from the event before.
   * @param {string} name
   * @param {"M" | "X" | "I" | "C"} kind It stands for metadata, a zone, an instant or a counter.
   * @param {number} time
   * @param {number} track
   * @param {object} fields The fields that are particular to this kind of event.
   */
  function event(name, kind, time, track, fields) {
    const ts = (time - origin) / 1000;
    return ",\n" + JSON.stringify({ name, cat: "lua", ph: kind, ts, pid: 1, tid: track + 1, ...fields });
  }

  /** @param {import("./batch.js").Batch} batch */
  function batchEvents(batch) {
    const { names, zones, args } = batch;
    let json = "";
    // The zones go in reverse: of two with the same times, readers take the later in the file as the outer.
    for (let at = zones.length - ZONE_FIELDS; at >= 0; at -= ZONE_FIELDS) {
      const fields = { dur: zones[at + DURATION] / 1000, args: args.get(at / ZONE_FIELDS) };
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
  const metadata = { luaperf: { format: SAVED_FORMAT, frame: frameName } };
  parts.push(`\n],\n"metadata":${JSON.stringify(metadata)}}\n`);
  return parts;
}
