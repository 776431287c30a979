--- The trace viewer: its page as a file, or served while the input goes on.
local application = require "luaperf.util.application"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local load = require "luaperf.trace.load"
local page = require "luaperf.web.page"
local recording = require "luaperf.web.view.recording"
local server = require "luaperf.web.view.server"
local signals = require "luaperf.util.signals"
local stream = require "luaperf.trace.stream"

local M = {}

local BATCH_NS, READ_NS = 100000000, 20000000

--- Nobody is there to end a viewer that a program started. A hidden tab still asks once a minute.
local IDLE_NS = 300000000000

---@param path string?
---@return string
local function name_of(path)
  return path and path:match("[^/]*$") or "input"
end

---@param path string? By default, standard input.
---@param options luaperf.ViewOptions
---@return string html
---@return string[] warnings
function M.html(path, options)
  local shown = recording.new(name_of(path), options)
  application.expect_large_heap()
  shown:show(load.bytes(errors.must(fs.read(path or "/dev/stdin", load.MAX_BYTES)), path or "standard input"))
  return page.build("viewer", name_of(path), shown:reply(0, true)), shown.about.warnings
end

--- A stream is shown as it comes, and a Chrome trace once it is whole.
---@param shown luaperf.Recording
---@param source string
---@return fun(bytes: string?) take Nil is the end.
local function reader(shown, source)
  local parts, size, streaming, settled_ns = {}, 0, nil, 0
  return function(bytes)
    if not streaming then
      parts[#parts + 1], size = bytes ~= "" and bytes or nil, size + #(bytes or "")
      if streaming == nil and size >= 4 then
        streaming = stream.recognises(table.concat(parts))
        bytes = bytes and streaming and table.concat(parts) or bytes
      end
      errors.must(size <= load.MAX_BYTES or nil, source .. ": larger than the limit of 1024 MiB")
    end
    if streaming or not bytes and size == 0 then
      shown:feed(bytes or "")
      if not bytes or core.now() - settled_ns > BATCH_NS then
        shown:settle(not bytes)
        settled_ns = core.now()
      end
    elseif not bytes then
      shown:show(load.bytes(table.concat(parts), source))
      parts = {}
    end
  end
end

--- Serves until it is interrupted. With a pipe, also until that has ended and no page is open.
---@param path string? By default, standard input.
---@param options luaperf.ViewOptions|{ port: integer? }
---@param tell { url: fun(url: string), warning: fun(words: string) }
function M.serve(path, options, tell)
  local shown, html, told =
    recording.new(name_of(path), options), page.build("viewer", name_of(path), "null"), {}
  local web <close> = server.open(options.port or 0, function(route)
    local after = route:match("^data%?after=(%d+)$")
    if after and #after < 16 then
      return shown:reply(tonumber(after) --[[@as integer]]), "application/json"
    end
    return route == "" and html or nil, "text/html"
  end)
  local whole = path and core.file_kind(path) ~= "fifo"
  local input <close> = not whole and errors.must(core.input(path)) or nil
  local take, ended_ns = reader(shown, path or "standard input"), nil
  if whole then
    shown:show(load.file(path --[[@as string]]))
  end
  tell.url(web.url)
  -- What a stream leaves behind is large and steady, so a short pause keeps the memory flat.
  collectgarbage("incremental", 130, 200)
  while not ended_ns or core.now() - math.max(ended_ns, web.served_ns) < IDLE_NS do
    signals.check_interrupt()
    local until_ns = core.now() + READ_NS
    while input and not ended_ns do
      local bytes = input:read(0)
      take(bytes)
      ended_ns = not bytes and core.now() or nil
      if bytes == "" or core.now() > until_ns then
        break
      end
    end
    for _, warning in ipairs(shown.about.warnings) do
      if not told[warning] then
        told[warning] = true
        tell.warning(warning)
      end
    end
    -- Not waiting on the input itself spares the program a wake-up call in each frame.
    web:step(core.now() > until_ns and 0 or READ_NS / 1e9)
  end
end

return M
