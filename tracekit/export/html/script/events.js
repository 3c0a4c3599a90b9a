// The event list. Only the lines in view are in the page, so a call of any length scrolls alike.

import { clamp, clock, html, lastUpTo, one } from "./dom.js";
import { filtering } from "./search.js";

const ROW_HEIGHT = 26;
/** @type {Record<string, string>} */
const SIGNS = { error: "✕", warning: "!", info: "i" };

export class EventList {
  /**
   * @param {HTMLElement} root @param {import("./steps.js").Steps} steps
   * @param {(index: number) => void} picked
   */
  constructor(root, steps, picked) {
    this.steps = steps;
    this.box = one(root, ".list");
    this.content = one(root, ".rows");
    this.count = one(root, ".count");
    this.filter = /** @type {HTMLInputElement} */ (one(root, ".filter"));
    /** @type {ListRow[]} */
    this.rows = [];
    /** @type {Set<Run>} */
    this.opened = new Set();
    this.index = 0;
    this.clicked = false; // then the list stays where it is, under the pointer
    this.arranged = () => {};
    this.box.addEventListener("scroll", () => this.draw());
    this.filter.addEventListener("input", () => this.arrange());
    this.content.addEventListener("click", (event) => {
      const y = event.clientY - this.content.getBoundingClientRect().top;
      const row = this.rows[Math.floor(y / ROW_HEIGHT)];
      this.clicked = true;
      if (row?.run && row === this.rows[this.numberOf(this.index)]) this.toggle();
      else if (row) picked(row.last);
      this.clicked = false;
    });
    this.arrange();
  }

  /** Folds and filters. */
  arrange() {
    const { data, length } = this.steps;
    const passes = filtering(this.filter.value);
    const words = data.events.map(([dir, , line, kind]) => `${line} ${kind} ${dir}`);
    const plain = words.map(passes);
    /** @param {number} at */
    const shown = (at) =>
      this.steps.flagged.has(at)
        ? passes(`${words[data.event[at]]} ${this.steps.rulesAt(at)}`)
        : plain[data.event[at]];
    let [next, events] = [0, 0];
    this.rows = [];
    for (let index = 0; index < length; index++) {
      const run = data.runs[next]?.[0] === index ? data.runs[next++] : undefined;
      if (run && !this.opened.has(run)) {
        const row = { first: index, last: index + run[1] - 1, run };
        if (passes(`${run[2]} ${run[3]}`)) this.rows.push(row);
        index = row.last;
      } else if (shown(index)) this.rows.push({ first: index, last: index });
    }
    for (const row of this.rows) events += row.last - row.first + 1;
    this.count.textContent = `${events.toLocaleString("en")} of ${length.toLocaleString("en")}`;
    this.content.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.show(this.index);
    this.arranged();
  }

  /** Opens or closes the run that holds the current event. */
  toggle() {
    const { runs } = this.steps.data;
    const run = runs[lastUpTo(runs.length, (at) => runs[at][0], this.index)];
    if (!run || this.index >= run[0] + run[1]) return;
    if (!this.opened.delete(run)) this.opened.add(run);
    this.arrange();
  }

  /** The row of that event or, if it is filtered out, the one before. @param {number} index */
  numberOf(index) {
    return lastUpTo(this.rows.length, (at) => this.rows[at].first, index);
  }

  /** The event that is this many rows on. A closed run is passed whole. @param {number} count */
  stepped(count) {
    const number = this.numberOf(this.index);
    const hidden = !(this.rows[number]?.last >= this.index);
    const wanted = number + count + (hidden && count < 0 ? 1 : 0);
    const index = this.rows[clamp(wanted, 0, this.rows.length - 1)]?.last;
    return (index - this.index) * count > 0 ? index : undefined;
  }

  /** A step scrolls as little as it can, and a jump lands in the middle. @param {number} index */
  show(index) {
    this.index = index;
    const top = this.numberOf(index) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.box;
    const least = clamp(scrollTop, top + 3 * ROW_HEIGHT - clientHeight, top - 2 * ROW_HEIGHT);
    const far = Math.abs(least - scrollTop) > 2 * ROW_HEIGHT;
    if (!this.clicked) this.box.scrollTop = far ? top - clientHeight / 2 : least;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / ROW_HEIGHT) - 4);
    const last = first + Math.ceil(this.box.clientHeight / ROW_HEIGHT) + 8;
    this.content.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.content.replaceChildren(...this.rows.slice(first, last).map((row) => this.line(row)));
    this.box.setAttribute("role", this.rows.length ? "listbox" : "group");
  }

  /** @param {ListRow} row */
  line({ first, last, run, matches }) {
    const { steps } = this;
    const [dir, arrow, text] = steps.event(first);
    const found = run ? [] : steps.findingsAt(first);
    const flags = found.map(([, severity, rule]) =>
      html("span", `flag ${severity}`, `${SIGNS[severity]} ${rule}`),
    );
    const line = html(
      "div",
      `row ${run ? "run" : dir}${matches ? " match" : ""}`,
      html("span", "seq", String(steps.seqs[first])),
      html("span", "time", steps.timed ? clock(steps.times[first]) : ""),
      html("span", "arrow", run ? "▸" : arrow),
      html("span", "text", run ? run[2] : text),
      ...flags,
    );
    line.setAttribute("role", "option");
    line.setAttribute("aria-selected", String(first <= this.index && this.index <= last));
    return line;
  }
}
