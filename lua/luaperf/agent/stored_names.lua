--- Names the functions of a profile or a trace after where they are stored: in a module, a global or a class of userdata.
--- It reads tables raw, so it runs none of the program's code. The tool uses it for other processes' tables too.

-- The profiled program may replace or remove these globals before its profile is finished.
local ipairs, next, rawget, select, type = ipairs, next, rawget, select, type
local insert, sort = table.insert, table.sort
local loaded = package.loaded
local raw_metatable = debug and debug.getmetatable or getmetatable

local dialect = require "luaperf.agent.dialect"

-- The search runs before a script starts, and must leave LuaJIT's compiler as it was.
if dialect.jit then
  dialect.jit.off(true, true)
end

local M = {}

--- These bound the cost of the search. A function deeper than `module.class.method` is not looked for.
local MAX_DEPTH = 3
local MAX_FIELDS_PER_TABLE = 5000
local MAX_FIELDS = 200000

--- From Lua 5.2 on, the registry has the globals.
local GLOBALS_INDEX = _VERSION ~= "Lua 5.1" and 2 or nil

--- Where a name comes from, best first. A program may store a C function again under a name of its own.
local RANKS = { standard = 1, c_module = 2, module = 3, global = 4, class = 5, nested = 6 }

local STANDARD_MODULES = "bit bit32 coroutine debug ffi io jit math os package string table utf8"
local STANDARD_GLOBALS = "assert collectgarbage dofile error getmetatable ipairs load loadfile next pairs "
  .. "pcall print rawequal rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall "
  .. "getfenv loadstring setfenv unpack"

---@param words string
---@return table<string, boolean>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local IS_STANDARD_MODULE = set_of(STANDARD_MODULES)
local IS_STANDARD_GLOBAL = set_of(STANDARD_GLOBALS)

--- Lua 5.1 also keeps two functions under their earlier names, which are shorter.
local IS_FORMER_NAME = set_of("math.mod string.gfind")

--- The names of the C functions that the standard library returns and does not store, by the function that does so.
M.RETURNED_BY = {
  ipairs = "ipairs iterator",
  ["string.gmatch"] = "string.gmatch iterator",
  ["coroutine.wrap"] = "coroutine.wrap",
  ["utf8.codes"] = "utf8.codes iterator",
  ["file:lines"] = "io.lines iterator",
}

--- Returns those functions of this Lua with their names. It is called
--- on load, before a program can replace the functions that it calls.
---@return table<function, string>
local function returned_functions()
  local names = { [ipairs({})] = M.RETURNED_BY.ipairs, [(""):gmatch("")] = M.RETURNED_BY["string.gmatch"] }
  -- nginx has its own coroutine.wrap, which raises in some phases.
  local has_wrapped, wrapped = pcall(coroutine and coroutine.wrap, function() end)
  if has_wrapped then
    names[wrapped] = M.RETURNED_BY["coroutine.wrap"]
  end
  local utf8 = package.loaded.utf8
  if utf8 and utf8.codes then
    names[utf8.codes("")] = M.RETURNED_BY["utf8.codes"]
  end
  if io and io.type(io.stdin) == "file" then
    names[io.stdin:lines()] = M.RETURNED_BY["file:lines"]
  end
  for _, searcher in ipairs(dialect.searchers()) do
    if debug and debug.getinfo(searcher, "S").what == "C" then
      names[searcher] = "package.searchers"
    end
  end
  return names
end

local RETURNED = returned_functions()

--- Returns the key for a function's name, or nil if it needs none, and whether the function is in C.
---@alias luaperf.FunctionKeyer fun(fn: function): integer?, boolean

--- The tables and functions of one Lua state, which may be in another process.
---@class luaperf.NameSpace
---@field type fun(value: any): string As Lua's own.
--- Returns the fields of a table that have string keys, and how many it looked at, which is up to a limit.
---@field fields fun(table: any, limit: integer): table<string, any>, integer
---@field key_of fun(fn: any): integer?, boolean As luaperf.FunctionKeyer.

--- A table to look in.
---@class luaperf.NameScope
---@field fields any
---@field name string What goes before a key, such as "string.".
---@field rank integer
---@field depth integer

---@class luaperf.NameCandidate
---@field name string
---@field key string The last part of the name.
---@field rank integer
---@field fn any

--- The order of a table differs from run to run, so ties are settled by the names themselves.
---@param a { rank: integer, name: string }
---@param b { rank: integer, name: string }
---@return boolean
local function is_better(a, b)
  if a.rank ~= b.rank then
    return a.rank < b.rank
  elseif #a.name ~= #b.name then
    return #a.name < #b.name
  end
  return a.name < b.name
end

---@param space luaperf.NameSpace
---@param value any
---@return table<string, any>
---@return integer visited
local function fields_of(space, value)
  if space.type(value) ~= "table" then
    return {}, 0
  end
  return space.fields(value, MAX_FIELDS_PER_TABLE)
end

---@param space luaperf.NameSpace
---@param name string
---@param module any
---@return integer
local function rank_of_module(space, name, module)
  if IS_STANDARD_MODULE[name] then
    return RANKS.standard
  end
  for _, value in next, (fields_of(space, module)) do
    if space.type(value) == "function" and not select(2, space.key_of(value)) then
      return RANKS.module
    end
  end
  return RANKS.c_module
end

--- Adds a function as a candidate for a name, if it has a key.
---@param space luaperf.NameSpace
---@param candidates table<integer, luaperf.NameCandidate[]>
---@param candidate luaperf.NameCandidate
local function add_candidate(space, candidates, candidate)
  local id = space.key_of(candidate.fn)
  if id then
    candidates[id] = candidates[id] or {}
    insert(candidates[id], candidate)
  end
