// The data of a run's page, and the names of its entries. web/report/run_data.lua makes the data.

/**
 * @typedef {object} Entry
 * @property {string} benchmark_name
 * @property {string} target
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
 * Returns what tells an entry from the others of its case: its target, its side, or both.
 * @param {{ target: string, side?: string }} entry
 */
export function rivalOf({ target, side }) {
  if (!side) return target;
  return target === "default" ? side : `${target} ${side}`;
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
 * Returns a case's name with its target, such as "decode/cjson".
 * @param {{ benchmark_name: string, target: string }} entry
 */
export function labelOf({ benchmark_name, target }) {
  return target === "default" ? benchmark_name : `${benchmark_name}/${target}`;
}
