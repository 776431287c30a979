// Tests the trace viewer's page in a real browser, on programs that have requests rather than frames.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  assertFits,
  command,
  fileUrl,
  HOSTILE,
  launch,
  lua,
  luaperf,
  root,
  scratch,
  screenshot,
  serving,
  shows,
  visit,
} from "./support.mjs";
import { drawn, focusedId, saveAs, summaryOf, tipAt, typeBudget, zoneRow } from "./viewer_support.mjs";

const browser = await launch();
after(() => browser.close());

// Returns the events of a server. A request begins every 10 ms and takes 15 ms, so that two overlap. It runs
// for 1 ms before its query and 1 ms after it. The third waits for 102 ms longer.
function serverEvents(requests, name = "request") {
  const events = [{ name: "thread_name", ph: "M", pid: 1, tid: 1, args: { name: "main" } }];
  for (let id = 1; id <= requests; id++) {
    const ts = (id - 1) * 10000;
    const dur = id === 3 ? 117000 : 15000;
    const own = { pid: 1, tid: id + 1 };
    events.push(
      { name: "thread_name", ph: "M", ...own, args: { name: `handler ${id}`, thread: 1, suspensions: true } },
      { name, cat: "http", ph: "b", ts, id, pid: 1, tid: 1, args: { path: "/cart" } },
      { name: "handle", ph: "X", ts, dur, ...own },
      { name: "query", ph: "X", ts: ts + 1000, dur: dur - 2000, ...own },
      { name: "(suspended)", ph: "X", ts: ts + 1000, dur: dur - 2000, ...own },
      { name: "render", ph: "X", ts: ts + dur - 1000, dur: id === 7 ? 900 : 100, ...own },
      { name, cat: "http", ph: "e", ts: ts + dur, id, ...own },
    );
  }
  return events;
}

function writePage(events, ...flags) {
  writeFileSync(join(scratch, "server.json"), JSON.stringify(events));
  luaperf("view", "server.json", "--html", "server.html", ...flags);
  return fileUrl("server.html");
}

async function headings(page) {
  await drawn(page);
  return (await page.getAttribute("#flame", "aria-description")).split("; ");
}

// Returns the sum of the red, green and blue at a share of the chart's width, as it looks on a white card.
async function brightnessAt(page, share, y) {
  await drawn(page);
  const read = (canvas, [x, y]) => [...canvas.getContext("2d").getImageData(canvas.width * x, y, 1, 1).data];
  const [red, green, blue, alpha] = await page.locator("#flame").evaluate(read, [share, y]);
  return ((red + green + blue) * alpha) / 255 + 3 * (255 - alpha);
}

// This is the y of the first row in the chart. Each row is 20 pixels high, and a heading takes 24 more.
const FIRST_ROW = 50;

test("the slowest request of the example server is found from the timeline", async (t) => {
  luaperf("trace", join(root, "examples/tracing/server.lua"), "-o", "example.json");
  const viewer = await serving(command, "view", "example.json");
  t.after(viewer.stop);
  const page = await visit(t, browser, viewer.url);
  await shows(page, "#title", "Timeline");
  assert.equal(await page.isVisible("#notices"), false);
  await page.click("#suggestions button");
  await shows(page, "#title", "request #120 ");
  await shows(page, "#evidence", /Cause: waiting. \(suspended\) in query: .* in 61 waits/);
  assert.equal((await zoneRow(page, "query"))[3], "61");
  await screenshot(page, "requests.png");

  await page.setViewportSize({ width: 400, height: 800 });
  await drawn(page);
  await assertFits(page);
});

test("async spans are drawn, coroutines share lanes, and a suspended zone is faded", async (t) => {
  const page = await visit(t, browser, writePage(serverEvents(20)));
  await shows(page, "#title", "Timeline · 205 ms");
  assert.deepEqual(await headings(page), ["async spans", "5 coroutines", "10 coroutines", "5 coroutines"]);
  assert.equal(
    await tipAt(page, 0.4, FIRST_ROW),
    'request 3\nan async span of 117 ms (57%)\nstarts at 20.0 ms in main, ends in handler 3\npath: "/cart"',
  );
  const handleRow = FIRST_ROW + 3 * 20 + 24;
  assert.match(await tipAt(page, 0.4, handleRow), /^handle\n117 ms .* suspended 115 ms\n.* in handler 3$/);
  assert.match(await tipAt(page, 0.4, handleRow + 40), /^\(suspended\)\n115 ms/);

  const brightness = (ms) => brightnessAt(page, ms / 205, handleRow - 8);
  assert.ok((await brightness(80)) > (await brightness(20.5)) + 30);
});

