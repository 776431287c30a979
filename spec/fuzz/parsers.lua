-- Lists each parser that is written in Lua, with sound inputs for it as `seeds`. Its `parse` also uses the
-- result as a command would.
local cjson = require "cjson"
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local diff = require "luaperf.results.diff"
local formats = require "luaperf.report.formats"
local fs = require "luaperf.util.fs"
local git = require "luaperf.versions.git"
local kinds = require "luaperf.runtime.kinds"
local load = require "luaperf.results.load"
local merge = require "luaperf.results.merge"
local timelines = require "luaperf.timeline"
local shown_trace = require "luaperf.web.viewer.shown_trace"
local socket = require "socket"
local subprocess = require "luaperf.util.subprocess"
local temporary = require "luaperf.util.temporary"
local tokens = require "luaperf.profile.tokens"

local FIXTURES = "spec/fixtures/"

local function fixture(name)
  return (assert(fs.read(FIXTURES .. name)))
end

-- Returns a run file with few rows, so that most mutations hit something else.
local function compact(name)
  local document = cjson.decode(fixture(name))
  for _, entry in ipairs(document.benchmarks or {}) do
    entry.results = { table.unpack(entry.results, 1, 3) }
    entry.counts = { table.unpack(entry.counts or {}, 1, 2) }
  end
  return core.json(document)
end

local PROFILES_BY_MODE = { cpu = "format-1/profile.json", retained = "format-2/retained-profile.json" }

local function show_profile(bytes)
  local data = load.bytes(bytes, "a", true).profile
  local sound = load.bytes(fixture(PROFILES_BY_MODE[data.mode] or PROFILES_BY_MODE.cpu), "b", true).profile
  local pooled = data.mode == "retained" and data or require("luaperf.profile.pool").pool({ data, sound })
  local output = require "luaperf.api.profile_output"
  for _, format in ipairs(output.FORMATS) do
    assert(output.write(pooled, "title", { format = format, output = "/dev/null" }))
  end
  local difference = require("luaperf.profile.difference").of(sound, data, { "b", "a" })
  for _, format in ipairs(output.DIFFERENCE_FORMATS) do
    assert(output.write_difference(difference, { format = format, output = "/dev/null" }))
  end
end

local function show_trace(bytes)
  local frames = require("luaperf.timeline.frames").summarize(timelines.of_bytes(bytes, "input", {}), {})
  require("luaperf.report.frames").render(frames)
  local shown = shown_trace.new("input", {})
  shown:show(bytes, "input")
  return shown:reply(0)
end

local function show_results(bytes)
  local run = merge.runs({ load.bytes(bytes, "a"), load.bytes(bytes, "b") }, true)
  local base = load.summarized(load.bytes(bytes, "a"))
  local head = load.summarized(load.bytes(bytes, "b"))
  local compared = diff.runs(base, head, { "a", "b" }, { fail_over = 0 })
  for _, format in ipairs(formats.NAMES) do
    formats.render(run, format)
    formats.render(compared, format)
  end
  core.json(require("luaperf.web.report.run_data").of_run(run))
end

-- The scratch directory is removed when Lua closes, since the registry holds it until then. Setting the metatable
-- again makes Lua notice `__gc`.
local scratch = temporary.directory()
debug.getregistry()[scratch] = true
getmetatable(scratch).__gc = scratch.close
setmetatable(scratch, getmetatable(scratch))

-- Returns the parser of one file, in a copy of a stored fixture. `pattern` matches the file's path.
local function store_parser(name, pattern)
  local store = assert(subprocess.capture({ "mktemp", "-d", "-p", scratch.path }))
  assert(subprocess.capture({ "cp", "-R", FIXTURES .. name .. "/.", store }))
  local path = assert(subprocess.capture({ "find", store, "-path", pattern })):match("[^\n]+")
  return {
    seeds = { core.json(cjson.decode(fs.read(path))) },
    parse = function(bytes)
      assert(io.open(path, "w")):write(bytes):close()
      for _, format in ipairs({ "html", "table", "markdown" }) do
        assert(require("luaperf").report(nil, { store = store, format = format, output = "/dev/null" }))
      end
    end,
  }
end

-- Has each function that reads git's output take the same bytes for it.
local function read_as_git_output(bytes)
  local run = git.run
  local _ <close> = cleanup.on_close(function()
    git.run = run
  end)
  function git.run()
    return bytes
  end
  git.facts("a1")
  git.remote()
  git.commits("a1")
  git.is_first_parent("a1", { "b2" })
  git.graph({ "b2" }, {})
  git.changed_files("a1", "b2")
