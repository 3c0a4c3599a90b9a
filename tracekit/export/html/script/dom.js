// Small helpers. They put text on the page only as text nodes.

/** The verdict that a call now leads with. */
export const LEAD = ".lead:not([hidden])";

/**
 * @template {Element} [T=HTMLElement]
 * @param {ParentNode} root
 * @param {string} selector
 * @returns {T}
 */
export function one(root, selector) {
  const found = root.querySelector(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return /** @type {T} */ (found);
}

/** @param {ParentNode} root @param {string} selector */
export function all(root, selector) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
export function html(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
export function svg(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/** Undoes `packed` in document.py. @param {ParentNode} root @param {string} name */
export function unpacked(root, name) {
  const text = atob(one(root, `script[data-name=${name}]`).textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip")));
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/** As `1:02.50`. @param {number} ms */
export function clock(ms, decimals = 2) {
  const scale = 10 ** decimals;
  const seconds = Math.round((Math.max(0, ms) / 1000) * scale) / scale;
  const rest = (seconds % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(seconds / 60)}:${rest}`;
}

/**
 * The position of the last item whose key is at most `value`, or -1.
 * @param {number} length @param {(at: number) => number} key @param {number} value
 */
export function lastUpTo(length, key, value) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(middle) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