test("a page that is a file ranks and explains by a zone or a span, and saves that choice", async (t) => {
  const page = await visit(t, browser, writePage(serverEvents(20)));
  await page.selectOption("#framing", "handle");
  await shows(page, "#title", "handle #3 · 117 ms");
  await page.selectOption("#framing", "request");
  await shows(page, "#title", "request #3 · 117 ms");
  await shows(page, "#statistics", /^20 · .* p50 15.0 ms .* p99 117 ms · max 117 ms$/);
  await shows(page, "#evidence", "Cause: waiting. (suspended) in query: 115 ms, usually 13.0 ms.");
  assert.deepEqual((await headings(page)).slice(0, 3), ["request 3", "handler 3", "other async spans"]);
  assert.deepEqual(await zoneRow(page, "query"), ["query", "", "115 ms", "1", "98%"]);
  // Eleven other requests rendered meanwhile, and none of them counts.
  assert.deepEqual(await zoneRow(page, "render"), ["render", "100 µs", "", "", "0.1%"]);
  await page.click("#slowest button >> nth=1");
  await shows(page, "#title", "request #1 ");
  await page.keyboard.press("t");
  await shows(page, "#title", "Timeline");

  await typeBudget(page, "20");
  await shows(page, "#statistics", "1 over budget");
  await saveAs(page, "saved.json");
  assert.deepEqual(
    summaryOf("saved.json"),
    summaryOf("server.json", "--frame", "request", "--budget", "20ms"),
  );
  lua("-e", 'require("spec.support.tracing").check_json(io.open("saved.json"):read("a"))');
});

test("Enter goes to each match, in its own request or on the timeline", async (t) => {
  const instant = { name: "reload", ph: "I", ts: 300000, pid: 1, tid: 1 };
  const page = await visit(t, browser, writePage([...serverEvents(20), instant]));
  await page.keyboard.type("/render\n");
  await shows(page, "#matches", "1 of 20");
  assert.equal((await headings(page))[0], "handler 7");
  assert.match(await tipAt(page, 0.5, FIRST_ROW + 20), /^render\n900 µs/);

  await page.selectOption("#framing", "request");
  await shows(page, "#title", "request #3 ");
  await page.keyboard.press("Enter");
  await shows(page, "#matches", "2 of 20");
  await shows(page, "#title", "request #1 ");
  // Requests 3 and 8 are open at the time of this match too.
  await page.keyboard.press("Shift+Enter");
  await shows(page, "#title", "request #7 ");

  await page.keyboard.type("/request 12\n");
  await shows(page, "#title", "request #12 ");
  await shows(page, "#matches", /^1 of 1$/);
  await page.keyboard.type("/reload\n");
  await shows(page, "#title", "Timeline");
  await shows(page, "#matches", /^1 of 1$/);
  await page.keyboard.type("/absent\n");
  await shows(page, "#matches", "no match");
});

test("what does not fit is counted, and a search still reaches it", async (t) => {
  const events = [];
  for (let id = 1; id <= 300; id++) {
    const own = { pid: 1, tid: id + 1 };
    events.push(
      { name: "thread_name", ph: "M", ...own, args: { name: `job ${id}`, thread: 1, suspensions: true } },
      { name: "job", ph: "b", ts: id, id, ...own },
      { name: id === 300 ? "last" : "work", ph: "X", ts: id, dur: 1000, ...own },
      { name: "job", ph: "e", ts: id + 1000, id, ...own },
    );
  }
  const page = await visit(t, browser, writePage(events));
  await shows(page, "#hidden", /^276 more async spans and \d+ more tracks do not fit/);
  await page.keyboard.type("/last\n");
  assert.ok((await headings(page)).includes("job 300"));
});

test("a served page asks for the frames of any name, which stays text", async (t) => {
  writeFileSync(join(scratch, "names.json"), JSON.stringify(serverEvents(5, HOSTILE + " é&#")));
  const viewer = await serving(command, "view", "names.json");
  t.after(viewer.stop);
  const page = await visit(t, browser, viewer.url);
  await page.selectOption("#framing", HOSTILE + " é&#");
  await shows(page, "#title", `${HOSTILE} é&# #3 `);
  await shows(page, "#evidence", "Cause: waiting");
  assert.equal(await page.locator("img").count(), 0);

  // Without the server, the page ranks the frames itself, and says what it cannot tell.
  await viewer.stop();
  await page.selectOption("#framing", "handle");
  await shows(page, "#title", "handle #3 ");
  await shows(page, "#details", "to explain it, name these frames with --frame");
  assert.equal(await page.isVisible("#evidence"), false);
  await page.selectOption("#framing", HOSTILE + " é&#");
  await shows(page, "#zones", "117 ms not attributed");
});

test("the requests of several threads stay apart, and a main loop's frames do not", async (t) => {
  const events = [1, 2].flatMap((tid) => [
    { name: "frame", ph: "X", ts: 0, dur: 900, pid: 1, tid },
    { name: "request", ph: "X", ts: 0, dur: 400 * tid, pid: 1, tid },
    { name: "render", ph: "X", ts: 0, dur: 100 * tid, pid: 1, tid },
  ]);
  const page = await visit(t, browser, writePage(events));
  await shows(page, "#statistics", /^1 · /);
  await page.selectOption("#framing", "request");
  await shows(page, "#statistics", /^2 · /);
  assert.deepEqual((await zoneRow(page, "render")).slice(0, 3), ["render", "1", "200 µs"]);
});

