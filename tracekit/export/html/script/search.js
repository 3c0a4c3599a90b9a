// The filter's words, and the search with its count and its buttons.

import { one } from "./dom.js";
import { nearest } from "./steps.js";

/**
 * `closed server|client -"going away"`: every term, and none with a minus. `|` means or.
 * tui/model/query.py reads the same.
 * @param {string} typed
 */
export function filtering(typed) {
  const terms = [...typed.toLowerCase().matchAll(/(-?)((?:"[^"]*"?|[^\s"])+)/g)]
    .map(([, minus, term]) => ({ minus, any: term.replaceAll('"', "").split("|").filter(Boolean) }))
    .filter(({ any }) => any.length);
  return (/** @type {string} */ text) => {
    const lower = text.toLowerCase();
    return terms.every(({ minus, any }) => any.some((word) => lower.includes(word)) === !minus);
  };
}

export class Search {
  /**
   * @param {HTMLElement} root @param {import("./events.js").EventList} list
   * @param {(index: number | undefined) => void} picked
   */
  constructor(root, list, picked) {
    this.list = list;
    this.picked = picked;
    this.field = /** @type {HTMLInputElement} */ (one(root, ".search"));
    this.status = one(root, ".matches");
    /** The first event that matches in each row. @type {number[]} */
    this.found = [];
    const next = one(root, ".next-match");
    next.addEventListener("click", () => this.go(1));
    one(root, ".previous-match").addEventListener("click", () => this.go(-1));
    this.field.addEventListener("input", () => this.find());
    this.field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      this.go(event.shiftKey ? -1 : 1);
      if (this.found.length) next.focus(); // where both Enter and `n` go on
    });
    list.arranged = () => this.find();
  }

  /** Among the rows that pass the filter, in their lines, findings and messages. */
  find() {
    const { steps, rows } = this.list;
    const wanted = this.field.value.trim().toLowerCase();
    const has = (/** @type {string} */ text) => text.toLowerCase().includes(wanted);
    const inEvent = wanted ? steps.data.events.map((event) => has(event.join(" "))) : [];
    this.found = [];
    for (const row of rows) {
      let at = row.first;
      const inLine = wanted && has(row.run?.[2] ?? steps.rulesAt(at));
      while (wanted && !inLine && at <= row.last && !inEvent[steps.data.event[at]]) at++;
      row.matches = Boolean(wanted) && at <= row.last;
      if (row.matches) this.found.push(at);
    }
    this.list.draw();
    this.count();
  }

  /** It goes round the ends. @param {number} direction */
  go(direction) {
    const { found, list } = this;
    this.picked(nearest(found, list.index, direction) ?? found.at(direction > 0 ? 0 : -1));
  }

  count() {
    const total = this.found.length.toLocaleString("en");
    const at = this.found.indexOf(this.list.index) + 1;
    const counted = at ? `${at} of ${total}` : `${total} found`;
    const said = this.found.length ? counted : "Not found";
    this.status.textContent = this.field.value.trim() && said;
  }
}
