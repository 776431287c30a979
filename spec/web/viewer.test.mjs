// Tests the trace viewer's page in a real browser, with its keys and the mouse.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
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
import {
  drawn,
  focusedId,
  saveAs,
  sendFrame,
  summaryOf,
  tipAt,
  typeBudget,
  zoneRow,
} from "./viewer_support.mjs";

const browser = await launch();
after(() => browser.close());

// Writes a trace of ten frames of 1 ms. In the fifth, one zone takes 8 ms longer.
function writeTrace(name) {
  const events = [];
  for (let frame = 0; frame < 10; frame++) {
    const ts = frame * 20000;
    const extra = frame === 4 ? 8000 : 0;
    const counts = { "task-clock": 1e6, "page-faults": 0, "lua.collections": 0 };
    events.push(
      { name: "frame", ph: "X", ts, dur: 1000 + extra, pid: 1, tid: 1, args: counts },
      { name: "draw", ph: "X", ts, dur: 500, pid: 1, tid: 1 },
      {
        name: HOSTILE,
        ph: "X",
        ts: ts + 500,
        dur: 400 + extra,
        pid: 1,
        tid: 1,
        args: { [HOSTILE]: HOSTILE },
      },
      { name: "hit", ph: "I", ts: ts + 700, pid: 1, tid: 1 },
      { name: "entities", ph: "C", ts: ts + 10, pid: 1, tid: 1, args: { value: frame } },
    );
  }
  writeFileSync(join(scratch, name), JSON.stringify(events));
}

// These are the y of the first track's instants, and of its zones at level 2.
const INSTANTS_ROW = 36;
const SECOND_ROW = 70;

test("the worst-frame key lands on the hitch of the live example", async (t) => {
  const game = await serving(join(root, "examples/tracing/live.lua"));
  t.after(game.stop);
  const page = await visit(t, browser, game.url, "dark");
  await shows(page, "#status", "live");
  await shows(page, "#title", /Frame [2-9]\d\d /);
  await page.keyboard.press("1");
  await shows(page, "#title", "Frame 90 ");
  await shows(page, "#status", "paused");
  await shows(page, "#evidence", "find path: ");
  assert.match(await page.innerText("#zones tbody tr"), /^find path\s+3\s/);
  await screenshot(page, "viewer.png");
  for (const [key, frame] of [
    ["h", 89],
    ["ArrowLeft", 88],
    ["l", 89],
    ["ArrowRight", 90],
    ["L", 91],
  ]) {
    await page.keyboard.press(key);
    await shows(page, "#title", `Frame ${frame} `);
  }
  await page.keyboard.press(" ");
  await shows(page, "#title", /Frame [2-9]\d\d /);
  game.child.kill();
  await shows(page, "#status", "complete");
});

test("a file's page zooms, pans, searches and explains, and names stay text", async (t) => {
  writeTrace("a.json");
  luaperf("view", "a.json", "--html", "a.html", "--budget", "2ms");
  const page = await visit(t, browser, fileUrl("a.html"));
  await shows(page, "#title", "Frame 5 · 9.00 ms");
  await shows(page, "#statistics", /^10 · .* p50 1.00 ms .* max 9.00 ms · 1 over budget$/);
  await shows(page, "#evidence", `Cause: off the CPU. ${HOSTILE}: 8.40 ms, usually 400 µs.`);
  assert.equal(
    await tipAt(page, 0.5, SECOND_ROW),
    `${HOSTILE}\n8.40 ms (93%), self 8.40 ms\nstarts at 500 µs\n${HOSTILE}: ${JSON.stringify(HOSTILE)}`,
  );
  assert.equal(await page.locator("img").count(), 0);

  await page.keyboard.press("h");
  assert.match(await tipAt(page, 0.95, SECOND_ROW), /^$/);
  for (const key of "===") await page.keyboard.press(key);
  assert.match(await tipAt(page, 0.95, SECOND_ROW), /onerror/);
  for (const key of "aaaaa") await page.keyboard.press(key);
  assert.match(await tipAt(page, 0.95, SECOND_ROW), /^draw\n500 µs/);
  await page.mouse.down({ button: "right" });
  await page.mouse.move(600, 400, { steps: 4 });
  await page.mouse.up({ button: "right" });
  assert.match(await tipAt(page, 0.95, SECOND_ROW), /onerror/);
  await page.keyboard.press("0");
  assert.match(await tipAt(page, 0.7, INSTANTS_ROW), /^hit\nan instant at 700 µs/);
  await page.mouse.wheel(0, -100);
  await page.waitForTimeout(100);
  assert.match(await tipAt(page, 0.92, SECOND_ROW), /onerror/);

  await page.selectOption("#scope", "all");
  await shows(page, "#zones tbody tr", /^frame1018.0 ms1.00 ms9.00 ms/);
  await page.keyboard.type("/ONERROR\n");
  await shows(page, "#title", "Frame 5 ");
  assert.equal(await page.locator("#zones tbody tr").count(), 1);
  await page.keyboard.press("v");
  await page.waitForSelector("#variables", { state: "hidden" });
  // The bars start at x = 52 and are 14 pixels wide, so this is the middle of the eighth.
  await page.click("#strip", { position: { x: 52 + 14 * 7.5, y: 50 } });
  await shows(page, "#title", "Frame 8 ");
  await page.click("#theme");
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(17, 20, 25)");
});

