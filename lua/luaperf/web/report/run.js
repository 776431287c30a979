// The page of a run. Each benchmark has a card with its times, a chart for each numeric parameter, and its other
// metrics. A comparison's page starts with its outcome, its changes and their explanations.
import { card, element, stackingTable, swatch, table, tableRow } from "../common/kit.js";
import { ink } from "./chart.js";
import { changesCard, classOfChange, classOfVerdict, explanationCards, outcomeCard } from "./comparison.js";
import { benchmarkOf, caseOf, labelOf, rivalOf } from "./entries.js";
import { batchHistogram, parameterChart } from "./run_charts.js";
import { profileLink } from "./run_profiles.js";

/** @typedef {import("./entries.js").Entry} Entry */
/** @typedef {import("./entries.js").RunData} RunData */

/**
 * Returns the first cell of an entry's row: its colour, its parameters and its rival's name.
 * @param {Entry} entry
 * @param {string[]} rivalNames
 */
function entryLabel(entry, rivalNames) {
  const rival = rivalOf(entry);
  const parts = Object.entries(entry.params).map(([key, value]) => `${key}=${value}`);
  if (rival !== "default") parts.push(rival);
  const words = parts.join(" · ") || benchmarkOf(entry);
  // A failed entry has nothing drawn in its colour.
  const fill = entry.error ? "none" : ink(rivalNames.indexOf(rival));
  return element("td", "", swatch(fill), words);
}

/**
 * Returns the row of an entry's time, or of its error.
 * @param {Entry} entry
 * @param {Entry[]} rivals The entries of its case.
 * @param {string[]} rivalNames
 */
function timeRow(entry, rivals, rivalNames) {
  const label = entryLabel(entry, rivalNames);
  if (entry.lua_from === "target") label.append(" ", element("span", "pill", entry.lua ?? ""));
  if (entry.gc) label.append(" ", element("span", "pill", entry.gc + " gc"));
  if (entry.profile !== undefined) label.append(" ", profileLink("profile", entry.profile));
  if (entry.error) {
    const [firstLine] = entry.error.split("\n");
    return tableRow(label, element("b", "bad", "failed"), "", element("td", "spread words bad", firstLine));
  }
  const ratio = entry.ratio ? `${entry.ratio} ${entry.verdict}` : "";
  return tableRow(
    label,
    entry.summary.runtime ? entry.shown[0] : "-",
    element("span", classOfVerdict(entry.verdict), ratio),
    element("td", "spread", batchHistogram(entry, rivals, rivalNames.indexOf(rivalOf(entry)))),
  );
}

/**
 * @param {Entry[]} entries
 * @param {string[]} rivalNames
 */
function timeTable(entries, rivalNames) {
  const cases = Map.groupBy(entries, caseOf);
  const rows = entries.map((entry) => timeRow(entry, cases.get(caseOf(entry)) ?? [], rivalNames));
  const ratioTitle = entries.some((entry) => entry.ratio) ? "ratio" : "";
  const hasBatches = entries.some((entry) => entry.samples.length > 0);
  const histogramTitle = hasBatches ? "batches; above them, the mean and its interval" : "";
  return stackingTable(["", "time", ratioTitle, element("th", "words", histogramTitle)], rows);
}

/**
 * Returns the cell of one metric. In a comparison, head's cell also has the change and its verdict.
 * @param {Entry} entry
 * @param {string} metric
 * @param {string[]} metrics
 */
function metricCell({ shown, changes = {} }, metric, metrics) {
  const cell = element("td", "", shown[metrics.indexOf(metric)]);
  if (Object.hasOwn(changes, metric)) {
    const { change, interval, verdict } = changes[metric];
    const words = element("div", classOfChange(changes[metric]), `${change} ${verdict}`);
    words.title = "interval: " + interval;
    cell.append(words);
  }
  return cell;
}

/**
 * Returns the table of a group of metrics, or nothing if the entries have none of them.
 * @param {Entry[]} entries
 * @param {string[]} rivalNames
 * @param {string[]} group
 * @param {string[]} metrics
 */
function metricTable(entries, rivalNames, group, metrics) {
  const columns = group.filter((name) => entries.some((entry) => Object.hasOwn(entry.summary, name)));
  if (columns.length === 0) return [];
  const measured = entries.filter((entry) => !entry.error);
  const rows = measured.map((entry) => {
    const cells = columns.map((name) => metricCell(entry, name, metrics));
    return tableRow(entryLabel(entry, rivalNames), ...cells);
  });
  return [table(["", ...columns], rows)];
}

/**
 * @param {RunData} data
 * @param {string} benchmark
 * @param {Entry[]} entries
 */
function benchmarkCard({ metrics, metric_groups, complexity }, benchmark, entries) {
  const rivalNames = [...new Set(entries.map(rivalOf))];
  return card(
    "benchmark",
    [element("h2", "", benchmark)],
    timeTable(entries, rivalNames),
    ...Object.keys(entries[0].params).flatMap((key) => parameterChart(entries, key, complexity)),
    ...metric_groups.flatMap((group) => metricTable(entries, rivalNames, group, metrics)),
  );
}

/**
 * @param {RunData} data
 * @param {(name: string) => boolean} matches Says whether a case passes the filter.
 */
export function runCards(data, matches) {
  /** @type {HTMLElement[]} */
  const cards = [];
  if (data.outcome) cards.push(outcomeCard(data.outcome));
  const changes = data.changes?.filter(({ name }) => matches(name)) ?? [];
  if (changes.length > 0) cards.push(changesCard(changes));
  cards.push(...explanationCards(data, matches));

  const shown = data.benchmarks.filter((entry) => matches(labelOf(entry)));
  for (const [name, entries] of Map.groupBy(shown, benchmarkOf))
    cards.push(benchmarkCard(data, name, entries));
  if (shown.length === 0 && data.benchmarks.length > 0) {
    cards.push(element("p", "dim", "No measured case matches the filter."));
  }
  return [...cards, element("footer", "dim", data.legend)];
}
