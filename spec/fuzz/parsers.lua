-- Each parser that is written in Lua, with sound input for it. `parse` also uses the result as a command would.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local load = require "luaperf.results.load"
local output = require "luaperf.api.output"
local recording = require "luaperf.web.view.recording"
local temporary = require "luaperf.util.temporary"
local socket = require "socket"
local subprocess = require "luaperf.util.subprocess"

local FIXTURES = "spec/fixtures/format-1/"

local function fixture(name)
  return (assert(fs.read(FIXTURES .. name)))
end

local function compact(name)
  local document = require("cjson").decode(fixture(name))
  for _, entry in ipairs(document.benchmarks or {}) do
    entry.results, entry.counts =
      { table.unpack(entry.results, 1, 3) }, { table.unpack(entry.counts or {}, 1, 2) }
  end
  return core.json(document)
end

local function show_trace(bytes)
  local trace = require("luaperf.trace.load").bytes(bytes, "input")
  require("luaperf.report.frames").render((require("luaperf.trace.frames").summarize(trace, {})))
  local shown = recording.new("input", {})
  shown:show(require("luaperf.trace.load").bytes(bytes, "input"))
  return shown:reply(0)
end

local function show_results(bytes)
  local run = require("luaperf.results.merge").runs({ load.bytes(bytes, "a"), load.bytes(bytes, "b") }, true)
  local base, head = load.summarized(load.bytes(bytes, "a")), load.summarized(load.bytes(bytes, "b"))
  local diff = require("luaperf.results.diff").runs(base, head, { "a", "b" }, { fail_over = 0 })
  for _, format in ipairs(output.FORMATS) do
    output.render(run, format)
    output.render(diff, format)
  end
end

local scratch = temporary.directory()
getmetatable(scratch).__gc = scratch.close
setmetatable(scratch, getmetatable(scratch))
assert(subprocess.capture({ "cp", "-R", FIXTURES .. "store", scratch.path }))
local META = assert(subprocess.capture({ "find", scratch.path, "-name", "meta" })):match("[^\n]+")

local server = require("luaperf.web.view.server").open(0, function(path)
  return path, "text/plain"
end)

local EVENTS = require("luaperf.counters.events").parse("page-faults,task-clock")

return {
  ["chrome traces"] = {
    parse = show_trace,
    seeds = {
      fixture("trace.json"),
      '[{"name":"frame","ph":"B","ts":1,"pid":1,"tid":1},{"name":"a","ph":"X","ts":2,"dur":1,"tdur":1,"pid":1,"tid":1},'
        .. '{"ph":"E","ts":9,"pid":1,"tid":1,"args":{"page-faults":2}},{"name":"n","ph":"C","ts":3,"args":{"v":1}},'
        .. '{"name":"thread_name","ph":"M","pid":1,"tid":2,"args":{"name":"t","thread":1}},{"name":"i","ph":"i","ts":3}]',
    },
  },
  streams = {
    seeds = { fixture("trace.despiker") },
    parse = function(bytes)
      local live = recording.new("input", { keep = 2 })
      for at = 1, #bytes, 97 do
        live:feed(bytes:sub(at, at + 96))
        live:settle()
      end
      live:settle(true)
      return show_trace(bytes)
    end,
  },
  ["run files"] = { parse = show_results, seeds = { compact("run.json"), compact("compare.json") } },
  ["other tools"] = {
    parse = show_results,
    seeds = {
      '{"benchmark_name":"a","results":[{"runtime":10,"code_size":5},{"runtime":11},{"code_size":6,"runtime":9}]}',
      '{"context":{"host_name":"h","date":"d"},"benchmarks":[{"name":"a","run_type":"iteration","iterations":9,"real_time":2,'
        .. '"cpu_time":1,"time_unit":"us","n":3},{"name":"b","run_type":"aggregate","aggregate_name":"mean","real_time":2}]}',
      '{"results":[{"command":"a","mean":1,"user":1,"system":1,"times":[1,2,3],"exit_codes":[0,null,1],'
        .. '"parameters":{"n":"1"},"memory_usage_byte":[1,2,3]}]}',
      "cpu: x\npkg: a\nBenchmarkA/n=1-8 10 5.5 ns/op 3 B/op\nBenchmarkA/n=1-8 10 6 ns/op 2 MB/s\npkg: b\nBenchmarkB-8 1 2 x-ns/op\n",
    },
  },
  ["a store's meta"] = {
    seeds = { core.json(require("cjson").decode(fs.read(META))) },
    parse = function(bytes)
      assert(io.open(META, "w")):write(bytes):close()
      core.json(require("luaperf").report(nil, { store = scratch.path .. "/store" }))
    end,
  },
  specs = {
    seeds = {
      'return {{name="a",params={n={1,"x"}},group="g",time=1,units={a="b"},baseline="x",targets={x=f,y={command={"a",1}}}},'
        .. '{name="b",events={"cycles"},phases={{name="p",run=f}},setup=f},{name="c",shell="a",result_file="r",samples=2}}',
    },
    parse = function(source)
      local chunk = _G.load(
        (source:gsub("%b[]", "{}")),
        "=spec",
        "t",
        { f = os.clock, null = os.clock, NaN = 0 / 0, Infinity = 1 / 0 }
      )
      require("luaperf.bench").settle(
        require("luaperf.worker.cases").of_spec(assert(chunk)(), "spec", source),
        {}
      )
    end,
  },
  ["event names"] = {
    seeds = {
      "cycles:u,{page-faults,r1a8}:k,L1-dcache-load-misses",
      "software/config=0x2,name=x/,msr/tsc/,sched:sched_switch",
    },
    parse = function(names)
      require("luaperf.counters.events").parse(names)
    end,
  },
  ["CPU lists and expressions"] = {
    seeds = { "0-3,8,10-11", "rate=(page-faults+1)*1e3/task_clock" },
    parse = function(word)
      require("luaperf.counters.sysfs").cpu_list(word)
      return word:find("=") and require("luaperf.cli.periodic.columns").expression(word, EVENTS)
    end,
  },
  requests = {
    seeds = {
      ("GET %sdata?after=1 HTTP/1.1\r\nHost: localhost:1\r\n\r\n"):format(server.url:match("/%x+/$")),
    },
    parse = function(request)
      local connection = assert(socket.connect("127.0.0.1", server.url:match(":(%d+)")))
      connection:setoption("linger", { on = true, timeout = 0 })
      connection:send(request)
      for _ = 1, 3 do
        server:step(0)
      end
      connection:close()
    end,
  },
}
