// A stack as places in code. It reads the stack's text, which has been through any source map.
"use strict";

const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

const MOST_PLACES = 8;
const MOST_FRAMES = 40;
const LARGEST_SOURCE = 2_000_000;
const FRAME = /^\s+at (?:async )?(?:(.+?) \()?(.+):(\d+):\d+\)?$/;
const INSTALLED = /.*[\\/]node_modules[\\/]/;
const HIDDEN = /[\\/]node_modules[\\/](?:ws|@google[\\/]genai)[\\/]/;

const checksums = new Map();

/** The places that led to this call. */
function here() {
  const limit = Error.stackTraceLimit;
  Reflect.set(Error, "stackTraceLimit", MOST_FRAMES);
  const error = new Error();
  Reflect.set(Error, "stackTraceLimit", limit);
  return placesOf(error);
}

/** The app's lines, innermost first or, if there are none, a library's. */
function placesOf(error) {
  const frames = String(error?.stack).split("\n").map(frameOf).filter(Boolean);
  const own = frames.filter(({ file }) => !INSTALLED.test(file));
  return (own.length ? own : frames).slice(0, MOST_PLACES).map(({ file, line, name }) => ({
    file: own.length ? relative(file) : file.replace(INSTALLED, ""),
    line,
    function: name,
    checksum: own.length ? checksumOf(file) : null,
  }));
}

function frameOf(text) {
  const [, called = "", where, line] = FRAME.exec(text) ?? [];
  const file = where?.startsWith("file:") ? fileURLToPath(where) : where;
  // An error's message is in its stack too, and may have a line that only looks like a frame.
  if (!file || !path.isAbsolute(file) || !(checksums.has(file) || fs.existsSync(file))) return null;
  if (path.dirname(file) === __dirname || HIDDEN.test(file)) return null;
  const name = called
    .replace(/ \[as .*/, "")
    .split(/[. ]/)
    .pop();
  return { file, line: Number(line), name: name === "<anonymous>" ? "" : name };
}

/** From the working folder, and never by way of a home folder's name. */
function relative(file) {
  const within = (folder, inner) => !path.relative(folder, inner).startsWith("..");
  const passesHome = within(os.homedir(), file) && !within(os.homedir(), process.cwd());
  if (passesHome || !within(process.cwd(), file)) return path.basename(file);
  return path.relative(process.cwd(), file);
}

/** As `checksum` in protocol/places.py. Only newer Nodes have crc32, but gzip ends with one. */
function checksumOf(file) {
  if (!checksums.has(file)) {
    let checksum = null;
    if (fs.statSync(file).size <= LARGEST_SOURCE) {
      const text = fs.readFileSync(file, "latin1").replace(/\r\n?/g, "\n").replace(/\n$/, "");
      const zipped = require("node:zlib").gzipSync(Buffer.from(text, "latin1"), { level: 0 });
      checksum = zipped
        .readUInt32LE(zipped.length - 8)
        .toString(16)
        .padStart(8, "0");
    }
    checksums.set(file, checksum);
  }
  return checksums.get(file);
}

module.exports = { here, placesOf };
