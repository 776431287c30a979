// Helpers that all the pages share: elements, tables, numbers, colours, canvases and the tooltip.
// Names from a trace or a run are always inserted as text, never as markup.

/**
 * Returns an element that the page is known to have.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes an element. A child that is a string becomes text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className It may be empty.
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Makes a small coloured square, for a legend.
 * @param {string} cssColour
 */
export function swatch(cssColour) {
  const square = element("span", "swatch");
  square.style.background = cssColour;
  return square;
}

/**
 * @param {string} text
 * @param {() => void} onClick
 */
export function button(text, onClick) {
  const made = element("button", "", text);
  made.onclick = onClick;
  return made;
}

/**
 * Makes a card, whose first line is a bar.
 * @param {string} className It is added to "card", and may be empty.
 * @param {(Node | string)[]} heading What the bar holds.
 * @param {...Node} contents
 */
export function card(className, heading, ...contents) {
  return element("section", "card " + className, element("div", "bar", ...heading), ...contents);
}

/** @param {(string | Node)[]} titles Each is a column's title, or its whole th element. */
export function tableHead(titles) {
  const cells = titles.map((title) => (title instanceof Node ? title : element("th", "", title)));
  return element("thead", "", element("tr", "", ...cells));
}

/**
 * Returns a table that scrolls sideways if it is too wide.
 * @param {(string | Node)[]} titles
 * @param {HTMLElement[]} rows
 */
export function table(titles, rows) {
  return element("div", "scrolls", element("table", "", tableHead(titles), element("tbody", "", ...rows)));
}

/**
 * Returns a row of a table.
 * @param {...(string | Node)} contents Each is what a cell holds, or its whole td element.
 */
export function tableRow(...contents) {
  const cells = contents.map((item) =>
    item instanceof HTMLTableCellElement ? item : element("td", "", item),
  );
  return element("tr", "", ...cells);
}

/**
 * Returns a table whose rows wrap onto several lines in a narrow window. It has no titles there, so its cells
 * must be legible without them.
 * @param {(string | Node)[]} titles
 * @param {HTMLElement[]} rows
 */
export function stackingTable(titles, rows) {
  const made = table(titles, rows);
  made.classList.add("stacking");
  return made;
}

/**
 * Runs a function that replaces elements. If a control had the focus, the new one with the same
 * `data-control` gets it, so that a reader at the keyboard keeps their place.
 * @param {() => void} replace
 */
