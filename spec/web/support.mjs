// Real Chromium, the real command and a scratch directory, for the tests of the pages.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const { chromium } = createRequire(resolve(process.env.WEB_TOOLS ?? "build/web", "index.js"))(
  "playwright-core",
);

export const root = resolve(".");
export const scratch = mkdtempSync(join(tmpdir(), "luaperf-pages-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

const env = { ...process.env, BROWSER: "", DISPLAY: "", WAYLAND_DISPLAY: "" };
export const command = join(root, "lua/bin/luaperf");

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

// Starts a program that prints a viewer's URL. `stop` ends it, and a viewer that it started.
export async function serving(...args) {
  const child = spawn("lua5.4", args, { cwd: scratch, env });
  let printed = "";
  const url = await new Promise((found, failed) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (bytes) => {
        const match = (printed += bytes).match(/(http:\S+)\n/);
        if (match) found(match[1]);
      });
    }
    child.on("close", () => failed(new Error(printed)));
  });
  const viewers = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8").match(/\d+/g) ?? [];
  const closed = once(child, "close");
  async function stop() {
    for (const pid of viewers) process.kill(Number(pid));
    child.kill();
    await closed;
  }
  return { url, child, stop };
}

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

// The test fails if the page raises, complains, opens a dialog, or asks for anything from elsewhere.
export async function visit(t, browser, url, colorScheme = "light") {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, colorScheme });
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on(
    "console",
    (message) =>
      message.type() === "error" &&
      !/ERR_CONNECTION|ERR_EMPTY/.test(message.text()) &&
      problems.push(message.text()),
  );
  page.on("dialog", (dialog) => (problems.push("a dialog"), dialog.dismiss()));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);
  return page;
}

export const HOSTILE = '</script><img src=x onerror="alert(1)"> $data %1';

export const fileUrl = (name) => "file://" + join(scratch, name);

export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

// SCREENSHOTS=docs renews those of the manual.
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, name) });
}