end

--- Returns the tables where the search starts, and adds the modules that are functions as candidates.
---@param space luaperf.NameSpace
---@param registered table<string, any> The fields of the registry.
---@param globals any Unless it is nil, it takes the place of the module _G.
---@param candidates table<integer, luaperf.NameCandidate[]>
---@return luaperf.NameScope[]
local function root_scopes(space, registered, globals, candidates)
  local scopes = {}
  local function add(fields, prefix, rank)
    if space.type(fields) == "table" then
      insert(scopes, { fields = fields, name = prefix, rank = rank, depth = 1 })
    end
  end
  local modules = fields_of(space, registered._LOADED)
  for name, module in next, modules do
    if space.type(module) == "function" then
      add_candidate(space, candidates, { name = name, key = name, rank = RANKS.module, fn = module })
    elseif name ~= "_G" then
      add(module, name .. ".", rank_of_module(space, name, module))
    end
  end
  add(globals or modules._G, "", RANKS.global)
  for name, class in next, registered do
    local metamethods = fields_of(space, class)
    if metamethods.__index or metamethods.__gc or metamethods.__name then
      local prefix = name == "FILE*" and "file:" or name .. ":"
      add(class, prefix, RANKS.class)
      add(metamethods.__index, prefix, RANKS.class)
    end
  end
  return scopes
end

--- Adds a candidate for each function in a table, and a scope for each table in it.
---@param space luaperf.NameSpace
---@param scope luaperf.NameScope
---@param candidates table<integer, luaperf.NameCandidate[]>
---@param inner_scopes luaperf.NameScope[]
---@return integer visited
local function search_scope(space, scope, candidates, inner_scopes)
  local fields, visited = fields_of(space, scope.fields)
  for key, value in next, fields do
    local kind = space.type(value)
    if kind == "function" and not IS_FORMER_NAME[scope.name .. key] then
      local is_standard = scope.rank == RANKS.global and IS_STANDARD_GLOBAL[key]
      local rank = is_standard and RANKS.standard or scope.rank
      add_candidate(space, candidates, { name = scope.name .. key, key = key, rank = rank, fn = value })
    elseif kind == "table" and scope.depth < MAX_DEPTH then
      local prefix = scope.name .. key .. "."
      local rank = RANKS.nested + scope.depth
      insert(inner_scopes, { fields = value, name = prefix, rank = rank, depth = scope.depth + 1 })
    end
  end
  return visited
end

--- Searches breadth first, and each table once, under the best name that it has.
---@param space luaperf.NameSpace
---@param registry any
---@param globals any
---@return table<integer, luaperf.NameCandidate[]>
local function find_candidates(space, registry, globals)
  local candidates = {}
  local registered = fields_of(space, registry)
  local seen = { [registered._LOADED or registry] = true }
  local visited = 0
  local scopes = root_scopes(space, registered, globals, candidates)
  while #scopes > 0 do
    sort(scopes, is_better)
    local inner_scopes = {}
    for _, scope in ipairs(scopes) do
      if not seen[scope.fields] and visited < MAX_FIELDS then
        seen[scope.fields] = true
        visited = visited + search_scope(space, scope, candidates, inner_scopes)
      end
    end
    scopes = inner_scopes
  end
  return candidates
end

--- Returns the best name. Closures that share their code are sampled as one function, so if they are stored
--- side by side under different keys, the name says that it stands for several.
---@param candidates luaperf.NameCandidate[]
---@return string
local function choose(candidates)
  sort(candidates, is_better)
  local best = candidates[1]
  for _, other in ipairs(candidates) do
    if other.rank == best.rank and other.fn ~= best.fn and other.key ~= best.key then
      return best.name .. " and others"
    end
  end
  return best.name
end

--- Returns the names of the functions that are stored in a Lua state, by their keys.
---@param space luaperf.NameSpace
---@param registry any
---@param globals any The table of globals. The default is the module _G.
---@return table<integer, string>
function M.search(space, registry, globals)
  local names = {}
  for id, candidates in next, find_candidates(space, registry, globals) do
    names[id] = choose(candidates)
  end
  return names
end

---@param fields table
---@param limit integer
---@return table<string, any>
---@return integer visited
local function own_fields(fields, limit)
  local named = {}
  local visited = 0
  for key, value in next, fields do
    visited = visited + 1
    if visited > limit then
      break
    elseif type(key) == "string" then
      named[key] = value
    end
  end
  return named, visited
end

--- Adds the names of the functions through which LuaJIT's interpreter works with the FFI's values and libraries.
---@param names table<integer, string>
---@param key_of luaperf.FunctionKeyer
local function add_ffi_names(names, key_of)
  local ffi = dialect.jit and loaded.ffi
  if type(ffi) ~= "table" then
    return
  end
  for prefix, value in next, { ["cdata:"] = dialect.load("return 0LL")(), ["ffi.C:"] = rawget(ffi, "C") } do
    for key, fn in next, raw_metatable(value) or {} do
      local id = type(fn) == "function" and key_of(fn)
      if id then
        names[id] = prefix .. key
      end
    end
  end
end

--- Returns the names of this Lua state's functions, by their keys.
---@param key_of luaperf.FunctionKeyer
---@param registry table
---@return table<integer, string>
function M.find(key_of, registry)
  local space = { type = type, fields = own_fields, key_of = key_of }
  local names = M.search(space, registry, GLOBALS_INDEX and rawget(registry, GLOBALS_INDEX))
  for fn, name in next, RETURNED do
    local id = key_of(fn)
    if id then
      names[id] = name
    end
  end
  add_ffi_names(names, key_of)
  return names
end

return M
