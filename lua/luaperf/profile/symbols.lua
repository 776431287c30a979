--- Names native functions by the symbols of their files. A name comes only from the very file that ran, or from the
--- debug file with its build id. It runs in the tool.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.NativeSymbol
---@field name string
---@field source string The name of its file, without the directory.
---@field build string? The digest of its file, if its name is an address.
---@field is_unnamed boolean? It has no symbol.
---@field is_part boolean? The compiler has split it off from the function that has the name.
---@field is_stub boolean? It only leads a call into another file.
---@field is_unreadable boolean? Its file has been replaced, or cannot be read.

--- The symbols that have been looked up, by the digest of their file and then by their address.
---@alias luaperf.SymbolCache table<integer, table<integer, luaperf.NativeSymbol>>

local DEBUG_DIRECTORY = "/usr/lib/debug/.build-id/"

--- The kernel's code in each process, which reads clocks. It has no file.
local VDSO = "[vdso]"

local STUB_SECTIONS = { ".plt", ".plt.sec", ".plt.got", ".iplt" }

--- What compilers append, after a dot, to the name of a part or a specialised copy of a function.
local PART_SUFFIXES = tables.set({ "cold", "part", "isra", "constprop", "lto_priv", "llvm", "localalias" })

local BINDING_RANKS = { global = 1, weak = 2, ["local"] = 3 }

--- Each reference of a C++ symbol to an earlier part can double its demangled size.
local MAX_REFERENCES = 32
local MAX_DEMANGLED_BYTES = 16384

