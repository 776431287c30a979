// Prints the seconds until `luaperf view FILE` serves, and from then until its page has drawn all of it.
import { command, launch, serving, shows } from "../web/support.mjs";

const browser = await launch();
const page = await browser.newPage();
const started = performance.now();
const viewer = await serving(command, "view", process.argv[2]);
const served = performance.now();
await page.goto(viewer.url);
// The trace has 1,000 frames, and the statistics begin with their number.
await shows(page, "#statistics", /^1,000 /);
console.log((served - started) / 1000, (performance.now() - served) / 1000);
await browser.close();
await viewer.stop();