test("what is saved gives the same summary as what was opened", async (t) => {
  luaperf("trace", join(root, "examples/tracing/game.lua"), "-o", "game.json");
  const viewer = await serving(command, "view", "game.json");
  t.after(viewer.stop);
  const page = await visit(t, browser, viewer.url);
  await shows(page, "#title", "Frame 150 ");
  await saveAs(page, "saved.json");
  assert.equal(
    luaperf("frames", "saved.json", "--format", "json"),
    luaperf("frames", "game.json", "--format", "json"),
  );
  lua("-e", 'require("spec.support.tracing").check_json(io.open("saved.json"):read("a"))');
});

test("suspended time is shown apart, and overlaps count once, also in what is saved", async (t) => {
  const zone = (name, ts, dur, tid) => ({ name, ph: "X", ts, dur, pid: 1, tid });
  const coroutine = (tid, args) => ({ name: "thread_name", ph: "M", pid: 1, tid, args });
  const events = [
    coroutine(2, { thread: 1, suspensions: true }),
    zone("frame", 0, 2000, 1),
    zone("frame", 10000, 9000, 1),
    zone("job", 500, 11500, 2),
    zone("(suspended)", 1500, 8500, 2),
    coroutine(3, { thread: 1 }),
    zone("unseen", 1800, 17000, 3),
    zone("request", 30000, 4000, 4),
    zone("request", 32000, 5000, 4),
  ];
  writeFileSync(join(scratch, "yields.json"), JSON.stringify(events));
  luaperf("view", "yields.json", "--html", "yields.html");
  const page = await visit(t, browser, fileUrl("yields.html"));
  await shows(page, "#title", "Frame 2 ");
  await shows(page, "#notices", "it is not known when some coroutines yielded");
  assert.deepEqual((await zoneRow(page, "job")).slice(0, 4), ["job", "1", "2.00 ms", "2.00 ms"]);

  await page.selectOption("#scope", "all");
  assert.deepEqual((await zoneRow(page, "request")).slice(1, 4), ["2", "9.00 ms", "7.00 ms"]);
  assert.deepEqual((await zoneRow(page, "job")).slice(2, 5), ["11.5 ms", "3.00 ms", "8.50 ms"]);
  assert.deepEqual((await zoneRow(page, "unseen")).slice(3, 5), ["7.00 ms?", "8.00 ms?"]);
  assert.equal(await page.locator("#zones tbody tr").count(), 4);

  await saveAs(page, "yields-saved.json");
  assert.equal(
    luaperf("frames", "yields-saved.json", "--format", "json"),
    luaperf("frames", "yields.json", "--format", "json"),
  );
});

test("a stream that is cut off shows what it has, and where it ends", async (t) => {
  luaperf("trace", join(root, "examples/tracing/game.lua"), "-o", "game.despiker");
  const whole = readFileSync(join(scratch, "game.despiker"));
  writeFileSync(join(scratch, "cut.despiker"), whole.subarray(0, 5000));
  luaperf("view", "cut.despiker", "--html", "cut.html");
  const page = await visit(t, browser, fileUrl("cut.html"));
  await shows(page, "#notices", "the stream is cut off at offset 5000");
  await shows(page, "#statistics", /^\d\d · min/);
  await shows(page, "#note", "does not record when a coroutine yields");
});

