// Draws the flame chart, in which time runs to the right and each zone is under the zone that contains it.
// The chart can be zoomed and panned, and describes what is under the pointer. lanes.js has its layout.
import {
  byId,
  colour,
  fitted,
  labels,
  percent,
  prepare,
  quantity,
  ticks,
  tooltip,
  write,
} from "../common/kit.js";
import { formatValue, zoneColour } from "./appearance.js";
import { Lanes, LANES } from "./lanes.js";
import {
  DURATION,
  eachInstant,
  isSuspension,
  LEVEL,
  NAME,
  SELF,
  START,
  TRACK,
  ZONE_FIELDS,
} from "./timeline.js";

/** @typedef {import("./timeline.js").Period} Period */
/** @typedef {import("./timeline.js").Timeline} Timeline */

/**
 * @typedef {object} Sheet What one drawing of the chart works with.
 * @property {CanvasRenderingContext2D} pen
 * @property {number} width
 * @property {import("./lanes.js").Lanes} lanes
 * @property {(time: number) => number} xOf
 * @property {Map<number, number>} lastPixels This has the last pixel that was drawn in each row, by its y.
 * @property {Map<number, Float32Array>} veils This has the suspended share of each pixel of a row, by its y.
 * @property {{ text: string, x: number, y: number, alpha: number }[]} captions They are written last.
 */

/** @typedef {{ x: number, y: number, width: number }} Box */

/** This is the opacity of the veil over the part of a zone in which it was suspended. */
const VEIL_OPACITY = 0.62;

/** A box gets a caption from this width, in CSS pixels. */
const MIN_CAPTIONED_WIDTH = 26;

/**
 * Returns the part of a box that is in view, if any. Of many tiny boxes in one pixel, only the first has one.
 * @param {Sheet} sheet
 * @param {number} start
 * @param {number} end
 * @param {number} y
 * @returns {Box | undefined}
 */
function placeBox(sheet, start, end, y) {
  const x = Math.max(sheet.xOf(start), 0);
  const width = Math.min(sheet.xOf(end), sheet.width) - x;
  if (width < 0 || (width < 1 && sheet.lastPixels.get(y) === Math.floor(x))) return undefined;
  sheet.lastPixels.set(y, Math.floor(x));
  return { x, y, width };
}

/**
 * Fills a box with the pen's opacity, and adds its caption to the sheet's.
 * @param {Sheet} sheet
 * @param {Box} box
 * @param {string} cssColour
 * @param {string} name
 * @param {number} duration
 */
function drawBox({ pen, captions }, { x, y, width }, cssColour, name, duration) {
  const gap = width > 3 ? 1 : 0;
  pen.fillStyle = cssColour;
  pen.fillRect(x, y, Math.max(width - gap, 1), LANES.rowHeight - 1);
  if (width <= MIN_CAPTIONED_WIDTH) return;
  const room = width - 8;
  const withDuration = `${name}  ${quantity(duration, "ns")}`;
  const text = pen.measureText(withDuration).width < room ? withDuration : fitted(pen, name, room);
  captions.push({ text, x: x + 4, y: y + LANES.rowHeight / 2, alpha: pen.globalAlpha });
}

/**
 * Notes that a row's zone was suspended between two times. Many tiny suspensions in one pixel add up.
 * @param {Sheet} sheet
 * @param {number} start
 * @param {number} end
 * @param {number} y
 */
function addVeil({ veils, xOf, width }, start, end, y) {
  let shares = veils.get(y);
  if (!shares) {
    shares = new Float32Array(width);
    veils.set(y, shares);
  }
  const left = Math.max(xOf(start), 0);
  const right = Math.min(xOf(end), width);
  for (let x = Math.floor(left); x < right; x++) {
    shares[x] += Math.min(x + 1, right) - Math.max(x, left);
  }
}

/**
 * Fades the zones where they were suspended, and then writes the captions over them.
 * @param {Sheet} sheet
 */
