// The report: its controls, and the page of a run or of a store.
import { historyCards } from "./history.js";
import { byId, download, element, embedded, grouped, manageTheme } from "./kit.js";
import { outcomeCard } from "./outcome.js";
import { runCards } from "./run.js";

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
 * @param {string} chosen A metric.
 * @param {string} name
 */
function show(chosen, name) {
  metric.value = chosen;
  render();
  const cards = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-name]")]);
  cards.find((card) => card.dataset.name === name)?.scrollIntoView({ block: "center" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function render() {
  const choice = { metric: metric.value, last: Number(range.value), matches: matchesFilter, show };
  const cards = data.kind === "run" ? runCards(data, matchesFilter) : historyCards(data, choice);
  const outcome = data.kind === "run" && data.outcome ? [outcomeCard(data.outcome)] : [];
  const notes = data.notes.map((words) => element("p", words.startsWith("not") ? "dim" : "notice", words));
  byId("content").replaceChildren(...outcome, ...cards, element("div", "", ...notes));
}

if (data.kind === "run") {
  const { commit, dirty, subject, cpu, host, date, base, head } = data.meta;
  const version = base
    ? `${base.label} → ${head.label}`
    : commit && commit.slice(0, 7) + (dirty ? " with changes" : "");
  byId("about").textContent = [version, subject, cpu ?? host, date].filter(Boolean).join(" · ");
} else {
  const names = new Set(data.series.map((series) => series.benchmark_name));
  const metrics = [...new Set(data.series.map((series) => series.metric))];
  byId("about").textContent =
    `${counted(names.size, "benchmark")} · ${counted(data.commits.length, "commit")}`;
  metric.append(
    ...metrics.sort((a, b) => +(b === "runtime") - +(a === "runtime")).map((name) => new Option(name, name)),
  );
  metric.hidden = false;
  range.hidden = data.commits.length <= 30;
}
filter.oninput = metric.onchange = range.onchange = render;
byId("save").onclick = () => download([JSON.stringify(data)], "report.json");
manageTheme(render);
