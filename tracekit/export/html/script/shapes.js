// Draws one lane, or the ruler, as SVG. The number of elements follows the width, not the call.

import { clock, svg } from "./dom.js";

export const LANE_HEIGHT = 26;
const BAR_HEIGHT = 18;
const LETTER_WIDTH = 6.6;
const TICKS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5];
const LEVEL_HEIGHTS = [0, 1, 4, 8, 13, 18];
const DIAMOND = "m0 -5l5 5l-5 5l-5 -5z";
const TRIANGLE = "m0 -6l6 11h-12z";
const CROSS = "m-5 -3l2 -2l3 3l3 -3l2 2l-3 3l3 3l-2 2l-3 -3l-3 3l-2 -2l3 -3z";
const DOT = "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0z";
const TICK = "m-1 -9h2v18h-2z";

/** Each kind of mark has its own outline. @type {Record<string, string>} */
const OUTLINES = {
  typed: DIAMOND,
  turn: TICK,
  answered: TICK,
  interrupted: "m2 -8l-7 9h4l-1 7l7 -9h-4z",
  go_away: TRIANGLE,
  close: "m-4 -4h8v8h-8z",
  failed: CROSS,
  error: CROSS,
  warning: TRIANGLE,
  "log warning": TRIANGLE,
  "log error": CROSS,
};

/** The stretch of time that is in view. */
export class Scale {
  /** @param {number} from @param {number} to @param {number} width */
  constructor(from, to, width) {
    this.from = from;
    this.to = to;
    this.width = width;
    this.msPerPixel = (to - from) / width;
  }

  /** @param {number} t */
  x(t) {
    return (t - this.from) / this.msPerPixel;
  }

  /** @param {number} x */
  time(x) {
    return this.from + x * this.msPerPixel;
  }
}

/** @param {Scale} scale @param {TimelineData} data @param {number} height */
export function drawRuler(scale, data, height) {
  const least = scale.msPerPixel * 80;
  const tick = TICKS_MS.find((ms) => ms >= least) ?? Math.ceil(least / 6e5) * 6e5;
  const decimals = Math.max(0, 3 - Math.floor(Math.log10(tick)));
  const group = svg("g", { class: "ruler" });
  const first = Math.ceil(Math.max(scale.from, data.start) / tick);
  for (let count = 0; data.timed && count * 80 <= scale.width; count++) {
    const t = (first + count) * tick;
    const x = Math.round(scale.x(t)) + 0.5;
    group.append(svg("path", { d: `M${x} 8V${height}` }));
    if (x < scale.width - 44) group.append(svg("text", { x: x + 5, y: 17 }, clock(t, decimals)));
  }
  return group;
}

/** @param {Lane} lane @param {Scale} scale @param {TimelineData} data @param {number} top */
export function drawLane(lane, scale, data, top) {
  const group = svg("g", { transform: `translate(0 ${top + LANE_HEIGHT / 2})` });
  /** One path for each kind. @type {Map<string, string>} */
  const paths = new Map();
  /** @type {Map<string, number>} */
  const drawnUpTo = new Map();
  /** @type {(kind: string, d: string) => unknown} */
  const add = (kind, d) => paths.set(kind, (paths.get(kind) ?? "") + d);
  /** @type {Label[]} */
  let labels = [];
  if (lane.levels) add(`audio ${lane.voice}`, waveform(lane.levels, scale, data));
  for (const span of lane.spans) {
    const [start, end, kind, label] = span;
    const left = Math.max(-8, scale.x(start));
    const right = Math.min(scale.width + 8, Math.max(scale.x(end) - 1, left + 1));
    const drawn = drawnUpTo.get(kind) ?? -9;
    if (right < left || (right < drawn + 1 && left >= drawn - 2)) continue;
    drawnUpTo.set(kind, right);
    add(`span ${kind}`, bar(left, right));
    // A later span covers the label of one beneath it.
    labels = labels.filter((other) => other.right < left || other.left > right);
    const x = Math.max(0, left) + 6;
    const text = fitting(label, right - x - 3);
    if (text) labels.push(labelAt(x, text, "span", span));
  }
  const marks = lane.marks.filter(([t]) => t >= scale.from && t <= scale.to);
  for (const [number, mark] of marks.entries()) {
    const [t, , kind, label] = mark;
    const x = scale.x(t);
    const crowded = OUTLINES[kind] === TICK && marks.length > scale.width / 12;
    if (crowded || x < (drawnUpTo.get(kind) ?? -9) + 3) continue;
    drawnUpTo.set(kind, x);
    add(`mark ${kind}`, `M${x.toFixed(1)} 0${OUTLINES[kind] ?? DOT}`);
    if (lane.levels) continue;
    const next = Math.min(scale.x(marks[number + 1]?.[0] ?? scale.to), nextSpan(lane, t, scale));
    const previous = Math.max(
      scale.x(marks[number - 1]?.[0] ?? scale.from),
      labels.at(-1)?.right ?? 0,
    );
    const width = label.length * LETTER_WIDTH;
    if (width < next - x - 20) labels.push(labelAt(x + 10, label, "mark", mark));
    else if (!lane.spans.length && width < x - previous - 20) {
      labels.push(labelAt(x - 10 - width, label, "mark", mark));
    }
  }
  for (const [kind, d] of paths) group.append(svg("path", { class: kind, d }));
  group.append(...labels.map((label) => label.text));
  return { group, labels };
}

