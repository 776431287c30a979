--- Matches the functions of two profiles, although lines moved, files were edited or the trees have other roots. Pure.
--- It runs in the tool.
---
--- A profile lists only the functions that had a sample, so a function that one profile lacks may still be in
--- that version. The text of the sources tells. A file's counterpart is the same file in the other version.
local alignment = require "luaperf.profile.alignment"
local excerpts = require "luaperf.profile.excerpts"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Code that is this alike is the same function or file under another name.
local RENAMED_SIMILARITY = 0.6

--- Anonymous functions of one file that are this alike are the same function, edited.
local EDITED_SIMILARITY = 0.4

--- Code with fewer pairs of words than this resembles too much other code to be known by its text.
local MIN_FINGERPRINT = 4

--- `base` and `head` are places in the profiles' `functions`, from 0. A function that is "same" lacks one of
--- them if only one profile has it, and the other version is not known to lack it.
---@class luaperf.FunctionMatch
---@field base integer?
---@field head integer?
---@field status "same"|"new"|"gone"|"renamed"

---@class luaperf.MatchedFile
---@field name string
---@field text string?
---@field lines string[]?
---@field is_partial boolean? Some or all of its text was kept out of the profile.
---@field defined_names string? Those of an excerpt.
---@field functions luaperf.MatchedFunction[] In the order of their lines.
---@field counterpart luaperf.MatchedFile?
---@field line_there table<integer, integer> The number that each unchanged line has in the counterpart.

---@class luaperf.MatchedFunction
---@field place integer
---@field name string
---@field line integer
---@field last_line integer
---@field file luaperf.MatchedFile? Only a Lua function has one.
---@field row luaperf.ProfileFunction
---@field fingerprint luaperf.Fingerprint?
---@field counterpart luaperf.MatchedFunction?

---@class luaperf.MatchedSide
---@field functions luaperf.MatchedFunction[]
---@field files luaperf.MatchedFile[]

---@param a luaperf.MatchedFunction
---@param b luaperf.MatchedFunction
---@return boolean
local function is_earlier(a, b)
  if a.line ~= b.line then
    return a.line < b.line
  elseif a.last_line ~= b.last_line then
    return a.last_line > b.last_line
  end
  return a.place < b.place
end

---@param profile luaperf.ProfileData
---@return luaperf.MatchedSide
local function read_side(profile)
  local by_name = {}
  local function file_named(name)
    by_name[name] = by_name[name] or { name = name, functions = {}, line_there = {} }
    return by_name[name]
  end
  for name, source_text in pairs(profile.sources or {}) do
    local file = file_named(name)
    file.text = source_text
    file.lines = alignment.lines(source_text)
  end
  for name, fault in pairs(profile.source_faults or {}) do
    if fault == "blanked" or fault == "withheld" then
      local file = file_named(name)
      file.is_partial = true
      file.defined_names = (profile.defined_names or {})[name]
    end
  end

  local side = { functions = {}, files = {} }
  for i, row in ipairs(profile.functions) do
    local line = row.line or 0
    local fn = { place = i - 1, row = row, name = row.name, line = line, last_line = row.last_line or line }
    if row.source and (row.kind or "lua") == "lua" then
      fn.file = file_named(row.source)
      table.insert(fn.file.functions, fn)
    end
    side.functions[i] = fn
  end
  for i, name in ipairs(text.keys(by_name)) do
    table.sort(by_name[name].functions, is_earlier)
    side.files[i] = by_name[name]
  end
  return side
end

---@generic T: table
---@param items T[]
---@return T[]
local function unmatched(items)
  local left = {}
  for _, item in ipairs(items) do
    if not item.counterpart then
      table.insert(left, item)
    end
  end
  return left
end

local function join(base_item, head_item)
  base_item.counterpart = head_item
  head_item.counterpart = base_item
end

--- Matches the items that have the same key, in their order, if both sides have equally many with that key.
---@param base table[]
---@param head table[]
---@param base_key fun(item: table): any An item whose key is nil is left out.
---@param head_key? fun(item: table): any By default, it is `base_key`.
local function match_by_key(base, head, base_key, head_key)
  local _, base_groups = tables.group(unmatched(base), base_key)
  local _, head_groups = tables.group(unmatched(head), head_key or base_key)
  for key, base_group in pairs(base_groups) do
    if head_groups[key] and #head_groups[key] == #base_group then
      for i, item in ipairs(base_group) do
        join(item, head_groups[key][i])
      end
    end
  end
end

--- Matches the items with the highest scores first. A pair without a score is not matched.
---@param base table[]
---@param head table[]
---@param score_of fun(base_item: table, head_item: table): number?
local function match_by_score(base, head, score_of)
  for base_item, head_item in pairs(alignment.best_pairs(base, head, score_of)) do
    join(base_item, head_item)
  end
