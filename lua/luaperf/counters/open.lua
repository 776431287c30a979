--- Opens resolved events on the calling thread, in as few kernel groups as will work.
local core = require "luaperf.core"
local reading = require "luaperf.counters.reading"

local M = {}

local EACCES = 13

--- Opens what it can. The layout says what it could not.
---@param events luaperf.Event[]
---@return luaperf.Counters
---@return luaperf.Layout
---@return integer? errno Of the first refusal.
function M.some(events)
  local layout, names, groups = { events = events, missing = {}, notes = {} }, {}, {}
  for slot, event in ipairs(events) do
    names[slot] = event.name
  end
  local counters, first_errno = core.counters(names, reading.adopter(layout)), nil
  for slot, event in ipairs(events) do
    local source = event.source
    if not source then
      local key, encoding = event.hardware and slot or "software", event.encodings[1]
      local request = { type = encoding.type, config = encoding.config }
      local group, message, errno = core.counters_add(counters, slot, request, groups[key])
      if errno == EACCES and not event.kernel_only then
        request.exclude_kernel, request.exclude_hv = true, true
        group, message, errno = core.counters_add(counters, slot, request, groups[key])
      end
      groups[key], source = group or groups[key], group and "kernel" or event.switches and "switches" or nil
      if not source then
        first_errno = first_errno or errno
        local needed = event.kernel_only and 1 or 2
        layout.missing[event.name] =
          require("luaperf.counters.reasons").refusal(event, errno, message, needed)
      end
    end
    core.counters_source(counters, slot, source or "none")
  end
  return counters, layout, first_errno
end

return M
