// Loads trace.json with the trace engine of Chrome DevTools, and checks that it has the events in
// expected.json. devtools_trace.lua writes both files.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

// The engine is written for a browser, and needs this class to exist when it is loaded.
globalThis.DOMRect ??= class {};
const { TraceModel } = await import("@paulirish/trace_engine");

const read = (name) => JSON.parse(readFileSync(name, "utf8"));

test("DevTools finds every zone and instant, on named and nested tracks", async () => {
  const model = TraceModel.Model.createWithAllHandlers();
  await model.parse(read("trace.json").traceEvents);
  const [recorded] = model.parsedTrace().data.Renderer.processes.values();
  const expected = read("expected.json");
  const tids = new Set(expected.map((event) => event.tid));
  assert.equal(tids.size, 2);
  for (const tid of tids) {
    const thread = recorded.threads.get(tid);
    const events = expected.filter((event) => event.tid === tid);
    // The file also has the times in which a coroutine was suspended, which tracer:events() leaves out.
    const entries = thread.entries.filter((entry) => entry.name !== "(suspended)");
    assert.deepEqual(
      entries.map((entry) => entry.name),
      events.map((event) => event.name),
    );
    for (const [i, entry] of entries.entries()) {
      const errorMicroseconds = Math.abs((entry.dur ?? 0) - events[i].dur);
      assert.ok(errorMicroseconds < 0.1);
    }
    const isCoroutine = events[0].name === "helper";
    assert.match(thread.name, isCoroutine ? /^coroutine \d+$/ : /^lua/);
    assert.equal(thread.tree.maxDepth, isCoroutine ? 2 : 3);
    if (isCoroutine) {
      const roots = [...thread.tree.roots].map((node) => node.entry.name);
      assert.equal(roots.filter((name) => name === "helper").length, events.length);
    }
  }
});
