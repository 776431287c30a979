--- The command `luaperf top`, which shows the costliest functions and lines of a process while it runs. On a terminal
--- it draws one view again and again. Otherwise it prints a table for each interval.
local attaching = require "luaperf.cli.attaching"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local grid = require "luaperf.util.grid"
local held_output = require "luaperf.cli.held_output"
local messages = require "luaperf.cli.messages"
local number = require "luaperf.util.number"
local operands = require "luaperf.cli.operands"
local output = require "luaperf.report.output"
local profile_warnings = require "luaperf.profile.warnings"
local report = require "luaperf.report.top"
local rules = require("luaperf.agent.profiler").RULES
local screens = require "luaperf.cli.screen"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"
local top_views = require "luaperf.cli.top_views"
local warnings = require "luaperf.util.warnings"

local M = {}

local STDOUT = 1
local STDERR = 2

local EPIPE = 32

--- A terminal shows the cost of this many intervals.
local RECENT_INTERVALS = 5

--- These are q, Ctrl-C and Ctrl-\.
local QUIT_KEYS = "[q\3\28]"

--- The table that stays on the screen leaves this many rows for a message and the prompt.
local SPARE_ROWS = 3

--- A table for a file or a pipe has about this many rows.
local PLAIN_ROWS = 32

--- A command that got Ctrl-C has this long to end before it is said to go on.
local LAST_WORDS_NS = 500000000

local INTERVAL_RULE = {
  "from 0.1 to 3600 seconds",
  function(seconds)
    return seconds >= 0.1 and seconds <= 3600
  end,
}

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf top --pid N [FLAGS]\n       luaperf top [FLAGS] -- COMMAND [ARG...]")
  attaching.configure(command)
  local mode_help = "What to charge: cpu (the default) is time on the CPU, and wall is elapsed time."
  flags.value(command, "--mode MODE", mode_help, check.one_of({ "cpu", "wall" }), tostring)
  flags.value(command, "--rate N", "Samples a second (default: 500, and 100 with --pid).", rules.rate)
  flags.value(command, "--interval TIME", "How often to show a new table (default: 1s).", INTERVAL_RULE)
  flags.value(command, "--duration TIME", "End after this long.", check.seconds)
  flags.sources(command)
  command:epilog(
    "A terminal shows the last five intervals. There, s sorts by self or total, a shows all time or the recent, "
      .. "and q or Ctrl-C ends the view. What a command prints is shown after that, and the command goes on. "
      .. "A file or a pipe gets a table for each interval. "
      .. "To see who calls a function, use `luaperf profile --pid N --callers NAME`."
  )
end

---@param argv string[]
---@return table
function M.extract(argv)
  return { command = operands.take_command(argv) }
end

--- Returns a view without one of its warnings.
---@param view luaperf.TopView
---@param warning luaperf.Warning
---@return luaperf.TopView
local function without_warning(view, warning)
  local unwanted = warnings.text(warning)
  local others = tables.filter(view.data.warnings, function(words)
    return words ~= unwanted
  end)
  return tables.merge(view, { data = tables.merge(view.data, { warnings = others }) })
end

--- Prints a table for each interval, until the sampling ends or nobody reads them. Each heading has the number of
--- samples, so only one table warns that they are few.
---@param views luaperf.TopViews
---@return boolean written
local function print_tables(views)
  local layout = { columns = grid.columns(), rows = PLAIN_ROWS, order = "self" }
  local is_first = true
  local has_warned = false
  repeat
    local goes_on = views:wait()
    local view = views:take()
    local few_samples = view.data.samples > 0 and profile_warnings.few_samples(view.data)
    if few_samples and has_warned then
      view = without_warning(view, few_samples)
    elseif few_samples then
      has_warned = true
    end
    if goes_on or view.data.samples > 0 then
      local lines = table.concat(report.lines(view, layout), "\n")
      local written, message, errno = output.print((is_first and "" or "\n") .. lines .. "\n")
      if not written and errno ~= EPIPE then
        messages.complain(tostring(message))
      end
      if not written then
        return errno == EPIPE
      end
    end
    is_first = false
  until not goes_on
  return true
end

