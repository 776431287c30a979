// The pages of `luaperf report`, in a real browser.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  assertFits,
  fileUrl,
  HOSTILE,
  launch,
  lua,
  luaperf,
  root,
  scratch,
  shows,
  visit,
} from "./support.mjs";

const browser = await launch();
after(() => browser.close());

// Moves the pointer across a chart, and returns all that the tooltip said. `height` and `from` are shares of
// the chart's height and width.
async function tipsAcross(page, canvas, height, from = 0) {
  await page.waitForTimeout(100);
  await canvas.scrollIntoViewIfNeeded();
  const box = await canvas.boundingBox();
  const tips = new Set();
  for (let x = box.width * from; x < box.width; x += 3) {
    await page.mouse.move(box.x + x, box.y + box.height * height);
    if (await page.isVisible("#tip")) tips.add(await page.innerText("#tip"));
  }
  return [...tips].join("\n\n");
}

test("a store's page ranks the shifts, and shows commits, branches and try runs", async (t) => {
  lua(join(root, "spec/web/store.lua"), "store", "Check the names of fields while parsing");
  luaperf("report", "--store", "store", "-o", "store.html");
  const page = await visit(t, browser, fileUrl("store.html"));
  await shows(page, "#about", "4 benchmarks · 120 commits");
  const rows = await page.locator("#shifts tbody tr").allInnerTexts();
  assert.equal(rows.length, 3);
  assert.match(rows[0], /^compile\/parse\truntime\t\+2\d%\t.*Check the names of fields/);
  assert.match(rows[2], /^json\/decode\tlua.instructions\t-7.7%\t9.10k → 8.40k\t.*Change number 35/);
  assert.match(rows[2], /\tbetter\t/);
  assert.equal(await page.locator("#shifts b.good").count(), 2);
  const tips = await tipsAcross(page, page.locator("[data-name='compile/parse'] canvas"), 0.75, 0.9);
  assert.match(
    tips,
    /branch faster-parser\nChange number 12\d\n.* UTC\n\d.\d\d ms \(\d.\d\d ms to \d.\d\d ms\)/,
  );
  assert.match(tips, /try run\nChange number 124/);
  await page.locator("#shifts tbody tr").nth(2).getByText("lua.instructions").click();
  assert.equal(await page.inputValue("#metric"), "lua.instructions");
  await shows(page, "[data-name='json/decode']", "8,400 at ");
  await page.selectOption("#range", "30");
  await shows(page, "#shifts", "none among the chosen commits");
  assert.match(page.url(), /range=30/);
  await page.fill("#filter", "COMPILE");
  assert.equal(await page.locator("canvas").count(), 2);
});

test("a shift's word and colour follow the direction of its metric", async (t) => {
  lua(join(root, "spec/web/store.lua"), "directed", "A subject", "json/decode");
  luaperf("report", "--store", "directed", "-o", "directed.html");
  const page = await visit(t, browser, fileUrl("directed.html"));
  await shows(page, "[data-name='json/decode']", "higher is better");
  const rows = await page.locator("#shifts tbody tr").allInnerTexts();
  assert.match(rows[0], /^compile\/parse\truntime\t\+.*\tslower\t/);
  assert.match(rows[2], /^json\/decode\tlua.instructions\t-7.7%\t.*\tworse\t/);
  assert.equal(await page.locator("#shifts b.bad").count(), 3);
  assert.doesNotMatch(await page.innerText("[data-name='compile/parse']"), /higher is better/);
});

test("subjects and names stay text", async (t) => {
  lua(join(root, "spec/web/store.lua"), "hostile", HOSTILE);
  luaperf("report", "--store", "hostile", "-o", "hostile.html");
  const history = await visit(t, browser, fileUrl("hostile.html"), "dark");
  await shows(history, "#shifts", HOSTILE);
  const name = JSON.stringify(HOSTILE);
  writeFileSync(
    join(scratch, "bad.lua"),
    `return { { name = ${name}, params = { [${name}] = { 1, 2 } }, targets = { [${name}] = os.clock, b = function() error(${name}) end } } }`,
  );
  assert.throws(() => luaperf("run", "bad.lua", "--time", "10ms", "--warmup", "0", "-o", "<b>.json"));
  luaperf("report", "<b>.json", "-o", "bad.html");
  const run = await visit(t, browser, fileUrl("bad.html"));
  await shows(run, "h2", HOSTILE);
  await shows(run, ".notice", HOSTILE);
  assert.equal(await run.title(), "<b>.json · luaperf");
  assert.equal((await run.locator("img").count()) + (await history.locator("img").count()), 0);
});

