// The keys of `tracekit view`. document.py lists them for the help dialog.

import { LEAD, one } from "./dom.js";
import { nearest } from "./steps.js";

const PAGE = 15;

/** @typedef {import("./call.js").Call} Call */

/** @type {Record<string, (call: Call) => void>} */
const KEYS = {
  ArrowRight: (call) => call.step(1),
  ArrowLeft: (call) => call.step(-1),
  j: (call) => call.step(1),
  k: (call) => call.step(-1),
  ".": (call) => call.select(call.index + 1),
  ",": (call) => call.select(call.index - 1),
  Home: (call) => call.step(-call.steps.length),
  End: (call) => call.step(call.steps.length),
  " ": (call) => call.player.toggle(),
  ">": (call) => call.changeSpeed(1),
  "<": (call) => call.changeSpeed(-1),
  "+": (call) => call.timeline.zoom(2),
  "=": (call) => call.timeline.zoom(2),
  "-": (call) => call.timeline.zoom(0.5),
  0: (call) => call.timeline.zoom(0),
  1: (call) => one(call.root, LEAD).scrollIntoView({ block: "end" }),
  2: (call) => one(call.root, ".inspector").scrollIntoView({ block: "nearest" }),
  3: (call) => one(call.root, ".calls").scrollIntoView(),
  4: (call) => one(call.root, ".latency").scrollIntoView(),
  "/": (call) => focusField(call, ".filter"),
  f: (call) => focusField(call, ".search"),
  n: (call) => call.search.go(1),
  N: (call) => call.search.go(-1),
  g: (call) => focusField(call, ".go"),
  b: (call) => one(call.root, ".breakpoint").focus(),
  y: (call) => copy(`${one(call.root, ".line").textContent}\n${call.steps.event(call.index)[4]}`),
  Y: (call) => copy(findingText(call)),
  Enter: (call) => call.list.toggle(),
};

/** These go back with Shift. @type {Record<string, (call: Call, way: number) => number | undefined>} */
const JUMPS = {
  e: (call, way) => nearest(call.steps.findings, call.index, way),
  t: (call, way) => nearest(call.steps.turns, call.index, way),
  c: (call, way) => nearest(call.steps.calls, call.index, way),
  r: (call, way) => nearest(call.breakpoint, call.index, way),
};

/** Anywhere else, these scroll the page. @type {Record<string, number>} */
const LIST_KEYS = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE, PageUp: -PAGE };

/** Whether the key belongs to the control that has the focus. @param {KeyboardEvent} event */
export function isTyped({ key, target }) {
  if (!(target instanceof Element) || key === "Escape") return false;
  if (target.matches("select")) return key === " " || key.length > 1;
  if (target.matches("button, summary")) return key === " " || key === "Enter";
  return target.matches("input") || (target.matches("a") && key === "Enter");
}

/** Whether the key was one of ours. @param {Call} call @param {KeyboardEvent} event */
export function handleKey(call, { key, target }) {
  const inList = target instanceof Element && target.closest(".list, .plot");
  const jump = JUMPS[key.toLowerCase()];
  if (jump) call.select(jump(call, key in JUMPS ? 1 : -1));
  else if (key in LIST_KEYS && inList) call.step(LIST_KEYS[key]);
  else if (key in KEYS) KEYS[key](call);
  else return false;
  return true;
}

/** What is typed next replaces what it holds. @param {Call} call @param {string} selector */
function focusField(call, selector) {
  const field = /** @type {HTMLInputElement} */ (one(call.root, selector));
  field.focus();
  field.select();
}

/** @param {Call} call */
function findingText({ root, steps, index }) {
  const here = root.querySelector(`.finding[data-seq="${steps.seqs[index]}"]`);
  const found = here?.closest(".verdict, .others > ul > li") ?? one(root, LEAD);
  const lines = found.querySelectorAll(".rule, .message, .fix p, .place");
  return [...lines].map((line) => line.textContent).join("\n");
}

/** A browser may refuse, and then there is nothing more to try. @param {string} text */
function copy(text) {
  navigator.clipboard?.writeText(text).catch(() => {});
}
