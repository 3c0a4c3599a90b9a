// The current step: its state beside the app's, and its message.

import { clock, html, one } from "./dom.js";

/** @param {HTMLElement} root @param {import("./steps.js").Steps} steps @param {number} index */
export function showStep(root, steps, index) {
  const [, arrow, line, , body, place] = steps.event(index);
  const time = steps.timed ? ` at ${clock(steps.times[index])}` : "";
  const rows = steps
    .state(index)
    .map(([name, ours, app]) => html("tr", "", html("td", "name", name), cell(ours), cell(app)));
  one(root, "h2").textContent = `Step ${steps.seqs[index]}${time}`;
  one(root, ".line").textContent = `${arrow} ${line}`;
  one(root, ".state tbody").replaceChildren(...rows);
  one(root, ".place").textContent = place && `from ${place}`;
  one(root, ".body").replaceChildren(...highlighted(body));
}

/** Marks the transcript's line for this step. @param {HTMLElement} root @param {number} seq */
export function showUtterance(root, seq) {
  const lines = /** @type {HTMLElement[]} */ ([...root.querySelectorAll(".transcript li")]);
  const line = lines.findLast((other) => Number(other.dataset.seq) <= seq);
  const marked = root.querySelector(".transcript [aria-current]");
  if (line === marked) return;
  marked?.removeAttribute("aria-current");
  line?.setAttribute("aria-current", "true");
  line?.closest(".scrolling")?.scrollTo({ top: line.offsetTop - 72 });
}

/** @param {Cell} cell */
function cell([text, changed, wrong]) {
  const tag = wrong ? "wrong" : changed && text ? "changed" : "";
  const value = html("span", "value", text);
  return html("td", tag, value, ...(tag ? [html("small", "", tag)] : []));
}

/** @param {string} json */
function highlighted(json) {
  const pieces = json.split(/^( *"(?:[^"\\\n]|\\.)*":)/m);
  return pieces.map((piece, at) => (at % 2 ? html("span", "key", piece) : piece));
}
