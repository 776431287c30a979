--- Chooses, for each sampled function of a chunk, the file whose text it ran. Files are read long after they were loaded,
--- and a program may have loaded several texts under one name. Pure. It runs in the tool.
local definitions = require "luaperf.profile.definitions"
local tables = require "luaperf.util.tables"

local M = {}

--- The functions of one chunk that one Lua was seen to run in one directory.
---@class luaperf.SampledChunk
---@field functions luaperf.RecordedFunction[]
---@field last_lines table<luaperf.RecordedFunction, integer> The greatest line that was sampled in each.

--- A function ran the file's text, if there is one and there is no fault.
---@class luaperf.SourceChoice
---@field file luaperf.SourceFile?
---@field fault luaperf.SourceFault?

--- Returns the file that proves each function. Of several, it is the one that proves most of the chunk.
---@param functions luaperf.RecordedFunction[]
---@param files luaperf.SourceFile[] Each has a text.
---@return table<luaperf.RecordedFunction, luaperf.SourceFile>
local function proofs_of(functions, files)
  local proofs = {}
  local counts = {}
  for _, file in ipairs(files) do
    local proved = tables.filter(functions, function(fn)
      return file.text:proves(fn)
    end)
    counts[file] = #proved
    for _, fn in ipairs(proved) do
      if not proofs[fn] or counts[proofs[fn]] < #proved then
        proofs[fn] = file
      end
    end
  end
  return proofs
end

--- Returns whether a file fits all the functions that no file proves. One that does not fit shows that another text
--- ran, and any other may then fit by chance. So do more functions on the same lines than the file has there.
---@param file luaperf.SourceFile It has a text.
---@param chunk luaperf.SampledChunk
---@param proofs table<luaperf.RecordedFunction, luaperf.SourceFile>
---@return boolean
local function fits_the_rest(file, chunk, proofs)
  local text = assert(file.text)
  local counts = {}
  local is_counted = {}
  for _, fn in ipairs(chunk.functions) do
    if not proofs[fn] and not text:fits(fn, chunk.last_lines[fn]) then
      return false
    elseif fn.digest and not is_counted[fn.digest] and (proofs[fn] or file) == file then
      is_counted[fn.digest] = true
      local key = definitions.key(fn.line, fn.last_line)
      counts[key] = (counts[key] or 0) + 1
      if counts[key] > text:count_like(fn) then
        return false
      end
    end
  end
  return true
end

--- Returns why the functions that no file proves get no text.
---@param files luaperf.SourceFile[]
---@param proven luaperf.SourceFile? One that proves other functions of the chunk.
---@param fitting luaperf.SourceFile[]
---@return luaperf.SourceChoice
local function refusal(files, proven, fitting)
  local file = proven or fitting[1] or files[1]
  if not file then
    return { fault = "unreadable" }
  elseif not file.text then
    return { file = file, fault = file.fault }
  end
  local is_edited = file.text.is_lua and file.has_changed ~= false and (proven or not fitting[1])
  return { file = file, fault = is_edited and "edited" or "unproven" }
end

--- Returns the choice for the functions that no file proves.
---@param chunk luaperf.SampledChunk
---@param files luaperf.SourceFile[]
---@param proofs table<luaperf.RecordedFunction, luaperf.SourceFile>
---@return luaperf.SourceChoice
local function choice_without_proof(chunk, files, proofs)
  local likely = tables.filter(files, function(file)
    return not file.is_guess
  end)
  local fitting = tables.filter(likely, function(file)
    return file.text ~= nil and fits_the_rest(file, chunk, proofs)
  end)
  local unchanged = tables.filter(fitting, function(file)
    return not file.has_changed
  end)
  local rivals = tables.filter(unchanged, function(file)
    return file.text.code ~= unchanged[1].text.code
  end)
  if unchanged[1] and not rivals[1] then
    return { file = unchanged[1] }
  end
  local proven = tables.filter(chunk.functions, function(fn)
    return proofs[fn] ~= nil
  end)
  return refusal(likely, proofs[proven[1]], fitting)
end

--- Returns the choice for each function. Functions with the same choice share one table.
---@param chunk luaperf.SampledChunk
---@param files luaperf.SourceFile[] The likeliest first.
---@return table<luaperf.RecordedFunction, luaperf.SourceChoice>
function M.of(chunk, files)
  local with_text = tables.filter(files, function(file)
    return file.text ~= nil
  end)
  local proofs = proofs_of(chunk.functions, with_text)
  local by_file = {}
  local rest
  local choices = {}
  for _, fn in ipairs(chunk.functions) do
    local file = proofs[fn]
    if file then
      by_file[file] = by_file[file] or { file = file }
      choices[fn] = by_file[file]
    else
      rest = rest or choice_without_proof(chunk, files, proofs)
      choices[fn] = rest
    end
  end
  return choices
end

return M
