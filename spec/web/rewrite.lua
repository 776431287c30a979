-- Goes on with the repository that backfill.lua made. It stores a commit and drops it, and then stores two with
-- a larger workload. It prints the dropped commit.
-- Usage: rewrite.lua DIRECTORY
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"

local directory = ...
local luaperf = support.quote(arg[0]:match("^(.*)/spec/web/") .. "/lua/bin/luaperf")

local function shell(line)
  return assert(subprocess.capture({ "sh", "-c", line }, directory))
end

local function commit_and_store(subject)
  shell(support.GIT .. "commit -qa --allow-empty -m " .. support.quote(subject))
  local anchor = shell("git rev-list --max-parents=0 HEAD")
  shell(
    ("%s %s run --time 0.1 --store results --anchor %s"):format(support.quote(support.lua), luaperf, anchor)
  )
end

shell([[sed -i 's/"%S+"/"."/' text.lua]])
commit_and_store("Join single characters")
print(shell("git rev-parse HEAD"))
shell("git reset -q --hard HEAD~1 && sed -i 's/rep(40)/rep(200)/' bench/speed.lua")
commit_and_store("Use a longer page")
commit_and_store("Edit the manual again")
