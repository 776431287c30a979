// The report: its controls, and the page of a run or of a store. All that the reader chooses is in the URL.
import { choose, chooseByTyping, chosen, onChoice } from "../common/address.js";
import { byId, counted, download, element, embedded, keepingFocus, manageTheme } from "../common/kit.js";
import { runtimesOf } from "./entries.js";
import { historyCards } from "./history.js";
import { runCards } from "./run.js";
import { ProfilePane } from "./run_profiles.js";
import { versionCard, versionNamed } from "./versions.js";

// The choice of a range of commits is shown only for a history that is longer than its shortest option.
const SHORTEST_RANGE = 30;

/** The pixels below the card of the commit, and as many above it. */
const COMMIT_CLEARANCE = 16;

/** @type {import("./history.js").HistoryData | import("./entries.js").RunData} */
const data = embedded();
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const metric = /** @type {HTMLSelectElement} */ (byId("metric"));
const range = /** @type {HTMLSelectElement} */ (byId("range"));
const profilePane = new ProfilePane(data.kind === "run" ? data.profiles : []);

/** The `data-control` of the chart that last had the focus. */
let lastChart = "";

/**
 * A name that is copied from a page has its spaces collapsed, and may have more around it.
 * @param {string} name
 */
function comparable(name) {
  return name.trim().replace(/\s+/g, " ").toLowerCase();
}

/** @param {string} name */
function matchesFilter(name) {
  return comparable(name).includes(comparable(filter.value));
}

/** @param {{ label: string, case_label: string }} result */
function passesFilter({ label, case_label }) {
  return matchesFilter(label) || matchesFilter(case_label);
}

/** Selects no commit. The focus goes from the commit's card back to a chart. */
function closeCommit() {
  choose({ commit: "" });
  const charts = [...document.querySelectorAll("canvas")];
  (charts.find((canvas) => canvas.dataset.control === lastChart) ?? charts[0] ?? filter).focus();
}

/**
 * Sets a list to the option that the URL names, or else to its first.
 * @param {HTMLSelectElement} select Its id is the name of the URL's field.
 */
function showChosenOption(select) {
  select.value = chosen(select.id);
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

/**
 * The class of a note, for each style that it has in a terminal.
 * @type {Record<string, string>}
 */
const NOTE_CLASSES = { red: "notice bad", yellow: "notice", bold: "", dim: "dim" };

function notesBlock() {
  const paragraphs = data.notes.map((words, i) => {
    // All the notes of a history are warnings.
    const style = data.kind === "run" ? data.note_styles[i] : "yellow";
    return element("p", NOTE_CLASSES[style], words);
  });
  return element("div", "notes", ...paragraphs);
}

/** @param {import("./history.js").HistoryData} history */
function historyContents(history) {
  showChosenOption(metric);
  showChosenOption(range);
  const first = range.value ? Math.max(history.commits.length - Number(range.value), 0) : 0;
  const key = chosen("commit");
  const selected = versionNamed(history, key);
  const cards = historyCards(history, { metric: metric.value, first, matches: passesFilter, selected });
  if (selected) return [...cards, notesBlock(), versionCard(history, selected, closeCommit)];
  if (key) cards.unshift(element("p", "notice", `This history has no commit ${key}.`));
  return [...cards, notesBlock()];
}

function render() {
  const content = byId("content");
  const showsProfile = profilePane.show(content);
  filter.hidden = showsProfile;
  if (showsProfile) return;
  filter.value = chosen("filter");
  const contents =
    data.kind === "run" ? [...runCards(data, matchesFilter), notesBlock()] : historyContents(data);
  keepingFocus(() => content.replaceChildren(...contents));
  // What is scrolled into view, or gets the focus, stays above the card of the commit.
  const cardHeight = document.getElementById("commit")?.offsetHeight;
  document.documentElement.style.scrollPaddingBottom = cardHeight ? cardHeight + COMMIT_CLEARANCE + "px" : "";
}

/** @param {Record<string, any>} meta */
function versionOfRun({ commit, dirty }) {
  if (!commit) return "";
  return commit.slice(0, 7) + (dirty ? " with changes" : "");
}

/** @param {import("./entries.js").RunData} run */
function fillRunHeader({ title, meta, benchmarks }) {
  const facts = [
    title ?? versionOfRun(meta),
    meta.subject,
    runtimesOf(benchmarks),
    meta.cpu ?? meta.host,
    meta.date,
  ];
  byId("about").textContent = facts.filter(Boolean).join(" · ");
}

/** @param {import("./history.js").HistoryData} history */
function fillHistoryHeader({ series, commits }) {
  const benchmarks = new Set(series.map((one) => one.benchmark_name));
  const facts = [
    counted(benchmarks.size, "benchmark"),
    counted(commits.length, "commit"),
    runtimesOf(series),
  ];
  byId("about").textContent = facts.filter(Boolean).join(" · ");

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
chooseByTyping(filter, "filter");
metric.onchange = () => choose({ metric: metric.value });
range.onchange = () => choose({ range: range.value });
byId("save").onclick = () => download([JSON.stringify(data)], "report.json");
addEventListener("focusin", ({ target }) => {
  if (target instanceof HTMLCanvasElement) lastChart = target.dataset.control ?? "";
});
onChoice(render);
manageTheme(render);
