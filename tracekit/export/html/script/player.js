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
    this.loaded = this.audio && this.load(root, this.audio);
  }

  /** @param {HTMLElement} root @param {HTMLAudioElement} audio */
  async load(root, audio) {
    const bytes = await unpacked(root, "audio").arrayBuffer();
    audio.src = URL.createObjectURL(new Blob([bytes], { type: "audio/wav" }));
    audio.addEventListener("loadedmetadata", () => this.seek(this.t));
    // The keyboard's media keys, and the end of the audio, come this way.
    audio.addEventListener("play", () => this.setPlaying(!audio.paused));
    audio.addEventListener("pause", () => this.setPlaying(!audio.paused));
  }

  toggle() {
    if (this.playing) this.pause();
    else {
      if (this.t >= this.data.end) this.seek(this.data.start);
      this.play();
    }
  }

  /** Plays if there is something to hear from this moment. */
  listen() {
    if (this.audio && this.data.timed) this.play();
  }

  async play() {
    this.setPlaying(true);
    await this.loaded;
    if (this.playing) this.audio?.play().catch(() => this.setPlaying(false));
  }

  pause() {
    this.audio?.pause();
    this.setPlaying(false);
  }

  /** With no times, nothing ties the audio to the steps. @param {number} t */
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
      if (!audio) this.advance(this.t + (now - then) * this.speed);
      else if (audio.readyState && data.timed) this.advance(data.start + audio.currentTime * 1000);
      if (!audio && this.t >= data.end) this.pause();
    });
  }

  /** @param {number} t */
  advance(t) {
    this.t = t;
    this.reached(Math.min(t, this.data.end));
  }
}
