-- Tests that a cost is shown only with the text that ran, from inside and from outside.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local redaction = require "luaperf.profile.redaction"
local sourcing = require "spec.support.sourcing"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

local module = sourcing.module
local LUA = support.quote(support.lua)

-- Runs a program under the profiler from inside and from outside, and has a function check each profile.
local function check_both_ways(program, check)
  support.write("main.lua", sourcing.PRELUDE .. program)
  check(sourcing.profile("main.lua"))
  check(sourcing.profile("-- " .. LUA .. " main.lua"))
end

function T.a_file_that_is_loaded_again_keeps_its_old_cost_from_the_new_text()
  local program = [[
    put("m.lua", %q) spend_in(dofile("m.lua").work)
    put("m.lua", %q) spend_in(dofile("m.lua").work)
    put("m.lua", %q) spend_in(dofile("m.lua").work)]]
  check_both_ways(program:format(module("work", 3), module("work", 5), module("work", 7)), function(profile)
    lu.assertEquals(
      sourcing.rows(profile),
      { "(unnamed) m.lua (old version 2)", "(unnamed) m.lua (old version)", "M.work m.lua" }
    )
    lu.assertEquals(sourcing.factor(profile, "m.lua"), 7)
    lu.assertNil(profile.sources["m.lua (old version)"])
    lu.assertTrue(profiling.warns(profile, "changed after it was loaded: m.lua (old version"))
  end)
end

function T.an_edit_that_changes_only_the_name_of_an_upvalue_is_an_edit()
  local text = module("work", "%s"):gsub("^local M = {}", "local M, slow, fast = {}, 3, 5")
  local program = 'put("m.lua", %q) spend_in(dofile("m.lua").work) put("m.lua", %q)'
  check_both_ways(program:format(text:format("slow"), text:format("fast")), function(profile)
    lu.assertStrContains(sourcing.rows(profile)[1], "(unnamed) m.lua")
    lu.assertNil(profile.sources["m.lua"])
  end)
end

function T.files_of_one_name_in_two_directories_keep_their_own_texts()
  support.write("a/m.lua", module("first", 3))
  support.write("b/m.lua", module("second", 5))
  support.write("m.lua", module("at_start", 7))
  local program = [[
    local cd = require("luaperf.agent.core").change_directory
    local at_start = dofile("m.lua").at_start
    cd("a") spend_in(dofile("m.lua").first)
    cd("../b") spend_in(dofile("m.lua").second) spend_in(at_start)
    cd("/")]]
  check_both_ways(program, function(profile)
    lu.assertEquals(sourcing.rows(profile), { "M.at_start m.lua", "M.first a/m.lua", "M.second b/m.lua" })
  end)
end

function T.a_process_that_has_left_its_first_directory_is_given_the_files_there()
  support.write("app/m.lua", module("work", 3))
  local program = [[
    local work = dofile("m.lua").work
    require("luaperf.agent.core").change_directory("/")
    print("ready") io.flush()
    while true do spend_in(work) end]]
  support.write("app/main.lua", sourcing.PRELUDE .. program)
  local job = support.start("cd app && export PWD && exec " .. LUA .. " main.lua")
  support.eventually("the program", function()
    return job.stdout():find("ready")
  end)
  local profile = sourcing.profile("--duration 300ms --pid " .. job.process:pid())
  lu.assertEquals(sourcing.rows(profile), { "M.work app/m.lua" })
end

function T.a_name_that_was_given_to_load_is_shown_whole_and_may_be_a_path()
  support.write("scripts/game/enemies/orc.lua", module("attack", 3))
  support.write("scripts/elf.lua", module("shoot", 3))
  support.write("scripts/game/enemies/troll.lua", "return {}")
  local program = [[
    spend_in(load(io.open("scripts/game/enemies/orc.lua"):read("a"), "scripts/game/enemies/orc.lua")().attack)
    spend_in(load(io.open("scripts/elf.lua"):read("a"), "=scripts/elf.lua")().shoot)
    spend_in(load(%q, "scripts/game/enemies/troll.lua")().work)]]
  check_both_ways(program:format(module("work", 9)), function(profile)
    local rows = {
      "(unnamed) scripts/game/enemies/troll.lua",
      "M.attack scripts/game/enemies/orc.lua",
      "M.shoot scripts/elf.lua",
    }
    lu.assertEquals(sourcing.rows(profile), rows)
    lu.assertEquals(sourcing.rows(redaction.apply(profile)), rows)
    lu.assertNil(profile.sources["scripts/game/enemies/troll.lua"])
    lu.assertNil(profile.source_faults)
  end)
end

