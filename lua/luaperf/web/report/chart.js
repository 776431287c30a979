// The charts of a report: lines with their intervals.
import { colour, drawLevels, element, prepare, swatch, ticks, tooltip, write } from "../common/kit.js";

/**
 * @typedef {object} Dot
 * @property {number} x
 * @property {number} y
 * @property {number | null} [low] The interval of y.
 * @property {number | null} [high]
 * @property {() => string[]} describe Returns the lines of the dot's tooltip.
 * @property {string} [key] What a click on it selects.
 *
 * @typedef {object} Line
 * @property {number} tone The number of its colour, for `ink`.
 * @property {Dot[]} dots In the order of x.
 * @property {"branch" | "try"} [offMain] Results that are not on the main branch are drawn as hollow marks.
 * @property {{ x: number, y: number }[]} [curve] A fitted curve. It is drawn in place of a line through the dots.
 *
 * @typedef {object} Mark An upright line or a band, with a label.
 * @property {number} x
 * @property {number} [until] The x at which a band ends.
 * @property {string} words
 * @property {string} colourName A name that `colour` takes.
 * @property {boolean} [dashed]
 *
 * @typedef {object} Chart
 * @property {Line[]} lines
 * @property {string} unit The unit of y.
 * @property {[number, number]} range The least and the greatest x.
 * @property {(count: number) => [number, string][]} axis Returns about that many labels for x.
 * @property {boolean} [logarithmic] Both axes are logarithmic.
 * @property {Mark[]} [marks] The labels of the earlier ones are kept if there is no room for all.
 * @property {string} [selected] The key of the dots to ring.
 *
 * @typedef {object} Plot Where a chart's values lie on its canvas, in CSS pixels.
 * @property {CanvasRenderingContext2D} pen
 * @property {number} width
 * @property {(x: number) => number} xOf
 * @property {(y: number) => number} yOf
 *
 * @typedef {{ dot: Dot, x: number, y: number }} PlacedDot
 */

/** The height of a chart, and the margins around its lines. */
const CHART = { height: 190, left: 62, right: 14, top: 18, bottom: 22 };
const CHART_FLOOR = CHART.height - CHART.bottom;
const PIXELS_PER_X_LABEL = 110;

const LINE_HUES = [258, 55, 165, 310, 205, 110, 355];
const MAX_LEGEND_NAMES = 20;

/** A line with this many dots is drawn thinner, and without its dots. */
const CROWDED_DOTS = 80;

/** The SVG path of each kind of dot, relative to its centre. */
const DOT_SHAPES = {
  main: "m-2.2 0 a2.2 2.2 0 1 1 0 0.01",
  branch: "m-3.5 -3.5 h7 v7 h-7 z",
  try: "m0 -5 l5 5 l-5 5 l-5 -5 z",
};

/**
 * Returns the colour of a line. When the hues run out they are used again, slightly turned.
 * @param {number} tone
 */
export function ink(tone) {
  const turn = 17 * Math.floor(tone / LINE_HUES.length);
  const hue = LINE_HUES[tone % LINE_HUES.length] + turn;
  return `oklch(${colour("ink-lightness")} 0.15 ${hue})`;
}

/**
 * Returns an element with the colour and the name of each line that is drawn. A single colour needs none.
 * @param {string[]} names Those of all colours. The place of each is its tone.
 * @param {string[]} drawn
 */
export function legend(names, drawn) {
  if (names.length < 2) return [];
  return drawn
    .slice(0, MAX_LEGEND_NAMES)
    .map((name) => element("span", "dim", swatch(ink(names.indexOf(name))), name));
}

/** @type {WeakMap<Element, () => void>} */
const pendingPaints = new WeakMap();
const canvasObserver = new IntersectionObserver(
  (changes) => {
    for (const { isIntersecting, target } of changes) {
      if (!isIntersecting) continue;
      canvasObserver.unobserve(target);
      pendingPaints.get(target)?.();
    }
  },
  { rootMargin: "1200px" },
);

/**
 * Returns a canvas that is painted only when it comes near the view, because a page may have hundreds.
 * @param {number} height
 * @param {string} label Its name for a screen reader.
 * @param {(pen: CanvasRenderingContext2D, width: number) => void} paint
 */
export function lazyCanvas(height, label, paint) {
  const canvas = element("canvas", "");
  canvas.role = "img";
  canvas.ariaLabel = label;
  canvas.style.height = height + "px";
  pendingPaints.set(canvas, () => {
    const { pen, width } = prepare(canvas, height);
    paint(pen, width);
  });
  canvasObserver.observe(canvas);
  return canvas;
}

/**
 * Returns the range of the y axis. It has room for every value and for a typical interval, but not for the
 * widest one, which could flatten the lines.
 * @param {Dot[]} dots
 * @param {boolean} logarithmic
 */
