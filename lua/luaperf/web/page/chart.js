// A chart of lines with their intervals, drawn when it comes into view.
import { colour, element, labels, prepare, swatch, ticks, tooltip, write } from "./kit.js";

/**
 * @typedef {object} Dot
 * @property {number} x
 * @property {number} y
 * @property {number | null} [low]
 * @property {number | null} [high]
 * @property {() => string[]} describe
 *
 * @typedef {object} Line
 * @property {number} tone
 * @property {Dot[]} dots By x.
 * @property {"branch" | "try"} [aside] Drawn as hollow marks.
 *
 * @typedef {object} Chart
 * @property {Line[]} lines
 * @property {string} unit
 * @property {[number, number]} range Of x.
 * @property {(count: number) => [number, string][]} axis About that many labels for x.
 * @property {boolean} [logarithmic] Both axes.
 * @property {{ x: number, words: string, worse: boolean }[]} [marks]
 */

const CHART = { height: 190, left: 62, right: 14, top: 18, bottom: 22 };
const TONES = [258, 55, 165, 310, 205, 110, 355];

/** @param {number} tone */
export function ink(tone) {
  return `oklch(${colour("ink-lightness")} 0.15 ${TONES[tone % TONES.length] + 17 * Math.floor(tone / TONES.length)})`;
}

/** @param {string[]} names */
export function legend(names) {
  return names.length > 1
    ? names.slice(0, 20).map((name, tone) => element("span", "dim", swatch(ink(tone)), name))
    : [];
}

/** @type {WeakMap<Element, () => void>} */
const painters = new WeakMap();
const watcher = new IntersectionObserver(
  (changes) => {
    for (const { isIntersecting, target } of changes) {
      if (!isIntersecting) continue;
      watcher.unobserve(target);
      painters.get(target)?.();
    }
  },
  { rootMargin: "1200px" },
);

/**
 * @param {number} height
 * @param {string} label
 * @param {(pen: CanvasRenderingContext2D, width: number) => void} paint
 */
export function lazyCanvas(height, label, paint) {
  const canvas = Object.assign(element("canvas", ""), { role: "img", ariaLabel: label });
  canvas.style.height = height + "px";
  painters.set(canvas, () => {
    const { pen, width } = prepare(canvas, height);
    paint(pen, width);
  });
  watcher.observe(canvas);
  return canvas;
}

/**
 * All the values, and as much of the intervals as does not flatten them.
 * @param {Dot[]} dots
 * @param {boolean} logarithmic
 */
function valueRange(dots, logarithmic) {
  const low = dots.reduce((least, dot) => Math.min(least, dot.y), Infinity);
  const high = dots.reduce((most, dot) => Math.max(most, dot.y), low);
  if (logarithmic) return [low / 1.4, high * 1.4];
  const widths = dots.map((dot) => (dot.high ?? dot.y) - dot.y).sort((a, b) => a - b);
  const room = Math.max((high - low) * 0.08, widths[widths.length >> 1] * 1.3, Math.abs(high) * 0.01) || 1;
  return [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
}

/**
 * @param {number} low
 * @param {number} high
 */
function logTicks(low, high) {
  const powers = Math.log10(high / low);
  if (powers < 0.7) return ticks(low, high, 4);
  return ticks(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)), Math.min(Math.ceil(powers) + 1, 7))
    .filter(Number.isInteger)
    .flatMap((power) => (powers < 2.5 ? [1, 2, 5] : [1]).map((factor) => factor * 10 ** power))
    .filter((value) => value >= low && value <= high);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Line} line
 * @param {(x: number) => number} xOf
 * @param {(y: number) => number} yOf
 */
