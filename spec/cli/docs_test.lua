-- The manual's examples run.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function pages()
  local paths = { "README.md" }
  for _, name in ipairs(core.list_directory("docs")) do
    paths[#paths + 1] = name:find("%.md$") and "docs/" .. name
  end
  return paths
end

function T.every_lua_and_json_example_works()
  support.shell("ln -s " .. support.quote(support.root .. "/examples"))
  for _, page in ipairs(pages()) do
    for language, code in fs.read(page):gmatch("```(%a+)\n(.-)```") do
      if page == "docs/tutorial.md" then
        -- Its blocks build on each other, so it has a test of its own.
        break
      elseif language == "json" then
        lu.assertIsTable(cjson.decode(code))
      elseif code:find("^%-%- %.luaperf%.lua\n") then
        support.write("project/.luaperf.lua", code)
        support.write("project/Makefile", "all:\n")
        support.write("project/perf/spec.lua", "return { { name = 'listed', run = os.clock } }")
        lu.assertEquals(support.output("cd project && " .. support.command .. " run --list"), "listed\n")
      elseif language == "lua" then
        local result = code:find("\nreturn {") and support.run_spec(code) or support.script(code)
        lu.assertEquals(result.status, 0, page .. ": " .. result.stderr)
      end
    end
  end
end

function T.every_link_leads_somewhere()
  for _, page in ipairs(pages()) do
    for file, anchor in fs.read(page):gmatch("%]%(([%w/._-]*)#?([%w-]*)%)") do
      local target = fs.read(file == "" and page or fs.directory_of(page) .. "/" .. file)
      lu.assertNotNil(target, page .. ": " .. file)
      local headings = { [""] = true }
      for heading in target:gmatch("\n#+ ([^\n]+)") do
        headings[heading:lower():gsub("[^%w -]", ""):gsub(" ", "-")] = true
      end
      lu.assertTrue(headings[anchor], page .. ": #" .. anchor)
    end
  end
end

return T
