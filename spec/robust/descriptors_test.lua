-- Tests that running out of file descriptors is named as that, with its remedy.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local SPEC = "return { { name = 'a', targets = { x = os.clock, y = os.clock } } }"

-- Opens files until none is left, and keeps them.
local EXHAUST = "KEPT = {} repeat local file = io.open('/dev/null') KEPT[#KEPT + 1] = file until not file "

-- Runs a shell line under a limit. make and the terminal may have left low descriptors open.
local function limited(limit, line)
  lu.skipIf(require("probe").sanitized, "a sanitizer needs descriptors of its own")
  return support.shell(("exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; ulimit -n %d; exec %s"):format(limit, line))
end

local function assert_named(result)
  local said = (result.stdout .. result.stderr):gsub("%s+", " ")
  lu.assertNotEquals(result.status, 0, said)
  lu.assertStrContains(said, "too many open files")
  lu.assertStrContains(said, "raise `ulimit -n`")
  for _, blame in ipairs({ "traceback", "LUAPERF_LUA", "--build", "SYS_PTRACE" }) do
    lu.assertNotStrContains(said, blame)
  end
end

function T.a_run_works_under_a_low_limit()
  support.write("spec.lua", SPEC)
  local result = limited(19, support.command .. " run spec.lua" .. support.QUICK)
  lu.assertEquals(result.status, 0, result.stderr)
end

function T.each_command_refuses_a_limit_that_is_too_low()
  support.write("spec.lua", SPEC)
  for _, arguments in ipairs({ "run spec.lua", "stat -- true", "profile -- true", "doctor" }) do
    assert_named(limited(12, support.command .. " " .. arguments))
  end
end

function T.more_targets_than_descriptors_are_named_as_that()
  support.write(
    "spec.lua",
    "local t = {} for i = 1, 24 do t['t' .. i] = os.clock end return { { name = 'a', targets = t } }"
  )
  assert_named(limited(19, support.command .. " run spec.lua --processes 1" .. support.QUICK))
end

function T.a_module_that_a_spec_has_no_descriptor_for_is_not_called_missing()
  support.write("module.lua", "")
  support.write("spec.lua", EXHAUST .. "require 'module'")
  assert_named(limited(40, support.command .. " run spec.lua"))
end

function T.a_file_or_a_program_that_cannot_be_opened_is_not_taken_for_absent()
  support.write("s.lua", [[local core = require "luaperf.core"
    local fs = require "luaperf.util.fs"
    local subprocess = require "luaperf.util.subprocess"
    ]] .. EXHAUST .. [[
    print(pcall(fs.line, "s.lua"))
    print(pcall(core.list_directory, "."))
    for i = 1, 4 do KEPT[i]:close() end
    print(pcall(subprocess.capture, { "true" }))]])
  local printed = limited(40, support.quote(support.lua) .. " s.lua").stdout
  local _, refusals = printed:gsub("false\t[^\n]*too many open files; raise `ulimit %-n`\n", "")
  lu.assertEquals(refusals, 3, printed)
end

function T.sampling_from_outside_does_not_take_its_processes_for_ended()
  support.write("s.lua", [[local attach = require "luaperf.runtime.attach"
    local core = require "luaperf.core"
    local attachment = assert(attach.open({ pid = core.pid(), children = true, spares_root = true, rate = 100 }))
    ]] .. EXHAUST .. [[
    -- The sampling threads open files in passing, so one may have been busy.
    local facts
    repeat
      KEPT[#KEPT + 1] = io.open("/dev/null")
      facts = select(2, attachment.session:samples())
    until facts.refusal or os.clock() > 20
    print(require("luaperf.runtime.attach_diagnosis").unreadable(core.pid(), facts))]])
  local result = limited(1000, support.quote(support.lua) .. " s.lua")
  lu.assertEquals(
    result.stdout,
    "some processes or threads could not be sampled: luaperf may open too few files; raise `ulimit -Hn`\n",
    result.stderr
  )
end

return T
