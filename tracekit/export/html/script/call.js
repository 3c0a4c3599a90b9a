// One call: keeps the timeline, the list, the step and the player at the same moment.

import { all, clamp, clock, html, one, unpacked } from "./dom.js";
import { EventList } from "./events.js";
import { showStep, showUtterance } from "./inspector.js";
import { Player } from "./player.js";
import { Search } from "./search.js";
import { nearest, Steps, summed } from "./steps.js";
import { Timeline } from "./timeline.js";

/**
 * Draws the first screen, and only then unpacks the steps. Null if the call has no events.
 * @param {HTMLElement} root @param {() => void} moved called when the user has chosen a step
 */
export async function openCall(root, moved) {
  /** @type {TimelineData} */
  const data = await unpacked(root, "timeline").json();
  const timeline = new Timeline(root, data, async (t, seq) => {
    const call = await opened;
    if (seq === null) call?.select(call.steps.indexNear(t), t);
    else call?.select(call.steps.indexOf(seq));
  });
  one(root, ".zoom-in").addEventListener("click", () => timeline.zoom(2));
  one(root, ".zoom-out").addEventListener("click", () => timeline.zoom(0.5));
  one(root, ".zoom-fit").addEventListener("click", () => timeline.zoom(0));
  for (const more of all(root, ".more")) {
    more.addEventListener("click", () => one(root, ".others:not([hidden])").scrollIntoView());
  }
  const opened = painted().then(async () => {
    performance.mark("first screen");
    const below = one(root, ".below");
    below.outerHTML = below.textContent ?? ""; // markup that Python wrote and escaped
    showCause(root);
    const steps = new Steps(await unpacked(root, "steps").json(), data.timed);
    return steps.length ? new Call(root, timeline, steps, moved) : null;
  });
  return opened;
}

/** Shows the parts that belong to the cause with which the call leads. @param {HTMLElement} root */
export function showCause(root) {
  for (const part of all(root, "[data-cause]")) {
    part.hidden = part.dataset.cause !== root.dataset.cause;
  }
}

function painted() {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

export class Call {
  /** @param {HTMLElement} root @param {Timeline} timeline @param {Steps} steps @param {() => void} moved */
  constructor(root, timeline, steps, moved) {
    this.root = root;
    this.timeline = timeline;
    this.steps = steps;
    this.moved = moved;
    this.index = -1;
    this.breakpoint = summed([]);
    this.utterances = all(root, ".transcript li");
    this.list = new EventList(root, steps, (index) => this.select(index));
    this.search = new Search(root, this.list, (index) => this.select(index));
    this.player = new Player(root, timeline.data, (t) => this.play(t), moved);
    one(root, ".back").addEventListener("click", () => this.step(-1));
    one(root, ".forward").addEventListener("click", () => this.step(1));
    this.onEnter(".filter", () => true);
    this.onEnter(".go", (text) => this.select(steps.indexTyped(text)));
    const choice = /** @type {HTMLSelectElement} */ (one(root, ".breakpoint"));
    choice.append(...steps.data.breakpoints.map(([name]) => html("option", "", name)));
    choice.addEventListener("change", () => {
      this.breakpoint = summed(steps.data.breakpoints[choice.selectedIndex - 1]?.[1] ?? []);
    });
  }

  /** @param {string} selector @param {(text: string) => boolean} accept */
  onEnter(selector, accept) {
    const field = /** @type {HTMLInputElement} */ (one(this.root, selector));
    field.addEventListener("input", () => field.setCustomValidity(""));
    field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.stopPropagation();
      field.setCustomValidity(accept(field.value.trim()) ? "" : field.title);
      if (field.reportValidity()) this.list.box.focus();
    });
  }

  /** The user's own move. @param {number | undefined} index @param {number} [t] between events */
  select(index, t) {
    if (index === undefined) return false;
    this.goTo(index, t);
    this.moved();
    return true;
  }

  /** @param {number} index @param {number} [t] */
  goTo(index, t) {
    const within = clamp(index, 0, this.steps.length - 1);
    this.player.seek(t ?? this.steps.times[within]);
    this.show(within, this.player.t);
  }

  /** @param {number} count of rows in the list */
  step(count) {
    this.select(this.list.stepped(count));
  }

  /** @param {number} direction */
  changeSpeed(direction) {
    this.player.changeSpeed(direction);
    this.show(this.index, this.timeline.t);
  }

  /** Leaves a field, and empties the filter. False if there was nothing of the kind to do. */
  dismiss() {
    const field = this.root.querySelector("input:focus, select:focus");
    const { filter, box } = this.list;
    if (!(field || filter.value)) return false;
    if (field) box.focus({ preventScroll: true });
    if (!field || field === filter) {
      filter.value = "";
      this.list.arrange();
    }
    return true;
  }

  /** Playing stops at a breakpoint. @param {number} t */
  play(t) {
    const index = this.steps.indexAt(t);
    const stop = this.player.playing ? nearest(this.breakpoint, this.index, 1) : undefined;
    if (stop !== undefined && stop <= index) {
      this.player.pause();
      this.select(stop);
    } else this.show(index, t);
  }

  /** @param {number} index @param {number} t */
  show(index, t) {
    const { timed, end } = this.timeline.data;
    const speed = this.player.speed > 1 ? ` at ${this.player.speed}×` : "";
    const time = timed ? `${clock(t)} / ${clock(end)}` : "No times: events are evenly spaced";
    one(this.root, ".clock").textContent = time + speed;
    this.timeline.show(t);
    showUtterance(this.utterances, t);
    if (index === this.index) return;
    this.index = index;
    this.root.dataset.step = String(this.steps.seqs[index]);
    this.list.show(index);
    this.search.count();
    showStep(one(this.root, ".step"), this.steps, index);
  }
}
