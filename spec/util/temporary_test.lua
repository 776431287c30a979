-- Tests temporary directories.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Runs code in a process that has a TMPDIR of its own.
local function run(tmpdir, code)
  support.write("s.lua", 'local directory <close> = require("luaperf.util.temporary").directory()\n' .. code)
  return support.shell(("TMPDIR=%s %s s.lua"):format(tmpdir, support.lua))
end

function T.a_directory_is_private_and_goes_with_all_in_it_but_not_with_what_a_link_leads_to()
  support.write("outside/kept", "")
  support.output("mkdir tmp; chmod 555 outside")
  local result = run(
    "tmp",
    [[assert(os.execute("cd " .. directory.path .. " && stat -c %a . && mkdir -p a/b && touch a/b/c"
      .. " && ln -s ../../outside link && chmod 500 a/b && chmod 0 a"))]]
  )
  lu.assertEquals(result, { status = 0, stdout = "700\n", stderr = "" })
  lu.assertEquals(support.output("ls -A tmp; ls outside; stat -c %a outside"), "kept\n555\n")
end

function T.a_missing_place_is_named_with_the_remedy()
  lu.assertStrContains(run("absent", "").stderr, "absent/luaperf-XXXXXX: No such file or directory; TMPDIR")
end

return T
