-- Tests that the manual's examples run, and that its links lead somewhere.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function pages()
  local paths = { "README.md" }
  for _, name in ipairs(core.list_directory("docs")) do
    if name:find("%.md$") then
      table.insert(paths, "docs/" .. name)
    end
  end
  return paths
end

local function check_project_settings(code)
  support.write("project/.luaperf.lua", code)
  support.write("project/Makefile", "all:\n")
  support.write("project/perf/spec.lua", "return { { name = 'listed', run = os.clock } }")
  lu.assertEquals(support.output("cd project && " .. support.command .. " run --list"), "listed\n")
end

local function check_example(page, language, code)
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

function T.every_lua_and_json_example_works()
  support.shell("ln -s " .. support.quote(support.root .. "/examples"))
  for _, page in ipairs(pages()) do
    -- The tutorial's blocks build on each other, so it has a test of its own.
    if page ~= "docs/tutorial.md" then
      for language, code in fs.read(page):gmatch("```(%a+)\n(.-)```") do
        check_example(page, language, code)
      end
    end
  end
end

-- Returns the set of anchors that a page's headings make. The empty anchor is that of a link to the whole page.
local function anchors_of(markdown)
  local anchors = { [""] = true }
  for heading in markdown:gmatch("\n#+ ([^\n]+)") do
    local anchor = heading:lower():gsub("[^%w -]", ""):gsub(" ", "-")
    anchors[anchor] = true
  end
  return anchors
end

function T.every_link_leads_somewhere()
  for _, page in ipairs(pages()) do
    for file, anchor in fs.read(page):gmatch("%]%(([%w/._-]*)#?([%w-]*)%)") do
      local path = page
      if file ~= "" then
        path = fs.directory_of(page) .. "/" .. file
      end
      local target = fs.read(path)
      lu.assertNotNil(target, page .. ": " .. file)
      lu.assertTrue(anchors_of(target)[anchor], page .. ": #" .. anchor)
    end
  end
end

return T