end

--- Returns how many of their last components two paths share.
---@param a string
---@param b string
---@return integer
local function shared_components(a, b)
  local next_of_b = b:reverse():gmatch("[^/]+")
  local count = 0
  for component in a:reverse():gmatch("[^/]+") do
    if component ~= next_of_b() then
      break
    end
    count = count + 1
  end
  return count
end

---@param base luaperf.MatchedFile[]
---@param head luaperf.MatchedFile[]
local function match_files(base, head)
  match_by_key(base, head, function(file)
    return file.name
  end)
  match_by_key(base, head, function(file)
    return file.text
  end)
  local fingerprints = {}
  for _, files in ipairs({ base, head }) do
    for _, file in ipairs(unmatched(files)) do
      fingerprints[file] = file.text and alignment.fingerprint(file.text)
    end
  end
  match_by_score(unmatched(base), unmatched(head), function(a, b)
    local shared = shared_components(a.name, b.name)
    local similarity = 0
    if fingerprints[a] and fingerprints[b] then
      similarity = alignment.similarity(fingerprints[a], fingerprints[b])
    end
    -- Many unrelated modules are called init.lua.
    local has_same_name = shared > 1 or (shared == 1 and not a.name:find("/init%.lua$"))
    if has_same_name or similarity >= RENAMED_SIMILARITY then
      return shared + similarity
    end
    return nil
  end)
  for _, file in ipairs(base) do
    local counterpart = file.counterpart
    if counterpart and file.lines and counterpart.lines then
      file.line_there, counterpart.line_there = alignment.align(file.lines, counterpart.lines)
    end
  end
end

--- Returns a function's name, or nil if what it is called only describes it or says where it is.
---@param fn luaperf.MatchedFunction
---@return string?
local function proper_name(fn)
  local is_description = fn.name == "anonymous" or fn.name:find("^[<(?]") or fn.name:find(":%d+[>)]?$")
  return not is_description and fn.name or nil
end

--- Returns whether the line that defines a function is unchanged in the other version.
---@param fn luaperf.MatchedFunction
---@return boolean
local function is_still_defined(fn)
  return fn.file.line_there[fn.line] ~= nil
end

--- Returns the Lua functions that have no counterpart, and whose definition is not known to be elsewhere.
---@param functions luaperf.MatchedFunction[]
---@return luaperf.MatchedFunction[]
local function unplaced(functions)
  local left = {}
  for _, fn in ipairs(unmatched(functions)) do
    if fn.file and not is_still_defined(fn) then
      table.insert(left, fn)
    end
  end
  return left
end