function finishBoxes({ pen, veils, captions }) {
  pen.fillStyle = colour("card");
  for (const [y, shares] of veils) {
    // A run of pixels with the same share is filled at once.
    let first = 0;
    for (let x = 1; x <= shares.length; x++) {
      if (shares[x] === shares[first]) continue;
      pen.globalAlpha = VEIL_OPACITY * Math.min(shares[first], 1);
      if (shares[first] > 0) pen.fillRect(first, y, x - first, LANES.rowHeight - 1);
      first = x;
    }
  }
  for (const { text, x, y, alpha } of captions) {
    pen.globalAlpha = alpha;
    write(pen, text, x, y, "text");
  }
  pen.globalAlpha = 1;
}

/** A tooltip shows at most this many arguments, and this many characters of each. */
const ARGUMENTS_SHOWN = { count: 24, characters: 300 };

/**
 * Returns a line for each argument.
 * @param {Record<string, unknown>} args
 */
function describeArguments(args) {
  const shown = Object.entries(args).slice(0, ARGUMENTS_SHOWN.count);
  return shown.map(([key, value]) => {
    if (typeof value === "number") return `${key}: ${formatValue(key, value)}`;
    return `${key}: ${JSON.stringify(value).slice(0, ARGUMENTS_SHOWN.characters)}`;
  });
}

/**
 * Returns words such as "8.40 ms (93%)".
 * @param {number} duration
 * @param {Period} period
 */
function describeDuration(duration, period) {
  return `${quantity(duration, "ns")} (${percent(duration / Math.max(period.end - period.start, 1))})`;
}

/**
 * A coroutine's zone names the coroutine, because its lane may not.
 * @param {Timeline} timeline
 * @param {import("./timeline.js").Batch} batch
 * @param {number} at The offset of the zone in `batch.zones`.
 * @param {Period} period
 */
function describeZone(timeline, { zones, names, args, suspended }, at, period) {
  const suspendedNs = suspended.get(at / ZONE_FIELDS);
  const suspension = suspendedNs ? `, suspended ${quantity(suspendedNs, "ns")}` : "";
  const track = timeline.tracks.get(zones[at + TRACK]);
  const place = track?.thread === undefined ? "" : ` in ${track.name}`;
  return [
    names[zones[at + NAME]],
    `${describeDuration(zones[at + DURATION], period)}, self ${quantity(zones[at + SELF], "ns")}${suspension}`,
    `starts at ${quantity(zones[at + START] - period.start, "ns")}${place}`,
    ...describeArguments(args.get(at / ZONE_FIELDS) ?? {}),
  ];
}

/**
 * @param {Timeline} timeline
 * @param {import("./timeline.js").Span} span
 * @param {Period} period
 */
function describeSpan({ tracks }, span, period) {
  const ending = span.endTrack === span.track ? "" : `, ends in ${tracks.get(span.endTrack)?.name}`;
  return [
    `${span.name} ${span.id}`,
    `an async span of ${describeDuration(span.end - span.start, period)}`,
    `starts at ${quantity(span.start - period.start, "ns")} in ${tracks.get(span.track)?.name}${ending}`,
    ...describeArguments(span.args ?? {}),
  ];
}

/** These sizes are in CSS pixels. */
const FLAME = { tickSpacing: 110, minHeight: 100, maxHeight: 12000 };

/** This is the opacity of what does not match the search. */
const UNMATCHED_OPACITY = 0.22;

/**
 * The view shows at least `minNs`. It can be zoomed out `maxStepsOut` times beyond the period, or to the
 * whole trace. A match that would have less than `minMatchShare` of the width is zoomed in on.
 */
const ZOOM = { step: 1.25, minNs: 50, maxStepsOut: 8, minMatchShare: 0.1 };

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * @param {number} y
 * @param {number | undefined} top The y of a row, if it is shown.
 */
function isInRow(y, top) {
  return top !== undefined && y >= top && y < top + LANES.rowHeight;
}

