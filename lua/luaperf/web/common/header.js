// Keeps what the reader goes to from being hidden by the header, which stays at the top of the window.
// Every page has this script.

const pageHeader = /** @type {HTMLElement} */ (document.querySelector("header"));

/** What gets the focus stays this many CSS pixels below the header. */
const HEADER_CLEARANCE = 8;

/** Scrolls up if the header covers the top of the element that has the focus. */
function uncoverFocus() {
  const focused = document.activeElement;
  if (!focused?.closest("main")) return;
  const covered = pageHeader.getBoundingClientRect().bottom - focused.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, -covered - HEADER_CLEARANCE);
}

// A browser takes what is under the header to be in view, and so does not scroll to it.
addEventListener(
  "keydown",
  () => {
    const focusedBefore = document.activeElement;
    requestAnimationFrame(() => {
      if (document.activeElement !== focusedBefore) uncoverFocus();
    });
  },
  { capture: true },
);

// The header wraps, so its height is not known to the styles.
new ResizeObserver(() => {
  const height = pageHeader.offsetHeight + HEADER_CLEARANCE;
  document.documentElement.style.setProperty("--below-header", height + "px");
}).observe(pageHeader);
