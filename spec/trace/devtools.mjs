// Loads trace.json with the trace engine of Chrome DevTools, and looks for expected.json in it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

// The engine is written for a browser.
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
    const own = expected.filter((event) => event.tid === tid);
    assert.deepEqual(
      thread.entries.map((entry) => entry.name),
      own.map((event) => event.name),
    );
    thread.entries.forEach((entry, i) => assert.ok(Math.abs((entry.dur ?? 0) - own[i].dur) < 0.1));
    const coroutine = own[0].name === "helper";
    assert.match(thread.name, coroutine ? /^coroutine \d+$/ : /^lua/);
    assert.equal(thread.tree.maxDepth, coroutine ? 1 : 3);
  }
});