test("a run's page has rivals, distributions, time against a parameter, and counters", async (t) => {
  luaperf("run", join(root, "examples/json.lua"), "--time", "200ms", "-o", "run.json");
  luaperf("report", "run.json", "-o", "run.html");
  const page = await visit(t, browser, fileUrl("run.html"));
  await shows(page, "tbody tr", /dkjson.*× \(.*\) slower/);
  await shows(page, "th", "lua.instructions");
  await page.waitForFunction(
    (canvas) => {
      const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
      return pixels.some((value) => value > 0);
    },
    await page.locator(".spread canvas").first().elementHandle(),
  );
  assert.match(
    await tipsAcross(page, page.locator(".spread canvas").first(), 0.5, 0.97),
    /median: [\d.]+ .?s/,
  );
  assert.match(
    await tipsAcross(page, page.getByLabel(/^Time against/).first(), 0.1, 0.97),
    /dkjson: [\d.]+ .?s/,
  );
});

test("a comparison's page starts with the gate's outcome, and names what was not judged", async (t) => {
  const rows = (name, ns) => `Benchmark${name} 100 ${ns} ns/op\n`.repeat(6);
  writeFileSync(join(scratch, "old.txt"), rows("Grows", 100) + rows("Gone", 100));
  writeFileSync(join(scratch, "new.txt"), rows("Grows", 300));
  assert.throws(() => luaperf("diff", "old.txt", "new.txt", "--fail-over", "5%", "-o", "gate.json"));
  luaperf("report", "gate.json", "-o", "gate.html");
  const page = await visit(t, browser, fileUrl("gate.html"));
  await shows(page, "main > :first-child h2.bad", "FAILED: 1 case got worse");
  await shows(page, ".outcome", "Grows: runtime is 200% worse");
  await shows(page, ".outcome", "not judged: Gone was removed");
});

const LONG_NAME = "a_very_long_name_without_a_space_".repeat(6);

// Writes one version of a project, whose case "loop" makes this many tables.
function writeVersion(directory, tables, moreCases) {
  mkdirSync(join(scratch, directory, "bench"), { recursive: true });
  const library = `return function()\n  for _ = 1, ${tables} do local _ = {} end\nend`;
  writeFileSync(join(scratch, directory, "lib.lua"), library);
  const spec = `local loop = require "lib"
    return { { name = "loop", run = loop }, { name = "${LONG_NAME}", run = os.clock }, ${moreCases} }`;
  writeFileSync(join(scratch, directory, "bench/spec.lua"), spec);
}

test("a comparison's page has verdicts on counts, removed and failed cases, and explanations", async (t) => {
  writeVersion("old", 100, `{ name = "dropped", run = os.clock }, { name = "breaks", run = os.clock }`);
  writeVersion("new", 1000, `{ name = "breaks", run = function() error("boom") end }`);
  const flags = ["--base", "old", "--head", "new", "--time", "100ms", "--profile", "-o", "compared.json"];
  assert.throws(() => luaperf("compare", ...flags, "--processes", "10"));
  luaperf("report", "compared.json", "-o", "compared.html");
  const page = await visit(t, browser, fileUrl("compared.html"), "dark");
  await shows(page, "#changes tr", /loop.*lua\.bytes ~?10\.0×/);
  await shows(page, ".benchmark td", /1,000.*10\.0× more/);
  await shows(page, "#changes tr", /dropped.*removed/);
  await shows(page, "#changes .bad", "failed");
  await shows(page, ".benchmark td.bad", "boom");
  await shows(page, "main", "for _ = 1, 1000 do");
  await page.setViewportSize({ width: 380, height: 800 });
  await assertFits(page);
  const heading = await page.locator("h2", { hasText: LONG_NAME }).boundingBox();
  assert.ok(heading.width > 250, "the long name has collapsed");
});

test("an explanation names the call that brings the growth, and --sources none drops its text", async (t) => {
  const call = { source: "lib.lua", line: 189, text: "scan(a <b> c)" };
  const costs = { base: 1, head: 3, change: 2, low: 1, high: 3 };
  const scan = { name: "scan", source: "lib.lua", line: 180, ...costs, reached_from: call };
  const identity = { benchmark_name: "Scan", target: "default" };
  writeFileSync(join(scratch, "scan.txt"), "BenchmarkScan 100 100 ns/op\n".repeat(6));
  const run = JSON.parse(luaperf("diff", "scan.txt", "scan.txt", "--format", "json"));
  run.explanations = [{ ...identity, metric: "runtime", unit: "ns", functions: [scan], redacted: true }];
  writeFileSync(join(scratch, "reached.json"), JSON.stringify(run));
  luaperf("report", "reached.json", "-o", "reached.html");
  const page = await visit(t, browser, fileUrl("reached.html"));
  await shows(page, ".explanation td", /reached from lib\.lua:189\s*scan\(a <b> c\)/);
  const bare = JSON.parse(luaperf("report", "reached.json", "--format", "json", "--sources", "none"));
  assert.deepEqual(bare.explanations[0].functions[0].reached_from, { source: "lib.lua", line: 189 });
});

