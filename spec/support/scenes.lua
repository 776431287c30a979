-- A script with work whose stacks are known, for every Lua from 5.1 on: lua scenes.lua SCENE [ARGUMENT]
-- reading.lua says what a profile of each scene must show.
local scenes = {}

local function for_ms(ms, fn, argument)
  local deadline = os.clock() + ms / 1000
  repeat
    fn(argument)
  until os.clock() >= deadline
end

local function sixty(n)
  local x = 0
  for i = 1, 6 * n do
    x = (x + i) % 7
  end
  return x
end

local function thirty(n)
  local x = 0
  for i = 1, 2 * n do -- long loop
    x = (x + i) % 7
  end
  for i = 1, n do -- short loop
    x = (x + i) % 7
  end
  return x
end

local function ten(n)
  local x = 0
  for i = 1, n do
    x = (x + i) % 7
  end
  return x
end

function scenes.shares(ms)
  local function in_coroutine(n)
    while true do
      thirty(n)
      coroutine.yield()
    end
  end
  local resume = coroutine.wrap(in_coroutine)
  local function round(n)
    sixty(n)
    resume(n)
    pcall(ten, n)
  end
  print("ready")
  io.stdout:flush()
  for_ms(tonumber(ms) or 500, round, 30000)
end

-- Each line that is marked lies just before the target of a jump.
function scenes.branches()
  local function skip(no)
    local x = 0
    for i = 1, 100000 do
      if no then
        x = x * i -- never runs
      end
      if not no then
        x = x + i
      else
        x = x - i -- never runs
      end
      for _ = 1, #arg - 10 do
        x = x / i -- never runs
      end
    end
    return x
  end
  for_ms(300, skip, false)
end

-- Each call takes the record that the one before has left, and `pairs` leaves `next` in its own slot.
function scenes.short_calls()
  local empty = {}
  local function get_iterator()
    local _ = pairs(empty)
  end
  local function get_type()
    local _, _, _, _, _, _ = 1, 2, 3, 4, 5, 6
    local _ = type(empty)
  end
  local function alternate()
    for _ = 1, 10000 do
      get_iterator()
      get_type()
    end
  end
  -- This lets the reader see how a C function is called.
  for_ms(20, string.upper, ("x"):rep(100000))
  for_ms(300, alternate)
end

function scenes.names()
  local text = ("word "):rep(2000)
  local list = {}
  for i = 1, 40000 do
    list[i] = i
  end
  local file = assert(io.tmpfile())
  for _ = 1, 50 do
    file:write(text, "\n")
  end
  local function use_library()
    for _ in ipairs(list) do
    end
    for _ in text:gmatch("%a+ %a+ %a+") do
    end
    text:gsub("o", "0")
    table.sort({ text:byte(1, 500) })
    file:seek("set")
    file:read(500000)
    file:seek("set")
    for _ in file:lines() do
    end
  end
  for_ms(600, use_library)
end

-- LuaJIT gives a loop a trace of its own, so this function is on the stack when it is compiled too.
local function spin()
  local x = 0
  for i = 1, 100000 do
    x = (x + i) % 7
  end
  return x
end

function scenes.loading()
  local file = assert(io.open("slow.lua", "w"))
  file:write(("do local t = { 1, 2, 3, x = 4 } end\n"):rep(5000), "return true\n")
  file:close()
  package.path = "./?.lua"
  local function open_busy()
    spin()
  end
  package.preload.busy = open_busy
  local function load_anew(name)
    package.loaded[name] = nil
    require(name)
  end
  for_ms(80, load_anew, "slow")
  for_ms(80, load_anew, "busy")
end

function scenes.collector()
  local live = {}
  local function allocate()
    for i = 1, 20000 do
      live[i] = { i }
    end
  end
  local function collect()
    collectgarbage()
  end
  for_ms(150, allocate)
  for_ms(80, collect)
  return live
end

function scenes.blocked()
  local function wait_for_line()
    print("ready")
    io.stdout:flush()
    io.read()
  end
  coroutine.wrap(wait_for_line)()
end

function scenes.deep()
  local function descend(depth)
    if depth == 0 then
      for_ms(200, spin)
    else
      descend(depth - 1)
    end
  end
  descend(400)
end

function scenes.calls()
  local function with_varargs(...)
    spin()
    return select("#", ...)
  end
  local function index()
    spin()
  end
  local function add()
    spin()
  end
  local function concat()
    spin()
  end
  local function less(...)
    spin()
    return select("#", ...) == 0
  end
  local function call()
    spin()
  end
  local object = setmetatable(
    {},
    { __index = index, __add = add, __concat = concat, __lt = less, __call = call }
  )
  local function successor()
    spin()
  end
  local function replaced(...)
    return successor(...)
  end
  local function handler()
    spin()
  end
  local function raise()
    error("planned")
  end
  local function substitute()
    spin()
  end
  local function inner()
    spin()
    error("planned")
  end
  local function outer()
    coroutine.resume(coroutine.create(inner))
  end
  local function round()
    with_varargs(1, 2, 3)
    local _ = { object.key, object + 1, object .. "", object < object, object() }
    replaced(1, 2)
    xpcall(raise, handler)
    string.gsub("a", "a", substitute)
    coroutine.wrap(outer)()
  end
  for_ms(400, round)
end

-- Returns a function that decodes and encodes with the dkjson in a file.
local function json_work(path)
  local json = dofile(path)
  local document = {}
  for i = 1, 10 do
    document[i] =
      { id = i, name = "item " .. i, tags = { "a", "b\n" }, nested = { x = i * 1.5, y = { z = true } } }
  end
  local text = json.encode(document)
  return function()
    json.encode((json.decode(text)))
  end
end

function scenes.json(path)
  for_ms(600, json_work(path))
end

-- Prints each call that a hook sees in that work, as "CALLER > CALLEE". A Lua function is given by its file and
-- line, and a C function by each of its names, or by "?".
function scenes.json_edges(path)
  -- Compiled code calls no hook.
  if package.loaded.jit then
    package.loaded.jit.off()
  end
  local work = json_work(path)
  -- In Lua 5.1, `pairs` returns a copy of `next`.
  local names = { [pairs({})] = { "next" } }
  for prefix, library in pairs({
    [""] = _G,
    ["string."] = string,
    ["table."] = table,
    ["math."] = math,
    ["debug."] = debug,
  }) do
    for key, value in pairs(library) do
      names[value] = names[value] or {}
      table.insert(names[value], prefix .. key)
    end
  end
  local function names_of(info)
    return names[info.func] or { info.what == "C" and "?" or info.source:sub(2) .. ":" .. info.linedefined }
  end
  local function hook()
    local level = 3
    -- Lua 5.1 has a level for each call that a tail call has replaced.
    while debug.getinfo(level, "S").what == "tail" do
      level = level + 1
    end
    for _, caller in ipairs(names_of(debug.getinfo(level, "Sf"))) do
      for _, callee in ipairs(names_of(debug.getinfo(2, "Sf"))) do
        print(caller .. " > " .. callee)
      end
    end
  end
  debug.sethook(hook, "cl")
  work()
  debug.sethook()
end

scenes[arg[1]](arg[2])
