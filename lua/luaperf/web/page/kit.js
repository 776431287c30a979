// What the pages share: elements, numbers, colours, canvases and the tooltip. Text always goes in as text.

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} colour */
export function swatch(colour) {
  const square = element("span", "swatch");
  square.style.background = colour;
  return square;
}

/** @returns {any} What the page was built with. */
export function embedded() {
  return JSON.parse(byId("data").textContent ?? "null");
}

/** @type {Record<string, [number, string][]>} */
// prettier-ignore
const SCALES = {
  ns: [[1, " ns"], [1e3, " µs"], [1e6, " ms"], [1e9, " s"]],
  bytes: [[1, " B"], [1e3, " kB"], [1e6, " MB"], [1e9, " GB"], [1e12, " TB"]],
  count: [[1, ""], [1e3, "k"], [1e6, "M"], [1e9, "G"], [1e12, "T"]],
};

/**
 * As on the command line: "8.12 µs", "1.50 kB", "12.3k".
 * @param {number} value
 * @param {string} [unit]
 * @param {number} [digits]
 */
export function quantity(value, unit = "count", digits = 3) {
  const known = Object.hasOwn(SCALES, unit);
  const scales = SCALES[known ? unit : "count"];
  const [divisor, suffix] = scales.findLast(([from]) => Math.abs(value) >= from * 0.9995) ?? scales[0];
  const scaled = value / divisor;
  const whole = (divisor === 1 && Number.isInteger(value)) || Math.abs(scaled) >= 10 ** digits;
  return (whole ? scaled.toFixed(0) : scaled.toPrecision(digits)) + suffix + (known ? "" : " " + unit);
}

/** @param {number} value */
export function grouped(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: Number.isInteger(value) ? 21 : 7 });
}

/** @param {number} share 1 is 100%. */
export function percent(share) {
  return (share * 100).toFixed(Math.abs(share) < 0.0995 ? 1 : 0) + "%";
}

/**
 * Round values between two, for an axis.
 * @param {number} low
 * @param {number} high
 * @param {number} about How many.
 */
export function ticks(low, high, about) {
  const power = 10 ** Math.floor(Math.log10((high - low) / about));
  const step = ([1, 2, 5].find((factor) => (high - low) / (factor * power) <= about) ?? 10) * power;
  const first = Math.ceil(low / step);
  const count = Math.min(Math.floor(high / step) - first + 1, 100) || 0;
  return Array.from({ length: count }, (_, i) => Number(((first + i) * step).toPrecision(15)));
}

/**
 * Enough digits to tell an axis's labels apart.
 * @param {number[]} values
 * @param {string} unit
 */
export function labels(values, unit) {
  for (let digits = 3; ; digits++) {
    const words = values.map((value) => quantity(value, unit, digits));
    if (digits > 12 || new Set(words).size === words.length)
      return words.map((word) => word.replace(/^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)(?![\de])/, "$1$2"));
  }
}

/** @type {Map<string, string>} */
const palette = new Map();

/** @param {string} name Of a custom property in base.css. */
export function colour(name) {
  if (!palette.has(name))
    palette.set(name, getComputedStyle(document.documentElement).getPropertyValue("--" + name));
  return palette.get(name) ?? "";
}

/**
 * Follows the system until the button is pressed.
 * @param {() => void} redraw
 */
export function manageTheme(redraw) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  /** @param {boolean} dark */
  function set(dark) {
    root.dataset.theme = dark ? "dark" : "light";
    palette.clear();
    redraw();
  }
  system.onchange = () => set(system.matches);
  byId("theme").onclick = () => set(root.dataset.theme !== "dark");
  addEventListener("resize", redraw);
  set(system.matches);
}

/**
 * Clears a canvas, and sizes it so that a unit is a CSS pixel.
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
 * @param {CanvasRenderingContext2D} pen
 * @param {string} words
 * @param {number} x
 * @param {number} y
 * @param {string} [tone] A colour's name.
 * @param {CanvasTextAlign} [align]
 */
export function write(pen, words, x, y, tone = "dim", align = "left") {
  pen.fillStyle = colour(tone);
  pen.textAlign = align;
  pen.fillText(words, x, y);
}

/**
 * Cut to a width, with an ellipsis.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} words
 * @param {number} width
 */
export function fitted(pen, words, width) {
  const needed = pen.measureText(words).width;
  return needed <= width ? words : words.slice(0, Math.max((words.length * width) / needed - 2, 1)) + "…";
}

/**
 * Shows lines beside the pointer; the first is bold.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string[] | undefined} linesAt
 */
export function tooltip(target, linesAt) {
  const tip = byId("tip") ?? document.body.appendChild(Object.assign(element("div", ""), { id: "tip" }));
  tip.hidden = true;
  target.addEventListener("pointerleave", () => (tip.hidden = true));
  target.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? undefined : linesAt(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.map((line, i) => (i ? element("div", "", line) : element("b", "", line))));
    tip.style.left = Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8), 0) + "px";
    tip.style.top = Math.max(Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8), 0) + "px";
  });
}

/**
 * @param {BlobPart[]} parts
 * @param {string} name
 */
export function download(parts, name) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/json" }));
  Object.assign(element("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
