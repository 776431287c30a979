// The page of a run. Each benchmark has a card with its times, a chart for each numeric parameter, and its other
// metrics. A comparison's page starts with its outcome, its changes and their explanations.
import { card, element, stackingTable, swatch, table, tableRow } from "../common/kit.js";
import { ink } from "./chart.js";
import { changesCard, explanationCards, outcomeCard } from "./comparison.js";
import { benchmarkOf, classOf, rivalOf } from "./entries.js";
import { batchHistogram, coloursOf, parameterCharts } from "./run_charts.js";
import { profileLink } from "./run_profiles.js";

/** @typedef {import("./entries.js").Entry} Entry */
/** @typedef {import("./entries.js").RunData} RunData */
/** @typedef {import("./run_charts.js").Colours} Colours */

/**
 * Returns the first cell of an entry's row: its colour, its parameters and its rival's name.
 * @param {Entry} entry
 * @param {Colours} colours
 */
function entryLabel(entry, colours) {
  const rival = rivalOf(entry);
  const parts = Object.entries(entry.params).map(([key, value]) => `${key}=${value}`);
  if (rival !== "default") parts.push(rival);
  const words = parts.join(" · ") || benchmarkOf(entry);
  // A failed entry has nothing drawn in its colour.
  const fill = entry.error ? "none" : ink(colours.toneOf(entry));
  return element("td", "", swatch(fill), words);
}

/**
 * Returns the row of an entry's time, or of its error.
 * @param {Entry} entry
 * @param {Entry[]} rivals The entries of its case.
 * @param {Colours} colours
 */
function timeRow(entry, rivals, colours) {
  const label = entryLabel(entry, colours);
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
    element("span", classOf(entry), ratio),
    element("td", "spread", batchHistogram(entry, rivals, colours.toneOf(entry))),
  );
}

/**
 * @param {Entry[]} entries
 * @param {Colours} colours
 */
function timeTable(entries, colours) {
  const cases = Map.groupBy(entries, (entry) => entry.case_label);
  const rows = entries.map((entry) => timeRow(entry, cases.get(entry.case_label) ?? [], colours));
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
    const words = element("div", classOf(changes[metric]), `${change} ${verdict}`);
    words.title = "interval: " + interval;
    cell.append(words);
  }
  return cell;
}

/**
 * Returns the table of a group of metrics, or nothing if the entries have none of them.
 * @param {Entry[]} entries
 * @param {Colours} colours
 * @param {string[]} group
 * @param {string[]} metrics
 */
function metricTable(entries, colours, group, metrics) {
  const columns = group.filter((name) => entries.some((entry) => Object.hasOwn(entry.summary, name)));
  if (columns.length === 0) return [];
  const measured = entries.filter((entry) => !entry.error);
  const rows = measured.map((entry) => {
    const cells = columns.map((name) => metricCell(entry, name, metrics));
    return tableRow(entryLabel(entry, colours), ...cells);
  });
  return [table(["", ...columns], rows)];
}

/**
 * @param {RunData} data
 * @param {string} benchmark
 * @param {Entry[]} entries Those that pass the filter.
 * @param {Colours} colours
 */
function benchmarkCard({ metrics, metric_groups, complexity }, benchmark, entries, colours) {
  return card(
    "benchmark",
    [element("h2", "", benchmark)],
    timeTable(entries, colours),
    ...Object.keys(entries[0].params).flatMap((key) => parameterCharts(entries, key, complexity, colours)),
    ...metric_groups.flatMap((group) => metricTable(entries, colours, group, metrics)),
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
  if (data.changes?.length || data.unchanged?.length) cards.push(changesCard(data, matches));
  cards.push(...explanationCards(data, matches));

  const benchmarks = Map.groupBy(data.benchmarks, benchmarkOf);
  const shown = data.benchmarks.filter((entry) => matches(entry.label) || matches(entry.case_label));
  for (const [name, entries] of Map.groupBy(shown, benchmarkOf)) {
    cards.push(benchmarkCard(data, name, entries, coloursOf(benchmarks.get(name) ?? [])));
  }
  if (shown.length === 0 && data.benchmarks.length > 0) {
    cards.push(element("p", "dim", "No measured case matches the filter."));
  }
  return [...cards, element("footer", "dim", data.legend)];
}
