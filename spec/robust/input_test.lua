-- Tests files as people save them, outputs that cannot be written, and input past the limits.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local FIXTURES = support.root .. "/spec/fixtures/format-1/"

-- Returns a text as PowerShell saves it. `order` is "<" or ">", as for string.pack.
local function utf16(text, order)
  local unit = order .. "I2"
  local units = { unit:pack(0xfeff) }
  for _, code in utf8.codes((text:gsub("\n", "\r\n"))) do
    table.insert(units, unit:pack(code))
  end
  return table.concat(units)
end

-- Returns the forms in which a text may be saved.
local function variants_of(text, may_have_log)
  local variants = {
    "\xef\xbb\xbf" .. text,
    (text:gsub("\n", "\r\n")),
    (text:gsub("\n$", "")),
    utf16(text, "<"),
    utf16(text, ">"),
  }
  if may_have_log then
    table.insert(variants, "[1/2] 2 s left: a\nwarning: {slow}\n" .. text .. "\ndone in [3 s]\n")
    table.insert(variants, "Running...\r\n{not json}\r\n" .. text:gsub("\n *", "") .. "\r\n")
  end
  return variants
end

-- Returns the start of a shell line that runs a command in a locale with a decimal comma, if there is one.
local function comma_locale_prefix()
  local is_installed = os.setlocale("de_DE.UTF-8")
  os.setlocale("C")
  return is_installed and "LC_ALL=de_DE.UTF-8 " or ""
end

function T.a_file_gives_the_same_result_however_it_was_saved()
  local locale = comma_locale_prefix()
  local spec = '-- é\nreturn { { name = "é", params = { x = { 0.5 } }, run = print } }\n'
  local r8 = '{\n "benchmark_name": "é",\n "results": [{"runtime": 1.5}, {}]\n}\n'
  local bare_trace = '[\n{"name":"frame","ph":"X","ts":1.5,"dur":2.25,"pid":1,"tid":1}\n]\n'
  for _, case in ipairs({
    { arguments = "run @ --list", text = spec },
    { arguments = "trace @ -o out.json", text = 'print("é", 0.5 * 2 // 1 | 0)\n' },
    { arguments = "merge @ --format csv", text = fs.read(FIXTURES .. "run.json"), may_have_log = true },
    { arguments = "merge @ --format csv", text = r8, may_have_log = true },
    { arguments = "merge @ --format csv", text = "goos: linux\nBenchmarkÉ-8 10 5.5 ns/op\n" },
    { arguments = "frames @ --format json", text = fs.read(FIXTURES .. "trace.json"), may_have_log = true },
    { arguments = "frames @ --format json", text = bare_trace, may_have_log = true },
  }) do
    local line = support.command .. " " .. case.arguments:gsub("@", "'mes données/é 1'")
    support.write("mes données/é 1", case.text)
    local expected = support.shell(line)
    lu.assertTrue(expected.status < 2 and expected.stdout ~= "", expected.stderr)
    for i, variant in ipairs(variants_of(case.text, case.may_have_log)) do
      support.write("mes données/é 1", variant)
      lu.assertEquals(support.shell(locale .. line), expected, case.arguments .. ", variant " .. i)
    end
  end
end

function T.the_library_reads_and_writes_the_same_in_a_decimal_comma_locale()
  local function outputs()
    local files = { FIXTURES .. "run.json", support.write("go.txt", "BenchmarkA 10 5.5 ns/op") }
    assert(perf.merge(files, { output = support.path("out"), format = "go" }))
    local history = perf.report(nil, { store = FIXTURES .. "store" })
    local trace = require("luaperf.timeline").of_bytes(fs.read(FIXTURES .. "trace.json"), "trace", {})
    local frames = require("luaperf.timeline.frames").summarize(trace, {})
    return { support.read("out"), history, frames }
  end
  local expected = outputs()
  support.comma_locale()
  lu.assertEquals(outputs(), expected)
end

function T.a_newer_format_says_to_upgrade()
  support.output("cp -R " .. FIXTURES .. ". . && chmod -R u+w .")
  support.output([[sed -i 's/"format": *1/"format": 99/' run.json trace.json store/*/*/*/meta]])
  for _, line in ipairs({
    "merge run.json",
    "report run.json",
    "frames trace.json",
    "view trace.json",
    "report --store store",
  }) do
    support.assert_refused(support.luaperf(line), "upgrade luaperf")
  end
