// The pages of a run, a comparison and a history on several runtimes, in a real browser.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { assertFits, fileUrl, HOSTILE, launch, lua, luaperf, root, shows, visit } from "./support.mjs";

const browser = await launch();
after(() => browser.close());

lua(join(root, "spec/web/runtimes.lua"), HOSTILE);

test("a run names its runtimes, and has rivals and a fit on each", async (t) => {
  luaperf("report", "base.json", "-o", "run.html");
  const page = await visit(t, browser, fileUrl("run.html"));
  await shows(page, "#about", `Lua 5.4, LuaJIT 2.1, ${HOSTILE}`);
  const rows = page.locator(".benchmark", { hasText: "decode" }).locator("tbody").first().locator("tr");
  assert.equal(await rows.filter({ hasText: "slower" }).count(), 3);
  assert.doesNotMatch(await rows.filter({ hasText: "LuaJIT 2.1 · cjson" }).innerText(), /×/);
  await shows(page, ".growth", "LuaJIT 2.1: O(n)");
  assert.equal(await page.locator(".pill").count(), 0);
  await page.fill("#filter", "luajit");
  await page.waitForFunction(() => document.querySelectorAll(".growth").length === 1);
  await assertFits(page);
});

test("a comparison lists only the runtime that changed", async (t) => {
  luaperf("diff", "base.json", "head.json", "-o", "diff.json");
  luaperf("report", "diff.json", "-o", "diff.html");
  const page = await visit(t, browser, fileUrl("diff.html"));
  await shows(page, "#changes", "slower");
  assert.deepEqual(
    await page.locator("#changes tbody td:first-child").allInnerTexts(),
    [10, 100, 1000].map((n) => `sort/n=${n} [LuaJIT 2.1]`),
  );
});

test("a history has a chart for each runtime, and a shift leads to its own", async (t) => {
  luaperf("report", "--store", "matrix", "-o", "history.html");
  const page = await visit(t, browser, fileUrl("history.html"));
  await shows(page, "#about", "4 benchmarks · 12 commits");
  assert.equal(await page.locator("canvas").count(), 12);
  await page.getByRole("button", { name: "sort/n=1000 [LuaJIT 2.1]" }).click();
  await shows(page, "#commit", "Change number 7");
  await shows(page, "[data-name='sort/n=1000 [LuaJIT 2.1]']", " at ");
  await page.fill("#filter", "luajit");
  await page.waitForFunction(() => document.querySelectorAll("canvas").length === 4);
  assert.equal(await page.locator("#shifts tbody tr").count(), 3);
});
