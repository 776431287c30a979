// Prints the seconds until the page of a profile is drawn, and the seconds that it takes to invert its graph.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { fileUrl, launch, scratch, shows } from "../web/support.mjs";

// A browser takes a file for a page only by its extension.
copyFileSync(process.argv[2], join(scratch, "profile.html"));
const browser = await launch();
const page = await browser.newPage();

async function secondsUntilDrawn(action) {
  const started = performance.now();
  await action();
  // The table is filled after the flame graph, and a second frame starts only when the first is painted.
  await shows(page, ".function-table td", /./);
  await page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
  return (performance.now() - started) / 1000;
}

const opening = await secondsUntilDrawn(() => page.goto(fileUrl("profile.html")));
const inverting = await secondsUntilDrawn(() => page.click("text=Inverted"));
console.log(opening, inverting);
await browser.close();