test("a trace with no frames, or nothing at all, still opens", async (t) => {
  writeTrace("b.json");
  luaperf("view", "b.json", "--html", "b.html", "--frame", "tick");
  const withoutFrames = await visit(t, browser, fileUrl("b.html"));
  await shows(withoutFrames, "#zones tbody tr", /^draw10/);

  writeFileSync(join(scratch, "empty.json"), "[]");
  luaperf("view", "empty.json", "--html", "empty.html");
  const empty = await visit(t, browser, fileUrl("empty.html"));
  await shows(empty, "#details", "there is no frame");
});

test("the page keeps only the newest frames, unless it is paused on an older one", async (t) => {
  const viewer = await serving(command, "view", "--keep", "3");
  t.after(viewer.stop);
  const page = await visit(t, browser, viewer.url);
  for (let number = 1; number <= 5; number++) await sendFrame(viewer, number);
  await shows(page, "#title", "Frame 5 ");
  await shows(page, "#statistics", /^3 · .* p50 400 ns/);
  await page.keyboard.press("h");
  for (let number = 6; number <= 9; number++) await sendFrame(viewer, number);
  await page.waitForTimeout(300);
  await shows(page, "#title", "Frame 4 ");
  await page.keyboard.press(" ");
  await shows(page, "#statistics", /^3 · .* p50 800 ns/);
});

test("a page that is paused on a dropped frame says so after the stream has ended, and can go on", async (t) => {
  const viewer = await serving(command, "view", "--keep", "3", "--budget", "750ns");
  t.after(viewer.stop);
  const page = await visit(t, browser, viewer.url);
  await sendFrame(viewer, 1);
  await shows(page, "#title", "Frame 1 ");
  await page.keyboard.press(" ");
  for (let number = 2; number <= 9; number++) await sendFrame(viewer, number);
  viewer.child.stdin.end();
  await page.waitForResponse(async (response) => !(await response.json()).about.live);
  await drawn(page);
  assert.equal(await page.innerText("#status"), "paused");
  await shows(page, "#title", "Frame 1 ");
  await page.click("#follow");
  await shows(page, "#status", "complete");
  await shows(page, "#title", "Frame 9 ");

  // What is saved has only frames 7 to 9, under those numbers and with the budget.
  await saveAs(page, "newest.json");
  const summary = summaryOf("newest.json");
  assert.deepEqual([summary.frames, summary.budget_ns, summary.over_budget], [3, 750, 2]);
  assert.equal(summary.worst[0].number, 9);
  assert.match(summary.note, /A stream has no async spans/);
});

test("a flight recorder's budget and frame numbers survive --html and saving, in both formats", async (t) => {
  const script = `local trace, perf = require "luaperf.trace", require "luaperf"
    local function spin(ns) local ends = perf.now() + ns; repeat until perf.now() >= ends end
    for frame = 1, 9 do trace.call("frame", spin, frame == 7 and 3e8 or 0) end`;
  writeFileSync(join(scratch, "hitch.lua"), script);
  for (const file of ["hitch.json", "hitch.despiker"]) {
    luaperf("trace", "hitch.lua", "--budget", "200ms", "-o", file);
    luaperf("view", file, "--html", "hitch.html");
    const page = await visit(t, browser, fileUrl("hitch.html"));
    await shows(page, "#title", "Frame 7 ");
    assert.equal(await page.inputValue("#budget"), "200");
    await saveAs(page, "hitch-saved.json");
    assert.deepEqual(summaryOf("hitch-saved.json"), summaryOf(file));

    await typeBudget(page, "250");
    await saveAs(page, "hitch-saved.json");
    luaperf("view", "hitch-saved.json", "--html", "again.html");
    const again = await visit(t, browser, fileUrl("again.html"));
    await shows(again, "#title", "Frame 7 ");
    await shows(again, "#notices", "frames within the budget were discarded");
    assert.equal(await again.inputValue("#budget"), "250");
  }
});