function drawLine(pen, { tone, dots, aside }, xOf, yOf) {
  const sparse = dots.length < 80;
  pen.fillStyle = pen.strokeStyle = ink(tone);
  if (!aside) {
    pen.beginPath();
    for (const dot of dots) pen.lineTo(xOf(dot.x), yOf(dot.high ?? dot.y));
    for (const dot of dots.toReversed()) pen.lineTo(xOf(dot.x), yOf(dot.low ?? dot.y));
    pen.globalAlpha = 0.18;
    pen.fill();
    pen.globalAlpha = 1;
  }
  pen.beginPath();
  for (const dot of aside === "try" ? [] : dots) pen.lineTo(xOf(dot.x), yOf(dot.y));
  pen.lineWidth = sparse ? 1.6 : 1;
  pen.setLineDash(aside ? [3, 3] : []);
  pen.stroke();
  pen.setLineDash([]);
  for (const dot of aside || sparse ? dots : []) {
    const [x, y] = [xOf(dot.x), yOf(dot.y)];
    const shapes = { try: "m0 -5 l5 5 l-5 5 l-5 -5 z", branch: "m-3.5 -3.5 h7 v7 h-7 z" };
    const shape = new Path2D(`M${x} ${y} ${aside ? shapes[aside] : "m-2.2 0 a2.2 2.2 0 1 1 0 0.01"}`);
    pen.lineWidth = 1.3;
    if (aside || dots.length === 1)
      pen.stroke(new Path2D(`M${x} ${yOf(dot.low ?? dot.y)} V${yOf(dot.high ?? dot.y)}`));
    pen.fillStyle = aside ? colour("card") : ink(tone);
    pen.fill(shape);
    if (aside) pen.stroke(shape);
  }
}

/**
 * @param {string} label
 * @param {() => Chart} make Is called when it is first drawn.
 */
export function chart(label, make) {
  /** @type {{ dot: Dot, x: number, y: number }[]} */
  let placed = [];
  const canvas = lazyCanvas(CHART.height, label, (pen, width) => {
    const { lines, unit, range, axis, logarithmic = false, marks = [] } = make();
    const dots = lines.flatMap((line) => line.dots);
    if (!dots.length) return write(pen, "No results among these commits.", 0, 20);
    const [low, high] = valueRange(dots, logarithmic);
    /** @type {(value: number, from: number, to: number) => number} */
    const share = (value, from, to) =>
      logarithmic
        ? Math.log(Math.max(value, from / 2) / from) / Math.log(to / from)
        : (value - from) / (to - from);
    const floor = CHART.height - CHART.bottom;
    /** @param {number} x */
    const xOf = (x) => CHART.left + 8 + share(x, ...range) * (width - CHART.left - CHART.right - 8);
    /** @param {number} y */
    const yOf = (y) => floor - Math.min(Math.max(share(y, low, high), 0), 1) * (floor - CHART.top);
    const levels = logarithmic ? logTicks(low, high) : ticks(low, high, 5);
    labels(levels, unit).forEach((words, i) => {
      write(pen, words, CHART.left - 6, yOf(levels[i]), "dim", "right");
      pen.fillStyle = colour("line");
      pen.fillRect(CHART.left, Math.round(yOf(levels[i])), width - CHART.left, 1);
    });
    for (const [x, words] of axis(width / 110)) {
      const half = pen.measureText(words).width / 2;
      write(pen, words, Math.min(xOf(x), width - half), floor + 13, "dim", "center");
    }
    let free = 0;
    for (const { x, words, worse } of marks.toSorted((a, b) => a.x - b.x)) {
      const half = pen.measureText(words).width / 2;
      pen.fillStyle = colour(worse ? "bad" : "good");
      pen.fillRect(Math.round(xOf(x)), CHART.top - 3, 1, floor - CHART.top + 3);
      if (xOf(x) - half < free) continue;
      write(pen, words, Math.min(xOf(x), width - half), 7, worse ? "bad" : "good", "center");
      free = xOf(x) + half + 4;
    }
    for (const line of lines) drawLine(pen, line, xOf, yOf);
    placed = dots.map((dot) => ({ dot, x: xOf(dot.x), y: yOf(dot.y) }));
  });
  tooltip(canvas, (x, y) => {
    /** @param {{ x: number, y: number }} spot */
    const distance = (spot) => Math.hypot((spot.x - x) * 4, spot.y - y);
    return placed.reduce((a, b) => (distance(b) < distance(a) ? b : a), placed[0])?.dot.describe();
  });
  return canvas;
}

/**
 * @param {(string | Node)[]} titles
 * @param {HTMLElement[]} rows
 */
export function table(titles, rows) {
  const heading = element(
    "tr",
    "",
    ...titles.map((title) => (title instanceof Node ? title : element("th", "", title))),
  );
  return element(
    "div",
    "scrolls",
    element("table", "", element("thead", "", heading), element("tbody", "", ...rows)),
  );
}

/** @param {...(string | Node)} cells */
export function tableRow(...cells) {
  return element(
    "tr",
    "",
    ...cells.map((cell) => (cell instanceof HTMLTableCellElement ? cell : element("td", "", cell))),
  );
}
