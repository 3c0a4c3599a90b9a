// Moves the playhead in real time. The call's audio, where the page has it, is the clock.

import { clamp, one, unpacked } from "./dom.js";

const SPEEDS = [1, 2, 4, 8, 16];

export class Player {
  /**
   * @param {HTMLElement} root @param {TimelineData} data
   * @param {(t: number) => void} reached called as time passes
   * @param {() => void} stopped
   */
  constructor(root, data, reached, stopped) {
    this.data = data;
    this.reached = reached;
    this.stopped = stopped;
    this.button = one(root, ".play");
    this.audio = root.querySelector("audio");
    this.t = data.start;
    this.speed = 1;
    this.playing = false;
    this.frame = 0;
    this.button.addEventListener("click", () => this.toggle());
    if (this.audio) this.load(root, this.audio);
  }

  /** @param {HTMLElement} root @param {HTMLAudioElement} audio */
  async load(root, audio) {
    const bytes = await unpacked(root, "audio").arrayBuffer();
    audio.src = URL.createObjectURL(new Blob([bytes], { type: "audio/wav" }));
    if (!this.data.timed) return; // then nothing ties the audio to the steps
    audio.addEventListener("loadedmetadata", () => this.seek(this.t));
    audio.addEventListener("play", () => this.setPlaying(true));
    audio.addEventListener("pause", () => this.setPlaying(false));
    audio.addEventListener("seeking", () => {
      const t = this.data.start + audio.currentTime * 1000;
      if (Math.abs(t - Math.min(this.t, this.data.start + audio.duration * 1000)) < 1) return;
      this.advance(t);
      this.stopped();
    });
  }

  toggle() {
    const { audio } = this;
    if (audio?.paused)
      audio.play().catch(() => {}); // it is rejected if paused again at once
    else if (audio || this.playing) this.pause();
    else {
      if (this.t >= this.data.end) this.advance(this.data.start);
      this.setPlaying(true);
    }
  }

  pause() {
    this.audio?.pause();
    this.setPlaying(false);
  }

  /** @param {number} t */
  seek(t) {
    this.t = t;
    if (this.audio?.readyState && this.data.timed) {
      this.audio.currentTime = (t - this.data.start) / 1000;
    }
  }

  /** @param {number} direction */
  changeSpeed(direction) {
    this.speed = SPEEDS[clamp(SPEEDS.indexOf(this.speed) + direction, 0, SPEEDS.length - 1)];
    if (this.audio) this.audio.playbackRate = this.speed;
  }

  /** @param {boolean} playing */
  setPlaying(playing) {
    if (playing === this.playing) return;
    this.playing = playing;
    this.button.textContent = playing ? "Pause" : "Play";
    cancelAnimationFrame(this.frame);
    if (playing) this.tick(performance.now());
    else this.stopped();
  }

  /** @param {number} then */
  tick(then) {
    this.frame = requestAnimationFrame(() => {
      const [now, { audio, data }] = [performance.now(), this];
      this.tick(now);
      this.advance(
        audio ? data.start + audio.currentTime * 1000 : this.t + (now - then) * this.speed,
      );
      if (!audio && this.t >= data.end) this.pause();
    });
  }

  /** @param {number} t */
  advance(t) {
    this.t = t;
    this.reached(Math.min(t, this.data.end));
  }
}
