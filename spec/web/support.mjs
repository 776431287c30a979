// What the tests of the pages share: a real Chromium, the real command, and a scratch directory.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

// The tools from npm are installed in the build directory, where `import` does not look.
export const requireTool = createRequire(resolve(process.env.WEB_TOOLS ?? "build/web", "index.js"));
const { chromium } = requireTool("playwright-core");

export const root = resolve(".");
export const scratch = mkdtempSync(join(tmpdir(), "luaperf-pages-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

// Without these variables, the viewer opens no browser of its own.
const env = { ...process.env, BROWSER: "", DISPLAY: "", WAYLAND_DISPLAY: "" };
export const command = join(root, "lua/bin/luaperf");

// Runs Lua in the scratch directory, and returns what it prints. Throws if it fails.
export function lua(...args) {
  return execFileSync("lua5.4", args, {
    cwd: scratch,
    env,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 1 << 28,
  });
}

export const luaperf = (...args) => lua(command, ...args);

// Waits until a process prints a URL, and returns it. Fails with the output if the process ends first.
function printedUrl(child) {
  let printed = "";
  return new Promise((found, failed) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (bytes) => {
        printed += bytes;
        const match = printed.match(/(http:\S+)\n/);
        if (match) found(match[1]);
      });
    }
    child.on("close", () => failed(new Error(printed)));
  });
}

// Starts a Lua program that prints a viewer's URL. `stop` ends the program, and any viewer that it started.
export async function serving(...args) {
  const child = spawn("lua5.4", args, { cwd: scratch, env });
  const url = await printedUrl(child);
  const viewers = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8").match(/\d+/g) ?? [];
  const closed = once(child, "close");
  async function stop() {
    for (const pid of viewers) process.kill(Number(pid));
    child.kill();
    await closed;
  }
  return { url, child, stop };
}

// Starts the Chromium that $CHROMIUM names, or else the one on PATH.
export function launch() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
  ];
  return chromium.launch({ executablePath, args });
}

// Opens a page. The test fails if the page throws, logs an error, opens a dialog, or asks for anything
// from elsewhere.
export async function visit(t, browser, url, colorScheme = "light") {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, colorScheme });
  page.setDefaultTimeout(15000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("console", (message) => {
    // A page goes on asking for data after its server has stopped, and that is no fault of the page.
    // The name of the network error depends on how far the request had come.
    const serverHasStopped = /ERR_CONNECTION|ERR_EMPTY|ERR_SOCKET_NOT_CONNECTED/.test(message.text());
    if (message.type() === "error" && !serverHasStopped) problems.push(message.text());
  });
  page.on("dialog", (dialog) => {
    problems.push("a dialog");
    dialog.dismiss();
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(url.replace(/#.*/, ""))) problems.push(request.url());
  });
  t.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);
  return page;
}

// This name would break the page or run code, if it were ever taken for markup or for a template.
export const HOSTILE = '</script><img src=x onerror="alert(1)"> $data %1';

export const fileUrl = (name) => "file://" + join(scratch, name);

// Waits until an element has some text, which may be a regular expression.
export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

// Fails if the page is wider than its window.
export async function assertFits(page) {
  const [content, window] = await page
    .locator("html")
    .evaluate((html) => [html.scrollWidth, html.clientWidth]);
  assert.equal(content, window);
}

// Saves a screenshot in the directory $SCREENSHOTS, if that is set. SCREENSHOTS=docs renews the manual's.
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, name) });
}