end

local function recognize_runtime(answer)
  for _, name in ipairs(kinds.NAMES) do
    kinds.get(name).recognize(answer)
  end
end

local function read_source(code)
  require("luaperf.profile.definitions").find(code)
  tokens.blanked(tokens.with_plain_newlines(code))
  -- Only a script that Lua has accepted is marked, and it must stay one that Lua accepts.
  if _G.load(code, "=script", "t") then
    local marked, problem = _G.load(require("luaperf.runtime.script_end").marked(code), "=script", "t")
    assert(marked, "luaperf/runtime/script_end.lua:0: " .. tostring(problem))
  end
end

local server = require("luaperf.web.viewer.server").open(0, function(path)
  return path, "text/plain"
end)

local EVENTS = require("luaperf.counters.events").parse("page-faults,task-clock")

return {
  ["chrome traces"] = {
    parse = show_trace,
    seeds = {
      fixture("format-1/trace.json"),
      fixture("format-2/trace.luajit.json"),
      '[{"name":"frame","ph":"B","ts":1,"pid":1,"tid":1},{"name":"a","ph":"X","ts":2,"dur":1,"tdur":1,"pid":1,"tid":1},'
        .. '{"ph":"E","ts":9,"pid":1,"tid":1,"args":{"page-faults":2}},{"name":"n","ph":"C","ts":3,"args":{"v":1}},'
        .. '{"name":"thread_name","ph":"M","pid":1,"tid":2,"args":{"name":"t","thread":1}},{"name":"i","ph":"i","ts":3}]',
      '[{"name":"frame","cat":"c","ph":"b","ts":1,"id":1,"pid":1,"tid":1},{"name":"q","ph":"X","ts":2,"dur":5,"pid":1,"tid":2},'
        .. '{"name":"(suspended)","ph":"X","ts":3,"dur":2,"pid":1,"tid":2},{"name":"frame","cat":"c","ph":"e","ts":8,"id":1,'
        .. '"pid":1,"tid":2},{"name":"thread_name","ph":"M","pid":1,"tid":2,"args":{"name":"c","thread":1,"suspensions":true}}]',
    },
  },
  streams = {
    seeds = { fixture("format-1/trace.despiker") },
    parse = function(bytes)
      local live = shown_trace.new("input", { keep = 2 })
      for at = 1, #bytes, 97 do
        live:feed(bytes:sub(at, at + 96))
        live:flush()
      end
      live:flush(true)
      return show_trace(bytes)
    end,
  },
  ["run files"] = {
    parse = show_results,
    seeds = {
      compact("format-1/run.json"),
      compact("format-1/compare.json"),
      compact("format-1/figures.json"),
      compact("format-1/explained.json"),
    },
  },
  ["run files of format 2"] = {
    parse = show_results,
    seeds = {
      compact("format-2/runtimes-run.json"),
      compact("format-2/runtimes-gate.json"),
      compact("format-2/figures.json"),
      compact("format-2/explained.json"),
      compact("format-2/gate.json"),
    },
  },
  profiles = { parse = show_profile, seeds = { fixture("format-1/profile.json") } },
  ["profiles of LuaJIT and from outside"] = {
    parse = show_profile,
    seeds = { fixture("format-2/luajit-profile.json"), fixture("format-2/outside-profile.json") },
  },
  ["profiles of a heap"] = {
    parse = show_profile,
    seeds = { fixture("format-2/retained-profile.json"), fixture("format-2/retained-growth-profile.json") },
  },
  ["sources of profiled functions"] = {
    seeds = {
      (assert(fs.read("examples/profiling/words.lua"))),
      "a.b['c'] = function() end --[==[ x ]==] return '\\z'",
    },
    parse = read_source,
  },
  ["other tools"] = {
    parse = show_results,
    seeds = {
      '{"benchmark_name":"a","results":[{"runtime":10,"code_size":5},{"runtime":11},{"code_size":6,"runtime":9}]}',
      '{"context":{"host_name":"h","date":"d","num_cpus":2,"mhz_per_cpu":9,"caches":[{"type":"Data","level":1,"size":64}]},'
        .. '"benchmarks":[{"name":"c","family_index":1,"error_occurred":true,"error_message":"m"},'
        .. '{"name":"a","run_type":"iteration","iterations":9,"real_time":2,'
        .. '"cpu_time":1,"time_unit":"us","n":3},{"name":"b","run_type":"aggregate","aggregate_name":"mean","real_time":2}]}',
      '{"results":[{"command":"a","mean":1,"user":1,"system":1,"times":[1,2,3],"exit_codes":[0,null,1],'
        .. '"parameters":{"n":"1"},"memory_usage_byte":[1,2,3]}]}',
      '[INFO] x\n{"log":"y"}\n{"results":[{"command":"a","user":1,"system":1,"times":[1,2,3],"exit_codes":[0,0,0],'
        .. '"parameters":{"n":"1"},"memory_usage_byte":[1,2,3]},{"command":"a","mean":1}]}\ndone\n',
      "Unit n/op better=higher assume=exact\n--- FAIL: BenchmarkA\n    a.go:1: m\npkg: a\nBenchmarkB\n"
        .. "BenchmarkB-2\tnoise\n\t1\t2 ns/op 3 n/op\n--- SKIP: BenchmarkC\npanic: p\nFAIL\ta\t0.1s\nok\tb\t1s\nFAIL\n",
      '{"Action":"start","Package":"a"}\n{"Action":"output","Package":"a","Output":"pkg: a\\nBenchmarkA-2\\t"}\n'
        .. '{"Action":"output","Package":"b","Test":"T","Output":"FAIL\\n"}\n# b\n'
        .. '{"Action":"output","Package":"a","Output":"1\\t2 ns/op\\n"}\n{"Action":"pass","Package":"a"}\n',
      "cpu: x\npkg: a\nBenchmarkA/n=1-8 10 5.5 ns/op 3 B/op\nBenchmarkA/n=1-8 10 6 ns/op 2 MB/s\npkg: b\nBenchmarkB-8 1 2 x-ns/op\n",
    },
  },
  ["a store's meta"] = store_parser("format-1/store", "*/meta"),
  ["an anchored store's meta"] = store_parser("format-1/anchored-store", "*/meta"),
  ["the meta of a store with runtimes"] = store_parser("format-2/runtimes-store", "*/meta"),
  ["a store's ancestry"] = store_parser("format-2/store", "*/ancestry/e0*"),
  ["git's output"] = {
    parse = read_as_git_output,
    seeds = {
      "1700000000 A subject",
      "c3 b2 a1\nb2 a1\na1",
      "tree d4\nparent a1\nauthor A <a@example.invalid> 1 +0000\n\nparent b2",
      "remote.origin.url https://user:word@example.invalid:8/team/project.git\nremote.b.url git@example.invalid:a",
    },
  },
  ["perf's output"] = {
    parse = require("luaperf.counters.perf_output").rows,
    seeds = { "1.50\tmsec\ttask-clock\t1500\t100.00\n<not counted>\t\tcycles:u\t0\t0,00\n7\t\tr1\t9\t50\n" },
  },
  ["versions of runtimes"] = {
    parse = recognize_runtime,
    seeds = {
      "Lua 5.4.6 Copyright PUC-Rio",
      "LuaJIT 2.1.0-beta3",
      "NVIM v0.9.5",
      "nginx version: openresty/1.25.3.1",
      "LOVE 11.4",
      "Tarantool 2.6.0-0",
    },
  },
  ["symbols of native functions"] = {
    parse = function(bytes)
      -- A symbol ends at its first NUL.
      require("luaperf.profile.symbols").function_name(bytes:match("^[^\0]*"))
    end,
    seeds = {
      "_ZNSt6vectorIiSaIiEE9push_backERKi.cold",
      "_ZN1AclIiEEvT_",
      "_ZN1a1b17h0123456789abcdefE",
      "read@@V_2",
    },
  },
  specs = {
    seeds = {
      'return {{name="a",params={n={1,"x"}},group="g",time=1,units={a="b"},baseline="x",targets={x=f,y={command={"a",1}}}},'
        .. '{name="b",events={"cycles"},phases={{name="p",run=f}},setup=f},{name="c",shell="a",result_file="r",samples=2}}',
    },
    parse = function(source)
      -- The mutations put in JSON's tokens, so those are given a meaning in Lua.
      local lua_source = source:gsub("%b[]", "{}")
      local globals = { f = os.clock, null = os.clock, NaN = 0 / 0, Infinity = 1 / 0 }
      local chunk = _G.load(lua_source, "=spec", "t", globals)
      local outline = require("luaperf.agent.outline").of(assert(chunk)(), "spec")
      local cases = require("luaperf.suite.cases").of_spec(outline, "spec", source)
      require("luaperf.measure.cases").resolve_settings(cases, {})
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
      if word:find("=") then
        require("luaperf.counters.columns").expression(word, EVENTS)
      end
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