--- Returns the fingerprint of a function from its parameters on, which leaves its name out.
---@param fn luaperf.MatchedFunction
---@return luaperf.Fingerprint
local function fingerprint_of(fn)
  if not fn.fingerprint then
    local lines = fn.file.lines or {}
    local code = fn.line > 0 and table.concat(lines, "\n", fn.line, math.min(fn.last_line, #lines)) or ""
    fn.fingerprint = alignment.fingerprint(code:match("function[^(]*(.*)") or code)
  end
  return fn.fingerprint
end

---@param a luaperf.MatchedFunction
---@param b luaperf.MatchedFunction
---@return number
local function similarity_of(a, b)
  return alignment.similarity(fingerprint_of(a), fingerprint_of(b))
end

--- Matches the functions of a file with those of its counterpart, by their definitions and then by their names.
---@param base luaperf.MatchedFile
---@param head luaperf.MatchedFile
local function match_in_file(base, head)
  local function line_of(fn)
    return fn.line
  end
  local function line_in_head(fn)
    return fn.line == 0 and 0 or base.line_there[fn.line]
  end
  match_by_key(base.functions, head.functions, line_in_head, line_of)
  -- Several functions may begin on one line, and each profile may have only some of them.
  match_by_key(base.functions, head.functions, function(fn)
    return line_in_head(fn) and ("%d %s"):format(line_in_head(fn), proper_name(fn))
  end, function(fn)
    return ("%d %s"):format(fn.line, proper_name(fn))
  end)

  if base.lines and head.lines then
    match_by_score(unplaced(base.functions), unplaced(head.functions), function(a, b)
      return proper_name(a) and a.name == b.name and similarity_of(a, b) or nil
    end)
  else
    match_by_key(base.functions, head.functions, proper_name)
    match_by_key(base.functions, head.functions, function(fn)
      return ("%d %s"):format(fn.line, proper_name(fn))
    end)
  end
end

--- Returns whether the other version has a function, judging by the text of its file there.
---@param fn luaperf.MatchedFunction
---@return boolean? exists Nil if the other profile lacks the text that would tell.
local function exists_there(fn)
  local other = fn.file and fn.file.counterpart
  if not other then
    return nil
  elseif fn.line == 0 or is_still_defined(fn) then
    return true
  elseif other.defined_names and proper_name(fn) then
    return other.defined_names:find(excerpts.hash_of(fn.name), 1, true) ~= nil
  elseif other.is_partial or not other.lines then
    return nil
  elseif not proper_name(fn) then
    return false
  end
  local name = fn.name:match("[A-Za-z0-9_]*$")
  local as_statement = "function[ \t]+[A-Za-z0-9_.:]-%f[A-Za-z0-9_]" .. name .. "[ \t]*%("
  local as_assignment = "%f[A-Za-z0-9_]" .. name .. "[ \t]*=[ \t]*function[ \t]*%("
  for number, line in ipairs(other.lines) do
    local is_changed = not other.line_there[number] and line:find(name, 1, true)
    if is_changed and (line:find(as_statement) or line:find(as_assignment)) then
      return true
    end
  end
  return false
end

--- Matches by their text the functions that were renamed, moved to another file, or edited and have no name.
---@param base luaperf.MatchedFunction[]
---@param head luaperf.MatchedFunction[]
local function match_by_text(base, head)
  local function missing_there(functions)
    local missing = {}
    for _, fn in ipairs(unplaced(functions)) do
      if not exists_there(fn) and fingerprint_of(fn).size >= MIN_FINGERPRINT then
        table.insert(missing, fn)
      end
    end
    return missing
  end
  match_by_score(missing_there(base), missing_there(head), function(a, b)
    local in_same_file = a.file.counterpart == b.file
    local are_anonymous = not proper_name(a) and not proper_name(b)
    local needed = in_same_file and are_anonymous and EDITED_SIMILARITY or RENAMED_SIMILARITY
    local similarity = similarity_of(a, b)
    if similarity < needed then
      return nil
    end
    return in_same_file and similarity + 1 or similarity
  end)
end

--- Matches the functions that are not Lua, by their names. A native one is also known by its file, whose name may
--- end in another version. An address means nothing in another build.
---@param base luaperf.MatchedFunction[]
---@param head luaperf.MatchedFunction[]
local function match_without_text(base, head)
  match_by_key(base, head, function(fn)
    if fn.row.kind == "native" then
      local library = fn.row.source:gsub("%.so%.[0-9.]+$", ".so")
      return table.concat({ library, fn.name, fn.row.build }, "\0")
    end
    return not fn.file and table.concat({ fn.name, table.unpack(fn.row.via or {}) }, "\0") or nil
  end)
end

---@param base luaperf.MatchedFunction
---@param head luaperf.MatchedFunction
---@return boolean
local function is_renamed(base, head)
  if not base.file or proper_name(base) == proper_name(head) then
    return false
  end
  -- A name can also come from where a function is stored, which may differ although its definition does not.
  return base.line > 0 and not is_still_defined(base)
end

--- Returns whether the other version surely lacks a function that only one profile has.
---@param fn luaperf.MatchedFunction
---@param has_all_files boolean?
---@return boolean
local function is_missing_there(fn, has_all_files)
  if not fn.file then
    -- A C function may only have gone without a sample, and a path of a heap may be among the smaller ones.
    return false
  elseif not fn.file.counterpart then
    return has_all_files == true
  end
  return exists_there(fn) == false
end

--- Matches the functions of two profiles. Each function of either is in exactly one match. Those of head come
--- first, in their order.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param has_all_files? boolean Each profile has the text of every file of the other that exists in its version.
---@return luaperf.FunctionMatch[]
function M.functions(base, head, has_all_files)
  local base_side = read_side(base)
  local head_side = read_side(head)
  match_without_text(base_side.functions, head_side.functions)
  match_files(base_side.files, head_side.files)
  for _, file in ipairs(base_side.files) do
    if file.counterpart then
      match_in_file(file, file.counterpart)
    end
  end
  match_by_text(base_side.functions, head_side.functions)

  local matches = {}
  for _, fn in ipairs(head_side.functions) do
    local counterpart = fn.counterpart
    if counterpart then
      local status = is_renamed(counterpart, fn) and "renamed" or "same"
      table.insert(matches, { base = counterpart.place, head = fn.place, status = status })
    else
      table.insert(
        matches,
        { head = fn.place, status = is_missing_there(fn, has_all_files) and "new" or "same" }
      )
    end
  end
  for _, fn in ipairs(unmatched(base_side.functions)) do
    table.insert(
      matches,
      { base = fn.place, status = is_missing_there(fn, has_all_files) and "gone" or "same" }
    )
  end
  return matches
end

--- Returns the words that go with a function's name, such as "new" or "was parse", or nil if there are none.
---@param status string
---@param base_name string? The name that a renamed function had.
---@return string?
function M.remark(status, base_name)
  if status == "renamed" then
    return "was " .. (base_name or "another function")
  end
  return status ~= "same" and status or nil
end

return M