function T.a_file_is_known_whatever_its_first_line_and_its_line_ends()
  local script =
    "kept = {}\nlocal function fill()\n  _ = [[\n]]\n  for i = 1, 3e4 do kept[i] = {} end\nend\nfill()"
  for _, text in ipairs({ "#!/usr/bin/lua\n" .. script, "\u{FEFF}#!lua\r\n" .. script:gsub("\n", "\r\n") }) do
    support.write("main.lua", text)
    for _, mode in ipairs({ "alloc", "heap" }) do
      local profile = sourcing.profile("main.lua --mode " .. mode)
      lu.assertEquals(profiling.named(profile, "fill").source, "main.lua")
      lu.assertNil(profile.source_faults)
    end
  end
end

function T.a_precompiled_file_has_the_text_of_its_source_only_while_that_is_the_same()
  local path = support.write("m.lua", module("work", 3))
  support.write("m.luac", string.dump(assert(loadfile(path))))
  support.write("main.lua", sourcing.PRELUDE .. "spend_in(dofile('m.luac').work)")
  lu.assertEquals(sourcing.rows(sourcing.profile("main.lua")), { "M.work m.lua" })
  support.write("m.lua", module("work", 5))
  lu.assertEquals(sourcing.rows(sourcing.profile("main.lua")), { "(unnamed) m.lua (old version)" })
  os.rename(support.path("m.luac"), path)
  support.write("main.lua", sourcing.PRELUDE .. "spend_in(dofile('m.lua').work)")
  local profile = sourcing.profile("main.lua")
  lu.assertEquals({ sourcing.rows(profile), profile.source_faults }, { { "(unnamed) m.lua" } })
end

function T.files_are_read_in_the_mount_namespace_of_a_process_that_has_ended()
  support.write("app/m.lua", module("ours", 3))
  support.write("app/real.lua", module("ours", 3))
  support.write("image/real.lua", module("theirs", 3))
  support.write("image/closed.lua", module("closed", 5))
  assert(core.make_link(support.path("app/real.lua"), support.path("image/m.lua")))
  support.output("chmod -R a+rX image && chmod o-r image/closed.lua")
  local program = "spend_in(dofile('app/m.lua').theirs) spend_in(dofile('app/closed.lua').closed)"
  support.write("main.lua", sourcing.PRELUDE .. program)
  local profile = sourcing.profile_in_namespace(LUA)
  local open, closed = support.path("app/m.lua"), support.path("app/closed.lua")
  lu.assertEquals(sourcing.rows(profile), { "M.closed " .. closed, "M.theirs " .. open })
  lu.assertEquals({ profile.source_classes[open], profile.source_classes[closed] }, { "unshared", "private" })
end

function T.files_are_read_under_the_root_of_a_chroot_and_never_beside_it()
  sourcing.needs_namespaces()
  local ours = support.write("ours.lua", module("ours", 5))
  support.write("jail/srv/real.lua", module("jailed", 3))
  assert(core.make_link("/srv/real.lua", support.path("jail/srv/m.lua")))
  local program = [[
    require("luaperf.agent.core").change_directory("/srv")
    spend_in(dofile("m.lua").jailed)
    spend_in(load(%q, "@" .. %q)().ours)
    spend_in(load(%q, "@/pipe")().piped)]]
  support.write(
    "jail/main.lua",
    sourcing.PRELUDE .. program:format(module("ours", 5), ours, module("piped", 7))
  )
  support.write(
    "start.sh",
    ([[
    mkfifo jail/pipe
    for directory in /usr /bin /lib /lib64 /proc %s $(dirname %s)/..; do
      if [ -d "$directory" ]; then mkdir -p "jail$directory" && mount --rbind "$directory" "jail$directory"; fi
    done
    PATH=$PATH:/usr/sbin exec chroot jail %s /main.lua]]):format(support.quote(support.root), LUA, LUA)
  )
  local profile = sourcing.profile("-- unshare -rm sh start.sh")
  lu.assertEquals(sourcing.rows(profile), { "(unnamed) /pipe", "(unnamed) " .. ours, "M.jailed /srv/m.lua" })
  lu.assertEquals(profile.source_faults, { ["/pipe"] = "unreadable", [ours] = "unreadable" })
end

-- Returns a function like that of a module, as a Lua that compiles in another way than the tool's would give it.
local function foreign(chunk, fields)
  local fn = { kind = "lua", chunk = chunk, line = 2, last_line = 6, digest = 1, words = "" }
  return tables.merge(fn, fields or {})
end

-- Returns a profile with one sample in each of some functions.
local function profile_of(functions, project)
  local stacks = {}
  for i in ipairs(functions) do
    stacks[i] = { frames = { i }, line = 4, value = 1000 - i, samples = 1 }
  end
  local recording = { mode = "cpu", functions = functions, stacks = stacks }
  return (build.from_recording(recording, support.path(), project))
end

