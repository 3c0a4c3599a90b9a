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

/**
 * Marks the transcript's line for this time. The list moves only to bring that line into view, and
 * never under the pointer.
 * @param {HTMLElement[]} lines @param {number} t
 */
export function showUtterance(lines, t) {
  const box = lines[0]?.closest(".scrolling");
  const line = lines.findLast((other) => Number(other.dataset.t) <= t + 1);
  const marked = box?.querySelector("[aria-current]");
  if (line === marked) return;
  marked?.removeAttribute("aria-current");
  line?.setAttribute("aria-current", "true");
  if (!(box && line) || box.matches(":hover")) return;
  const top = line.offsetTop - box.scrollTop;
  if (top < 0 || top + line.offsetHeight > box.clientHeight) box.scrollTop = line.offsetTop - 72;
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