/** @param {Lane} lane @param {number} t @param {Scale} scale */
function nextSpan(lane, t, scale) {
  return scale.x(lane.spans.find(([start]) => start > t)?.[0] ?? scale.to);
}

/** @param {number} left @param {string} words @param {string} shape @param {Item} item */
function labelAt(left, words, shape, item) {
  const text = svg("text", { class: `${shape} ${item[2]}`, x: left, y: 4 }, words);
  return { left, right: left + words.length * LETTER_WIDTH, text, item };
}

/** Its length is the first thing to go. @param {string} label @param {number} width */
function fitting(label, width) {
  const letters = Math.floor(width / LETTER_WIDTH);
  const name = label.length <= letters ? label : label.replace(/( by)? ~?[\d.]+ m?s$/, "");
  if (name.length <= letters) return name;
  return letters < 6 ? "" : `${name.slice(0, letters - 1)}…`;
}

/** @param {number} left @param {number} right */
function bar(left, right) {
  const width = right - left;
  const r = width < 8 ? 0 : 4;
  const [across, down] = [(width - 2 * r).toFixed(1), BAR_HEIGHT - 2 * r];
  const top = `M${(left + r).toFixed(1)} ${-BAR_HEIGHT / 2}h${across}q${r} 0 ${r} ${r}`;
  return `${top}v${down}q0 ${r} ${-r} ${r}h-${across}q${-r} 0 ${-r} ${-r}v${-down}q0 ${-r} ${r} ${-r}z`;
}

/** A line for every three pixels, as tall as the loudest audio there.
 * @param {string} levels @param {Scale} scale @param {TimelineData} data */
function waveform(levels, scale, data) {
  /** @param {number} x */
  const binAt = (x) => Math.floor((scale.time(x) - data.start) / data.binMs);
  let d = "";
  for (let x = 0; x < scale.width; x += 3) {
    const last = Math.min(levels.length, Math.max(binAt(x + 3), binAt(x) + 1));
    let loudest = 0;
    for (let bin = Math.max(0, binAt(x)); bin < last && loudest < 5; bin++) {
      loudest = Math.max(loudest, levels.charCodeAt(bin) - 48);
    }
    const height = LEVEL_HEIGHTS[loudest];
    if (height) d += `M${x} ${-height / 2}h2v${height}h-2z`;
  }
  return d;
}

/** The stripes that mark what is wrong or was cut off. Their id is the same in every view. */
export function drawPatterns() {
  const patterns = svg("svg", { class: "patterns", "aria-hidden": "true" });
  for (const name of ["wrong", "cut"]) {
    const turned = { patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
    const pattern = svg("pattern", { id: `${name}-stripes`, width: 7, height: 7, ...turned });
    pattern.append(svg("rect", { width: 7, height: 7 }), svg("path", { d: "M0 0h2v7h-2z" }));
    patterns.append(pattern);
  }
  return patterns;
}