---@param views luaperf.TopViews
---@param order "self"|"total"
---@param held luaperf.HeldOutput?
---@return string
local function footer(views, order, held)
  local keys = ("q: quit   s: sort by %s   a: %s"):format(
    order == "self" and "total" or "self",
    views.is_all_time and "recent" or "all time"
  )
  local size = held and held:size() or 0
  return size > 0 and ("%s   (%s of output is held)"):format(keys, number.whole(size, "B")) or keys
end

--- Draws the views and obeys the keys, until the sampling ends or the user quits.
---@param views luaperf.TopViews
---@param held luaperf.HeldOutput?
---@return "self"|"total" order The last that the user chose.
local function draw_views(views, held)
  local screen <close> = screens.new()
  local order = "self"
  local has_quit = false
  local view
  local function render(columns, rows)
    local layout = { columns = columns, rows = rows, order = order, colour = grid.colourful(STDOUT) }
    layout.footer = footer(views, order, held)
    return view and report.lines(view, layout) or { "sampling " .. views:subject() }
  end
  local function obey_keys()
    local keys, is_stale = screen:poll()
    for key in keys:gmatch("[sa]") do
      if key == "s" then
        order = order == "self" and "total" or "self"
      else
        views:toggle_span()
      end
      is_stale = true
    end
    if view and view.is_all_time ~= views.is_all_time then
      view = views:peek()
    end
    if is_stale then
      screen:draw(render)
    end
    has_quit = keys:find(QUIT_KEYS) ~= nil
    return has_quit
  end
  while views:wait(obey_keys) and not has_quit do
    view = views:take()
    screen:draw(render)
  end
  return order
end

--- Shows the views on the terminal. Afterwards it prints what the command has printed, and the last table.
---@param views luaperf.TopViews
---@param held luaperf.HeldOutput?
local function show_live(views, held)
  local order = draw_views(views, held)
  if held and held:show() then
    output.print("\n")
  end
  local view = views:peek()
  if view.data.samples > 0 or view.luas[1] then
    local columns, rows = screens.size()
    local layout =
      { columns = columns, rows = rows - SPARE_ROWS, order = order, colour = grid.colourful(STDOUT) }
    output.print(table.concat(report.lines(view, layout), "\n") .. "\n")
  end
end

--- Waits for the command, shows what it prints meanwhile, and returns its status.
---@param attachment luaperf.Attachment
---@param held luaperf.HeldOutput?
---@return integer
local function await_command(attachment, held)
  local status = attaching.await_command(attachment, held and function()
    held:show()
  end)
  if held then
    attachment:wait(core.now() + (attachment.is_from_keyboard and LAST_WORDS_NS or 0))
    held.is_complete = attachment:has_ended()
  end
  return status
end

---@param args table
---@return integer status
function M.main(args)
  if (args.pid == nil) == (args.command == nil) then
    errors.fail("top needs just one of these: --pid N, or -- and a command")
  end
  local is_live = screens.is_possible()
  local held <close> = is_live and args.command and held_output.new() or nil
  local sources = output.sources_for(args)
  local project = top_views.project(sources)
  local attachment <close>, status = attaching.start(args, {}, held and held.streams or { stdout = STDERR })
  if not attachment then
    return assert(status)
  elseif held then
    held.is_complete = false
  elseif args.pid then
    attaching.refuse_without_lua(attachment)
  end
  local views = top_views.new(attachment, {
    interval_ns = math.ceil((args.interval or 1) * 1e9),
    intervals = is_live and RECENT_INTERVALS or 1,
    duration_ns = args.duration and math.ceil(args.duration * 1e9),
    project = project,
    sources = sources,
  })
  local is_written = true
  if is_live then
    show_live(views, held)
  else
    is_written = print_tables(views)
  end
  attachment:finish()
  local problem = attachment:why_no_lua()
  if args.pid and attachment:has_ended() then
    messages.complain(("process %d has ended"):format(args.pid))
  end
  if problem then
    messages.complain(problem)
  end
  status = attachment.command and await_command(attachment, held) or statuses.FINE
  return status == statuses.FINE and (problem or not is_written) and statuses.FAILED or status
end

return M
