--- Names the functions of a profile or a trace after where they are stored: in a module, a global or a class of userdata.
--- It reads tables raw, so it runs none of the program's code.

-- The profiled program may replace or remove these globals before its profile is finished.
local ipairs, next, rawget, select, type = ipairs, next, rawget, select, type
local insert, sort = table.insert, table.sort

local M = {}

--- These bound the cost of the search. A function deeper than `module.class.method` is not looked for.
local MAX_DEPTH = 3
local MAX_FIELDS_PER_TABLE = 5000
local MAX_FIELDS = 200000

--- Where a name comes from, best first. A program may store a C function again under a name of its own.
local RANKS = { standard = 1, c_module = 2, module = 3, global = 4, class = 5, nested = 6 }

local STANDARD_MODULES = "coroutine debug io math os package string table utf8"
local STANDARD_GLOBALS = "assert collectgarbage dofile error getmetatable ipairs load loadfile next pairs "
  .. "pcall print rawequal rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall"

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

--- Returns the names of the C functions that the standard library returns and does not store. It is called
--- on load, before a program can replace the functions that it calls.
---@return table<function, string>
local function returned_functions()
  local names = { [ipairs({})] = "ipairs iterator", [(""):gmatch("")] = "string.gmatch iterator" }
  if coroutine then
    names[coroutine.wrap(error)] = "coroutine.wrap"
  end
  if utf8 then
    names[utf8.codes("")] = "utf8.codes iterator"
  end
  if io and io.type(io.stdin) == "file" then
    names[io.stdin:lines()] = "io.lines iterator"
  end
  for _, searcher in ipairs(package.searchers) do
    if debug and debug.getinfo(searcher, "S").what == "C" then
      names[searcher] = "package.searchers"
    end
  end
  return names
end

local RETURNED = returned_functions()

--- Returns the key for a function's name, or nil if it needs none, and whether the function is in C.
---@alias luaperf.FunctionKeyer fun(fn: function): integer?, boolean

--- A table to look in.
---@class luaperf.NameScope
---@field fields table
---@field name string What goes before a key, such as "string.".
---@field rank integer
---@field depth integer

---@class luaperf.NameCandidate
---@field name string
---@field key string The last part of the name.
---@field rank integer
---@field fn function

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

--- Returns the fields of a table that have string keys, up to the limit.
---@param fields table
---@return table<string, any>
---@return integer visited
local function named_fields(fields)
  local named = {}
  local visited = 0
  for key, value in next, fields do
    visited = visited + 1
    if visited > MAX_FIELDS_PER_TABLE then
      break
    elseif type(key) == "string" then
      named[key] = value
    end
  end
  return named, visited
end

---@param key_of luaperf.FunctionKeyer
---@param name string
---@param module table
---@return integer
local function rank_of_module(key_of, name, module)
  if IS_STANDARD_MODULE[name] then
    return RANKS.standard
  end
  for _, value in next, (named_fields(module)) do
    if type(value) == "function" and not select(2, key_of(value)) then
      return RANKS.module
    end
  end
  return RANKS.c_module
end

--- Returns the tables where the search starts.
---@param key_of luaperf.FunctionKeyer
---@param registry table
---@return luaperf.NameScope[]
local function root_scopes(key_of, registry)
  local scopes = {}
  local function add(fields, prefix, rank)
    if type(fields) == "table" then
      insert(scopes, { fields = fields, name = prefix, rank = rank, depth = 1 })
    end
  end
  local function_modules = {}
  for name, module in next, (named_fields(rawget(registry, "_LOADED") or {})) do
    if type(module) == "function" then
      function_modules[name] = module
    elseif type(module) == "table" and name ~= "_G" then
      add(module, name .. ".", rank_of_module(key_of, name, module))
    end
  end
  add(function_modules, "", RANKS.module)
  local globals_index = 2
  add(rawget(registry, globals_index), "", RANKS.global)
  for name, class in next, (named_fields(registry)) do
    if type(class) == "table" and rawget(class, "__name") then
      local prefix = name == "FILE*" and "file:" or name .. ":"
      add(class, prefix, RANKS.class)
      add(rawget(class, "__index"), prefix, RANKS.class)
    end
  end
  return scopes
end

--- Adds a candidate for each function in a table that has a key, and a scope for each table in it.
---@param key_of luaperf.FunctionKeyer
---@param scope luaperf.NameScope
---@param candidates table<integer, luaperf.NameCandidate[]>
---@param inner_scopes luaperf.NameScope[]
---@return integer visited
local function search_scope(key_of, scope, candidates, inner_scopes)
  local fields, visited = named_fields(scope.fields)
  for key, value in next, fields do
    if type(value) == "function" then
      local id = key_of(value)
      if id then
        local is_standard = scope.rank == RANKS.global and IS_STANDARD_GLOBAL[key]
        local rank = is_standard and RANKS.standard or scope.rank
        candidates[id] = candidates[id] or {}
        local candidate = { name = scope.name .. key, key = key, rank = rank, fn = value }
        insert(candidates[id], candidate)
      end
    elseif type(value) == "table" and scope.depth < MAX_DEPTH then
      local prefix = scope.name .. key .. "."
      local rank = RANKS.nested + scope.depth
      insert(inner_scopes, { fields = value, name = prefix, rank = rank, depth = scope.depth + 1 })
    end
  end
  return visited
end

--- Searches breadth first, and each table once, under the best name that it has.
---@param key_of luaperf.FunctionKeyer
---@param registry table
---@return table<integer, luaperf.NameCandidate[]>
local function find_candidates(key_of, registry)
  local candidates = {}
  local seen = { [rawget(registry, "_LOADED") or {}] = true }
  local visited = 0
  local scopes = root_scopes(key_of, registry)
  while #scopes > 0 do
    sort(scopes, is_better)
    local inner_scopes = {}
    for _, scope in ipairs(scopes) do
      if not seen[scope.fields] and visited < MAX_FIELDS then
        seen[scope.fields] = true
        visited = visited + search_scope(key_of, scope, candidates, inner_scopes)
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

--- Returns the names of the functions that have one, by their keys.
---@param key_of luaperf.FunctionKeyer
---@param registry table
---@return table<integer, string>
function M.find(key_of, registry)
  local names = {}
  for id, candidates in next, find_candidates(key_of, registry) do
    names[id] = choose(candidates)
  end
  for fn, name in next, RETURNED do
    local id = key_of(fn)
    if id then
      names[id] = name
    end
  end
  return names
end

return M
