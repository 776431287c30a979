--- The trace viewer. It builds the page as one file, or serves the page while it reads the input.
local core = require "luaperf.core"
local lua_version = require "luaperf.util.lua_version"
local page = require "luaperf.web.page"
local pipe = require "luaperf.web.viewer.pipe"
local server = require "luaperf.web.viewer.server"
local shown_trace = require "luaperf.web.viewer.shown_trace"
local signals = require "luaperf.util.signals"
local timelines = require "luaperf.timeline"

local M = {}

--- The viewer takes turns of 20 ms at reading its input and at waiting for requests.
local TURN_NS = 20000000

--- A viewer whose pipe has ended exits after five minutes without a request, because nobody is there to
--- end one that a program started. An open page keeps it alive: even a hidden tab asks once a minute.
local IDLE_NS = 300000000000

--- A batch's number has at most this many digits, so that it always converts to an integer.
local MAX_DIGITS = 15

---@class luaperf.ViewCallbacks
---@field on_ready fun(url: string) It is called once, when the page can be opened.
---@field on_warning fun(warning: string) It is called once for each warning about the input.

--- Returns the name that the page shows for the input.
---@param path string?
---@return string
local function name_of(path)
  return path and path:match("[^/]*$") or "input"
end

--- Reads a whole trace, and returns a page that has the trace inside it, and the warnings about the trace.
---@param path string? Nil means standard input.
---@param options luaperf.ViewOptions|{ sources: luaperf.SourcesChoice }
---@return string html
---@return string[] warnings
function M.html(path, options)
  local shown = shown_trace.new(name_of(path), options)
  shown:show(timelines.read(path or "/dev/stdin", options.sources), path or "standard input")
  return page.build("viewer", name_of(path), shown:whole_reply()), shown.about.warnings
end

--- Undoes the escapes in a part of a URL, such as %20 for a space.
---@param encoded string
---@return string
local function percent_decode(encoded)
  local decoded = encoded:gsub("%%(%x%x)", function(digits)
    return string.char(tonumber(digits, 16))
  end)
  return decoded
end

--- Returns a route that serves a page without data, and the batches and frames that this page asks for.
---@param shown luaperf.ShownTrace
---@return luaperf.Route
local function route_for(shown)
  local html = page.build("viewer", shown.about.source, "null")
  return function(path)
    if path == "" then
      return html, "text/html"
    end
    local after = path:match("^data%?after=(%d+)$")
    if after and #after <= MAX_DIGITS then
      return shown:reply(tonumber(after) --[[@as integer]]), "application/json"
    end
    local encoded_name = path:match("^frames%?name=(.*)$")
    if encoded_name then
      return shown:frames_named(percent_decode(encoded_name)), "application/json"
    end
    return nil
  end
end

--- Returns whether the input was a pipe that has ended, and no page has been open for a while.
---@param input luaperf.ViewerPipe?
---@param web luaperf.Server
---@return boolean
local function is_abandoned(input, web)
  local ended_ns = input and input.ended_ns
  if not ended_ns then
    return false
  end
  return core.now() - math.max(ended_ns, web.served_ns) >= IDLE_NS
end

--- Serves the page until a signal interrupts it. If the input is a pipe, it also returns once that pipe
--- has ended and no page is open.
---@param path string? Nil means standard input.
---@param options luaperf.ViewOptions|{ port: integer?, sources: luaperf.SourcesChoice }
---@param callbacks luaperf.ViewCallbacks
function M.serve(path, options, callbacks)
  local shown = shown_trace.new(name_of(path), options)
  local web <close> = server.open(options.port or 0, route_for(shown))
  local is_pipe = not path or core.file_kind(path) == "fifo"
  local input <close> = is_pipe and pipe.open(path, shown) or nil
  if path and not is_pipe then
    shown:show(timelines.read(path, options.sources), path)
  end
  callbacks.on_ready(web.url)

  if is_pipe then
    -- The batches of a live stream make a large heap of a steady size, so a short pause keeps the memory flat.
    -- With 130, a GC cycle starts once the heap has grown by 30%. 200 is the collector's step multiplier.
    lua_version.collect_incrementally(130, 200)
  end
  local reported = {}
  while not is_abandoned(input, web) do
    signals.check_interrupt()
    local deadline_ns = core.now() + TURN_NS
    if input then
      input:read(deadline_ns)
    end
    for _, warning in ipairs(shown.about.warnings) do
      if not reported[warning] then
        reported[warning] = true
        callbacks.on_warning(warning)
      end
    end
    -- Only the sockets are waited for. Waiting for the pipe would make the traced program pay for waking
    -- this process in each frame.
    local is_behind = core.now() > deadline_ns
    web:step(is_behind and 0 or TURN_NS / 1e9)
  end
end

return M
