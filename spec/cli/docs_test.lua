-- Tests that the manual's examples run, and that its links lead somewhere.
local core = require "luaperf.core"
local examples = require "spec.support.examples"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"

local T = {}

local function pages()
  local paths = { "README.md" }
  for _, folder in ipairs({ "docs", "docs/guides", "docs/reference", "docs/internals" }) do
    for _, name in ipairs(core.list_directory(folder)) do
      if name:find("%.md$") then
        table.insert(paths, folder .. "/" .. name)
      end
    end
  end
  return paths
end

function T.every_lua_and_json_example_works()
  for _, page in ipairs(pages()) do
    -- The tutorial's blocks build on each other, so it has a test of its own.
    if page ~= "docs/guides/tutorial.md" then
      examples.check_page(page)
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
