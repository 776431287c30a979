// The chart of a benchmark's time against a numeric parameter, with the fit of its growth if it has one.
import { chart, legend } from "./chart.js";
import { rivalOf } from "./entries.js";
import { element, grouped } from "../common/kit.js";

/**
 * @typedef {import("./entries.js").Entry} SizedEntry
 *
 * @typedef {object} Complexity How the time of one target grows with a parameter.
 * @property {string} benchmark_name
 * @property {string} target
 * @property {string} [side]
 * @property {string} param
 * @property {string} words The fit and the exponent, or why they are unsure.
 * @property {string} [verdict] "slower" if head's growth is worse than base's.
 * @property {{ size: number, fitted?: number }[]} points
 */

// A parameter whose largest value is this many times its smallest gets logarithmic axes.
const LOGARITHMIC_SPAN = 20;

/**
 * Returns the points of one line.
 * @param {SizedEntry[]} entries
 * @param {string} key
 * @param {string} lineName
 */
function parameterDots(entries, key, lineName) {
  const prefix = lineName === "default" ? "" : lineName + ": ";
  const dots = entries.map((entry) => {
    const { value, low, high } = entry.summary.runtime;
    const describe = () => [entry.benchmark_name, prefix + entry.shown[0]];
    return { x: Number(entry.params[key]), y: value, low, high, describe };
  });
  return dots.sort((a, b) => a.x - b.x);
}

/**
 * Returns the complexity over a parameter that an entry is a point of, if there is one.
 * @param {SizedEntry} entry
 * @param {string} key
 * @param {Complexity[]} complexities
 */
function complexityOf({ complexity: family, target, side }, key, complexities) {
  if (family?.param !== key) return undefined;
  return complexities.find(
    (one) => one.benchmark_name === family.benchmark_name && one.target === target && one.side === side,
  );
}

/**
 * Returns the fitted curve, which is empty if the fit is unsure.
 * @param {Complexity} complexity
 */
function fittedCurve({ points }) {
  return points.flatMap(({ size, fitted }) => (fitted === undefined ? [] : [{ x: size, y: fitted }]));
}

/**
 * @param {Complexity} complexity
 * @param {string} lineName
 */
function complexityParagraph({ words, verdict }, lineName) {
  const prefix = lineName === "default" ? "" : lineName + ": ";
  if (verdict === "slower") return element("p", "growth bad", `${prefix}${words}; the growth got worse`);
  return element("p", "growth", prefix + words);
}

/**
 * Returns the heading and the chart of time against a parameter, or nothing if that has fewer than two numbers.
 * @param {SizedEntry[]} entries
 * @param {string} key
 * @param {Complexity[]} complexities
 */
export function parameterChart(entries, key, complexities) {
  const timed = entries.filter((entry) => typeof entry.params[key] === "number" && entry.summary.runtime);
  const distinct = new Set(timed.map((entry) => Number(entry.params[key])));
  const values = [...distinct].sort((a, b) => a - b);
  if (values.length < 2) return [];

  // There is a line for each rival, and for each combination of the other parameters.
  const otherKeys = Object.keys(timed[0].params).filter((other) => other !== key);
  const groups = Map.groupBy(timed, (entry) => {
    const otherParams = otherKeys.map((other) => `${other}=${entry.params[other]}`);
    return [rivalOf(entry), ...otherParams].join(", ");
  });
  /** @type {HTMLElement[]} */
  const paragraphs = [];
  const lines = [...groups].map(([name, group], tone) => {
    const complexity = complexityOf(group[0], key, complexities);
    if (complexity) paragraphs.push(complexityParagraph(complexity, name));
    return { tone, dots: parameterDots(group, key, name), curve: complexity && fittedCurve(complexity) };
  });

  const smallest = values[0];
  const largest = values[values.length - 1];
  const allPositive = smallest > 0 && timed.every((entry) => entry.summary.runtime.value > 0);
  const logarithmic = allPositive && largest / smallest >= LOGARITHMIC_SPAN;
  const title = `Time against ${key}${logarithmic ? ", on logarithmic axes" : ""}`;

  /**
   * @param {number} count The most labels that fit.
   * @returns {[number, string][]}
   */
  function axis(count) {
    const step = Math.ceil(values.length / count);
    return values.filter((_, i) => i % step === 0).map((value) => [value, grouped(value)]);
  }
  return [
    element("div", "bar", element("h3", "dim grow", title), ...legend([...groups.keys()])),
    chart(title, () => ({ lines, unit: "ns", logarithmic, range: [smallest, largest], axis })),
    ...paragraphs,
  ];
}