function valueRange(dots, logarithmic) {
  const low = dots.reduce((least, dot) => Math.min(least, dot.y), Infinity);
  const high = dots.reduce((most, dot) => Math.max(most, dot.y), low);
  if (logarithmic) return [low / 1.4, high * 1.4];
  const margins = dots.map((dot) => (dot.high ?? dot.y) - dot.y).sort((a, b) => a - b);
  const medianMargin = margins[Math.floor(margins.length / 2)];
  const room = Math.max((high - low) * 0.08, medianMargin * 1.3, Math.abs(high) * 0.01) || 1;
  const bottom = low >= 0 ? Math.max(low - room, 0) : low - room;
  return [bottom, high + room];
}

/**
 * Returns round values between two, for a logarithmic axis.
 * @param {number} low
 * @param {number} high
 */
function logTicks(low, high) {
  const decades = Math.log10(high / low);
  if (decades < 0.7) return ticks(low, high, 4);
  const count = Math.min(Math.ceil(decades) + 1, 7);
  const powers = ticks(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)), count).filter(
    Number.isInteger,
  );
  const factors = decades < 2.5 ? [1, 2, 5] : [1];
  const values = powers.flatMap((power) => factors.map((factor) => factor * 10 ** power));
  return values.filter((value) => value >= low && value <= high);
}

/**
 * Returns how far along an axis a value is: 0 at `from`, and 1 at `to`.
 * @param {number} value
 * @param {number} from
 * @param {number} to
 * @param {boolean} logarithmic
 */
function shareOfAxis(value, from, to, logarithmic) {
  if (!logarithmic) return (value - from) / (to - from);
  // An interval may reach 0, which has no logarithm.
  const positive = Math.max(value, from / 2);
  return Math.log(positive / from) / Math.log(to / from);
}

/**
 * @param {Plot} plot
 * @param {[number, string][]} xLabels
 */
function drawXLabels({ pen, width, xOf }, xLabels) {
  for (const [x, words] of xLabels) {
    const halfWidth = pen.measureText(words).width / 2;
    write(pen, words, Math.min(xOf(x), width - halfWidth), CHART_FLOOR + 13, "dim", "center");
  }
}

/**
 * Draws every mark, and those of their labels that do not overlap one that is there already.
 * @param {Plot} plot
 * @param {Mark[]} marks
 */
function drawMarks({ pen, width, xOf }, marks) {
  const top = CHART.top - 3;
  /** @type {{ middle: number, halfWidth: number }[]} */
  const written = [];
  for (const { x, until = x, words, colourName, dashed } of marks) {
    const left = Math.round(xOf(x));
    pen.fillStyle = colour(colourName);
    if (dashed) {
      for (let y = top; y < CHART_FLOOR; y += 6) pen.fillRect(left, y, 1, 3);
    } else {
      pen.globalAlpha = until > x ? 0.1 : 1;
      pen.fillRect(left, top, Math.max(xOf(until) - xOf(x), 1), CHART_FLOOR - top);
      pen.globalAlpha = 1;
    }
    const halfWidth = pen.measureText(words).width / 2 + 2;
    const middle = Math.min(xOf((x + until) / 2), width - halfWidth);
    if (written.every((other) => Math.abs(other.middle - middle) >= other.halfWidth + halfWidth)) {
      write(pen, words, middle, 7, colourName, "center");
      written.push({ middle, halfWidth });
    }
  }
}

/**
 * Shades the area between the lower and the upper ends of a line's intervals.
 * @param {Plot} plot
 * @param {Line} line
 */
function shadeIntervals({ pen, xOf, yOf }, { tone, dots }) {
  pen.beginPath();
  for (const dot of dots) pen.lineTo(xOf(dot.x), yOf(dot.high ?? dot.y));
  for (const dot of dots.toReversed()) pen.lineTo(xOf(dot.x), yOf(dot.low ?? dot.y));
  pen.fillStyle = ink(tone);
  pen.globalAlpha = 0.18;
  pen.fill();
  pen.globalAlpha = 1;
}

/**
 * @param {Plot} plot
 * @param {Line} line
 */
function connectDots({ pen, xOf, yOf }, { dots, curve, offMain }) {
  pen.beginPath();
  for (const dot of curve ?? dots) pen.lineTo(xOf(dot.x), yOf(dot.y));
  pen.lineWidth = dots.length < CROWDED_DOTS ? 1.6 : 1;
  pen.setLineDash(offMain ? [3, 3] : []);
  pen.stroke();
  pen.setLineDash([]);
}

/**
 * Draws a line's dots. Where no shaded area shows their intervals, each gets an upright bar.
 * @param {Plot} plot
 * @param {Line} line
 */
function drawDots({ pen, xOf, yOf }, { tone, dots, curve, offMain }) {
  const needsBars = offMain || curve || dots.length === 1;
  pen.lineWidth = 1.3;
  pen.fillStyle = offMain ? colour("card") : ink(tone);
  for (const dot of dots) {
    const x = xOf(dot.x);
    if (needsBars) pen.stroke(new Path2D(`M${x} ${yOf(dot.low ?? dot.y)} V${yOf(dot.high ?? dot.y)}`));
    const shape = new Path2D(`M${x} ${yOf(dot.y)} ${DOT_SHAPES[offMain ?? "main"]}`);
    pen.fill(shape);
    if (offMain) pen.stroke(shape);
  }
}

