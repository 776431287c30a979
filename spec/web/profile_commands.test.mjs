// The pages of profiles that real commands wrote: they say what the terminal says, at any size and by keyboard.
// The profiles are of allocations, which do not depend on the machine's speed.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { assertFits, fileUrl, launch, luaperf, scratch, shows, visit } from "./support.mjs";

const browser = await launch();
after(() => browser.close());

function write(path, text) {
  mkdirSync(dirname(join(scratch, path)), { recursive: true });
  writeFileSync(join(scratch, path), text);
}

// Writes NAME.json and NAME.html, and returns what the terminal shows.
function profile(name, mode, script) {
  write(name + ".lua", script);
  luaperf("profile", "--mode", mode, "--sources", "all", "-o", name + ".json", name + ".lua");
  luaperf("report", name + ".json", "--sources", "all", "-o", name + ".html");
  return luaperf("report", name + ".json");
}

const leakTable = profile(
  "leak",
  "heap",
  `KEPT = {}
local padding = ("x"):rep(2000)
local function innocent(i)
  return { i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i }
end
local function remember(i)
  local text = string.format("%s %d", padding, i)
  return text
end
local function walk(depth, i)
  if depth == 0 then
    KEPT[#KEPT + 1] = remember(i)
  else
    walk(depth - 1, i)
  end
end
local function guarded(i)
  pcall(walk, 12, i)
end
for i = 1, 5000 do
  guarded(i)
  KEPT[#KEPT + 1] = innocent(i)
end
`,
);

// On both sides the first line of `build` costs most. Only the second grows, and only head calls string.rep.
const library = (heading, smallSize, more) => `${heading}
local function build()
  local large = table.pack(table.unpack(NUMBERS, 1, 400))
  local small = table.pack(table.unpack(NUMBERS, 1, ${smallSize}))
  ${more}
  return large, small
end
NUMBERS = {}
for i = 1, 400 do NUMBERS[i] = i end
`;
const BASE = library("", 50, "");
const HEAD = library("-- Every line has moved.\n", 250, 'local text = ("x"):rep(500)');
profile("base/lib", "alloc", BASE + "for _ = 1, 5000 do build() end\n");
profile("head/lib", "alloc", HEAD + "for _ = 1, 5000 do build() end\n");
const diff = (...flags) => luaperf("diff", "base/lib.json", "head/lib.json", "--sources", "all", ...flags);
diff("-o", "diff.html");

const focused = (page) => page.locator(":focus");
const graphHeight = async (page) => (await page.locator("canvas").boundingBox()).height;

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

test("a leak in a C function opens on the line that calls it, and lists the terminal's lines", async (t) => {
  const page = await visit(t, browser, fileUrl("leak.html"));
  assert.equal(await page.innerText(".source h2"), "remember");
  await shows(page, ".source .marked", /string\.format\(.* in string\.format/);
  const inTerminal = leakTable.split("hottest lines")[1].match(/leak\.lua:\d+/g);
  assert.deepEqual(await page.locator(".hottest-lines button").allInnerTexts(), inTerminal);
  await page.click(".hottest-lines button:text-is('leak.lua:4')");
  assert.equal(await page.innerText(".source h2"), "innocent");
});

test("a C function that calls back shows its callers, and their lines what the call cost", async (t) => {
  const page = await visit(t, browser, fileUrl("leak.html"));
  await page.click(".function-table button:text-is('pcall')");
  const [, cost] = luaperf("report", "leak.json", "--callers", "pcall").match(/([\d.]+ MB) +\S+% +guarded/);
  await shows(page, ".callers", `Called by guarded for ${cost} (`);
  await page.click(".callers button");
  assert.equal(await page.innerText(".source h2"), "guarded");
  assert.equal(await focused(page).getAttribute("aria-label"), "Source of guarded");
  const cells = await page.locator(".source tr:has-text('pcall(walk') td").allTextContents();
  assert.equal(cells[2], cost);
});

test("Enter in the search goes from match to match", async (t) => {
  const page = await visit(t, browser, fileUrl("leak.html"));
  await page.getByLabel("Search functions").pressSequentially("n");
  for (const [key, name] of [
    ["Enter", "string.format"],
    ["Enter", "innocent"],
    ["Shift+Enter", "string.format"],
  ]) {
    await press(page, key);
    assert.equal(await page.innerText(".source h2"), name);
  }
  await shows(page, ".search-summary", "match 1");
  // The graph is zoomed to the match, so its cursor is there.
  await page.press("canvas", "ArrowRight");
  await shows(page, "[role=status]", /^string\.format/);
});

test("recursion folds, and each function keeps its cost", async (t) => {
  const page = await visit(t, browser, fileUrl("leak.html"));
  const unfolded = await graphHeight(page);
  await page.getByRole("button", { name: "Fold recursion" }).click();
  assert.equal(unfolded - (await graphHeight(page)), 12 * 19);
  await page.locator("canvas").focus();
  await press(page, ...Array(4).fill("ArrowDown"));
  const total = await page.innerText(".function-table tr:has(button:text-is('walk')) td:last-child");
  assert.equal(await page.innerText("[role=status]"), `walk · leak.lua:10 · ${total}`);
  await press(page, "ArrowDown");
  await shows(page, "[role=status]", /^remember/);
});

test("the focus is kept, and reaches the source in a few presses", async (t) => {
  const calls = Array.from({ length: 120 }, (_, i) => `function f${i}() return ("x"):rep(1e6) end; f${i}()`);
  profile("many", "alloc", calls.join("\n").replaceAll("return (", "local _ = ("));
  const page = await visit(t, browser, fileUrl("many.html"));
  const isInSource = () => focused(page).evaluate((one) => one.matches(".source-lines"));
  await press(page, "s");
  assert.ok(await isInSource());

  await page.getByRole("button", { name: "Show more" }).press("Enter");
  const name = await page.locator(".function-table td button").nth(101).innerText();
  await press(page, "ArrowDown");
  assert.equal(await focused(page).innerText(), name);
  await press(page, "Enter");
  assert.ok(await isInSource());
  assert.equal(await page.innerText(".source h2"), name);
  // One press passes the function's caller, and one leads back to its row.
  await press(page, "Shift+Tab", "Shift+Tab");
  assert.equal(await focused(page).innerText(), name);

  await page.locator("canvas").focus();
  await press(page, "ArrowDown", "Enter", "Shift+Tab");
  assert.equal(await focused(page).innerText(), "Reset zoom");
  await press(page, "Enter");
  assert.equal(await focused(page).getAttribute("aria-label"), "Flame graph");
});

test("a difference marks the line that grew, and has each line's base and change", async (t) => {
  const page = await visit(t, browser, fileUrl("diff.html"));
  assert.equal(await page.innerText(".source h2"), "build");
  const cells = await page.locator(".source .marked td").allTextContents();
  assert.match(cells.join("|"), /^[\d.]+ MB\|[\d.]+ MB\|\+[\d.]+ MB\|5\|.*250\)\).*on base: .* 50\)\)$/);
  await shows(page, ".source tr", /^[\d.]+ MB[\d.]+ MB.*4 +local large/);
  assert.match(await page.locator(".hottest-lines button").first().innerText(), /lib\.lua:5$/);
  await shows(page, ".source p", /^Own cost .* in its self, and \+.* in the C functions that it calls/);
});

