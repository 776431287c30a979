// The page of a profile, and of the difference of two, in a real browser.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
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
  screenshot,
  shows,
  visit,
} from "./support.mjs";

const BOX_HEIGHT = 19;

const browser = await launch();
after(() => browser.close());
lua(join(root, "spec/web/profiles.lua"), HOSTILE);

// Returns the position of a point in the flame graph. `share` is of its width, and the root's row is 0.
async function pointAt(page, share, row) {
  const { width } = await page.locator("canvas").boundingBox();
  return { x: width * share, y: (row + 0.5) * BOX_HEIGHT };
}

async function tipAt(page, share, row) {
  await page.hover("canvas", { position: await pointAt(page, share, row) });
  return page.innerText("#tip");
}

// Returns the red, green and blue of a box, from above its label.
async function colourAt(page, share, row) {
  const { x } = await pointAt(page, share, row);
  const read = (canvas, point) => [...canvas.getContext("2d").getImageData(...point, 1, 1).data];
  const [red, green, blue] = await page.locator("canvas").evaluate(read, [x, row * BOX_HEIGHT + 2]);
  return { red, green, blue };
}

const listedNames = (page) => page.locator(".function-table td button").allInnerTexts();

test("a box is as wide as its cost, a click zooms to it, and Back zooms out", async (t) => {
  const page = await visit(t, browser, fileUrl("profile.html"));
  await shows(page, "#about", "parser · 1.00 s CPU time, 1,000 samples");
  assert.equal(await tipAt(page, 0.69, 2), "parse_string\nparser.lua:7\n700 ms (70%)");
  assert.match(await tipAt(page, 0.71, 2), /^skip_space/);
  await page.click("canvas", { position: await pointAt(page, 0.71, 2) });
  assert.match(await tipAt(page, 0.1, 2), /^skip_space/);
  await shows(page, ".source h2", "skip_space");
  await page.goBack();
  assert.match(await tipAt(page, 0.1, 2), /^parse_string/);
});

test("what kept LuaJIT from compiling is listed, and shown on its line", async (t) => {
  const page = await visit(t, browser, fileUrl("luajit.html"));
  const rows = await page.locator(".jit-places tbody tr").allInnerTexts();
  assert.match(rows[0], /lib\.lua:2\s+600 ms \(60%\)\s+makes a closure/);
  assert.match(await page.innerText(".function-table tr:has-text('score')"), /100%$/);
  await page.click(".jit-places button:text('lib.lua:9')");
  await shows(page, ".source h2", "total");
  assert.ok((await page.textContent(".source-lines .warn")).includes(HOSTILE));
  await page.click(".jit-places button:text('lib.lua:2')");
  await shows(page, ".source h2", "score");
  assert.match(await page.innerText(".source-lines tr:has(.warn)"), /local weigh[^]*makes a closure.*600 ms/);
  await assertFits(page);
});

test("a heap's page leads with its holders, and tells what goes with a path", async (t) => {
  const page = await visit(t, browser, fileUrl("heap.html"));
  assert.match(await page.locator(".holders tbody tr").first().innerText(), /handlers\.shutdown\[\*\]/);
  assert.ok((await page.textContent(".holders")).includes("also held by"));
  assert.ok((await page.locator(".holders tbody td").first().boundingBox()).height < 40);
  await page.click(".function-table button:has-text('(Session, shared)')");
  assert.match(await page.innerText(".source"), /6,000 objects would be freed/);
  assert.ok((await page.textContent(".source")).includes(HOSTILE));
  await assertFits(page);
});

test("native functions have a colour of their own, and show the line that led to them", async (t) => {
  const page = await visit(t, browser, fileUrl("native.html"));
  assert.match(await tipAt(page, 0.3, 4), /^fast.scan\n/);
  assert.match(await tipAt(page, 0.3, 6), /^strchr\nlibc.so.6\n/);
  const inC = await colourAt(page, 0.3, 4);
  const native = await colourAt(page, 0.3, 6);
  assert.ok(inC.green > inC.red && native.red > native.green && native.blue > native.green);
  await shows(page, ".source h2", "search");
  await shows(page, ".source p", "its lines have no totals");
  assert.match(await page.innerText(".hottest-lines"), /26.3 ms in hack_digit, .* in \d+ more/);
  const legendEntry = (shown) => shown.locator("span.dim", { hasText: /^native$/ }).count();
  assert.equal(await legendEntry(page), 1);
  await page.click("canvas", { position: await pointAt(page, 0.3, 6) });
  await shows(page, ".source h2", "strchr");
  assert.match(await page.innerText(".source"), /local marks = fast.scan\(text\)/);
  assert.equal(await legendEntry(await visit(t, browser, fileUrl("profile.html"))), 0);
});

test("the inverted graph starts from the functions that were running", async (t) => {
  const page = await visit(t, browser, fileUrl("profile.html"));
  await page.getByRole("button", { name: "Inverted" }).click();
  assert.match(await tipAt(page, 0.39, 1), /^parse_string\n.*\n400 ms/);
  assert.match(await tipAt(page, 0.41, 1), /^string.gsub\n.*\n250 ms/);
  assert.match(await tipAt(page, 0.41, 2), /^parse_string\n.*\n250 ms/);
});

test("mutual recursion folds, and no function or self is lost by that", async (t) => {
  const page = await visit(t, browser, fileUrl("recursive.html#folded=1"));
  assert.equal((await page.locator("canvas").boundingBox()).height, 5 * BOX_HEIGHT);
  assert.match(await tipAt(page, 0.1, 3), /^value\n.*\n800 ns/);
  assert.match(await tipAt(page, 0.9, 2), /^handler\n.*\n200 ns/);
});

