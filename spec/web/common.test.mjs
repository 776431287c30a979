// What all the pages have in common, in a real browser: the theme and the header.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { command, fileUrl, launch, lua, luaperf, root, serving, shows, visit } from "./support.mjs";
import { drawn } from "./viewer_support.mjs";

const browser = await launch();
after(() => browser.close());

luaperf("trace", join(root, "examples/tracing/game.lua"), "-o", "game.json");
luaperf("view", "game.json", "--html", "viewer.html");
luaperf("profile", join(root, "examples/profiling/words.lua"), "-o", "profile.html");
lua(join(root, "spec/web/store.lua"), "store", "A subject");
luaperf("report", "--store", "store", "-o", "history.html");
const PAGES = ["viewer.html", "profile.html", "history.html"];

const themeOf = (page) => page.getAttribute("html", "data-theme");

test("a page that is a file remembers the theme", async (t) => {
  for (const name of PAGES) {
    const page = await visit(t, browser, fileUrl(name));
    assert.equal(await themeOf(page), "light");
    for (const theme of ["dark", "light"]) {
      await page.click("#theme");
      await page.reload();
      assert.equal(await themeOf(page), theme, name);
    }
  }
});

test("a served viewer has the theme that was chosen in one on another port", async (t) => {
  const first = await serving(command, "view", "game.json");
  t.after(first.stop);
  const second = await serving(command, "view", "game.json");
  t.after(second.stop);
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(first.url);
  await page.click("#theme");
  await page.goto(second.url);
  await shows(page, "#status", "complete");
  assert.equal(await themeOf(page), "dark");
});

// Scrolls the last control but one to just under the header, and focuses the control after it.
function hideControlUnderHeader() {
  document.body.style.paddingBottom = "100vh";
  const all = [...document.querySelectorAll("main :is(button, select, input, a[href])")];
  const [hidden, next] = all
    .filter((control) => control.checkVisibility() && control.tabIndex >= 0)
    .slice(-2);
  next.focus();
  scrollBy(0, hidden.getBoundingClientRect().top - 10);
}

// Returns how far the top of what has the focus is below the header.
function clearance() {
  const header = document.querySelector("header");
  return document.activeElement.getBoundingClientRect().top - header.getBoundingClientRect().bottom;
}

test("what the keyboard goes to is not under the header", async (t) => {
  for (const name of PAGES) {
    const page = await visit(t, browser, fileUrl(name));
    await page.setViewportSize({ width: 800, height: 600 });
    await drawn(page);
    await page.evaluate(hideControlUnderHeader);
    for (let step = 1; step <= 3; step++) {
      await page.keyboard.press("Shift+Tab");
      await drawn(page);
      assert.ok((await page.evaluate(clearance)) >= 0, `${name}, step ${step}`);
    }
  }
});
