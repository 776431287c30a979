// Gives the keyboard's focus to the flame chart when it has no other place. The viewer's keys work there,
// and do not work in a field or a menu.
import { byId, keepingFocus } from "../common/kit.js";

export const chartBox = byId("flame-box");

export function focusChart() {
  chartBox.focus({ preventScroll: true });
}

/**
 * Runs a function that hides or replaces controls. If one had the focus, its successor or the chart gets it.
 * @param {() => void} change
 */
export function keepingAnyFocus(change) {
  const hadFocus = document.activeElement !== document.body;
  keepingFocus(change);
  const focused = document.activeElement;
  const hasFocus = focused !== document.body && focused?.checkVisibility();
  if (hadFocus && !hasFocus) focusChart();
}

// A choice with the pointer is final. With the arrow keys a menu changes at each step, so it keeps the focus.
for (const menu of document.querySelectorAll("select")) {
  let isUsedByPointer = false;
  menu.addEventListener("pointerdown", () => (isUsedByPointer = true));
  menu.addEventListener("keydown", () => (isUsedByPointer = false));
  menu.addEventListener("change", () => {
    if (isUsedByPointer) focusChart();
  });
}
