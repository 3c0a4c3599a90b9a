// Looks steps up. An index is a position among the events; a seq is a step's number.

import { lastUpTo } from "./dom.js";

/** @param {number[]} deltas */
export function summed(deltas) {
  let total = 0;
  return Float64Array.from(deltas, (delta) => {
    total += delta;
    return total;
  });
}

/**
 * The closest of these sorted indexes after `index`, or before it.
 * @param {ArrayLike<number>} indexes @param {number} index @param {number} direction
 * @returns {number | undefined}
 */
export function nearest(indexes, index, direction) {
  const upTo = lastUpTo(indexes.length, (at) => indexes[at], direction > 0 ? index : index - 1);
  return indexes[direction > 0 ? upTo + 1 : upTo];
}

export class Steps {
  /** @param {StepsData} data @param {boolean} timed */
  constructor(data, timed) {
    this.data = data;
    this.timed = timed;
    this.length = data.event.length;
    this.seqs = summed(data.seqs);
    this.times = summed(data.tenths).map((tenths) => tenths / 10);
    this.turns = summed(data.turns);
    this.calls = summed(data.calls);
    this.findings = data.findings.map(([index]) => index);
    this.flagged = Map.groupBy(data.findings, ([index]) => index);
  }

  /** @param {number} index */
  event(index) {
    return this.data.events[this.data.event[index]];
  }

  /** @param {number} index */
  state(index) {
    return this.data.states[this.data.state[index]].map((row) => this.data.rows[row]);
  }

  /** @param {number} index */
  findingsAt(index) {
    return this.flagged.get(index) ?? [];
  }

  /** What a row shows of its findings. @param {number} index */
  rulesAt(index) {
    return this.findingsAt(index)
      .map(([, , rule]) => rule)
      .join(" ");
  }

  /** Of that step or, if it is missing, of the one before. @param {number} seq */
  indexOf(seq) {
    return Math.max(
      0,
      lastUpTo(this.length, (at) => this.seqs[at], seq),
    );
  }

  /** Of the last event up to this time. @param {number} t */
  indexAt(t) {
    return Math.max(
      0,
      lastUpTo(this.length, (at) => this.times[at], t),
    );
  }

  /** @param {number} t */
  indexNear(t) {
    const before = this.indexAt(t);
    return this.times[before + 1] - t < t - this.times[before] ? before + 1 : before;
  }

  /** From a step such as `17`, or a time such as `2.5s` or `1:30`. @param {string} text */
  indexTyped(text) {
    if (/^\d+$/.test(text)) return this.indexOf(Number(text));
    const time = /^(?:(\d+):)?(\d+(?:\.\d*)?) ?s?$/i.exec(text);
    if (!(time && this.timed)) return undefined;
    return this.indexNear((Number(time[1] ?? 0) * 60 + Number(time[2])) * 1000);
  }
}
