// The table of shifts on a history's page beside that of the terminal, at any width and by keyboard.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { assertFits, fileUrl, launch, lua, luaperf, root, shows, visit } from "./support.mjs";

const browser = await launch();
after(() => browser.close());

const METRIC = "bytes_of_the_generated_code_after_the_second_pass_of_the_optimiser_and_before_linking";
lua(join(root, "spec/web/shifts.lua"), "store", METRIC);
luaperf("report", "--store", "store", "-o", "shifts.html");

const oneLine = (text) => text.replace(/\s+/g, " ");
const focused = (page) => page.evaluate(() => document.activeElement.dataset.control);

// Sets the window's width, and waits until the page has been drawn again for it.
async function resize(page, width) {
  const stale = await page.locator("#shifts").elementHandle();
  await page.setViewportSize({ width, height: 700 });
  await page.waitForFunction((card) => !card.isConnected, stale);
}

test("the page has the terminal's shifts, in its order and words, and blames no commit that is not sure", async (t) => {
  const printed = oneLine(luaperf("report", "--store", "store", "--format", "table"));
  const page = await visit(t, browser, fileUrl("shifts.html"));
  await shows(page, "#shifts", printed.match(/^60 commits, from \w+ to \w+\./)[0]);
  const rows = await page
    .locator("#shifts tbody tr")
    .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.innerText)));
  assert.match(
    oneLine(rows[0][5]),
    /^one of 3 commits, most likely \w{10} .* the noise hides the exact commit/,
  );
  const inTerminalOrder = rows.map(([name, metric, change, levels, verdict, commit]) => {
    const [heading, doubts = ""] = oneLine(commit)
      .replace(" copy ", " ")
      .split(/ (?=the noise hides)/);
    return [heading, name, metric, levels, change, verdict, ...doubts.split("; ")].join(" ");
  });
  assert.ok(printed.includes(oneLine(`. ${inTerminalOrder.join(" ")} benchmark oldest to newest`)), printed);
  await shows(page, "#shifts button", printed.match(/\d+ smaller changes of other metrics/)[0]);
});

test("the filter finds a name that is copied from the table, and its target keeps its colour", async (t) => {
  const page = await visit(t, browser, fileUrl("shifts.html"));
  const colourOfPure = () =>
    page.locator(".charts span", { hasText: "pure" }).locator(".swatch").getAttribute("style");
  const colour = await colourOfPure();
  const name = await page.locator("#shifts td").first().innerText();
  await page.fill("#filter", ` ${name}\t`);
  await page.waitForURL(/filter=/);
  assert.equal(await page.locator("#shifts tbody tr").count(), 21);
  assert.equal(await page.locator(".charts .swatch").count(), 1);
  assert.equal(await colourOfPure(), colour);
  await page.fill("#filter", "decode/native");
  await shows(page, "#shifts", "none among the chosen");
  await page.fill("#filter", "");
  await page.selectOption("#metric", METRIC);
  await page.waitForURL(/metric=/);
  assert.equal(await colourOfPure(), colour);
});

test("at any width the hashes are in view, and the commit's card leaves its chart free", async (t) => {
  for (const width of [390, 960, 1400]) {
    const page = await visit(t, browser, fileUrl("shifts.html"));
    await resize(page, width);
    await assertFits(page);
    const overflow = await page
      .locator("#shifts .scrolls")
      .evaluate((box) => box.scrollWidth - box.clientWidth);
    assert.equal(overflow, 0, `the table scrolls at ${width} px`);

    // The chart is at the foot of the window, where the card comes up.
    await page.locator("canvas").evaluate((canvas) => canvas.scrollIntoView({ block: "end" }));
    await page.waitForFunction(() => document.querySelector("canvas").hasAttribute("width"));
    await page.locator("canvas").click();
    const card = await page.locator("#commit").boundingBox();
    const chart = await page.locator("canvas").boundingBox();
    assert.ok(chart.y >= 0 && chart.y + chart.height <= card.y, JSON.stringify({ width, chart, card }));
    assert.ok(card.height < 100 && card.y + card.height <= 700, JSON.stringify({ width, card }));
    await assertFits(page);
  }
});

test("the focus is kept after Show more, at the last commit, and when its card is closed", async (t) => {
  const page = await visit(t, browser, fileUrl("shifts.html"));
  await page.getByText("Show more").press("Enter");
  assert.equal(await page.locator("#shifts tbody tr").count(), 31);
  assert.equal(await focused(page), "shift 21");

  await page.locator("#shifts button.link").last().press("Enter");
  await shows(page, "#commit", "Change number 60,");
  assert.equal(await focused(page), "chart decode");
  await page.keyboard.press("ArrowLeft");
  await shows(page, "#commit", "Change number 59,");
  await page.getByLabel("Later commit").press("Enter");
  await shows(page, "#commit", "Change number 60,");
  assert.equal(await focused(page), "Later commit");
  await page.getByLabel("Select no commit").press("Enter");
  assert.equal(await focused(page), "chart decode");
});