test("a live program without frames is followed on the timeline, and its zones can be ranked", async (t) => {
  const script = `local trace, perf = require "luaperf.trace", require "luaperf"
    local function spin(ns) local ends = perf.now() + ns; repeat until perf.now() >= ends end
    local tracer = trace.new()
    tracer:install()
    tracer:enable()
    local sender <close> = trace.sender(tracer)
    assert(sender:start())
    for line in io.lines() do
      trace.call("request", trace.call, "query", spin, tonumber(line))
      sender:update()
    end`;
  const server = await serving("-e", script);
  t.after(server.stop);
  const page = await visit(t, browser, server.url);
  server.child.stdin.write("1e5\n1e5\n4e8\n1e5\n1e5\n");
  await shows(page, "#zones tbody tr", /^query5/);
  await shows(page, "#title", "Timeline");
  await shows(page, "#status", "live");
  await shows(page, "#note", "A stream has no async spans");

  await page.selectOption("#framing", "request");
  await shows(page, "#title", "request #3 ");
  await shows(page, "#zones tbody tr", /^query1/);
  await shows(page, "#details", "to explain it, name these frames with --frame");
  server.child.stdin.write("1e5\n");
  await shows(page, "#statistics", /^6 · /);
  await page.keyboard.press(" ");
  await shows(page, "#title", "request #6 ");
});

test("--budget holds for any frames, and a reload keeps the frames and the typed budget", async (t) => {
  const file = writePage(serverEvents(20), "--budget", "20ms");
  const viewer = await serving(command, "view", "server.json", "--budget", "20ms");
  t.after(viewer.stop);
  for (const url of [file, viewer.url]) {
    const page = await visit(t, browser, url);
    await page.selectOption("#framing", "request");
    await shows(page, "#statistics", /^20 .* 1 over budget/);
    await typeBudget(page, "10");
    await page.reload();
    await shows(page, "#title", "request #3 ");
    await shows(page, "#statistics", /^20 .* 20 over budget/);
    assert.deepEqual(
      [await page.inputValue("#framing"), await page.inputValue("#budget")],
      ["request", "10"],
    );

    // What was typed is the budget of the requests alone.
    await page.selectOption("#framing", "query");
    await shows(page, "#title", "query #3 ");
    assert.equal(await page.inputValue("#budget"), "20");
    await page.goBack();
    await shows(page, "#title", "request #3 ");
    assert.equal(await page.inputValue("#budget"), "10");
  }
});

test("--budget holds for frames that the page finds itself, and a URL may name no frames", async (t) => {
  const once = { name: "start", ph: "X", ts: 0, dur: 30000, pid: 1, tid: 1 };
  const page = await visit(t, browser, writePage([once], "--budget", "20ms") + "#frame=absent");
  await shows(page, "#details", "no zone named “absent”");
  await page.selectOption("#framing", "start");
  await shows(page, "#details", "to explain it");
  await shows(page, "#statistics", "1 over budget");
});

test("a request that is found by its id shows what ran in it", async (t) => {
  const page = await visit(t, browser, writePage(serverEvents(20)) + "#frame=request");
  await shows(page, "#title", "request #3 ");
  // This is in the first millisecond of the zone "handle", while it runs.
  const running = () => brightnessAt(page, 0.004, FIRST_ROW + 20 + 24 - 8);
  const unfaded = await running();
  await page.keyboard.type("/request 3\n");
  await shows(page, "#matches", /^1 of 1$/);
  assert.equal(await running(), unfaded);
  assert.equal((await zoneRow(page, "query"))[2], "115 ms");
  await page.keyboard.type("/query");
  assert.ok((await running()) > unfaded + 30);
});

test("the keyboard keeps its place through a suggestion, the menu, the table and a search", async (t) => {
  const page = await visit(t, browser, writePage(serverEvents(20)));
  await page.press("#suggestions button", "Enter");
  await shows(page, "#title", "handle #3 ");
  assert.equal(await focusedId(page), "flame-box");

  await page.press("#framing", "ArrowDown");
  await shows(page, "#title", "request #3 ");
  await page.keyboard.press("ArrowDown");
  await shows(page, "#title", "query #3 ");
  assert.equal(await focusedId(page), "framing");

  await page.keyboard.press("Escape");
  await page.keyboard.press("t");
  await shows(page, "#title", "Timeline");
  await page.press("#zones th button:text('total')", "Enter");
  await shows(page, "#zones th[aria-sort] :focus", "total");
  await page.press("#zones td button:has-text('render')", "Enter");
  await drawn(page);
  assert.deepEqual(await page.locator("#zones td :focus").allTextContents(), ["render"]);
  assert.equal(await page.inputValue("#search"), "render");
  await page.press("#search", "Enter");
  await page.keyboard.press("Enter");
  await shows(page, "#matches", "2 of 20");
  assert.equal(await focusedId(page), "flame-box");
});
