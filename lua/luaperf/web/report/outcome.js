// The top of a comparison's page: the outcome of its gate, and what changed.
import { counted, element } from "../common/kit.js";
import { stackingTable, tableRow } from "../common/tables.js";

/**
 * @typedef {import("./entries.js").ChangeRow} ListedChange
 *
 * @typedef {object} Outcome
 * @property {string} headline
 * @property {"red" | "yellow" | "green"} style
 * @property {{ label: string, words: string }[]} details They name every case that was not cleared.
 */

/**
 * The class for each colour that a terminal shows.
 * @type {Record<string, string>}
 */
const STYLE_CLASSES = { red: "bad", yellow: "warn", green: "good", dim: "dim" };

/** @type {Record<string, string>} */
const VERDICT_CLASSES = { slower: "bad", faster: "good" };

/** @param {string | undefined} verdict */
export function classOfVerdict(verdict) {
  return VERDICT_CLASSES[verdict ?? ""] ?? "dim";
}

/** @param {ListedChange} change */
export function classOfChange({ style }) {
  return STYLE_CLASSES[style ?? "dim"];
}

/** @param {Outcome} outcome */
export function outcomeCard({ headline, style, details }) {
  const heading = element("div", "bar", element("h2", STYLE_CLASSES[style], headline));
  const lines = details.map(({ label, words }) => element("p", "", element("b", "", label), " " + words));
  return element("section", "card outcome", heading, ...lines);
}

/** @param {ListedChange} row */
function changeRow(row) {
  const { name, metric, base, head, change, interval, verdict } = row;
  return tableRow(
    name,
    metric,
    base === "" ? "" : `${base} → ${head}`,
    element("b", classOfChange(row), change),
    element("span", "dim", interval),
    element("span", classOfChange(row), verdict),
  );
}

/**
 * Returns the card that lists what surely changed, failed, was added or was removed. It counts the other times.
 * @param {ListedChange[]} changes
 */
export function changesCard(changes) {
  const listed = changes.filter(({ verdict }) => verdict !== "same" && verdict !== "unsure");
  const facts = listed.length > 0 ? [] : ["none found"];
  for (const [verdict, words] of [
    ["same", "the time is the same in"],
    ["unsure", "the time is unsure in"],
  ]) {
    const count = changes.filter((row) => row.metric === "runtime" && row.verdict === verdict).length;
    if (count > 0) facts.push(`${words} ${counted(count, "case")}`);
  }
  const heading = element(
    "div",
    "bar",
    element("h2", "", "Changes"),
    element("span", "dim", facts.join(" · ")),
  );
  const card = element("section", "card", heading);
  card.id = "changes";
  if (listed.length > 0) {
    const titles = ["case", "metric", "base → head", "change", "interval", "verdict"];
    card.append(stackingTable(titles, listed.map(changeRow)));
  }
  return card;
}
