// What the reader has chosen, which outlasts a reload, and how the page prints.

import { all } from "./dom.js";

/**
 * Reads a choice or, given a value, keeps it. A browser may refuse storage to a file.
 * @param {"localStorage" | "sessionStorage"} where @param {string} name @param {string} [value]
 */
function kept(where, name, value) {
  try {
    if (value) window[where].setItem(`tracekit ${name}`, value);
    return window[where].getItem(`tracekit ${name}`);
  } catch {
    return null;
  }
}

export function restoreTheme() {
  const theme = kept("localStorage", "theme");
  if (theme) document.documentElement.dataset.theme = theme;
}

export function otherTheme() {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  kept("localStorage", "theme", dataset.theme);
}

/** The menu of the latency chart. Only its position is kept, since its words are from traces. */
export function chooseGroupings() {
  const menu = /** @type {HTMLSelectElement | null} */ (document.querySelector("select.split"));
  if (!menu) return;
  const charts = all(document, ".ranges");
  const show = () => {
    for (const [at, chart] of charts.entries()) chart.hidden = at !== menu.selectedIndex;
    kept("sessionStorage", "grouping", String(menu.selectedIndex));
  };
  const chosen = Number(kept("sessionStorage", "grouping"));
  menu.selectedIndex = chosen in charts ? chosen : 0;
  menu.addEventListener("change", show);
  show();
}

/** Paper has no way to open what is folded. */
export function printInFull() {
  addEventListener("beforeprint", () => {
    const folded = all(document, "details:not([open])");
    for (const part of folded) part.toggleAttribute("open", true);
    const fold = () => folded.map((part) => part.toggleAttribute("open", false));
    addEventListener("afterprint", fold, { once: true });
  });
}
