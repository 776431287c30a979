-- Tests the C module's child processes, channels and replacement of files.
local core = require "luaperf.core"
local lu = require "luaunit"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"

local T = {}

function T.arguments_reach_the_program_untouched()
  lu.assertEquals(subprocess.capture({ "printf", "%s|", "a b", "$HOME", "'; x" }), "a b|$HOME|'; x|")
end

function T.capture_takes_much_output_on_both_streams_and_reports_why_a_command_failed()
  lu.assertEquals(
    #subprocess.capture({ "sh", "-c", "head -c 900000 /dev/zero >&2; head -c 900000 /dev/zero" }),
    900000
  )
  lu.assertEquals({ subprocess.capture({ "sh", "-c", "echo no >&2; exit 3" }) }, { nil, "no", 3 })
  lu.assertEquals({ subprocess.capture({ "sh", "-c", "exit 3" }) }, { nil, "sh exited with status 3", 3 })
end

function T.a_missing_program_is_a_refusal()
  lu.assertEquals(
    { core.spawn({ "no-such-program" }, {}) },
    { nil, "no-such-program: No such file or directory", 2 }
  )
  lu.assertErrorMsgContains("NUL", core.spawn, { "echo", "a\0b" }, {})
end

function T.closing_ends_the_process_and_its_group()
  local line = "sleep 100 & echo $! >pid.tmp; mv pid.tmp pid; wait"
  local process <close> =
    assert(core.spawn({ "sh", "-c", line }, { own_group = true, directory = support.path() }))
  local grandchild = tonumber(support.eventually("the pid", function()
    return support.read("pid")
  end))
  lu.assertNil(process:wait(core.now()))
  process:close()
  lu.assertEquals({ process:wait() }, { "signal", 9 })
  support.eventually("the grandchild's end", function()
    return not support.alive(grandchild)
  end)
end

function T.a_channel_carries_plain_values_exactly()
  local ours, theirs = core.channel_pair()
  local _ <close> = ours
  local values = { true, math.mininteger, 0.1, "a\0b", { 1, 2.0, x = { y = false } } }
  ours:send(table.unpack(values))
  lu.assertEquals({ theirs:receive() }, values)
  lu.assertEquals({ ours:receive(core.now()) }, { nil, "again" })
  lu.assertErrorMsgContains("function", ours.send, ours, print)
  theirs:close()
  lu.assertEquals({ ours:receive() }, { nil, "closed" })
  lu.assertNil(ours:send(1))
end

function T.replacing_a_file_keeps_its_mode_and_link_and_leaves_nothing_else()
  support.write("d/real", "old")
  support.shell("chmod 640 d/real; ln -s real d/link")
  lu.assertTrue(core.replace_file(support.path("d/link"), "new"))
  lu.assertEquals(support.shell("stat -c %a d/real; cat d/real; ls -A d").stdout, "640\nnewlink\nreal\n")
  lu.assertEquals(select(3, core.check_replaceable(support.path("none/x"))), 2)
  lu.assertEquals(select(3, core.replace_file(support.path("d"), "x")), 21)
end

return T
