// The report: its controls, and the page of a run or of a store.
import { historyCards } from "./history.js";
import { byId, counted, download, element, embedded, manageTheme } from "./kit.js";
import { outcomeCard } from "./outcome.js";
import { runCards } from "./run.js";

// The choice of a range of commits is shown only for a history that is longer than its shortest option.
const SHORTEST_RANGE = 30;

/** @type {import("./history.js").HistoryData | import("./run.js").RunData} */
const data = embedded();
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const metric = /** @type {HTMLSelectElement} */ (byId("metric"));
const range = /** @type {HTMLSelectElement} */ (byId("range"));

/** @param {string} name */
function matchesFilter(name) {
  return name.toLowerCase().includes(filter.value.toLowerCase());
}

/**
 * Switches to a metric, and scrolls to a benchmark's chart.
 * @param {string} chosenMetric
 * @param {string} name
 */
function show(chosenMetric, name) {
  metric.value = chosenMetric;
  render();
  const cards = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-name]")]);
  const card = cards.find((candidate) => candidate.dataset.name === name);
  card?.scrollIntoView({ block: "center" });
}

function currentCards() {
  if (data.kind === "history") {
    return historyCards(data, {
      metric: metric.value,
      last: Number(range.value),
      matches: matchesFilter,
      show,
    });
  }
  const cards = runCards(data, matchesFilter);
  return data.outcome ? [outcomeCard(data.outcome), ...cards] : cards;
}

/** @param {string} words They start with a label, such as "warning:". */
function noteParagraph(words) {
  const isMinor = words.startsWith("note:") || words.startsWith("not counted:");
  return element("p", isMinor ? "dim" : "notice", words);
}

function render() {
  const notes = element("div", "", ...data.notes.map(noteParagraph));
  byId("content").replaceChildren(...currentCards(), notes);
}

/** @param {Record<string, any>} meta */
function versionOfRun({ base, head, commit, dirty }) {
  if (base) return `${base.label} → ${head.label}`;
  if (!commit) return "";
  return commit.slice(0, 7) + (dirty ? " with changes" : "");
}

/** @param {import("./run.js").RunData} run */
function fillRunHeader({ meta }) {
  const facts = [versionOfRun(meta), meta.subject, meta.cpu ?? meta.host, meta.date];
  byId("about").textContent = facts.filter(Boolean).join(" · ");
}

/** @param {import("./history.js").HistoryData} history */
function fillHistoryHeader({ series, commits }) {
  const benchmarks = new Set(series.map((one) => one.benchmark_name));
  byId("about").textContent =
    `${counted(benchmarks.size, "benchmark")} · ${counted(commits.length, "commit")}`;

  const metrics = new Set(series.map((one) => one.metric));
  const runtimeFirst = metrics.has("runtime") ? new Set(["runtime", ...metrics]) : metrics;
  for (const name of runtimeFirst) {
    metric.append(new Option(name, name));
  }
  metric.hidden = false;
  range.hidden = commits.length <= SHORTEST_RANGE;
}

if (data.kind === "run") {
  fillRunHeader(data);
} else {
  fillHistoryHeader(data);
}
filter.oninput = render;
metric.onchange = render;
range.onchange = render;
byId("save").onclick = () => download([JSON.stringify(data)], "report.json");
manageTheme(render);
