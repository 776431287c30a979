// The outcome of a comparison's gate, at the top of its page.
import { element } from "./kit.js";

/**
 * @typedef {object} Outcome
 * @property {string} headline
 * @property {"red" | "yellow" | "green"} style
 * @property {{ label: string, words: string }[]} details They name every case that was not cleared.
 */

const OUTCOME_CLASSES = { red: "bad", yellow: "", green: "good" };

/** @param {Outcome} outcome */
export function outcomeCard({ headline, style, details }) {
  const heading = element("div", "bar", element("h2", OUTCOME_CLASSES[style], headline));
  const lines = details.map(({ label, words }) => element("p", "", element("b", "", label), " " + words));
  return element("section", "card outcome", heading, ...lines);
}
