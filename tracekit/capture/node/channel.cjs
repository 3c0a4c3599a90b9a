// One Live connection's copies, on their way to collector.py. Each is a letter, a length and bytes.
"use strict";

const net = require("node:net");

const MOST_UNSENT = 32 * 1024 * 1024;

let hasWarned = false;

class Channel {
  constructor(address) {
    this.waiting = []; // copies behind a Blob that is still being read
    this.socket = net.connect(address).unref();
    this.socket.on("error", ({ code }) => {
      if (!hasWarned) console.error(`tracekit: calls go on unrecorded (${code})`);
      hasWarned = true;
    });
  }

  /** `data` is a Buffer, or a promise of one. Null ends the channel. */
  put(letter, data) {
    const copy = { letter, data };
    this.waiting.push(copy);
    if (data instanceof Promise) {
      data
        .catch(() => Buffer.alloc(0))
        .then((bytes) => {
          copy.data = bytes;
          this.flush();
        });
    }
    this.flush();
  }

  flush() {
    while (this.waiting.length && !(this.waiting[0].data instanceof Promise)) {
      const { letter, data } = this.waiting.shift();
      if (!this.socket.writable) continue;
      if (data === null) this.socket.end();
      else if (this.socket.writableLength > MOST_UNSENT)
        this.socket.end(framed("G", Buffer.alloc(0)));
      else this.socket.write(framed(letter, data));
    }
  }

  /** The process is ending, so a Blob that has not been read never will be. */
  giveUpWaiting() {
    this.waiting = this.waiting.filter(({ data }) => !(data instanceof Promise));
    this.flush();
  }
}

function framed(letter, data) {
  const head = Buffer.from(`${letter}....`);
  head.writeUInt32BE(data.length, 1);
  return Buffer.concat([head, data]);
}

module.exports = { Channel };
