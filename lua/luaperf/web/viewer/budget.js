// Decides the budget of the frames that are shown, and runs its field. A budget of 0 means that there is none.
// What the user types is kept in the page's URL by the frames' name, such as "#budget.request=20", in ms.
import { choose, chosen } from "../common/address.js";
import { byId } from "../common/kit.js";

/** @typedef {import("./frames.js").FramesAbout} FramesAbout */

/** The flag --budget has the same limit, of a million seconds. */
const MAX_BUDGET_MS = 1e9;

/** @param {FramesAbout} frames */
function budgetKey(frames) {
  return "budget." + frames.frame;
}

/**
 * Returns the ns of a budget in ms, or nothing if the text is no budget.
 * @param {string} text
 */
function parseBudget(text) {
  const ms = Number(text);
  const isBudget = text.trim() !== "" && ms >= 0 && ms <= MAX_BUDGET_MS;
  return isBudget ? Math.round(ms * 1e6) : undefined;
}

/**
 * Returns the budget in ns that the user or the trace gave, if any.
 * @param {import("./connection.js").About} about
 * @param {FramesAbout} frames
 */
export function givenBudgetNs(about, frames) {
  return parseBudget(chosen(budgetKey(frames))) ?? frames.budget_ns ?? about.flag_budget_ns;
}

/**
 * Shows the budget in its field, and returns it in ns.
 * @param {import("./connection.js").About} about
 * @param {FramesAbout} frames
 */
export function showBudget(about, frames) {
  const budgetNs = givenBudgetNs(about, frames) ?? (frames.lockstep ? about.default_budget_ns : 0);
  const input = /** @type {HTMLInputElement} */ (byId("budget"));
  const typedBudget = () => (parseBudget(input.value) === undefined ? "0" : input.value);
  const key = budgetKey(frames);
  input.oninput = () => choose({ [key]: typedBudget() }, "typing " + key);
  // What is being typed stays as it is, even if it is not yet a number.
  const isBeingTyped = document.activeElement === input && parseBudget(typedBudget()) === budgetNs;
  if (!isBeingTyped) input.value = budgetNs > 0 ? String(Number((budgetNs / 1e6).toPrecision(12))) : "";
  return budgetNs;
}