function T.without_a_proof_a_text_must_have_the_words_and_be_the_only_one_that_fits()
  support.write("m.lua", module("work", 3))
  support.write("same/m.lua", module("work", 3))
  support.write("other/m.lua", module("work", 5))
  local function rows(...)
    return sourcing.rows(profile_of({ ... }))
  end
  lu.assertEquals(rows(foreign("@m.lua", { words = "work " })), { "M.work m.lua" })
  lu.assertEquals(rows(foreign("@m.lua", { words = "wor " })), { "(unnamed) m.lua (old version)" })
  lu.assertEquals(rows(foreign("@m.lua", { directory = support.path("same") })), { "M.work same/m.lua" })
  local elsewhere = { started_ns = math.maxinteger // 2 }
  lu.assertEquals(rows(foreign("@m.lua", { origin = elsewhere })), { "(unnamed) m.lua" })
  local doubtful = profile_of({ foreign("@m.lua", { directory = support.path("other") }) })
  lu.assertEquals({ doubtful.sources, doubtful.source_faults }, { {}, { ["other/m.lua"] = "unproven" } })
  lu.assertTrue(profiling.warns(doubtful, "may not hold the code that ran"))
  lu.assertEquals(
    rows(foreign("@m.lua"), foreign("@m.lua", { digest = 2 })),
    { "(unnamed) m.lua (old version 2)", "(unnamed) m.lua (old version)" }
  )
end

function T.without_a_proof_nothing_on_the_path_may_have_changed_since_the_process_started()
  for _, name in ipairs({ "kept/lib", "opened/lib", "written", "1", "2", "moved", "new" }) do
    support.write(name .. "/m.lua", module("work", 3))
  end
  support.output("ln -s 1 current")
  local origin = { started_ns = core.unix_now() }
  sourcing.let_the_clock_pass()
  support.write("written/m.lua", module("work", 5))
  support.output(
    "touch kept/log && chmod a+x opened/lib && ln -sfn 2 current && mv moved old && mv new moved"
  )
  local functions = {}
  for i, name in ipairs({ "kept/lib", "opened/lib", "written", "current", "moved" }) do
    functions[i] = foreign("@" .. support.path(name .. "/m.lua"), { origin = origin })
  end
  lu.assertEquals(
    profile_of(functions).source_faults,
    { ["written/m.lua"] = "unproven", ["current/m.lua"] = "unproven", ["moved/m.lua"] = "unproven" }
  )
end

function T.a_text_that_is_no_lua_is_believed_by_its_lines_and_never_called_old()
  local _, release = core.code_digests(load(""))
  support.write("m.tl", (module("work", 3):gsub("%(spend%)", "(spend: any): integer")))
  support.write("m.fnl", "(fn work [n]\n\n\n\n\n  n)")
  local functions = { foreign("@m.tl", { release = release }), foreign("@m.fnl", { release = release }) }
  lu.assertEquals(sourcing.rows(profile_of(functions)), { "(unnamed) m.fnl", "M.work m.tl" })
end

function T.scripts_under_one_name_have_their_own_rows_and_only_safe_names_pass_the_rule()
  local shown = redaction.apply(profile_of({
    foreign("@user_script"),
    foreign("@user_script", { digest = 2 }),
    foreign("=content_by_lua(nginx.conf:12)"),
    foreign("SECRET name"),
    foreign("return 1LL + f'SECRET'"),
  }))
  lu.assertEquals(
    tables.column(shown.functions, "source"),
    { "user_script", "user_script (2)", "content_by_lua(nginx.conf:12)", "[chunk]", "[chunk] (2)" }
  )
  lu.assertNotStrContains(core.json(shown), "SECRET")
end

function T.a_module_that_is_installed_for_another_lua_has_a_short_name_and_is_public()
  local path = support.write("usr/share/lua/5.1/pl/m.lua", module("work", 3))
  support.output("chmod -R a+rX .")
  local recording = { mode = "cpu", functions = { foreign("@" .. path) } }
  recording.stacks = { { frames = { 1 }, value = 1, samples = 1 } }
  lu.assertEquals(build.from_recording(recording).source_classes, { ["pl/m.lua"] = "public" })
end

function T.a_cache_spares_reading_a_file_again_until_it_changes_and_a_terminal_needs_no_git()
  support.write("m.lua", module("work", 3))
  local project = { cache = {}, for_terminal = true }
  local function factor()
    local profile = profile_of({ foreign("@m.lua") }, project)
    lu.assertNil(profile.source_classes)
    return sourcing.factor(profile, "m.lua")
  end
  lu.assertEquals(factor(), 3)
  local _, kept = next(project.cache)
  kept.code = module("work", 4)
  lu.assertEquals(factor(), 4)
  support.write("m.lua", module("work", 55))
  lu.assertEquals(factor(), 55)
end

return T
