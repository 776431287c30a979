--- `luaperf view` shows a trace in a browser. It serves the page, or writes it to a file.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local shown_trace = require "luaperf.web.viewer.shown_trace"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local view = require "luaperf.web.viewer"

local M = {}

local STDIN = 0
local STDERR = 2

---@param command table
function M.configure(command)
  command
    :argument("file", "A file or a FIFO with a Chrome trace or a stream (default: standard input).")
    :args("?")
  command:option("-o --html", "Write the page to one HTML file instead of serving it."):argname("FILE")
  flags.frames(command)
  local budget_help = "Mark the frames that take longer than this (default: %gms for a main loop's)."
  flags.budget(command, budget_help:format(shown_trace.DEFAULT_BUDGET_MS))
  local keep_help = "How many frames of a live stream to keep, within 64 MiB (default: 100000)."
  flags.value(command, "--keep N", keep_help, check.integer(1, 10000000))
  flags.value(command, "--port N", "The port to serve on (default: any free port).", check.integer(0, 65535))
  command:flag("--no-browser", "Print the URL without opening a browser.")
  flags.sources(command)
end

--- Returns the first program in $BROWSER, or else the desktop's opener. Returns nil if there is neither.
---@return string?
local function find_browser()
  local chosen = (os.getenv("BROWSER") or ""):match("^[^:]+")
  if chosen then
    return chosen
  end
  local has_x11 = (os.getenv("DISPLAY") or "") ~= ""
  local has_wayland = (os.getenv("WAYLAND_DISPLAY") or "") ~= ""
  if has_x11 or has_wayland then
    return "xdg-open"
  end
  return nil
end

---@param url string
local function open_browser(url)
  local browser = find_browser()
  if not browser then
    return
  end
  local started = core.launch({ browser, url })
  if not started then
    messages.complain(("cannot start %s; open the URL yourself"):format(browser))
  end
end

---@param path string? Nil means standard input.
---@param args table
local function write_page(path, args)
  errors.must(output.check_files({ output = args.html }))
  output.refuse_to_overwrite(args.html, { path or "-" })
  local html, warnings = view.html(path, args)
  errors.must(output.put(html, { output = args.html }))
  for _, warning in ipairs(warnings) do
    messages.complain(warning)
  end
end

---@param path string? Nil means standard input.
---@param args table
local function serve_page(path, args)
  local function announce(url)
    signals.catch_stop_requests()
    output.print(url .. "\n")
    if core.terminal_columns(STDERR) then
      local ending = path and "Ctrl-C" or "five minutes after the input and the page have closed"
      messages.complain("serving until " .. ending)
    end
    if not args.no_browser then
      open_browser(url)
    end
  end
  view.serve(path, args, { on_ready = announce, on_warning = messages.complain })
end

---@param args table
---@return integer status
function M.main(args)
  local path = args.file ~= "-" and args.file or nil
  if not path and core.terminal_columns(STDIN) then
    errors.fail("name a trace, or pipe a stream in\nSee 'luaperf view --help'.")
  end
  if args.html then
    write_page(path, args)
  else
    serve_page(path, args)
  end
  return statuses.FINE
end

return M
