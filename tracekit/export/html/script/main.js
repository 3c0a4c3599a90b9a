// Starts the page, and handles what is the same in every view.

import { one } from "./dom.js";
import { handleKey, isTyped } from "./keys.js";
import { chooseGroupings, otherTheme, printInFull, restoreTheme } from "./preferences.js";
import { Router } from "./router.js";
import { drawPatterns } from "./shapes.js";

const help = /** @type {HTMLDialogElement} */ (one(document, "#keys"));
const router = new Router();

/** A click anywhere on a row follows its link. */
addEventListener("click", (event) => {
  const { target } = event;
  if (!(target instanceof Element) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const control = target.closest("button, summary");
  // Or else Space would press it again, and not play.
  if (control instanceof HTMLElement && event.detail) control.blur();
  const inRow = !control && getSelection()?.isCollapsed;
  const link = target.closest("a") ?? (inRow && target.closest("tr, .linked")?.querySelector("a"));
  if (!link) return;
  event.preventDefault();
  router.follow(link);
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || help.open || isTyped(event)) return;
  router.keyIsHeld = event.repeat;
  const { call } = router;
  if (event.key === "d") otherTheme();
  else if (event.key === "?") help.showModal();
  else if (event.key === "Escape") call?.dismiss() || router.leave();
  else if (!(call && handleKey(call, event))) return;
  event.preventDefault();
});

addEventListener("keyup", () => {
  if (!router.keyIsHeld) return;
  router.keyIsHeld = false;
  router.moved();
});

one(document, "#theme").addEventListener("click", otherTheme);
one(document, "#show-keys").addEventListener("click", () => help.showModal());
one(document, "#hide-keys").addEventListener("click", () => help.close());
addEventListener("popstate", () => router.route());
restoreTheme();
chooseGroupings();
printInFull();
document.body.append(drawPatterns());
router.route();
