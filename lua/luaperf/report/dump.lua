--- A dump for people: the stack of each thread, innermost first. Threads of a process that are alike share one.
local documents = require "luaperf.report.document"
local grid = require "luaperf.util.grid"
local profile_report = require "luaperf.report.profile"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

local MAX_NAMED_THREADS = 3

local NAME_COLUMNS = 60
local CODE_COLUMNS = 92

---@param frame luaperf.DumpFrame
---@return string
local function place_of(frame)
  if frame.line then
    return ("%s:%d"):format(frame.source, frame.line)
  elseif frame.defined_at then
    return ("%s, defined at line %d"):format(frame.source, frame.defined_at)
  end
  return frame.source
end

---@param frame luaperf.DumpFrame
---@param colour boolean?
---@return string
local function frame_text(frame, colour)
  local place = text.printable(place_of(frame))
  local words = "    " .. wording.cut_end(frame.name, NAME_COLUMNS)
  if place ~= "" then
    words = ("%s  %s"):format(words, grid.paint(place, "green", colour))
  end
  if frame.text then
    local code = wording.cut_end(frame.text:gsub("[ \t]+", " "), CODE_COLUMNS)
    words = ("%s\n        %s"):format(words, grid.paint(code, "dim", colour))
  end
  return words
end

--- Returns the text of each frame. Those that a recursion repeats are counted.
---@param frames luaperf.DumpFrame[]
---@param colour boolean?
---@return string[]
local function stack_texts(frames, colour)
  local texts = {}
  local last
  local repeats = 0
  for _, frame in ipairs(frames) do
    local words = frame_text(frame, colour)
    repeats = words == last and repeats + 1 or 0
    last = words
    if repeats < 2 then
      table.insert(texts, words)
    else
      texts[#texts] = ("    (%d more of the same)"):format(repeats)
    end
  end
  return texts
end

--- Returns what follows the name of a thread.
---@param thread luaperf.DumpThread
---@param colour boolean?
---@return string
local function thread_text(thread, colour)
  if not thread.frames then
    return ("%s; the stack could not be read: %s"):format(thread.state, text.printable(thread.error))
  end
  local state = thread.in_lua and thread.state or thread.state .. " outside Lua"
  return table.concat(tables.join({ state }, stack_texts(thread.frames, colour)), "\n")
end

--- Returns words such as "thread 12 (lua)" or "threads 13, 14 (worker)".
---@param threads luaperf.DumpThread[]
---@return string
local function threads_label(threads)
  local ids = text.some_of(tables.column(threads, "tid"), MAX_NAMED_THREADS)
  local names = text.some_of(tables.distinct(tables.column(threads, "name")), MAX_NAMED_THREADS)
  return text.printable(("%s %s (%s)"):format(threads[2] and "threads" or "thread", ids, names))
end

---@param process luaperf.DumpProcess
---@param colour boolean?
---@return string
local function process_text(process, colour)
  local facts = tables.join({ "process " .. process.pid }, { process.program }, { process.lua })
  local lines = { grid.paint(text.printable(table.concat(facts, ", ")), "bold", colour) }
  local lua_first = tables.ranked(process.threads, function(thread)
    return thread.in_lua and 1 or 0
  end)
  local texts = {}
  local groups = tables.group(lua_first, function(thread)
    texts[thread] = thread_text(thread, colour)
    return texts[thread]
  end)
  for _, alike in ipairs(groups) do
    table.insert(
      lines,
      ("  %s: %s"):format(grid.paint(threads_label(alike), "bold", colour), texts[alike[1]])
    )
  end
  return table.concat(lines, "\n")
end

---@param dump luaperf.Dump
---@param colour boolean?
---@return string
function M.render(dump, colour)
  local document = documents.new("table", colour)
  for _, process in ipairs(dump.processes) do
    document:verbatim({ process_text(process, colour) })
  end
  document:prose({}, { profile_report.left_out_note(dump, "dump") })
  document:warnings(dump.warnings)
  return document:text()
end

return M
