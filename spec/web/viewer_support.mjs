// What the tests of the trace viewer's page share.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { downloadBy, luaperf, scratch, shows } from "./support.mjs";

// Waits for two animation frames, after which the page has drawn the effect of the last key.
export function drawn(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

// Points at the flame chart, at a share of its width, and returns the tooltip's text or "" for none.
export async function tipAt(page, share, y) {
  await drawn(page);
  const box = await page.locator("#flame").boundingBox();
  await page.mouse.move(box.x + box.width * share - 1, box.y + y);
  await page.mouse.move(box.x + box.width * share, box.y + y);
  return (await page.isVisible("#tip")) ? page.innerText("#tip") : "";
}

// Returns the cells of the zone table's row for a name.
export async function zoneRow(page, name) {
  await shows(page, "#zones tbody", new RegExp(name));
  return page.locator("#zones tbody tr", { hasText: name }).locator("td").allTextContents();
}

// Clicks on "Save trace", and puts the file in the scratch directory.
export async function saveAs(page, name) {
  copyFileSync(await downloadBy(page, "#save"), join(scratch, name));
}

export const focusedId = (page) => page.evaluate(() => document.activeElement.id);

// Replaces the budget. In Firefox, the driver's `fill` adds to a field of numbers instead.
export async function typeBudget(page, ms) {
  await page.press("#budget", "Control+A");
  await page.keyboard.press("Delete");
  await page.keyboard.type(ms);
}

// Returns what `luaperf frames` makes of a trace.
export const summaryOf = (...args) => JSON.parse(luaperf("frames", ...args, "--format", "json"));

// Returns a chunk of a stream with one frame, which lasts `number` ticks of 100 ns.
function frameChunk(number) {
  const checkpoint = [0, 128, 128 + number, 128, 128, 128, 128, 128, 128];
  const start = [1];
  const name = [3, 5, ...Buffer.from("frame")];
  const end = [0x22, 128 + number];
  const events = Buffer.from([...checkpoint, ...start, ...name, ...end]);
  const header = Buffer.from(new Uint32Array([0, events.length]).buffer);
  return Buffer.concat([header, events]);
}

// Sends the frames from 1 up in turn. Each gets a batch of its own, because this waits for the server to make it.
export async function sendFrame(viewer, number) {
  viewer.child.stdin.write(frameChunk(number));
  let lastBatch = 0;
  while (lastBatch < number) {
    const response = await fetch(viewer.url + "data?after=99");
    const reply = await response.json();
    lastBatch = reply.about.last;
  }
}
