--- A profile as folded stacks, which flamegraph.pl reads. Each line has a stack's labels from the outermost
--- in, with ";" between them, and then a space and the stack's value in nanoseconds or bytes.
local export = require "luaperf.profile.export"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- The format has no escapes of its own, so a label gets those of `text.printable` wherever a reader would
--- take it for syntax.
---@param label string
---@return string
local function escape(label)
  local escaped = label:gsub(";", "\\x3b")
  -- A number at the end would be read as the first value of a differential graph.
  escaped = escaped:gsub(" ([0-9][0-9.]*)$", "\\x20%1")
  escaped = escaped:gsub("^#", "\\x23")
  return escaped
end

---@param data luaperf.ProfileData
---@return string
function M.render(data)
  local exported = export.of(data, escape)
  local lines = {}
  for i, stack in ipairs(exported.stacks) do
    local labels = {}
    for depth, place in ipairs(stack.frames) do
      labels[depth] = exported.frames[place + 1].label
    end
    lines[i] = ("%s %d\n"):format(table.concat(labels, ";"), export.whole_value(data, stack))
  end
  -- Readers skip a line that does not end in a number, which the brackets make sure of.
  local comments = {}
  for i, comment in ipairs(export.comments(data)) do
    comments[i] = ("# (%s)\n"):format(comment)
  end
  return table.concat(tables.join(comments, text.sort(lines)))
end

return M
