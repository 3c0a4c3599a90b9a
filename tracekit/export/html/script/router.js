// Shows what the URL's fragment names: `#step=22`, or `#call=3&cause=2&step=22&t=1500`.
// Each view or step that the user chooses is one entry in the browser's history.

import { openCall, showCause } from "./call.js";
import { all, one } from "./dom.js";

export class Router {
  constructor() {
    this.views = all(document, ".view");
    this.view = this.views[0];
    /** @type {Map<HTMLElement, ReturnType<typeof openCall>>} */
    this.calls = new Map();
    /** The one in view, once it has opened. @type {import("./call.js").Call | null | undefined} */
    this.call = null;
    /** Where the user was in the first view, which lists the others.
     * @type {{y: number, focus: Element | null} | null} */
    this.place = null;
    this.keyIsHeld = false; // then the steps are one entry, as browsers limit how fast they come
  }

  /** The view changes at once, and this resolves when its step is shown. */
  async route() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    const view = this.views.find((v) => v.dataset.call === wanted.get("call")) ?? this.views[0];
    if (view !== this.view) this.show(view);
    if (!view.matches(".call")) return;
    const verdict = leadWith(view, wanted.get("cause"));
    if (!this.calls.has(view)) {
      const opening = openCall(view, () => this.moved());
      this.calls.set(view, opening);
    }
    const call = await this.calls.get(view);
    if (view !== this.view || !call) return;
    this.call = call;
    const seq = Number(wanted.get("step")) || Number(verdict.dataset.step) || 0;
    call.timeline.draw();
    call.goTo(call.steps.indexOf(seq), Number(wanted.get("t")) || undefined);
    performance.mark("steps");
  }

  /** A line of the transcript is played, and any other step is brought into view.
   * @param {HTMLAnchorElement} link */
  async follow(link) {
    const { view } = this;
    link.focus({ preventScroll: true });
    const wanted = new URLSearchParams(link.hash.slice(1));
    if (wanted.has("step") && view.matches(".call")) {
      this.recordStep(wanted);
      await this.route();
      if (link.closest(".transcript")) this.call?.player.listen();
      else one(view, ".step").scrollIntoView({ block: "nearest" });
    } else {
      record(wanted);
      await this.route();
    }
  }

  /** Back to the list, if this is a call from one. */
  leave() {
    if (this.view === this.views[0]) return;
    record(new URLSearchParams());
    this.route();
  }

  /** The user has chosen a step. */
  moved() {
    const { step } = this.view.dataset;
    if (step && this.call && !this.keyIsHeld) this.recordStep(new URLSearchParams({ step }));
  }

  /** In the same call, under the same cause. @param {URLSearchParams} step */
  recordStep(step) {
    const now = [...new URLSearchParams(location.hash.slice(1))];
    const kept = now.filter(([name]) => name === "call" || name === "cause");
    record(new URLSearchParams([...kept, ...[...step].filter(([name]) => name !== "call")]));
  }

  /** @param {HTMLElement} view */
  show(view) {
    const { call, place } = this;
    this.call = null;
    call?.player.pause();
    if (this.view === this.views[0]) this.place = { y: scrollY, focus: document.activeElement };
    for (const other of this.views) other.hidden = other !== view;
    this.view = view;
    const back = view === this.views[0] ? place : null;
    (back?.focus instanceof HTMLElement ? back.focus : view).focus({ preventScroll: true });
    scrollTo(0, back?.y ?? 0);
  }
}

/** @param {URLSearchParams} place */
function record(place) {
  if (String(place) !== location.hash.slice(1)) history.pushState(null, "", `#${place}`);
}

/**
 * A call that is the example of several causes has a verdict for each. Gives the one now shown.
 * @param {HTMLElement} view @param {string | null} cause
 */
function leadWith(view, cause) {
  const verdicts = all(view, ".lead");
  const chosen = verdicts.find((verdict) => verdict.dataset.cause === cause) ?? verdicts[0];
  view.dataset.cause = chosen.dataset.cause;
  showCause(view);
  return chosen;
}
