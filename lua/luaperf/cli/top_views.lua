--- Turns the samples of an attachment into the views of `luaperf top`, one for each interval. It starts no process
--- while the attachment is open.
local accesses = require "luaperf.profile.access"
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local diagnosis = require "luaperf.runtime.attach_diagnosis"
local disclosure = require "luaperf.results.disclosure"
local recordings = require "luaperf.profile.recording"
local tables = require "luaperf.util.tables"

local M = {}

--- Making views takes at most one part in this many of a CPU. If they are large, the intervals get longer.
local COST_FACTOR = 20

---@class luaperf.TopOptions
---@field interval_ns integer
---@field intervals integer How many of them a view covers.
---@field duration_ns integer?
---@field project luaperf.ProfiledProject
---@field sources luaperf.SourcesChoice

--- The end of an interval.
---@class luaperf.TopMark
---@field at_ns integer
---@field totals luaperf.AttachFacts? They are absent at the start.

---@class luaperf.TopViews
---@field is_all_time boolean Whether a view has all the samples, and not only the recent ones.
---@field private attachment luaperf.Attachment
---@field private options luaperf.TopOptions
---@field private label string
---@field private started_ns integer
---@field private due_ns integer When the next view is to be taken.
---@field private marks luaperf.TopMark[] The recent ones, the oldest first.
---@field private lack { words: string?, until_ns: integer } Why no Lua has been seen, and how long that stands.
local Views = {}
Views.__index = Views

--- Returns the project with which the views are built. Call it before a command is started, since it asks git now
--- for all that the rule for source text needs.
---@param choice luaperf.SourcesChoice
---@return luaperf.ProfiledProject
function M.project(choice)
  if choice == "all" then
    return { cache = {}, for_terminal = true }
  end
  return { cache = {}, access = accesses.new({ "." }):listed_now() }
end

---@param attachment luaperf.Attachment It has just begun to sample.
---@param options luaperf.TopOptions
---@return luaperf.TopViews
function M.new(attachment, options)
  local now_ns = core.now()
  return setmetatable({
    is_all_time = false,
    attachment = attachment,
    options = options,
    label = diagnosis.label(attachment.pid),
    started_ns = now_ns,
    due_ns = now_ns + options.interval_ns,
    marks = { { at_ns = now_ns } },
    lack = { until_ns = 0 },
  }, Views)
end

--- Waits until the next view is due, or `is_over` says so. Returns whether the sampling goes on.
---@param is_over? fun(): boolean
---@return boolean
function Views:wait(is_over)
  local duration_ns = self.options.duration_ns
  local end_ns = duration_ns and self.started_ns + duration_ns or math.maxinteger
  local outcome = self.attachment:wait(math.min(self.due_ns, end_ns), is_over)
  return outcome == "deadline" and core.now() < end_ns
end

--- Returns words such as "process 12 (nginx) and 4 more".
---@return string
function Views:subject()
  local others = 0
  for _, process in ipairs(self.attachment.session:processes()) do
    if process.pid == self.attachment.pid then
      self.label = diagnosis.label(process.pid)
    else
      others = others + 1
    end
  end
  return others > 0 and ("%s and %d more"):format(self.label, others) or self.label
end

--- Returns why a view shows no Lua code, or nil if it does or nothing can be said.
---@private
---@param view luaperf.TopView
---@return string?
function Views:idleness(view)
  local attachment = self.attachment
  local has_no_lua = true
  for _, fn in ipairs(view.data.functions) do
    has_no_lua = has_no_lua and fn.kind ~= "lua" and not (fn.kind == "unknown" and view.data.samples > 0)
  end
  if not has_no_lua or attachment:has_ended() then
    return nil
  elseif view.luas[1] then
    return "idle: no sample of this time shows Lua code. Give it work"
      .. (attachment.options.mode == "wall" and "" or ", or use --mode wall to see where Lua code waits")
  end
  -- Finding the cause may search all the memory, so it is done ever more rarely.
  local now_ns = core.now()
  if now_ns >= self.lack.until_ns then
    self.lack = { words = attachment:why_no_lua(), until_ns = now_ns + (now_ns - self.started_ns) }
  end
  return self.lack.words
end

--- Returns the view as it is now, and a mark for now.
---@return luaperf.TopView
---@return luaperf.TopMark
function Views:peek()
  local since = self.is_all_time and { at_ns = self.started_ns } or self.marks[1]
  local samples, totals = self.attachment:samples(since.totals)
  local now_ns = core.now()
  local data = build.from_recording(recordings.of({ samples }), nil, self.options.project)
  local view = {
    subject = self:subject(),
    luas = tables.distinct(tables.column(samples.origins, "lua")),
    data = disclosure.profile(data, self.options.sources),
    span_ns = now_ns - since.at_ns,
    cpu_ns = samples.cpu_ns,
    is_all_time = self.is_all_time,
  }
  view.idleness = self:idleness(view)
  return view, { at_ns = now_ns, totals = totals }
end

--- Changes between all time and the recent. The next view need not wait for the cost of one of the other kind.
function Views:toggle_span()
  self.is_all_time = not self.is_all_time
  self.due_ns = math.min(self.due_ns, core.now() + self.options.interval_ns)
end

--- Ends an interval, and returns its view.
---@return luaperf.TopView
function Views:take()
  local options = self.options
  local began_ns = core.now()
  local began_cpu_s = os.clock()
  local view, mark = self:peek()
  table.insert(self.marks, mark)
  -- A mark is dropped by its age, since intervals get longer when views are costly or this process is stopped.
  while mark.at_ns - self.marks[1].at_ns > (options.intervals - 0.5) * options.interval_ns do
    table.remove(self.marks, 1)
  end
  local cost_ns = math.ceil((os.clock() - began_cpu_s) * 1e9)
  self.due_ns = began_ns + math.max(options.interval_ns, cost_ns * COST_FACTOR)
  return view
end

return M
