-- Writes the pages of some profiles with known costs into the current directory, for the tests of those pages.
-- Usage: profiles.lua NAME
-- NAME becomes a function's name, a source's name, a line of source and the title of named.html.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local jit_samples = require "spec.support.jit_samples"
local page = require "luaperf.web.profile"
local perf = require "luaperf"
local samples = require "spec.support.sample_profiles"

local name = ...
local FIXTURES = arg[0]:gsub("web/profiles%.lua$", "fixtures/format-2/")

local function write(path, html)
  assert(io.open(path, "w")):write(html):close()
end

local base = samples.parser(core.real_path("."), "base")
local head = samples.parser(core.real_path("."), "head")
write("profile.html", page.render(base, "parser"))
write("difference.html", page.render_difference(difference.of(base, head, { "base", "head" }), "parser"))
write("empty.html", page.render(samples.empty(), "empty"))
write("fractional.html", page.render(samples.fractional(), "fractional"))
write(
  "native.html",
  page.render(perf.merge(FIXTURES .. "native-profile.json", { sources = "all" }), "native")
)

local heap = perf.merge(FIXTURES .. "retained-profile.json")
for _, fn in ipairs(heap.functions) do
  fn.shared_with = fn.shared_with and { name }
end
write("heap.html", page.render(heap, "heap"))

local named = samples.named({ ("long"):rep(100), name }, name)
named.sources[name] = "first\n" .. name .. "\n"
write("named.html", page.render(named, name))

local uncompiled =
  jit_samples.profile(core.real_path("."), jit_samples.CLOSURE_COSTS, jit_samples.CLOSURE_STARTS)
table.insert(uncompiled.jit, { source = "lib.lua", line = 9, reason = name, cost = 1e6 })
write("luajit.html", page.render(uncompiled, "luajit"))

-- Each stack has the mutual recursion of a parser, and the last has pcall twice with other functions between.
local recursive = build.from_recording({
  mode = "cpu",
  functions = {
    { kind = "c", stored_name = "value" },
    { kind = "c", stored_name = "array" },
    { kind = "c", stored_name = "pcall" },
    { kind = "c", stored_name = "handler" },
  },
  stacks = {
    { frames = { 1, 2, 1, 2, 1, 2, 1 }, value = 500, samples = 500 },
    { frames = { 1, 2, 1, 2, 1 }, value = 300, samples = 300 },
    { frames = { 3, 4, 3, 1 }, value = 200, samples = 200 },
  },
})
write("recursive.html", page.render(recursive, "recursive"))

local frames = {}
for depth = 1, 400 do
  frames[depth] = 1
end
local deep = build.from_recording({
  mode = "wall",
  functions = { { kind = "c", stored_name = "again" } },
  stacks = { { frames = frames, value = 1000, samples = 1000 } },
})
write("deep.html", page.render(deep, "deep"))