test("a comparison's page has the rows of the terminal, in its order, and its sentence on the others", async (t) => {
  const write = (file, times) => {
    const lines = Object.entries(times).map(([name, ns]) => `Benchmark${name} 100 ${ns} ns/op\n`.repeat(6));
    writeFileSync(join(scratch, file), lines.join(""));
  };
  write("before.txt", { Gains: 100, Slows: 100, Stays: 100, Triples: 100 });
  write("after.txt", { Gains: 10, Slows: 180, Stays: 100, Triples: 300 });
  luaperf("diff", "before.txt", "after.txt", "-o", "ranked.json");
  luaperf("report", "ranked.json", "-o", "ranked.html");
  const printed = luaperf("report", "ranked.json", "--format", "table");
  const page = await visit(t, browser, fileUrl("ranked.html"));
  await shows(page, "#changes p", printed.match(/^No change found in Stays.*/m)[0]);
  const names = await page.locator("#changes tbody td:first-child").allInnerTexts();
  assert.deepEqual(names, ["Triples", "Slows", "Gains"]);
  assert.deepEqual(printed.match(/^(Triples|Slows|Gains)/gm), names);
});

// Returns each name in the tables or legends of a benchmark with the colour of its swatch, each pair once.
async function coloursIn(page, benchmark, selector) {
  const swatches = page.locator(".benchmark", { has: page.getByRole("heading", { name: benchmark }) });
  const pairs = await swatches
    .locator(selector + " .swatch")
    .evaluateAll((all) => all.map((one) => [one.parentElement.textContent, one.style.background]));
  const drawn = pairs.filter(([, colour]) => colour.includes("oklch"));
  return [
    ...new Set(drawn.map(([name, colour]) => `${name.replace(/\b[nm]=\d+|[ ·]/g, "")} ${colour}`)),
  ].sort();
}

test("a target has one colour in tables and charts, whatever fails or is filtered", async (t) => {
  writeFileSync(
    join(scratch, "colours.lua"),
    `return {
      { name = "rivals", params = { m = { 1, 2 }, n = { 1, 2 } }, targets = { a = error, b = os.clock, c = os.clock } },
      { name = "alone", params = { n = { 1, 2 }, order = { "up", "down" } }, run = os.clock },
    }`,
  );
  const quick = ["--time", "5ms", "--warmup", "0", "--processes", "1"];
  assert.throws(() => luaperf("run", "colours.lua", ...quick, "-o", "colours.json"));
  luaperf("report", "colours.json", "-o", "colours.html");
  const page = await visit(t, browser, fileUrl("colours.html"));
  await shows(page, "h3", "Time against n, with m=2");
  for (const benchmark of ["rivals", "alone"]) {
    const inTables = await coloursIn(page, benchmark, "td");
    assert.equal(new Set(inTables.map((pair) => pair.replace(/^\S+/, ""))).size, 2);
    assert.deepEqual(await coloursIn(page, benchmark, ".bar"), inTables);
  }
  const [, ofC] = await coloursIn(page, "rivals", "td");
  await page.fill("#filter", "/c");
  await page.waitForFunction(() => document.querySelectorAll(".benchmark").length === 1);
  assert.deepEqual(await coloursIn(page, "rivals", "td"), [ofC]);
  assert.deepEqual(await coloursIn(page, "rivals", ".bar"), [ofC]);
  for (const width of [390, 960, 1400]) {
    await page.setViewportSize({ width, height: 800 });
    await assertFits(page);
  }
});

test("a run's page draws the fit of the growth, and has throughput and percentiles", async (t) => {
  luaperf("report", join(root, "spec/fixtures/format-1/figures.json"), "-o", "figures.html");
  const page = await visit(t, browser, fileUrl("figures.html"));
  await shows(page, "p.growth", /exponent \d\.\d\d/);
  await shows(page, ".notes p:not(.notice)", "growth:");
  await shows(page, ".notes .notice", "warning:");
  for (const metric of ["bytes/s", "p99", "lua.peak"]) await shows(page, "th", metric);
});