/**
 * @param {Plot} plot
 * @param {Line} line
 */
function drawLine(plot, line) {
  plot.pen.strokeStyle = ink(line.tone);
  if (!line.offMain && !line.curve) shadeIntervals(plot, line);
  // Try runs do not follow from each other, so no line joins them.
  if (line.offMain !== "try") connectDots(plot, line);
  if (line.offMain || line.curve || line.dots.length < CROWDED_DOTS) drawDots(plot, line);
}

/**
 * Rings a dot, and draws a faint upright line through it.
 * @param {CanvasRenderingContext2D} pen
 * @param {PlacedDot} placed
 */
function ringDot(pen, { x, y }) {
  pen.strokeStyle = colour("text");
  pen.lineWidth = 1.5;
  pen.stroke(new Path2D(`M${x - 5} ${y} a5 5 0 1 1 0 0.01`));
  pen.globalAlpha = 0.15;
  pen.stroke(new Path2D(`M${x} ${CHART.top} V${CHART_FLOOR}`));
  pen.globalAlpha = 1;
}

/**
 * Draws a chart, and returns where each of its dots is.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} width
 * @param {Chart} contents
 * @returns {PlacedDot[]}
 */
function drawChart(pen, width, { lines, unit, range, axis, logarithmic = false, marks = [], selected }) {
  const dots = lines.flatMap((line) => line.dots);
  if (dots.length === 0) {
    write(pen, "No results among these commits.", 0, 20);
    return [];
  }
  const [low, high] = valueRange(dots, logarithmic);
  const left = CHART.left + 8;
  /** @type {Plot} */
  const plot = {
    pen,
    width,
    xOf: (x) => left + shareOfAxis(x, ...range, logarithmic) * (width - left - CHART.right),
    yOf(y) {
      const share = shareOfAxis(y, low, high, logarithmic);
      const visibleShare = Math.min(Math.max(share, 0), 1);
      return CHART_FLOOR - visibleShare * (CHART_FLOOR - CHART.top);
    },
  };
  drawLevels(plot, logarithmic ? logTicks(low, high) : ticks(low, high, 5), unit, CHART.left);
  drawXLabels(plot, axis(width / PIXELS_PER_X_LABEL));
  drawMarks(plot, marks);
  for (const line of lines) drawLine(plot, line);
  const placedDots = dots.map((dot) => ({ dot, x: plot.xOf(dot.x), y: plot.yOf(dot.y) }));
  for (const placed of placedDots) {
    if (selected && placed.dot.key === selected) ringDot(pen, placed);
  }
  return placedDots;
}

/**
 * Returns the dot nearest to the pointer. A distance across counts more than one up or down, so that the
 * pointer mainly chooses an x.
 * @param {PlacedDot[]} placedDots
 * @param {number} x
 * @param {number} y
 */
function nearestDot(placedDots, x, y) {
  let nearest;
  let leastDistance = Infinity;
  for (const placed of placedDots) {
    const distance = Math.hypot((placed.x - x) * 4, placed.y - y);
    if (distance < leastDistance) {
      leastDistance = distance;
      nearest = placed.dot;
    }
  }
  return nearest;
}

/**
 * Returns the key of the dot beside the selected one, or of the last dot if none is selected.
 * @param {Chart} contents
 * @param {number} step It is -1 for the left, and 1 for the right.
 */
function keyBeside({ lines, selected }, step) {
  const inOrder = lines.flatMap((line) => line.dots).sort((a, b) => a.x - b.x);
  const keys = [...new Set(inOrder.map((dot) => dot.key))];
  return keys.includes(selected) ? keys[keys.indexOf(selected) + step] : keys.at(-1);
}

/**
 * Returns the canvas of a chart, with a tooltip for its dots.
 * @param {string} label Its name for a screen reader.
 * @param {() => Chart} makeContents It is called only when the chart is drawn or used.
 * @param {(key: string, gesture?: string) => void} [select] A click or an arrow key calls it with a dot's key.
 */
export function chart(label, makeContents, select) {
  /** @type {PlacedDot[]} */
  let placedDots = [];
  const canvas = lazyCanvas(CHART.height, label, (pen, width) => {
    placedDots = drawChart(pen, width, makeContents());
  });
  tooltip(canvas, (x, y) => nearestDot(placedDots, x, y)?.describe());
  if (!select) return canvas;

  canvas.tabIndex = 0;
  canvas.dataset.control = "chart " + label;
  canvas.onclick = (event) => {
    const key = nearestDot(placedDots, event.offsetX, event.offsetY)?.key;
    // A touch does not give the focus in every browser.
    canvas.focus({ preventScroll: true });
    if (key) select(key);
  };
  canvas.onkeydown = (event) => {
    // Alt with an arrow is the browser's Back or Forward.
    const step = event.altKey ? undefined : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const key = step && keyBeside(makeContents(), step);
    if (key) select(key, "stepping");
  };
  return canvas;
}
