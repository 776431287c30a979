--- luaperf view
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local output = require "luaperf.api.output"
local view = require "luaperf.web.view"

local M = {}

---@param command table
function M.configure(command)
  command:argument("file", "A Chrome trace, a stream or a FIFO (default: standard input)."):args("?")
  command:option("-o --html", "Write the page as one file, and serve nothing."):argname("FILE")
  flags.frames(command)
  flags.budget(command, "Where to draw the budget line (default: 16.7ms).")
  command
    :option("--keep", "The newest frames of a live stream to keep (default: 100000, within 64 MiB).")
    :argname("N")
    :convert(flags.converter("--keep", check.integer(1, 10000000)))
  command
    :option("--port", "The port to serve on (default: any that is free).")
    :argname("N")
    :convert(flags.converter("--port", check.integer(0, 65535)))
  command:flag("--no-browser", "Only print the URL.")
end

--- $BROWSER, or the desktop's.
---@param url string
local function open_browser(url)
  local desktop = (os.getenv("DISPLAY") or "") .. (os.getenv("WAYLAND_DISPLAY") or "") ~= ""
  local browser = (os.getenv("BROWSER") or ""):match("^[^:]+") or desktop and "xdg-open"
  if browser and not core.launch({ browser, url }) then
    flags.complain(("cannot start %s; open the URL yourself"):format(browser))
  end
end

---@param args table
---@return integer status
function M.main(args)
  local path = args.file ~= "-" and args.file or nil
  if not path and core.terminal_columns(0) then
    errors.fail("name a trace, or pipe a stream in\nSee 'luaperf view --help'.")
  elseif args.html then
    errors.must(output.check({ output = args.html, format = "html" }))
    local html, warnings = view.html(path, args)
    errors.must(output.put(html, { output = args.html }))
    for _, warning in ipairs(warnings) do
      flags.complain(warning)
    end
    return flags.FINE
  end
  view.serve(path, args, {
    warning = flags.complain,
    url = function(url)
      flags.catch_signals()
      output.print(url .. "\n")
      if core.terminal_columns(2) then
        flags.complain(
          path and "serving until Ctrl-C"
            or "serving until five minutes after the input and the page have closed"
        )
      end
      if not args.no_browser then
        open_browser(url)
      end
    end,
  })
  return flags.FINE
end

return M