test("a difference has the terminal's order and noise, and calls no C function new", async (t) => {
  const { functions } = JSON.parse(diff("--format", "json"));
  assert.equal(functions.find(({ name }) => name === "string.rep").status, "same");
  const page = await visit(t, browser, fileUrl("diff.html"));
  const read = (rows) =>
    rows.map((row) => [row.querySelector("button").textContent, row.cells[1].firstChild.matches(".dim")]);
  const rows = await page.locator(".function-table tbody tr").evaluateAll(read);
  const expected = functions.map(({ name, within_noise }) => [name, within_noise]);
  assert.deepEqual(rows.slice(0, expected.length), expected);
  assert.equal(await page.locator(".function-table .pill").count(), 0);
});

test("without the text, a difference gives no line a change, and says so", async (t) => {
  luaperf("diff", "base/lib.json", "head/lib.json", "--sources", "none", "-o", "textless.html");
  const page = await visit(t, browser, fileUrl("textless.html"));
  assert.equal(await page.innerText(".source h2"), "table.pack");
  await shows(page, ".source p", "lines cannot be paired");
  assert.doesNotMatch(await page.innerText(".source-lines"), /[+-]\d/);
});

test("an explanation links to its flame graph, and to its line there", async (t) => {
  write("spec.lua", 'return { { name = "build", run = require "lib" } }');
  write("old/lib.lua", "local function build()\n  local n = 0\n  return n\nend\nreturn build\n");
  write(
    "new/lib.lua",
    "local function build()\n  local n = 0\n  for i = 1, 20000 do n = n + i end\n  return n\nend\nreturn build\n",
  );
  const flags = ["--base", "old", "--head", "new", "--time", "100ms", "--profile", "--sources", "all"];
  luaperf("compare", ...flags, "--processes", "10", "-o", "compared.json", "spec.lua");
  luaperf("report", "compared.json", "--sources", "all", "-o", "compared.html");
  const page = await visit(t, browser, fileUrl("compared.html"));
  await shows(page, ".explanation", "own cost includes the C functions that it calls");
  await page.getByRole("link", { name: "differential flame graph" }).press("Enter");
  assert.equal(await focused(page).innerText(), "← All benchmarks");
  await press(page, "Enter");
  await page.click(".explanation td a:text-is('build')");
  await shows(page, ".source .marked", "for i = 1, 20000");
  assert.equal(await focused(page).getAttribute("aria-label"), "Source of build");
});

test("the pages fit at each width, and a chosen line comes into the window", async (t) => {
  for (const name of ["leak.html", "diff.html"]) {
    const page = await visit(t, browser, fileUrl(name));
    for (const width of [390, 960, 1400]) {
      await page.setViewportSize({ width, height: 700 });
      await page.locator(".hottest-lines button").first().click();
      await assertFits(page);
      const code = await page.locator(".marked .code").boundingBox();
      const where = `${name} at ${width} px: ${JSON.stringify(code)}`;
      assert.ok(code.y >= 0 && code.y + code.height <= 700, where);
      assert.ok(code.x + code.width <= width && code.width > 100, where);
    }
  }
});
