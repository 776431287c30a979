-- Has the tests of the mode retained that hold on every Lua. Each takes the program of a runtime.
local cjson = require "cjson"
local holders = require "luaperf.profile.holders"
local lu = require "luaunit"
local support = require "spec.support"

local M = {}

-- Runs a script, and returns the profile of its heap at the end, and what it printed.
function M.profile(program, script, flags)
  support.write("s.lua", script)
  local line = "profile --mode retained --lua %s -o p.json %s s.lua"
  local result = support.luaperf(line:format(support.quote(program), flags or ""))
  lu.assertEquals(result.status, 0, result.stderr)
  return require("luaperf.profile.schema").check(cjson.decode(support.read("p.json")), "p.json"),
    result.stdout
end

-- Returns the function with a name. The test fails if there is none.
function M.named(profile, name)
  local names = {}
  for i, fn in ipairs(profile.functions) do
    if fn.name == name then
      return fn
    end
    names[i] = fn.total > 5000 and fn.name or ""
  end
  return lu.fail(("no '%s' among: %s"):format(name, table.concat(names, "; "):gsub("; ;[; ]*", "; ")))
end

-- Each makes about 2 MB, and has the first row that it must get.
-- stylua: ignore
M.LEAKS = {
  listener = { [[
    package.loaded.events = { handlers = { shutdown = {} } }
    for i = 1, 2000 do
      local stanza = { body = ("x"):rep(1000) .. i }
      table.insert(package.loaded.events.handlers.shutdown, function() return stanza end)
    end]], 'package.loaded["events"].handlers.shutdown[*] (function at s.lua:4)' },
  cache = { [[
    app = { cache = {} }
    for i = 1, 2000 do app.cache["key" .. i] = { ("x"):rep(1000) .. i } end]], "app.cache[*]" },
  coroutine = { [[
    parked = coroutine.create(function()
      local buffer = {}
      for i = 1, 2000 do buffer[i] = ("x"):rep(1000) .. i end
      coroutine.yield()
    end)
    coroutine.resume(parked)]], "function at s.lua:1, local buffer[*]" },
  upvalue = { [[
    local function logger()
      local lines = {}
      return function(line) lines[#lines + 1] = line end
    end
    log = logger()
    for i = 1, 2000 do log(("x"):rep(1000) .. i) end]], "function at s.lua:3, upvalue lines[*]" },
  registry = { [[
    for i = 1, 2000 do debug.getregistry()[1000 + i] = { ("x"):rep(1000) .. i } end]], "debug.getregistry()[*]" },
}

M.TESTS = {}
local T = M.TESTS

function T.each_kind_of_leak_is_the_first_row(program)
  for kind, leak in pairs(M.LEAKS) do
    local first = holders.leading((M.profile(program, leak[1])))[1]
    lu.assertEquals(first.name, leak[2], kind)
    support.assert_between(first.bytes, 2e6, 2.6e6, kind)
  end
end

-- Each node of a random graph is reached by a field of its own name. Lua's own count tells what goes with it.
local GRAPH = [[
  local function build(without)
    local nodes = {}
    for i = 1, COUNT do nodes[i] = { PAYLOAD } end
    LINKS
    for _, node in ipairs(nodes) do node["n" .. without] = nil end
    return nodes[1]
  end
  local function heap_bytes()
    for _ = 1, 8 do collectgarbage() end
    return collectgarbage("count") * 1024
  end
  if rawget(_G, "jit") then jit.off() jit.flush() end
  local freed = { ZEROES }
  local graph
  for round = 0, COUNT do
    local i = math.max(round, 1)
    graph = build(0)
    local whole = heap_bytes()
    graph = build(i)
    freed[i] = whole - heap_bytes()
  end
  io.stdout:write(table.concat(freed, " "))
  graph = build(0)]]

function T.a_total_is_what_lua_frees_without_it(program, seeds)
  local count = 24
  for seed = 1, seeds or 2 do
    math.randomseed(seed)
    local links = {}
    for i = 2, count do
      table.insert(links, ("nodes[%d].n%d = nodes[%d]"):format(math.random(math.max(i - 3, 1), i - 1), i, i))
    end
    for _ = 1, math.random(4, 16) do
      local to = math.random(2, count)
      table.insert(links, ("nodes[%d].n%d = nodes[%d]"):format(math.random(count), to, to))
    end
    local parts = {
      COUNT = count,
      PAYLOAD = ("0,"):rep(256),
      ZEROES = ("0,"):rep(count),
      LINKS = table.concat(links, " "),
    }
    local profile, printed = M.profile(program, (GRAPH:gsub("%u+", parts)))
    local freed = {}
    for bytes in printed:gmatch("%S+") do
      table.insert(freed, tonumber(bytes))
    end
    local found = 0
    for _, fn in ipairs(profile.functions) do
      local node = tonumber((fn.path or ""):match("%.n(%d+)$"))
      if node then
        found = found + 1
        support.assert_between(
          fn.total,
          freed[node] - 500,
          freed[node] + 500,
          ("seed %d, %s"):format(seed, fn.name)
        )
      end
    end
    lu.assertEquals(found, count - 1)
  end
end

function T.the_sizes_add_up_to_what_lua_counts(program)
  local profile = M.profile(
    program,
    [[
    local has_ffi, ffi = pcall(require, "ffi")
    kept = {}
    for i = 1, 2000 do
      local list = { 1, 2, 3 }
      for n = 4, i % 40 do list[n] = n end
      local running = coroutine.wrap(function(...) coroutine.yield(...) end)
      running(i, {})
      kept[i] = { list, { [tostring(i)] = ("x"):rep(i % 100) .. i, a = #list }, function() return i end, running,
        (loadstring or load)("local a = " .. i .. " return function() return a end"), ("x"):gmatch("x") }
      if has_ffi then kept[-i] = { ffi.new("double[?]", i % 50), ffi.new("int[100]"), ffi.new("void *") } end
    end]]
  )
  lu.assertTrue(profile.total > 4e6)
  support.assert_between(M.named(profile, "(not reached)").total, 1, 0.02 * profile.total)
end

function T.weak_references_hold_nothing_and_a_key_holds_its_ephemeron(program)
  local profile = M.profile(
    program,
    [[
    seen, private, owners = setmetatable({}, { __mode = "v" }), setmetatable({}, { __mode = "k" }), { list = {} }
    for i = 1, 100 do
      local owner = { ("x"):rep(1000) .. i }
      owners.list[i], seen[i], private[owner] = owner, owner, { ("y"):rep(3000) .. i }
      private[{}] = { ("z"):rep(9000) .. i }
    end]]
  )
  lu.assertTrue(M.named(profile, "seen").total < 5000)
  local owners = M.named(profile, "owners.list[*]")
  local private = M.named(profile, "private")
  -- Without ephemerons, it is the table that holds the values.
  local has_ephemerons = private.total < 100000
  support.assert_between(owners.total + private.total, 400000, 460000)
  support.assert_between(
    M.named(profile, has_ephemerons and "private[owners.list[*]]" or "private[*]").total,
    300000,
    320000
  )
end

function T.what_two_holders_share_counts_once_and_names_both(program)
  local profile = M.profile(
    program,
    [[
    local Session = {}
    Session.__index = Session
    server = { by_id = {}, index = { by_name = {} } }
    function server.open(i)
      local session = setmetatable({ ("x"):rep(1000) .. i }, Session)
      server.by_id[i], server.index.by_name["user" .. i] = session, session
    end
    for i = 1, 1000 do server.open(i) end]]
  )
  local sessions = M.named(profile, "server.by_id[*] (Session, shared)")
  lu.assertEquals({ sessions.shared_with, sessions.objects }, { { "server.index.by_name[*]" }, 2000 })
  lu.assertTrue(M.named(profile, "server.by_id").total < 20000)
  support.assert_between(M.named(profile, "server").total, sessions.total, sessions.total + 120000)
end

function T.chance_does_not_decide_between_two_ways_of_one_length(program)
  local script = { "function fill(app)" }
  for letter in ("qwertyuiopasdfghjklzxcvbnm"):gmatch(".") do
    table.insert(script, ("app.%s, app.%s2 = { items }, alias"):format(letter, letter))
  end
  table.insert(
    script,
    [[end
    items, alias, app = { ("x"):rep(100000) }, { ("y"):rep(100000) }, {}
    fill(app)
    items, alias = nil]]
  )
  local profile = M.profile(program, table.concat(script, "\n"))
  lu.assertTrue(M.named(profile, "app.a[*] (shared)").total > 100000)
  lu.assertTrue(M.named(profile, "app.a2").total > 100000)
end

function T.lists_and_trees_fold_into_one_row(program)
  local profile = M.profile(
    program,
    [[
    local function tree(depth) return depth == 0 and {} or { left = tree(depth - 1), right = tree(depth - 1) } end
    local function page(depth)
      local node = { children = {} }
      for i = 1, depth do node.children[i] = page(depth - 1) end
      return node
    end
    binary, document = tree(10), page(6)
    for _ = 1, 100000 do
      linked, nested = { next = rawget(_G, "linked") }, { rawget(_G, "nested") }
      local earlier = rawget(_G, "wrapped")
      wrapped = function() return earlier end
    end
    -- A table with a field of its own name is no chain.
    store = { data = { data = { ("x"):rep(100000) } } }]]
  )
  lu.assertEquals(M.named(profile, "binary (chain)").objects, 2047)
  lu.assertEquals(M.named(profile, "document (chain)").objects, 2 * 1957)
  lu.assertEquals(M.named(profile, "linked (chain)").objects, 100000)
  lu.assertEquals(M.named(profile, "wrapped (function at s.lua:11, chain)").objects, 100000)
  lu.assertEquals(M.named(profile, "nested").objects, 100000)
  lu.assertEquals(M.named(profile, "store.data.data[*]").objects, 1)
  lu.assertTrue(#profile.functions < 200)
end

function T.no_data_is_written_and_no_metamethod_runs(program)
  M.profile(
    program,
    [[
    local trap = {}
    for _, name in ipairs({ "__index", "__pairs", "__len", "__tostring", "__eq" }) do
      trap[name] = function() os.exit(9) end
    end
    trap.__metatable = "SECRET"
    local token = "SECRET_literal"
    sessions = setmetatable({}, setmetatable(trap, trap))
    sessions[token] = ("SECRET"):rep(50000)
    sessions[token .. 2] = (loadstring or load)("local kept = ('SECRET'):rep(9999) return function() return kept end")()
    sessions[3] = (loadstring or load)("local kept = {...} return function() return kept end", "=SECRET")(("x"):rep(99999))]]
  )
  lu.assertNotStrContains(support.read("p.json"), "SECRET")
  lu.assertStrContains(support.read("p.json"), "function at [chunk]:1, upvalue kept")
end

return M
