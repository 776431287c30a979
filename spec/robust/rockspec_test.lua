-- The rockspec of the release and that of the latest commit describe the same rock.
local core = require "luaperf.core"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

local VERSION = perf._VERSION:match("[%d.]+$")

local function fields_of(version)
  local fields = {}
  assert(loadfile(("%s/rockspec/luaperf-%s.rockspec"):format(support.root, version), "t", fields))()
  return fields
end

function T.the_two_rockspecs_differ_only_in_their_version_and_tag()
  local expected = fields_of("scm-1")
  expected.version = VERSION .. "-1"
  expected.source.tag = "v" .. VERSION
  lu.assertEquals(fields_of(VERSION .. "-1"), expected)
end

function T.no_rockspec_of_another_release_is_left()
  lu.assertEquals(
    text.sort(core.list_directory(support.root .. "/rockspec")),
    { ("luaperf-%s-1.rockspec"):format(VERSION), "luaperf-scm-1.rockspec", "setup.sh" }
  )
end

return T
