// One call: keeps the timeline, the list, the step and the player at the same moment.

import { clamp, clock, html, one, unpacked } from "./dom.js";
import { EventList } from "./events.js";
import { showStep, showUtterance } from "./inspector.js";
import { Player } from "./player.js";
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
  root
    .querySelector(".more")
    ?.addEventListener("click", () => one(root, ".others").scrollIntoView());
  const opened = painted().then(async () => {
    performance.mark("first screen");
    const below = one(root, ".below");
    below.outerHTML = below.textContent ?? ""; // markup that Python wrote and escaped
    const steps = new Steps(await unpacked(root, "steps").json(), data.timed);
    return steps.length ? new Call(root, timeline, steps, moved) : null;
  });
  return opened;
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
    this.search = /** @type {HTMLInputElement} */ (one(root, ".search"));
    this.list = new EventList(root, steps, (index) => this.select(index));
    this.player = new Player(root, timeline.data, (t) => this.play(t), moved);
    one(root, ".back").addEventListener("click", () => this.step(-1));
    one(root, ".forward").addEventListener("click", () => this.step(1));
    this.onEnter(".filter", () => undefined);
    this.onEnter(".search", (text) => steps.search(text, this.index, 1));
    this.onEnter(".go", (text) => steps.indexTyped(text));
    const choice = /** @type {HTMLSelectElement} */ (one(root, ".breakpoint"));
    choice.append(...steps.data.breakpoints.map(([name]) => html("option", "", name)));
    choice.addEventListener("change", () => {
      this.breakpoint = summed(steps.data.breakpoints[choice.selectedIndex - 1]?.[1] ?? []);
    });
  }

  /** @param {string} selector @param {(text: string) => number | undefined} indexFor */
  onEnter(selector, indexFor) {
    const field = /** @type {HTMLInputElement} */ (one(this.root, selector));
    field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      this.select(indexFor(field.value.trim()));
      this.list.box.focus();
    });
  }

  /** The user's own move. @param {number | undefined} index @param {number} [t] between events */
  select(index, t) {
    if (index === undefined) return;
    this.goTo(index, t);
    this.moved();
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

  back() {
    if (this.list.filter.value) {
      this.list.filter.value = "";
      this.list.arrange();
    } else if (this.root.dataset.call) location.hash = "";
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
    if (index === this.index) return;
    this.index = index;
    this.root.dataset.step = String(this.steps.seqs[index]);
    this.list.show(index);
    showUtterance(this.root, this.steps.seqs[index]);
    showStep(one(this.root, ".step"), this.steps, index);
  }
}
