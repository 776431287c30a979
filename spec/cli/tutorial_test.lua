-- Follows the tutorial as a reader would, and checks that each command prints what the page shows.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- The page's commands run as written, but for a shorter time. git is told who commits.
local PRELUDE = ([[
luaperf() { %s "$@" --time 400ms; }
git() { command %s "$@"; }
]]):format(support.command, support.GIT)

local UNITS = { "ns", "µs", "ms", "B", "kB" }

-- Whether a collection comes while the counts are taken is chance. It decides whether there is a column
-- for collections, and whether a count of allocations is exact or goes from one figure to another. The width
-- of the intervals decides whether there is room for the column of instructions. On a busy machine, the change in
-- bytes may be too unsure to get a column.
local CHANCE_WORDS =
  { ["lua.collections"] = true, ["lua.instr."] = true, ["lua.bytes"] = true, exact = true, to = true }

-- Keeps what is the same in every run: the words.
local function masked(line)
  line = line:gsub("%f[%w]%x%x%x%x%x%x%x+", "")
  for _, unit in ipairs(UNITS) do
    line = line:gsub("[%d.,]+ " .. unit .. "%f[%A]", "")
  end
  local kept = {}
  for word in line:gmatch("%S+") do
    if word:find("%a") and not CHANCE_WORDS[word] then
      table.insert(kept, word)
    end
  end
  return table.concat(kept, " ")
end

-- On a busy machine, the short time may be too little for a verdict. A wrong one is never accepted.
local function matches(shown, printed)
  return printed == shown or printed == shown:gsub("faster", "unsure"):gsub("slower", "unsure")
end

-- The shown lines must come in the output in the same order. Only "..." may stand for other lines.
local function assert_shows(shown, output, command)
  local printed = {}
  for line in output:gmatch("[^\n]+") do
    -- bisect measures the guilty commit and the whole change apart, and two intervals can miss each other by chance.
    if not line:find("^unexplained ") then
      table.insert(printed, masked(line))
    end
  end
  local next_place = 1
  local may_skip = false
  for line in shown:gmatch("[^\n]+") do
    if line == "..." then
      may_skip = true
    else
      while may_skip and printed[next_place] and not matches(masked(line), printed[next_place]) do
        next_place = next_place + 1
      end
      lu.assertTrue(
        matches(masked(line), printed[next_place]),
        ("%s lacks '%s':\n%s"):format(command, line, output)
      )
      next_place = next_place + 1
      may_skip = false
    end
  end
  lu.assertTrue(may_skip or next_place > #printed, command .. " printed more:\n" .. output)
end

function T.LONG_the_tutorial_prints_what_it_shows()
  local directory = "."
  local commands_checked = 0
  local function run(lines, last_status)
    return support.shell(("%s\ncd %s\n(exit %d)\n%s"):format(PRELUDE, directory, last_status, lines))
  end
  for language, code in fs.read(support.root .. "/docs/guides/tutorial.md"):gmatch("```(%a+)\n(.-)```") do
    if language == "lua" then
      support.write(directory .. "/" .. code:match("^%-%- (%S+)"), code)
    elseif language == "sh" then
      local result = run("set -e\n" .. code .. "pwd", 0)
      lu.assertEquals(result.status, 0, result.stderr)
      directory = result.stdout:match("([^/]+)\n$")
    else
      local status = 0
      for command, shown in ("\n" .. code):gsub("\n%$ ", "\0"):gmatch("\0([^\n\0]+)([^\0]*)") do
        local result = run(command, status)
        assert_shows(shown, result.stdout, command)
        status = result.status
        commands_checked = commands_checked + 1
      end
    end
  end
  lu.assertEquals(commands_checked, 11)
end

return T
