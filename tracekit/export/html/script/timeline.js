// The timeline: zoom, pan, hover and click.

import { clamp, clock, html, LEAD, one, svg } from "./dom.js";
import { drawLane, drawRuler, LANE_HEIGHT, Scale } from "./shapes.js";

const MARGIN = 10; // pixels at each end, so that the first and last marks are whole
const SHORTEST_MS = 50;
const REACH = 7; // how near, in pixels, the pointer must be to a mark

export class Timeline {
  /**
   * @param {HTMLElement} root @param {TimelineData} data
   * @param {(t: number, seq: number | null) => void} picked
   */
  constructor(root, data, picked) {
    this.root = root;
    this.data = data;
    this.picked = picked;
    this.plot = one(root, ".plot");
    this.tip = one(root, ".tip");
    this.height = (data.lanes.length + 1) * LANE_HEIGHT;
    this.picture = svg("svg", { width: "100%", height: this.height, "aria-hidden": "true" });
    this.playhead = svg("path", {
      class: "playhead",
      d: `M-5 0h10l-4.25 7V${this.height}h-1.5V7z`,
    });
    this.whole = Math.max(1, data.drawnEnd - data.start);
    this.from = data.start;
    this.length = this.whole;
    this.t = this.leading() ?? data.start;
    /** The words that are drawn on each lane. @type {Label[][]} */
    this.labels = [];
    this.scale = new Scale(0, 1, 1);
    /** @type {{x: number, from: number, moved: boolean} | null} */
    this.drag = null;
    this.plot.append(this.picture);
    new ResizeObserver(() => this.draw()).observe(this.plot);
    this.plot.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.plot.addEventListener("pointerdown", (event) => this.press(event));
    this.plot.addEventListener("pointermove", (event) => this.move(event));
    this.plot.addEventListener("pointerup", (event) => this.release(event));
    this.plot.addEventListener("pointerleave", () => {
      this.drag = null;
      this.tip.hidden = true;
    });
  }

  /** The time of the verdict's step, if it has one. */
  leading() {
    const { t } = one(this.root, LEAD).dataset;
    return t === undefined ? undefined : Number(t);
  }

  draw() {
    const { data } = this;
    const width = this.plot.clientWidth;
    if (width <= 2 * MARGIN) return;
    this.from = clamp(this.from, data.start, data.start + this.whole - this.length);
    const margin = (MARGIN * this.length) / (width - 2 * MARGIN);
    const scale = new Scale(this.from - margin, this.from + this.length + margin, width);
    const lanes = data.lanes.map((lane, at) => drawLane(lane, scale, data, (at + 1) * LANE_HEIGHT));
    const fault = { class: "moment", y: 0, width: 16, height: this.height, rx: 4 };
    const t = this.leading();
    const moment = t === undefined ? [] : [svg("rect", { ...fault, x: scale.x(t) - 8 })];
    this.scale = scale;
    this.labels = lanes.map((lane) => lane.labels);
    const drawn = lanes.map((lane) => lane.group);
    this.picture.replaceChildren(drawRuler(scale, data, this.height), ...moment, ...drawn);
    this.picture.append(this.playhead);
    this.plot.dataset.zoom = (this.whole / this.length).toFixed(2);
    this.playhead.setAttribute("transform", `translate(${scale.x(this.t)})`);
  }

  /** Moves the playhead. The view stays put until the playhead leaves it. @param {number} t */
  show(t) {
    this.t = t;
    if (this.length < this.whole && (t < this.scale.from || t > this.scale.to)) {
      this.from = t - this.length / 2;
      this.draw();
    }
    this.playhead.setAttribute("transform", `translate(${this.scale.x(t)})`);
  }

  /** 0 shows the whole call. @param {number} factor @param {number} around a time that stays put */
  zoom(factor, around = clamp(this.t, this.from, this.from + this.length)) {
    const length = clamp(this.length / factor, Math.min(SHORTEST_MS, this.whole), this.whole);
    this.from = around - ((around - this.from) * length) / this.length;
    this.length = length;
    this.draw();
  }

  /** A plain wheel is left to scroll the page. @param {WheelEvent} event */
  wheel(event) {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      this.zoom(2 ** (-clamp(event.deltaY, -50, 50) / 100), this.scale.time(this.at(event).x));
    } else if (sideways) {
      this.from += (event.deltaX || event.deltaY) * this.scale.msPerPixel;
      this.draw();
    } else return;
    event.preventDefault();
  }

  /** @param {PointerEvent} event */
  press(event) {
    if (event.button) return;
    this.drag = { x: event.clientX, from: this.from, moved: false };
    this.plot.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  move(event) {
    const { drag } = this;
    if (drag && (drag.moved || Math.abs(event.clientX - drag.x) > 4)) {
      drag.moved = true;
      this.tip.hidden = true;
      this.from = drag.from - (event.clientX - drag.x) * this.scale.msPerPixel;
      this.draw();
    } else this.hover(event);
  }

  /** @param {PointerEvent} event */
  release(event) {
    if (this.drag && !this.drag.moved) {
      const { t, item } = this.at(event);
      this.picked(Math.min(t, this.data.end), item?.[4] ?? null);
    }
    this.drag = null;
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const { x, y, t, lane, item } = this.at(event);
    const [start, end, kind, label] = item ?? [t, t, "", ""];
    const length = end > start ? ` to ${clock(end)}, ${((end - start) / 1000).toFixed(2)} s` : "";
    const when = this.data.timed ? clock(start) + length : "";
    this.tip.replaceChildren(html("b", "", label || kind || (lane?.name ?? "")), when);
    this.tip.hidden = false;
    const furthest = this.plot.offsetLeft + this.scale.width - this.tip.offsetWidth;
    this.tip.style.left = `${clamp(this.plot.offsetLeft + x + 12, 0, furthest)}px`;
    this.tip.style.top = `${y - 40}px`;
  }

  /** What is under the pointer. A label comes before a mark, and that before a span.
   * @param {MouseEvent} event */
  at(event) {
    const box = this.plot.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const t = clamp(this.scale.time(x), this.data.start, this.data.drawnEnd);
    const row = Math.floor(y / LANE_HEIGHT) - 1;
    const lane = /** @type {Lane | undefined} */ (this.data.lanes[row]);
    const label = this.labels[row]?.find(({ left, right }) => left <= x && x <= right);
    /** @param {Item} mark */
    const distance = (mark) => Math.abs(this.scale.x(mark[0]) - x);
    const near = lane?.marks.filter((mark) => distance(mark) <= REACH) ?? [];
    const [mark] = near.sort((a, b) => distance(a) - distance(b));
    const span = lane?.spans.findLast(([start, end]) => start <= t && t <= end);
    return { x, y, t, lane, item: /** @type {Item | undefined} */ (label?.item ?? mark ?? span) };
  }
}
