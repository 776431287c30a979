// A profile's files for other viewers, each read by the program that it is meant for.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lua, requireTool, root, scratch } from "../web/support.mjs";

const FLAMEGRAPH = process.env.FLAMEGRAPH ?? "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";
const MS = 1e6;

const PARSER_TOTALS = {
  "M.decode": 1000 * MS,
  parse_string: 700 * MS,
  "string.gsub": 250 * MS,
  skip_space: 150 * MS,
  count_lines: 120 * MS,
  "(collector)": 50 * MS,
};

// The awkward names cost 1 ms to 8 ms, their caller has the sum, and 7 ms were lost.
const AWKWARD_TOTALS = [1, 2, 3, 4, 5, 6, 7, 7, 8, 36].map((ms) => ms * MS);

lua(join(root, "spec/readers/write.lua"));

function output(program, ...args) {
  // Go builds pprof on first use. Without cgo, that needs no C compiler.
  const env = { ...process.env, CGO_ENABLED: "0" };
  return execFileSync(program, args, { cwd: scratch, env, encoding: "utf8", stdio: "pipe" });
}

const pprof = (...args) => output("go", "tool", "pprof", ...args);

// Returns the total of each function, from pprof's table.
function pprofTotals(name, ...flags) {
  const table = pprof("-top", "-nodefraction=0", "-unit=ns", ...flags, name + ".pb");
  const rows = table.matchAll(/^ *\S+ +\S+% +\S+% +(\d+)\S* +\S+% +(.*)$/gm);
  return Object.fromEntries([...rows].map(([, total, label]) => [label, Number(total)]));
}

// Returns the total of each function, from the titles of the boxes that flamegraph.pl draws.
function flamegraphTotals(name) {
  const svg = output("perl", FLAMEGRAPH, "--minwidth=0", name + ".folded");
  const totals = {};
  for (const [, label, value] of svg.matchAll(/<title>(.*?) \(([\d,]+) samples/g)) {
    if (label !== "all") totals[label] = (totals[label] ?? 0) + Number(value.replaceAll(",", ""));
  }
  return totals;
}

const Ajv = requireTool("ajv");
const followsSchema = new Ajv().compile(requireTool("speedscope/dist/release/file-format-schema.json"));

// Returns a speedscope file, which must follow speedscope's own schema.
function speedscopeFile(name) {
  const file = JSON.parse(readFileSync(join(scratch, name + ".speedscope.json"), "utf8"));
  assert.ok(followsSchema(file), JSON.stringify(followsSchema.errors));
  return file;
}

function speedscopeTotals(name) {
  const { shared, profiles } = speedscopeFile(name);
  const totals = {};
  profiles[0].samples.forEach((frames, i) => {
    for (const place of frames) {
      const label = shared.frames[place].name;
      totals[label] = (totals[label] ?? 0) + profiles[0].weights[i];
    }
  });
  return totals;
}

const READERS = { pprof: pprofTotals, "flamegraph.pl": flamegraphTotals, speedscope: speedscopeTotals };

for (const [reader, totalsOf] of Object.entries(READERS)) {
  test(`${reader} gets the known cost of each function`, () => {
    assert.deepEqual(totalsOf("parser"), PARSER_TOTALS);
  });

  test(`${reader} keeps awkward and equal names apart, and shows the lost samples`, () => {
    const totals = totalsOf("awkward");
    const values = Object.values(totals).sort((a, b) => a - b);
    assert.deepEqual(values, AWKWARD_TOTALS);
    assert.equal(totals["twin (awkward.lua:4)"], 4 * MS);
    assert.equal(totals["(lost samples)"], 7 * MS);
  });
}

test("the readers agree on a profile of thousands of stacks", () => {
  const drawn = flamegraphTotals("large");
  assert.ok(Object.keys(drawn).length > 1000);
  assert.deepEqual(drawn, speedscopeTotals("large"));
  assert.equal(pprofTotals("large").f1, speedscopeFile("large").profiles[0].endValue);
});

test("pprof gets the order of the frames, their sources, the samples and the warnings", () => {
  assert.match(pprof("-traces", "parser.pb"), /250ms +string.gsub\n +parse_string\n +M.decode\n/);
  assert.match(pprof("-raw", "parser.pb"), /parse_string parser.lua:\S+ s=7/);
  assert.equal(pprofTotals("parser", "-sample_index=samples").parse_string, 700);
  assert.match(pprof("-comments", "awkward.pb"), /warning: 7 of 43 samples/);
});

test("a cost of less than a byte per call is not rounded away", () => {
  assert.deepEqual(pprofTotals("fractional", "-unit=B"), { small: 1000, large: 10000 });
  assert.match(pprof("-comments", "fractional.pb"), /sums over 4,000 calls/);
  assert.deepEqual(flamegraphTotals("fractional"), { small: 1000, large: 10000 });
  assert.deepEqual(speedscopeTotals("fractional"), { small: 0.25, large: 2.5 });
  assert.equal(speedscopeFile("fractional").profiles[0].unit, "bytes");
});

test("a profile with no samples is still a valid file", () => {
  assert.match(pprof("-raw", "empty.pb"), /samples\/count cpu\/nanoseconds/);
  assert.deepEqual(speedscopeTotals("empty"), {});
});
