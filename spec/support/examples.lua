-- Runs the examples of a manual: specs, scripts, a project's settings and JSON.
local cjson = require "cjson"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"

local M = {}

local function check_project_settings(code)
  support.write("project/.luaperf.lua", code)
  support.write("project/Makefile", "all:\n")
  support.write("project/perf/spec.lua", "return { { name = 'listed', run = os.clock } }")
  lu.assertEquals(support.output("cd project && " .. support.command .. " run --list"), "listed\n")
end

local function check_block(page, language, code)
  if language == "json" then
    lu.assertIsTable(cjson.decode(code))
  elseif code:find("^%-%- %.luaperf%.lua\n") then
    check_project_settings(code)
  elseif language == "lua" then
    local is_spec = code:find("\nreturn {")
    local run = is_spec and support.run_spec or support.script
    local result = run(code)
    lu.assertEquals(result.status, 0, page .. ": " .. result.stderr)
  end
end

-- Runs each block of code in a Markdown file. The test fails unless all of them work.
function M.check_page(page)
  support.shell("ln -sn " .. support.quote(support.root .. "/examples"))
  for language, code in fs.read(page):gmatch("```(%a+)\n(.-)```") do
    check_block(page, language, code)
  end
end

return M
