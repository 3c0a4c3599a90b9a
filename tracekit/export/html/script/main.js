// Shows the view and the step that the URL's fragment names: `#step=22` or `#call=3&step=22`.

import { openCall } from "./call.js";
import { one } from "./dom.js";
import { handleKey } from "./keys.js";
import { drawPatterns } from "./shapes.js";

const views = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".view")]);
const help = /** @type {HTMLDialogElement} */ (one(document, "#keys"));
/** @type {Map<HTMLElement, ReturnType<typeof openCall>>} */
const calls = new Map();
let current = views[0];
/** The last call to be shown. Keys cannot wait for one.
 * @type {import("./call.js").Call | null | undefined} */
let ready;
let keyIsHeld = false; // browsers limit how often the URL may change

/** Resolves once the step is shown. */
async function route() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const view = views.find((other) => other.dataset.call === wanted.get("call")) ?? views[0];
  if (view !== current) {
    calls.get(current)?.then((call) => call?.player.pause());
    for (const other of views) other.hidden = other !== view;
    current = view;
    scrollTo(0, 0);
  }
  if (!view.matches(".call")) return;
  if (!calls.has(view))
    calls.set(
      view,
      openCall(view, () => keyIsHeld || remember(view)),
    );
  const call = await calls.get(view);
  const seq = Number(wanted.get("step")) || call?.timeline.data.leading?.seq || 0;
  call?.goTo(call.steps.indexOf(seq));
  if (view === current) ready = call;
  performance.mark("steps");
}

/** @param {HTMLElement} view */
function remember(view) {
  const { call, step } = view.dataset;
  if (view !== current || !step) return;
  history.replaceState(null, "", `#${call ? `call=${call}&` : ""}step=${step}`);
}

function otherTheme() {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
}

/** A click anywhere on a row follows its link. A link to a step also brings that step into view. */
addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const link = target.closest("a");
  if (!link) {
    if (getSelection()?.isCollapsed) target.closest("tr, .linked")?.querySelector("a")?.click();
  } else if (current.matches(".call") && link.hash.includes("step=")) {
    if (link.hash === location.hash) route();
    if (!link.closest(".transcript")) one(current, ".step").scrollIntoView({ block: "nearest" });
  }
});

addEventListener("keydown", (event) => {
  const field = event.target instanceof HTMLElement && event.target.closest("input, select");
  if (event.ctrlKey || event.metaKey || event.altKey || help.open) return;
  keyIsHeld = event.repeat;
  if (field && event.key !== "Escape") return;
  if (field instanceof HTMLElement) field.blur();
  if (event.key === "d") otherTheme();
  else if (event.key === "?") help.showModal();
  else if (ready?.root === current && handleKey(ready, event)) event.preventDefault();
});

addEventListener("keyup", () => {
  if (keyIsHeld) remember(current);
  keyIsHeld = false;
});

for (const choice of document.querySelectorAll("select.split")) {
  choice.addEventListener("change", () => {
    const plots = choice.closest(".card")?.querySelectorAll(".ranges") ?? [];
    const chosen = /** @type {HTMLSelectElement} */ (choice).selectedIndex;
    for (const [at, plot] of [...plots].entries()) plot.toggleAttribute("hidden", at !== chosen);
  });
}

one(document, "#theme").addEventListener("click", otherTheme);
one(document, "#show-keys").addEventListener("click", () => help.showModal());
one(document, "#hide-keys").addEventListener("click", () => help.close());
addEventListener("hashchange", route);
document.body.append(drawPatterns());
route();
