-- Makes a repository of a small text library, backfills it into DIRECTORY/results, and prints its commits.
-- Usage: backfill.lua DIRECTORY SECONDS
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"

local directory, seconds = ...

local SPEC = [[
local text = require "text"
local page = ("<p>Fish & chips, twice.</p>\n"):rep(40)
local function on_page(name)
  return { name = name, run = function() return text[name](page) end }
end
return { on_page("escape"), on_page("join"), on_page("lines"), on_page("words") }
]]

local FIRST_BODIES = {
  escape = [[return (s:gsub("[<>&]", ENTITIES))]],
  join = [[local all = "" for word in s:gmatch("%S+") do all = all .. word .. "," end return all]],
  lines = [[local list = {} for line in s:gmatch("[^\n]+") do list[#list + 1] = line end return list]],
  words = [[local count = 0 for _ in s:gmatch("%a+") do count = count + 1 end return count]],
}

-- By the number of the commit: its subject, a function, and that function's new body.
local CHANGES = {
  [5] = {
    "Count digits as a part of words",
    "words",
    [[local count = 0 for _ in s:gmatch("[%a%d]+") do count = count + 1 end return count]],
  },
  [12] = {
    "Escape one character at a time",
    "escape",
    [[return (s:gsub(".", function(c) return ENTITIES[c] end))]],
  },
  [17] = {
    "Join with table.concat",
    "join",
    [[local all = {} for word in s:gmatch("%S+") do all[#all + 1] = word end return table.concat(all, ",")]],
  },
}

local COMMITS = 20

local function shell(line)
  return assert(subprocess.capture({ "sh", "-c", line }, directory))
end

local function write(name, contents)
  assert(io.open(directory .. "/" .. name, "w")):write(contents):close()
end

assert(subprocess.capture({ "mkdir", "-p", directory .. "/bench" }))
shell("git init -qb main && git remote add origin https://user:secret@example.invalid/text.git")
write("bench/speed.lua", SPEC)
local bodies = FIRST_BODIES
for number = 1, COMMITS do
  local subject, name, body = table.unpack(CHANGES[number] or { "Edit the manual, part " .. number })
  if name then
    bodies[name] = body
  end
  local lines = { 'local M, ENTITIES = {}, { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" }' }
  for _, each in ipairs({ "escape", "join", "lines", "words" }) do
    table.insert(lines, ("function M.%s(s) %s end"):format(each, bodies[each]))
  end
  write("text.lua", table.concat(lines, "\n") .. "\nreturn M\n")
  shell("git add -A && " .. support.GIT .. "commit -q --allow-empty -m " .. support.quote(subject))
end
local luaperf = support.quote(arg[0]:match("^(.*)/spec/web/") .. "/lua/bin/luaperf")
shell(
  ("%s %s backfill --from HEAD~%d --time %s --store results"):format(
    support.quote(support.lua),
    luaperf,
    COMMITS - 1,
    seconds
  )
)
print(shell("git rev-list --reverse HEAD"))