--- Returns a C++ function's name with its scopes, but without its type and the arguments of its templates.
---@param declaration string
---@return string
local function without_types(declaration)
  -- The signs and words of an operator are set aside, since they look like brackets and like the end of a type.
  local kept = {}
  local function set_aside(words)
    table.insert(kept, words)
    return ("\0%d\0"):format(#kept)
  end
  local name = declaration:gsub("%(anonymous namespace%)::", "")
  for _, operator in ipairs({ "%(%)", "[<>=-]+", " [^(<]+" }) do
    name = name:gsub("%f[A-Za-z0-9_]operator" .. operator, set_aside)
  end
  name = name:gsub("%b<>", ""):gsub("%b()", ""):gsub("%[abi:[^]]*%]", "")
  name = name:gsub(" const%f[^a-z]", ""):gsub(" volatile%f[^a-z]", ""):gsub("[ &]+$", "")
  -- Rust's symbols have this form too, and end in a hash that differs between builds.
  name = name:gsub("::h" .. ("[0-9a-f]"):rep(16) .. "$", "")
  return (name:match("[^ ]*$"):gsub("\0([0-9]+)\0", function(place)
    return kept[tonumber(place)]
  end))
end

--- Returns a symbol as a programmer would write it. One that cannot be demangled stays as it is.
---@param symbol string
---@return string
local function demangled(symbol)
  local _, references = symbol:gsub("[ST][0-9A-Z]*_", "")
  local declaration = symbol:find("^_Z") and references <= MAX_REFERENCES and core.demangle(symbol)
  local name = declaration and #declaration <= MAX_DEMANGLED_BYTES and without_types(declaration)
  return name ~= "" and name or symbol
end

--- Returns the name of the function that a symbol belongs to.
---@param symbol string
---@return string name
---@return boolean is_part
function M.function_name(symbol)
  local name = symbol:match("^.[^@]*") or symbol
  local whole, suffix = name:match("^([^.]+)%.([a-z_]+)")
  local is_part = PART_SUFFIXES[suffix] == true
  return core.utf8(demangled(is_part and whole or name)), is_part
end

--- Returns whether one alias of a function is better known than another: "read" than "__read", "strchr" than the
--- weak "index", and "free" than "cfree".
---@param a luaperf.ElfSymbol
---@param b luaperf.ElfSymbol
---@return boolean
local function is_better(a, b)
  local a_underscores, a_rest = a.name:match("^(_*)([^@]*)")
  local b_underscores, b_rest = b.name:match("^(_*)([^@]*)")
  if a_underscores ~= b_underscores then
    return #a_underscores < #b_underscores
  elseif a.binding ~= b.binding then
    return BINDING_RANKS[a.binding] < BINDING_RANKS[b.binding]
  elseif #a_rest ~= #b_rest then
    return #a_rest < #b_rest
  end
  return core.precedes(a.name, b.name)
end

--- Opens a regular file as a program sees it, or returns nil.
---@param path string
---@param root integer? A descriptor of the program's root directory, unless that is this process's.
---@return luaperf.Descriptor?
local function open(path, root)
  if root then
    return (core.open_in_root(root, path))
  end
  return core.file_kind(path) == "file" and core.input(path) or nil
end

--- Returns the symbols that a debug file has for some addresses. The program's own root is tried first.
---@param build_id string?
---@param root integer?
---@param addresses integer[]
---@return luaperf.ElfSymbol[]
local function debug_symbols(build_id, root, addresses)
  if not build_id then
    return {}
  end
  local digits = ("%02x"):rep(#build_id):format(build_id:byte(1, -1))
  local path = ("%s%s/%s.debug"):format(DEBUG_DIRECTORY, digits:sub(1, 2), digits:sub(3))
  local file <close> = root and open(path, root) or open(path)
  if not file or select(2, core.elf_identity(file)) ~= build_id then
    return {}
  end
  return core.elf_symbols(file, addresses)
end

--- Returns a function that tells whether an address of a file is in a stub of its PLT.
---@param file luaperf.Descriptor
---@return fun(address: integer): boolean
local function stub_finder(file)
  local sections = {}
  for _, name in ipairs(STUB_SECTIONS) do
    local start, size = core.elf_section(file, name)
    sections[#sections + 1] = start and { start = start, size = size }
  end
  return function(address)
    for _, section in ipairs(sections) do
      if math.ult(address - section.start, section.size) then
        return true
      end
    end
    return false
  end
end

--- Returns the path of a function's file, without the kernel's mark for one that has been removed.
---@param fn luaperf.RecordedFunction
---@return string
local function path_of(fn)
  return fn.file:match("^(.*) %(deleted%)$") or fn.file --[[@as string]]
end

--- Returns the symbol of a function that has no name.
---@param fn luaperf.RecordedFunction
---@return luaperf.NativeSymbol
local function unnamed(fn)
  local source = core.utf8(path_of(fn):match("[^/]*$"))
  if fn.file == VDSO then
    return { name = "(vdso)", source = source }
  elseif fn.address == 0 then
    return { name = ("(code in %s)"):format(source), source = source, is_unnamed = true }
  end
  local name = ("%s+0x%x"):format(source, fn.address)
  return { name = name, source = source, build = ("%013x"):format(fn.digest), is_unnamed = true }
end

--- Adds the symbols of some functions of one file to those that are known, unless that file is gone.
---@param functions luaperf.RecordedFunction[]
---@param known table<integer, luaperf.NativeSymbol> By address.
local function look_up(functions, known)
  local first = functions[1]
  local root = first.origin and first.origin.root
  local file <close> = open(path_of(first), root)
  if not file then
    return
  end
  local digest, build_id = core.elf_identity(file)
  if digest ~= first.digest then
    return
  end
  local addresses = tables.distinct(tables.column(functions, "address"))
  table.sort(addresses, math.ult)
  local aliases = tables.join(core.elf_symbols(file, addresses), debug_symbols(build_id, root, addresses))
  local best = {}
  for _, alias in ipairs(aliases) do
    if alias.name ~= "" and (not best[alias.address] or is_better(alias, best[alias.address])) then
      best[alias.address] = alias
    end
  end
  local is_stub = stub_finder(file)
  for _, fn in ipairs(functions) do
    local symbol = unnamed(fn)
    if best[fn.address] then
      local name, is_part = M.function_name(best[fn.address].name)
      symbol = { name = name, source = symbol.source, is_part = is_part }
    end
    symbol.is_stub = is_stub(fn.address)
    known[fn.address] = symbol
  end
end

--- Returns whether a function's file can tell its name. Code without an unwind table has no known start.
---@param fn luaperf.RecordedFunction
---@return boolean
local function can_be_looked_up(fn)
  return fn.address ~= 0 and fn.file ~= VDSO and not fn.file:find("\0", 1, true)
end

--- Returns the symbol of each of some native functions.
---@param functions luaperf.RecordedFunction[]
---@param cache luaperf.SymbolCache What is looked up is added to it.
---@return table<luaperf.RecordedFunction, luaperf.NativeSymbol>
function M.find(functions, cache)
  local by_file = tables.group(functions, function(fn)
    return ("%d %s %s"):format(fn.digest, fn.origin and fn.origin.root, fn.file)
  end)
  local found = {}
  for _, of_file in ipairs(by_file) do
    local first = of_file[1] --[[@as luaperf.RecordedFunction]]
    local known = cache[first.digest] or {}
    cache[first.digest] = known
    local new = tables.filter(of_file, function(fn)
      return not known[fn.address] and can_be_looked_up(fn)
    end)
    if #new > 0 then
      look_up(new, known)
    end
    for _, fn in ipairs(of_file) do
      found[fn] = known[fn.address] or tables.merge(unnamed(fn), { is_unreadable = can_be_looked_up(fn) })
    end
  end
  return found
end

return M