export class Flame {
  /** @type {Period} This is the chosen frame, or the part of the trace that is shown. */
  #period = { start: 0, end: 1 };
  /** This is the part in view, in shares of the period, so that it carries over from frame to frame. */
  #view = { from: 0, to: 1 };
  /** @type {Lanes | undefined} */
  #lanes;
  #scrollsToMatch = false;
  #canvas = byId("flame");
  #timeline;
  #search;
  #redraw;

  /**
   * @param {Timeline} timeline
   * @param {import("./search.js").Search} search What does not match it is dimmed, and its match is outlined.
   * @param {() => void} redraw It is called when the view has changed.
   */
  constructor(timeline, search, redraw) {
    this.#timeline = timeline;
    this.#search = search;
    this.#redraw = redraw;
    const canvas = this.#canvas;
    // Any button drags the view, so the right one must not open a menu.
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (event.buttons) this.pan(-event.movementX / canvas.clientWidth);
    };
    canvas.ondblclick = () => this.fit();
    canvas.onwheel = (event) => {
      event.preventDefault();
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.shiftKey) byId("flame-box").scrollBy(0, event.deltaY || event.deltaX);
      else if (isSideways) this.pan(event.deltaX / canvas.clientWidth);
      else this.zoom(clamp(-event.deltaY / 100, -1, 1), event.offsetX / canvas.clientWidth);
    };
    tooltip(
      canvas,
      (x, y) => this.#describeZoneAt(x, y) ?? this.#describeSpanAt(x, y) ?? this.#describeInstantAt(x, y),
    );
  }

  /**
   * Moves the view to later times, or to earlier ones for a negative distance.
   * @param {number} widths The distance, in widths of the chart.
   */
  pan(widths) {
    const { from, to } = this.#view;
    const distance = (to - from) * widths;
    this.#view = { from: from + distance, to: to + distance };
    this.#redraw();
  }

  /**
   * Zooms in, or out for a negative number of steps.
   * @param {number} steps
   * @param {number} [around] The point that stays where it is, as a share of the chart's width.
   */
  zoom(steps, around = 0.5) {
    const { from, to } = this.#view;
    const narrowest = ZOOM.minNs / Math.max(this.#periodNs(), ZOOM.minNs);
    const { start, end } = this.#timeline.extent();
    const widest = Math.max(ZOOM.step ** ZOOM.maxStepsOut, (end - start) / this.#periodNs());
    const span = clamp((to - from) / ZOOM.step ** steps, narrowest, widest);
    const fixed = from + (to - from) * around;
    this.#view = { from: fixed - span * around, to: fixed + span * (1 - around) };
    this.#redraw();
  }

  /** Shows exactly the whole period. */
  fit() {
    this.#view = { from: 0, to: 1 };
    this.#redraw();
  }

  /**
   * Shows a part of a period.
   * @param {Period} part
   * @param {Period} period The period that the next drawing will be given.
   */
  zoomTo(part, period) {
    const periodNs = Math.max(period.end - period.start, 1);
    this.#view = { from: (part.start - period.start) / periodNs, to: (part.end - period.start) / periodNs };
    this.#redraw();
  }

  /**
   * Brings the search's match into view, at a size that can be read.
   * @param {import("./search.js").Match} match
   * @param {Period} period The period that the next drawing will be given.
   */
  reveal({ start, duration }, period) {
    this.#scrollsToMatch = true;
    const periodNs = period.end - period.start;
    if (duration >= ZOOM.minMatchShare * periodNs) {
      this.fit();
      return;
    }
    const margin = Math.max(duration || periodNs / 20, ZOOM.minNs);
    this.zoomTo({ start: start - margin, end: start + duration + margin }, period);
  }

  /** Returns the length of the period. It is at least 1, so that it can be divided by. */
  #periodNs() {
    return Math.max(this.#period.end - this.#period.start, 1);
  }

  /** Returns the times at the left and right edges of the chart. */
  #visibleTimes() {
    return {
      from: this.#period.start + this.#view.from * this.#periodNs(),
      to: this.#period.start + this.#view.to * this.#periodNs(),
    };
  }

  /**
   * Returns the period that lies within some pixels of a position.
   * @param {number} x
   * @param {number} pixels
   */
  #timesNear(x, pixels) {
    const { from, to } = this.#visibleTimes();
    const pixelNs = (to - from) / this.#canvas.clientWidth;
    return { from: from + (x - pixels) * pixelNs, to: from + (x + pixels) * pixelNs };
  }

  /**
   * Calls `visit` for each instant between two times whose track is shown.
   * @param {number} from
   * @param {number} to
   * @param {(name: string, time: number, trackTop: number) => void} visit
   */
  #eachShownInstant(from, to, visit) {
    for (const batch of this.#timeline.batchesBetween(from, to)) {
      eachInstant(batch, (track, name, time) => {
        const top = this.#lanes?.trackTops.get(track);
        if (top && time >= from && time <= to) visit(name, time, top);
      });
    }
  }

  /**
   * Returns a tooltip's lines if an instant's marker is at a position. Markers are just above their track.
   * @param {number} x
   * @param {number} y
   */
  #describeInstantAt(x, y) {
    const { from, to } = this.#timesNear(x, 4);
    /** @type {string[] | undefined} */
    let lines;
    this.#eachShownInstant(from, to, (name, time, top) => {
      const isOnMarker = y < top && y > top - 10;
      if (isOnMarker) lines = [name, `an instant at ${quantity(time - this.#period.start, "ns")}`];
    });
    return lines;
  }

  /**
   * Returns a tooltip's lines if a zone is at a position.
   * @param {number} x
   * @param {number} y
   */
  #describeZoneAt(x, y) {
    const { from, to } = this.#timesNear(x, 1);
    /** @type {string[] | undefined} */
    let lines;
    this.#timeline.eachZone(from, to, (batch, at) => {
      const top = this.#lanes?.rowTop(batch.zones[at + TRACK], batch.zones[at + LEVEL]);
      if (isInRow(y, top)) lines = describeZone(this.#timeline, batch, at, this.#period);
    });
    return lines;
  }

  /**
   * Returns a tooltip's lines if an async span is at a position.
   * @param {number} x
   * @param {number} y
   */
  #describeSpanAt(x, y) {
    const { from, to } = this.#timesNear(x, 1);
    const row = this.#lanes?.spanRows.find(({ top }) => isInRow(y, top));
    const span = row?.spans.find(({ start, end }) => start <= to && end >= from);
    return span && describeSpan(this.#timeline, span, this.#period);
  }

  /**
   * Lays out the whole period, so that nothing jumps as the view moves. If that is too much, it lays out
   * only what is in view.
   * @param {import("./lanes.js").Pinned} pinned
   */
  #layOut(pinned) {
    const { from, to } = this.#visibleTimes();
    const whole = { start: Math.min(from, this.#period.start), end: Math.max(to, this.#period.end) };
    const lanes = new Lanes(this.#timeline, whole, pinned);
    const isZoomedIn = from > whole.start || to < whole.end;
    if (isZoomedIn && lanes.describeHidden())
      return new Lanes(this.#timeline, { start: from, end: to }, pinned);
    return lanes;
  }

  /**
   * @param {Period} period
   * @param {import("./lanes.js").Pinned} pinned
   */
  draw(period, pinned) {
    this.#period = period;
    const lanes = this.#layOut(pinned);
    this.#lanes = lanes;
    const height = clamp(lanes.height, FLAME.minHeight, FLAME.maxHeight);
    const { pen, width } = prepare(this.#canvas, height);
    const { from, to } = this.#visibleTimes();
    /** @param {number} time */
    const xOf = (time) => ((time - from) / (to - from)) * width;
    /** @type {Sheet} */
    const sheet = { pen, width, lanes, xOf, lastPixels: new Map(), veils: new Map(), captions: [] };

    // Shade what lies before and after the period.
    pen.fillStyle = colour("page");
    pen.fillRect(0, 0, xOf(period.start), height);
    pen.fillRect(xOf(period.end), 0, Math.max(width - xOf(period.end), 0), height);

    this.#drawRuler(sheet, height);
    for (const { text, y } of lanes.headings) write(pen, text, 4, y);
    this.#drawSpans(sheet);
    this.#drawZones(sheet);
    finishBoxes(sheet);
    this.#eachShownInstant(from, to, (name, time, top) => {
      pen.fillStyle = colour(this.#search.keeps(name) ? "text" : "line");
      const downwardTriangle = new Path2D(`M${xOf(time)} ${top - 1} l4 -7 h-8 z`);
      pen.fill(downwardTriangle);
    });
    this.#outlineMatch(sheet);

    // A canvas has no text for a screen reader.
    this.#canvas.ariaDescription = lanes.headings.map(({ text }) => text).join("; ");
    byId("hidden").textContent = lanes.describeHidden();
  }

  /**
   * Draws vertical lines, labelled with the time since the start of the period.
   * @param {Sheet} sheet
   * @param {number} height
   */
  #drawRuler({ pen, width, xOf }, height) {
    const { from, to } = this.#visibleTimes();
    const start = this.#period.start;
    const marks = ticks(from - start, to - start, width / FLAME.tickSpacing);
    for (const [i, label] of labels(marks, "ns").entries()) {
      const x = Math.round(xOf(start + marks[i]));
      const labelFits = x + 4 + pen.measureText(label).width < width;
      if (labelFits) write(pen, label, x + 4, 8);
      pen.fillStyle = colour("line");
      pen.fillRect(x, 0, 1, height);
    }
  }

  /** @param {Sheet} sheet */
  #drawSpans(sheet) {
    for (const { top, spans } of sheet.lanes.spanRows) {
      for (const span of spans) {
        const box = placeBox(sheet, span.start, span.end, top);
        if (!box) continue;
        sheet.pen.globalAlpha = this.#search.matchesSpan(span) ? 1 : UNMATCHED_OPACITY;
        drawBox(sheet, box, zoneColour(span.name), `${span.name} ${span.id}`, span.end - span.start);
      }
    }
  }

  /** @param {Sheet} sheet */
  #drawZones(sheet) {
    const { pen, lanes } = sheet;
    const { from, to } = this.#visibleTimes();
    this.#timeline.eachZone(from, to, (batch, at) => {
      const { zones, names } = batch;
      const y = lanes.rowTop(zones[at + TRACK], zones[at + LEVEL]);
      if (y === undefined) return;
      const start = zones[at + START];
      const end = start + zones[at + DURATION];
      if (isSuspension(batch, at)) {
        for (let above = 1; above < zones[at + LEVEL]; above++)
          addVeil(sheet, start, end, y - above * LANES.rowHeight);
      }
      const box = placeBox(sheet, start, end, y);
      if (!box) return;
      const name = names[zones[at + NAME]];
      pen.globalAlpha = this.#search.keeps(name) ? 1 : UNMATCHED_OPACITY;
      drawBox(sheet, box, zoneColour(name), name, zones[at + DURATION]);
    });
  }

  /** @param {Sheet} sheet */
  #outlineMatch({ pen, lanes, xOf, width }) {
    const { match } = this.#search;
    if (!match) return;
    const { span, track = 0, level = 0 } = match;
    const top = span
      ? lanes.spanRows.find(({ spans }) => spans.includes(span))?.top
      : lanes.rowTop(track, level);
    if (top === undefined) return;
    const isInstant = !span && level === 0;
    const padding = isInstant ? 7 : 0;
    const left = Math.max(xOf(match.start) - padding, -2);
    const right = Math.min(xOf(match.start + match.duration) + padding, width + 2);
    pen.strokeStyle = colour("text");
    pen.lineWidth = 2;
    if (left <= right) pen.strokeRect(left, top, right - left, LANES.rowHeight - 1);

    if (!this.#scrollsToMatch) return;
    this.#scrollsToMatch = false;
    const scroller = byId("flame-box");
    scroller.scrollTop = top - scroller.clientHeight / 2;
    scroller.scrollIntoView({ block: "nearest" });
  }
}
