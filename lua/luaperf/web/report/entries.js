// The data of a run's page, and the names of its entries. web/report/run_data.lua makes the data.

/**
 * @typedef {object} Identity What a result is of.
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} [lua] The runtime.
 * @property {"setting" | "target"} [lua_from] What chose the runtime. Only those of targets are rivals.
 *
 * @typedef {Identity & EntryFields} Entry
 *
 * @typedef {object} EntryFields
 * @property {string} [side]
 * @property {Record<string, string | number | boolean>} params
 * @property {Record<string, { value: number, low?: number, high?: number, unit: string }>} summary
 * @property {number[]} samples Times per call, sorted.
 * @property {string[]} shown Each metric, as the terminal's table shows it.
 * @property {Record<string, ChangeRow>} [changes] Of head's entry: the change of each metric from base.
 * @property {string} [ratio]
 * @property {string} [verdict]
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
 *
 * @typedef {object} RunData
 * @property {"run"} kind
 * @property {Record<string, any>} meta
 * @property {Entry[]} benchmarks
 * @property {string[]} metrics
 * @property {string[][]} metric_groups The metrics besides the time, with a list for each table.
 * @property {string} legend
 * @property {string[]} notes
 * @property {import("./comparison.js").Outcome} [outcome]
 * @property {ChangeRow[]} [changes] Only a comparison has them.
 * @property {import("./comparison.js").Explanation[]} [explanations]
 * @property {import("./run_charts.js").Complexity[]} complexity
 * @property {(import("../profile/costs.js").ProfileViewData & { name: string })[]} profiles
 */

/**
 * Returns what a label has after the name, such as " [LuaJIT 2.1]".
 * @param {Identity} item
 */
function runtimeSuffix({ lua, lua_from }) {
  return lua_from === "setting" && lua ? ` [${lua}]` : "";
}

/**
 * Returns the name that a result shares with its rivals, such as "decode [LuaJIT 2.1]".
 * @param {Identity} item
 */
export function caseOf(item) {
  return item.benchmark_name + runtimeSuffix(item);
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

/**
 * Returns a case's name with its target and its runtime, such as "decode/cjson [LuaJIT 2.1]".
 * @param {Identity} item
 */
export function labelOf(item) {
  const target = item.target === "default" ? "" : "/" + item.target;
  return item.benchmark_name + target + runtimeSuffix(item);
}