end

local WRITERS = {
  "merge " .. FIXTURES .. "run.json --format json -o ",
  "merge " .. FIXTURES .. "run.json --format csv -o ",
  "report --store " .. FIXTURES .. "store -o ",
  "view " .. FIXTURES .. "trace.json --html ",
  "frames " .. FIXTURES .. "trace.json --format json -o ",
  "run spec.lua --format json" .. support.QUICK .. "-o ",
}

-- A limit on a file's size makes a write fail halfway, as a full disk does, and needs no privilege.
function T.a_failed_write_is_an_error_and_leaves_the_old_file_whole()
  support.write("spec.lua", 'io.open("loaded", "w"):close() return { { name = "a", run = os.clock } }')
  for _, line in ipairs(WRITERS) do
    support.write("out/old", "old")
    local result = support.shell(
      ("trap '' XFSZ; (ulimit -f 1; %s %sout/old; echo status $?) 2>&1 | cat"):format(support.command, line)
    )
    lu.assertStrMatches(result.stdout, ".*cannot write out/old: File too large\nstatus [12]\n")
    lu.assertEquals({ support.read("out/old"), support.output("ls -A out") }, { "old", "old\n" })
    lu.assertStrContains(support.luaperf(line .. "/dev/full").stderr, "No space left on device")
    os.remove(support.path("loaded"))
    support.assert_refused(support.luaperf(line .. "/proc/old"), "cannot write /proc/old")
    lu.assertNil(support.read("loaded"))
    local closed = ("rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; %s %s- >&4"):format(
      support.command,
      line
    )
    lu.assertStrContains(support.shell(closed).stderr, "cannot write to standard output: Broken pipe")
  end
end

function T.input_past_a_limit_is_refused_within_caps_on_memory_and_time()
  lu.skipIf(require("probe").sanitized, "a sanitizer needs more address space than the cap")
  support.output("truncate -s 1025M huge.json; truncate -s 65M huge.lua")
  support.write("deep.json", '{"traceEvents":[{"args":' .. ("["):rep(100000) .. ("]"):rep(100000) .. "}]}")
  local function spec(name, fields)
    return support.write(
      name .. ".lua",
      ("local t = {} for i = 1, 1000 do t[i] = i end return { { name = 'a', %s } }"):format(fields)
    )
  end
  local events = {}
  for i = 1, 257 do
    events[i] = ("r%x"):format(i)
  end
  local targets = {}
  for i = 1, 101 do
    targets[i] = ("t%d = print"):format(i)
  end
  support.write("empty.lua", "")
  for line, words in pairs({
    ["merge huge.json"] = "limit of 1024 MiB",
    ["frames huge.json"] = "limit of 1024 MiB",
    ["view --html out.html <huge.json"] = "limit of 1024 MiB",
    ["run huge.lua"] = "limit of 64 MiB",
    ["merge deep.json"] = "nested",
    ["frames deep.json"] = "nested",
    ["run " .. spec("grid", "run = print, params = { a = t, b = t, c = t, d = t }")] = "more than 10000 cases",
    ["run " .. spec("name", "targets = { [('x'):rep(1e7)] = print }")] = "1 to 1000 bytes",
    ["run " .. spec("value", "run = print, params = { a = { ('x'):rep(1e7) } }")] = "1000 bytes",
    ["run " .. spec("phases", "phases = t")] = "1 to 100 tables",
    ["run " .. spec("targets", "targets = { " .. table.concat(targets, ", ") .. " }")] = "more than 100 targets",
    ["run empty.lua --processes 10001"] = "1 to 10000",
    ["run empty.lua --jobs 1025"] = "1 to 1024",
    ["stat -e " .. table.concat(events, ",") .. " -- true"] = "more than 256",
    ["stat -e " .. ("x"):rep(501) .. " -- true"] = "up to 500",
    ["trace empty.lua --capacity 1073741825"] = "1 to 1073741824",
  }) do
    support.assert_refused(
      support.shell("ulimit -v 200000; ulimit -t 5; " .. support.command .. " " .. line),
      words
    )
  end
end

return T
