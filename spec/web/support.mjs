// What the tests of the pages share: a real browser, the real command, and a scratch directory.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// The tools from npm are installed in the build directory, where `import` does not look.
export const requireTool = createRequire(resolve(process.env.WEB_TOOLS ?? "build/web", "index.js"));
const { chromium, firefox } = requireTool("playwright-core");

const TIMEOUT_MS = 30000;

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

const downloadsPath = join(scratch, "downloads");
mkdirSync(downloadsPath);

const onPath = (name) => execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();

// Each browser has its background services off. It also resolves no name and uses no proxy, so that a
// service which has no switch reaches nothing.
const LAUNCHERS = {
  chromium: () =>
    chromium.launch({
      downloadsPath,
      executablePath: process.env.CHROMIUM ?? onPath("chromium"),
      args: [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
      ],
    }),
  firefox: () =>
    firefox.launch({
      // This channel drives an ordinary Firefox through WebDriver BiDi, and turns off updates and telemetry.
      channel: "moz-firefox",
      downloadsPath,
      executablePath: process.env.FIREFOX ?? onPath("firefox-esr"),
      // Without this variable, a release of Firefox ignores services.settings.server.
      env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: "1" },
      firefoxUserPrefs: {
        "browser.region.network.url": "",
        "dom.push.connection.enabled": false,
        "network.captive-portal-service.enabled": false,
        "network.dns.disabled": true,
        "network.proxy.type": 0,
        "network.trr.mode": 5,
        // As in a user's Firefox, each file is an origin of its own.
        "security.fileuri.strict_origin_policy": true,
        "services.settings.server": "data:,#remote-settings-dummy/v1",
      },
    }),
};

export const browserName = process.env.WEB_BROWSER || "chromium";

// Starts the browser that $WEB_BROWSER names.
export function launch() {
  assert.ok(Object.hasOwn(LAUNCHERS, browserName), `WEB_BROWSER is chromium or firefox, not ${browserName}`);
  return LAUNCHERS[browserName]();
}

// Goes back one step within a page, and waits until the page has been told.
function goBackWithin(page) {
  return page.evaluate(
    () =>
      new Promise((done) => {
        addEventListener("popstate", () => done(), { once: true });
        history.back();
      }),
  );
}

// Opens a page. The test fails if the page throws, logs an error, opens a dialog, or asks for anything
// from elsewhere.
export async function visit(t, browser, url, theme = "light") {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  page.setDefaultTimeout(TIMEOUT_MS);
  // The driver's own goBack waits for an event that Firefox does not send for a step within a page.
  page.goBack = () => goBackWithin(page);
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
  // Firefox cannot emulate a system with a dark theme, so this uses the page's button.
  if (theme === "dark") await page.locator("#theme").dispatchEvent("click");
  return page;
}

// Clicks on what saves a file, and returns the file's path once it is whole. This watches the directory,
// because the driver misses the downloads of Firefox.
export async function downloadBy(page, selector) {
  const earlier = new Set(readdirSync(downloadsPath));
  await page.click(selector);
  const deadline = Date.now() + TIMEOUT_MS;
  while (Date.now() < deadline) {
    // Both browsers write under a temporary name. Firefox holds the real name with an empty file meanwhile.
    const added = readdirSync(downloadsPath).filter((name) => !earlier.has(name));
    const name = added.find((each) => !/^\.|\.(part|crdownload)$/.test(each));
    const path = name && join(downloadsPath, name);
    if (path && statSync(path, { throwIfNoEntry: false })?.size > 0) return path;
    await sleep(20);
  }
  assert.fail("nothing was saved");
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