test("a budget that is removed stays so after a reload, and in what is saved", async (t) => {
  writeTrace("c.json");
  luaperf("view", "c.json", "--html", "c.html");
  const page = await visit(t, browser, fileUrl("c.html"));
  await shows(page, "#statistics", "0 over budget");
  assert.equal(await page.inputValue("#budget"), "16.7");
  await typeBudget(page, "0");
  await page.reload();
  await shows(page, "#statistics", /max 9.00 ms$/);
  await saveAs(page, "none.json");
  assert.equal(summaryOf("none.json").budget_ns, undefined);
  assert.equal(summaryOf("none.json", "--budget", "2ms").over_budget, 1);

  luaperf("view", "none.json", "--html", "none.html");
  const saved = await visit(t, browser, fileUrl("none.html#budget.frame=junk"));
  await shows(saved, "#statistics", /max 9.00 ms$/);
  assert.equal(await saved.inputValue("#budget"), "");
});

test("the page has the figures, words, order and limits of `luaperf frames`", async (t) => {
  const events = [];
  for (let frame = 0; frame < 40; frame++) {
    const ts = frame * 100000;
    const extra = frame % 5 === 0 ? 20000 + frame * 100 : frame;
    events.push({ name: "tick", ph: "X", ts, dur: 4000 + extra, pid: 1, tid: 1 });
    events.push({ name: "load", ph: "X", ts: ts + 3000, dur: 500 + extra, pid: 1, tid: 1 });
    // These zones take the same time, and come in the reverse order of their names.
    for (let i = 0; i < 30; i++) {
      events.push({ name: `step ${99 - i}`, ph: "X", ts: ts + i * 100, dur: 50, pid: 1, tid: 1 });
    }
  }
  writeFileSync(join(scratch, "steps.json"), JSON.stringify(events));
  luaperf("view", "steps.json", "--html", "steps.html");
  const page = await visit(t, browser, fileUrl("steps.html"));
  await shows(page, "#title", "Timeline");
  const texts = (selector) => page.locator(selector).allTextContents();
  assert.deepEqual(
    await texts("#suggestions button"),
    summaryOf("steps.json").candidates.map(({ name, count }) => `${name} (${count} zones)`),
  );

  const lines = luaperf("frames", "steps.json", "--frame", "tick").split("\n");
  const cells = lines.map((line) => line.trim().split(/ {2,}/));
  const firstZone = cells.findIndex(([title]) => title === "zone") + 1;
  const lastZone = lines.findIndex((line) => line.includes("and 7 more"));
  assert.deepEqual(
    await texts("#zones tbody button"),
    cells.slice(firstZone, lastZone).map(([name]) => name),
  );
  await shows(page, "#zones", "and 7 more");

  await page.click("#suggestions button");
  await shows(page, "#title", "tick #36 ");
  const figures = cells[0].map((title, i) => `${title} ${cells[1][i]}`);
  assert.deepEqual(await texts("#statistics span"), figures.slice(1));
  const worst = cells.filter(([number]) => number.startsWith("#"));
  assert.deepEqual(
    await texts("#slowest button"),
    worst.map(([number, time]) => `${number} · ${time}`),
  );
  await shows(page, "#evidence", worst[0].at(-1));
});

test("the names of zones keep their width in any window", async (t) => {
  luaperf("trace", join(root, "examples/tracing/game.lua"), "-o", "sizes.json");
  luaperf("view", "sizes.json", "--html", "sizes.html");
  const page = await visit(t, browser, fileUrl("sizes.html"));
  await page.selectOption("#scope", "all");
  for (const width of [390, 960, 1400]) {
    await page.setViewportSize({ width, height: 800 });
    await drawn(page);
    await assertFits(page);
    const heights = await page.$$eval("#zones tbody tr", (rows) => rows.map((row) => row.offsetHeight));
    assert.ok(heights.length > 3 && Math.max(...heights) < 35, `at ${width} px: ${heights}`);
  }
});

test("a live page keeps the focus on what it redraws, and passes it on from what it hides", async (t) => {
  const viewer = await serving(command, "view");
  t.after(viewer.stop);
  const page = await visit(t, browser, viewer.url);
  await sendFrame(viewer, 1);
  let number = 1;
  for (const selector of ["#slowest button", "#zones th button", "#zones td button"]) {
    await page.focus(selector);
    number++;
    await sendFrame(viewer, number);
    await shows(page, "#title", `Frame ${number} `);
    assert.equal(await page.locator(`${selector}:focus`).count(), 1, selector);
  }
  await page.focus("#follow");
  viewer.child.stdin.end();
  await shows(page, "#status", "complete");
  assert.equal(await focusedId(page), "flame-box");
});
