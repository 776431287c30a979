// The page of a history that was backfilled from a real repository, in a real browser.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { assertFits, fileUrl, launch, lua, luaperf, root, screenshot, shows, visit } from "./support.mjs";

const browser = await launch();
after(() => browser.close());

// The manual's picture is taken of a longer backfill.
const seconds = process.env.SCREENSHOTS ? "1" : "0.1";
const commits = lua(join(root, "spec/web/backfill.lua"), "project", seconds).trim().split("\n");
luaperf("report", "--store", "project/results", "-o", "history.html");

// This commit makes `escape` several times slower.
const GUILTY = commits[11];
const guiltyRow = (page) =>
  page.locator("#shifts tbody tr", { hasText: GUILTY.slice(0, 7) }).filter({ hasText: "runtime" });

test("a shift's hash is a link without credentials, and can be selected and copied", async (t) => {
  const page = await visit(t, browser, fileUrl("history.html"));
  await screenshot(page, "history.png");
  const row = guiltyRow(page).first();
  assert.match(await row.innerText(), /^escape\truntime\t.*\tslower\t.*Escape one character at a time/);
  assert.equal(await row.locator("a").getAttribute("href"), `https://example.invalid/text/commit/${GUILTY}`);
  assert.notEqual(await row.locator("code").evaluate((hash) => getComputedStyle(hash).userSelect), "none");
  await row.locator("button.copy").click();
  await shows(page, "button.copy", "copied");
  await page.focus("#filter");
  await page.keyboard.press("Control+V");
  assert.equal(await page.inputValue("#filter"), GUILTY);
});

test("the URL has the metric, the filter and the commit, and Back goes to the view before", async (t) => {
  const page = await visit(t, browser, fileUrl("history.html"));
  await guiltyRow(page).first().locator("button.link").click();
  await shows(page, "#commit", "Escape one character at a time");
  await page.selectOption("#metric", "lua.bytes");
  await page.fill("#filter", "esc");
  await page.waitForURL(/filter=esc/);

  const shared = await visit(t, browser, page.url());
  await shows(shared, "#commit", GUILTY.slice(0, 7));
  assert.deepEqual(
    [await shared.inputValue("#metric"), await shared.inputValue("#filter")],
    ["lua.bytes", "esc"],
  );
  assert.equal(await shared.locator("canvas").count(), 1);

  await page.goBack();
  await page.goBack();
  await page.waitForFunction(() => document.getElementById("metric").value === "runtime");
  assert.equal(await page.inputValue("#filter"), "");
  await page.getByLabel("Later commit").click();
  await shows(page, "#commit", commits[12].slice(0, 7));
});

test("a URL with the start of a hash selects it, and one with an unknown commit says so", async (t) => {
  const page = await visit(t, browser, fileUrl("history.html#commit=" + GUILTY.slice(0, 7)));
  await shows(page, "[data-name='escape']", "basis: anchor");
  await shows(page, "footer", "'anchor' is drawn from ratios to a fixed commit");
  await shows(page, "#commit", "Escape one character at a time");
  const lost = await visit(t, browser, fileUrl("history.html#commit=0000000&metric=none"));
  await shows(lost, ".notice", "This history has no commit 0000000.");
});

test("names keep their width in a narrow window, in both themes", async (t) => {
  for (const theme of ["light", "dark"]) {
    const page = await visit(t, browser, fileUrl("history.html#commit=" + GUILTY), theme);
    await page.setViewportSize({ width: 380, height: 800 });
    await assertFits(page);
    const name = await guiltyRow(page).first().locator("button.link").boundingBox();
    assert.ok(name.width > 30 && name.height < 30, JSON.stringify(name));
  }
});

test("a dropped commit stands apart, and a larger workload is no regression", async (t) => {
  const dropped = lua(join(root, "spec/web/rewrite.lua"), "project").trim();
  luaperf("report", "--store", "project/results", "-o", "rewritten.html");
  const page = await visit(t, browser, fileUrl("rewritten.html#commit=" + dropped.slice(0, 7)));
  await shows(page, ".apart", "1 commit that the main branch has abandoned");
  await shows(page, "#commit", "abandoned by the main branch");
  await shows(page, "[data-name='escape']", "the workload changed");
  assert.match(await guiltyRow(page).first().innerText(), /\tslower\t/);
  // Noise decides how many changes there are, and so whether some are minor.
  for (const more of await page.getByText("Show more").all()) await more.click();
  const rows = page.locator("#shifts tbody tr", { hasText: "Use a longer page" });
  // The noise of another metric may hide its exact commit.
  const exactRow = rows.filter({ hasText: "lua.instructions" }).first();
  assert.match(
    await exactRow.innerText(),
    /\tother workload\t.*the workload changed, and no code of the project did/s,
  );
  assert.equal(await rows.locator(".bad, .good").count(), 0);
});

test("a history of one commit has its value, and says why it has no shift", async (t) => {
  luaperf("merge", join(root, "spec/fixtures/format-1/figures.json"), "--store", "single", "--label", "v1");
  luaperf("report", "--store", "single", "-o", "single.html");
  const page = await visit(t, browser, fileUrl("single.html"));
  await shows(page, "#about", "1 commit");
  await shows(page, "#shifts", "A shift needs at least two");
  await shows(page, ".charts", /now [\d.]+ .?s/);
  assert.equal(await page.locator(".bad, .good").count(), 0);
});
