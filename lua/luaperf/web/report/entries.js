// The data of a run's page, and the names of its entries. web/report/run_data.lua makes the data.

/**
 * @typedef {object} Identity What a result is of.
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} [lua] The runtime.
 * @property {"setting" | "target"} [lua_from] What chose the runtime. Only those of targets are rivals.
 * @property {string} label Its name in a terminal, such as "decode/cjson [LuaJIT 2.1]".
 *
 * @typedef {Identity & EntryFields} Entry
 *
 * @typedef {object} EntryFields
 * @property {string} case_label The name that it shares with its rivals, such as "decode [LuaJIT 2.1]".
 * @property {string} [side]
 * @property {Record<string, string | number | boolean>} params
 * @property {Record<string, { value: number, low?: number, high?: number, unit: string }>} summary
 * @property {number[]} samples Times per call, sorted.
 * @property {string[]} shown Each metric, as the terminal's table shows it.
 * @property {Record<string, ChangeRow>} [changes] Of head's entry: the change of each metric from base.
 * @property {string} [ratio]
 * @property {string} [verdict]
 * @property {string} [style] The verdict's colour in a terminal.
 * @property {string} [error]
 * @property {string} [gc] The collector's mode, if the entries differ in it.
 * @property {{ benchmark_name: string, param: string }} [complexity] The complexity that it is a point of.
 * @property {number} [profile] The place of its profile.
 *
 * @typedef {object} ChangeRow One metric of one case of a comparison, as text.
 * @property {string} name
 * @property {string} metric
 * @property {string} base
 * @property {string} head
 * @property {string} change
 * @property {string} interval
 * @property {string} verdict
 * @property {string} [style] Its colour in a terminal.
 * @property {string[]} counts Its change in each of `count_columns`.
 *
 * @typedef {object} RunData
 * @property {"run"} kind
 * @property {Record<string, any>} meta
 * @property {Entry[]} benchmarks
 * @property {string[]} metrics
 * @property {string[][]} metric_groups The metrics besides the time, with a list for each table.
 * @property {string} legend
 * @property {string[]} notes
 * @property {string[]} note_styles The style of each in a terminal.
 * @property {import("./comparison.js").Outcome} [outcome]
 * @property {string} [title] Only a comparison has it, and the next three.
 * @property {ChangeRow[]} [changes] The rows of the terminal's table.
 * @property {string[]} [count_columns] The counts that this table has beside the time.
 * @property {string[]} [unchanged] The sentences on the cases that have no rows.
 * @property {import("./comparison.js").Explanation[]} [explanations]
 * @property {import("./run_charts.js").Complexity[]} complexity
 * @property {(import("../profile/costs.js").ProfileViewData & { name: string })[]} profiles
 */

/**
 * The class for each colour that a terminal shows.
 * @type {Record<string, string>}
 */
const STYLE_CLASSES = { red: "bad", yellow: "warn", green: "good", dim: "dim" };

/**
 * Returns the class, which is also a name that `colour` takes, for something that has a colour in a terminal.
 * @param {{ style?: string }} styled
 */
export function classOf({ style }) {
  return STYLE_CLASSES[style ?? "dim"];
}

/**
 * Returns the runtimes of some results, or "" if none was chosen.
 * @param {Identity[]} items
 */
export function runtimesOf(items) {
  if (!items.some((item) => item.lua_from)) return "";
  return [...new Set(items.flatMap((item) => item.lua ?? []))].join(", ");
}

/**
 * Returns what tells an entry from the others with its name: its runtime, its target and its side, or "default".
 * @param {Entry} entry
 */
export function rivalOf({ lua, lua_from, target, side }) {
  const name = [target === "default" ? "" : target, side].filter(Boolean).join(" ");
  return [lua_from === "setting" ? lua : "", name].filter(Boolean).join(" · ") || "default";
}

/**
 * Returns the name of an entry's benchmark, which is its case's name without the parameters.
 * @param {Entry} entry
 */
export function benchmarkOf({ benchmark_name, params }) {
  let name = benchmark_name;
  for (const [key, value] of Object.entries(params)) {
    name = name.replace(`/${key}=${value}`, "");
  }
  return name;
}