test("a search marks its functions, and counts a stack once", async (t) => {
  const page = await visit(t, browser, fileUrl("profile.html"));
  await page.getByLabel("Search functions").pressSequentially("STRING");
  await shows(page, ".search-summary", "2 functions, 700 ms (70%)");
  assert.deepEqual(await listedNames(page), ["parse_string", "string.gsub"]);
  assert.deepEqual(await colourAt(page, 0.1, 2), await colourAt(page, 0.1, 3));
  assert.notDeepEqual(await colourAt(page, 0.1, 2), await colourAt(page, 0.1, 1));
  // All that was typed is one step of the history.
  await page.goBack();
  assert.equal(await page.getByLabel("Search functions").inputValue(), "");
});

test("the table sorts, and the source has each line's cost", async (t) => {
  const page = await visit(t, browser, fileUrl("profile.html"));
  await shows(page, ".source .marked", /^350 ms35%9 +local raw = .*50.0 ms in \(collector\)$/);
  await page.getByRole("button", { name: "total" }).click();
  assert.equal((await listedNames(page))[0], "M.decode");
  await page.getByRole("button", { name: "total" }).click();
  assert.equal((await listedNames(page))[0], "(collector)");
  await page.locator(".function-table").getByRole("button", { name: "string.gsub" }).click();
  await shows(page, ".source tr", /^250 ms25%parser.lua:10return raw:gsub/);
});

test("the keys do what the pointer does, and the URL brings the view back", async (t) => {
  const page = await visit(t, browser, fileUrl("profile.html"));
  async function press(...keys) {
    for (const key of keys) await page.keyboard.press(key);
  }
  await press("/", "s", "Tab", "Enter", "Tab", "Tab", "ArrowDown", "ArrowRight");
  await shows(page, "[role=status]", "string.gsub · [C] · 250 ms (25%)");
  await press("Enter", "Tab", "Tab", "Enter");
  assert.equal(await page.locator("th :focus").innerText(), "function");

  const copy = await visit(t, browser, page.url());
  assert.match(await tipAt(copy, 0.9, 1), /^string.gsub/);
  assert.equal(await copy.getByLabel("Search functions").inputValue(), "s");
  assert.equal(await copy.innerText("[aria-sort]"), "function");
  await shows(copy, ".source h2", "string.gsub");
  await copy.press("canvas", "Escape");
  assert.match(await tipAt(copy, 0.1, 1), /^parse_string/);
});

test("a URL that names nothing shows the whole profile", async (t) => {
  const page = await visit(
    t,
    browser,
    fileUrl("profile.html#zoom=99.x&function=-1&sort=constructor&side=base"),
  );
  assert.match(await tipAt(page, 0.1, 2), /^parse_string/);
  assert.equal((await listedNames(page))[0], "parse_string");
});

test("a difference colours only what changed by more than noise", async (t) => {
  const page = await visit(t, browser, fileUrl("difference.html"), "dark");
  assert.match(await tipAt(page, 0.1, 2), /base: 700 ms.*\nhead: 1.20 s.*\nchange: \+500 ms$/);
  const worse = await colourAt(page, 0.1, 2);
  assert.ok(worse.red > 2 * worse.blue);
  assert.match(await tipAt(page, 0.85, 2), /^skip_space[^]*\+5.00 ms, within the noise/);
  const same = await colourAt(page, 0.85, 2);
  assert.equal(same.red, same.blue);
  assert.match(await tipAt(page, 0.95, 2), /^check_depth\n.*\nnew\n/);
  await shows(page, ".source .marked", /^350 ms850 ms\+500 ms11/);

  await page.getByLabel("Version to draw").selectOption("base");
  assert.match(await tipAt(page, 0.9, 2), /^count_lines\n.*\ngone\n/);
  const better = await colourAt(page, 0.9, 2);
  assert.ok(better.blue > better.red);
  await shows(page, ".source .marked", /^350 ms850 ms\+500 ms9/);
});

test("names and source stay text, warnings are shown, and all fits a narrow window", async (t) => {
  const page = await visit(t, browser, fileUrl("named.html"), "dark");
  await page.setViewportSize({ width: 360, height: 700 });
  await shows(page, ".function-table button", HOSTILE);
  await shows(page, ".source .code", HOSTILE);
  await shows(page, ".notice", "7 of 10 samples");
  assert.ok((await tipAt(page, 0.1, 2)).startsWith(HOSTILE));
  assert.equal(await page.title(), HOSTILE + " · luaperf");
  assert.equal(await page.locator("img").count(), 0);
  await assertFits(page);
});

test("an empty profile, a very deep one and fractions of a byte are legible", async (t) => {
  await shows(await visit(t, browser, fileUrl("empty.html")), "main", "There are no samples to show.");
  await shows(await visit(t, browser, fileUrl("deep.html")), ".notice:visible", "The stacks go deeper");
  await shows(await visit(t, browser, fileUrl("fractional.html")), "tr", /^small.*0.250 B/);
});

test("the page of a real script opens on its costliest Lua function, with the source", async (t) => {
  copyFileSync(join(root, "examples/profiling/words.lua"), join(scratch, "words.lua"));
  luaperf("profile", "words.lua", "-o", "words.html");
  const page = await visit(t, browser, fileUrl("words.html"));
  await shows(page, "main", /count_words.*words\.lua:\d+/);
  await shows(page, "main", /SYLLABLES\[math.random|line:lower/);
  await screenshot(page, "profile.png");
});