export function keepingFocus(replace) {
  const name = document.activeElement?.getAttribute("data-control");
  replace();
  if (!name) return;
  const successor = document.querySelector(`[data-control="${CSS.escape(name)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * Returns the data that the page was built with.
 * @returns {any}
 */
export function embedded() {
  return JSON.parse(byId("data").textContent ?? "null");
}

/**
 * Each unit has a list of divisors, each with the suffix that goes with it.
 * @type {Record<string, [number, string][]>}
 */
// prettier-ignore
const SCALES = {
  ns: [[1, " ns"], [1e3, " µs"], [1e6, " ms"], [1e9, " s"]],
  bytes: [[1, " B"], [1e3, " kB"], [1e6, " MB"], [1e9, " GB"], [1e12, " TB"]],
  "bytes/s": [[1, " B/s"], [1e3, " kB/s"], [1e6, " MB/s"], [1e9, " GB/s"], [1e12, " TB/s"]],
  count: [[1, ""], [1e3, "k"], [1e6, "M"], [1e9, "G"], [1e12, "T"]],
};

/**
 * Formats a value as the command line does, such as "8.12 µs", "1.50 kB" or "12.3k".
 * @param {number} value
 * @param {string} [unit] A unit that is not in SCALES is scaled like a count, and then appended.
 * @param {number} [digits] The number of significant digits.
 */
export function quantity(value, unit = "count", digits = 3) {
  const isKnownUnit = Object.hasOwn(SCALES, unit);
  const scales = isKnownUnit ? SCALES[unit] : SCALES.count;
  // A value that would round up to 1000 takes the next scale.
  const [divisor, suffix] = scales.findLast(([from]) => Math.abs(value) >= from * 0.9995) ?? scales[0];
  const scaled = value / divisor;
  const isExact = divisor === 1 && Number.isInteger(value);
  const wouldNeedExponent = Math.abs(scaled) >= 10 ** digits;
  const number = isExact || wouldNeedExponent ? scaled.toFixed(0) : scaled.toPrecision(digits);
  return isKnownUnit ? number + suffix : `${number}${suffix} ${unit}`;
}

/**
 * Formats a number with commas between the thousands. An integer keeps all its digits.
 * @param {number} value
 */
export function grouped(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: Number.isInteger(value) ? 21 : 7 });
}

/**
 * Formats a count with its noun, such as "1 commit" or "1,200 commits".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Formats a share as a percentage, with one decimal if it is under 10%.
 * @param {number} share A share of 1 is 100%.
 */
export function percent(share) {
  const decimals = Math.abs(share) < 0.0995 ? 1 : 0;
  return (share * 100).toFixed(decimals) + "%";
}

/**
 * Returns round values from `low` to `high`, for the marks on an axis. An empty range gives none.
 * @param {number} low
 * @param {number} high
 * @param {number} roughCount About how many values are wanted.
 */
export function ticks(low, high, roughCount) {
  const span = high - low;
  const power = 10 ** Math.floor(Math.log10(span / roughCount));
  const factor = [1, 2, 5].find((candidate) => span / (candidate * power) <= roughCount) ?? 10;
  const step = factor * power;
  const first = Math.ceil(low / step);
  const last = Math.floor(high / step);
  const count = Math.min(last - first + 1, 100) || 0;
  // Rounding to 15 digits turns 0.30000000000000004 into 0.3.
  return Array.from({ length: count }, (_, i) => Number(((first + i) * step).toPrecision(15)));
}

/**
 * Removes the zeros that end a label's fraction, so "1.50 ms" becomes "1.5 ms" and "2.00k" becomes "2k".
 * @param {string} label
 */
function trimLabelZeros(label) {
  return label.replace(/^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)(?![\de])/, "$1$2");
}

/**
 * Formats the marks on an axis, with enough digits to tell them apart.
 * @param {number[]} values
 * @param {string} unit
 */
export function labels(values, unit) {
  /** @type {string[]} */
  let formatted = [];
  for (let digits = 3; digits <= 13; digits++) {
    formatted = values.map((value) => quantity(value, unit, digits));
    const allDiffer = new Set(formatted).size === formatted.length;
    if (allDiffer) break;
  }
  return formatted.map(trimLabelZeros);
}

/**
 * This caches the current theme's colours, because asking for a computed style is slow.
 * @type {Map<string, string>}
 */
const palette = new Map();

/**
 * Returns one of the current theme's colours.
 * @param {string} name The name of a custom property in base.css, without its dashes.
 */
export function colour(name) {
  let value = palette.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue("--" + name);
    palette.set(name, value);
  }
  return value;
}

const THEME_KEY = "luaperf-theme";

// Each served viewer has another port. A browser keeps local storage by port, but shares a cookie among ports.
const themeIsInCookie = location.hostname === "127.0.0.1";

/** Returns the theme that the reader chose earlier, if any. */
function storedTheme() {
  try {
    if (themeIsInCookie) return document.cookie.match(`(?:^|; )${THEME_KEY}=(\\w+)`)?.[1];
    return localStorage.getItem(THEME_KEY);
  } catch {
    // A browser may deny a page all storage.
    return undefined;
  }
}

/** @param {string} theme It is empty to follow the system. */
function storeTheme(theme) {
  try {
    if (themeIsInCookie) document.cookie = `${THEME_KEY}=${theme}; path=/; max-age=31536000; samesite=strict`;
    else localStorage.setItem(THEME_KEY, theme);
  } catch {
    // Without storage, the choice lasts until the page is closed.
  }
}

/**
 * Gives the page the light or dark theme that the reader chose with the theme button, or else the system's.
 * A reader who switches back to the system's theme follows the system again.
 * @param {() => void} redraw It is called now, and whenever the theme or the window's size changes.
 */
export function manageTheme(redraw) {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
  const root = document.documentElement;
  let chosenTheme = storedTheme();
  function applyTheme() {
    root.dataset.theme = chosenTheme || systemTheme();
    palette.clear();
    redraw();
  }
  systemIsDark.onchange = applyTheme;
  byId("theme").onclick = () => {
    const otherTheme = root.dataset.theme === "dark" ? "light" : "dark";
    chosenTheme = otherTheme === systemTheme() ? "" : otherTheme;
    storeTheme(chosenTheme);
    applyTheme();
  };
  addEventListener("resize", redraw);
  applyTheme();
}

/**
 * Clears a canvas and sets its height. Returns its width, and a context whose unit is a CSS pixel.
 * @param {HTMLElement} target
 * @param {number} height
 */
export function prepare(target, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (target);
  canvas.style.height = height + "px";
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11.5px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return { pen, width };
}

/**
 * Draws text on a canvas.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y The middle of the line.
 * @param {string} [colourName] A name that `colour` takes.
 * @param {CanvasTextAlign} [align]
 */
export function write(pen, text, x, y, colourName = "dim", align = "left") {
  pen.fillStyle = colour(colourName);
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

/**
 * Draws a level line at each of some values, with its label to the left.
 * @param {{ pen: CanvasRenderingContext2D, width: number, yOf: (value: number) => number }} plot
 * @param {number[]} levels
 * @param {string} unit
 * @param {number} left The x at which the lines start.
 */
export function drawLevels({ pen, width, yOf }, levels, unit, left) {
  labels(levels, unit).forEach((words, i) => {
    const y = yOf(levels[i]);
    write(pen, words, left - 6, y, "dim", "right");
    pen.fillStyle = colour("line");
    pen.fillRect(left, Math.round(y), width - left, 1);
  });
}

/**
 * Returns text that fits a width, cut short with an ellipsis if it has to be.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} width
 */
export function fitted(pen, text, width) {
  const needed = pen.measureText(text).width;
  if (needed <= width) return text;
  const characters = Math.max((text.length * width) / needed - 2, 1);
  return text.slice(0, characters) + "…";
}

/**
 * Shows a tooltip beside the pointer while it is over an element and no button is held.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string[] | undefined} linesAt Returns the lines for a position in the
 *   element, or nothing for no tooltip. The first line is shown in bold.
 */
export function tooltip(target, linesAt) {
  const tip = byId("tip");
  tip.hidden = true;
  target.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
  target.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? undefined : linesAt(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.map((line, i) => element(i === 0 ? "b" : "div", "", line)));
    // The tooltip stays inside the window.
    const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8);
    const top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8);
    tip.style.left = Math.max(left, 0) + "px";
    tip.style.top = Math.max(top, 0) + "px";
  });
}

/**
 * Makes the browser save a JSON file.
 * @param {BlobPart[]} parts The file's content, in pieces.
 * @param {string} fileName
 */
export function download(parts, fileName) {
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/json" }));
  link.download = fileName;
  link.click();
  // No event says when the download is done, so its memory is released a minute later.
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
