-- Tests `luaperf completion` in the shells themselves.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- What is typed after "luaperf " before a Tab, and the last word that luaperf then gets.
local CASES = {
  { "comple", "completion" },
  { "--vers", "--version" },
  { "completion z", "zsh" },
  { "run --perc", "--percentiles" },
  { "run --filter a --filt", "--filter" },
  { "run --format mark", "markdown" },
  { "run --format=mark", "--format=markdown" },
  { "run --gc gen", "generational" },
  { "run --profile wa", "wall" },
  { "profile --mode ret", "retained" },
  { "top --mode ret", "ret" },
  { "periodic --format js", "jsonl" },
  { "run my", "my spec.lua" },
  { "run --verbose my", "my spec.lua" },
  { "run -o my", "my spec.lua" },
  { "diff a.json my", "my spec.lua" },
  { "stat my", "my spec.lua" },
  { "top -- cat my", "my spec.lua" },
  { "run --time my", "my" },
  { "doctor my", "my" },
  { "run --path place", "place-dir" },
  { "run --lua lua-of", "lua-of-mine" },
}

-- Writes the files that the cases name, and the shell's script. The luaperf on PATH notes its last argument.
local function prepare(shell)
  support.needs_program(shell)
  support.write("my spec.lua", "")
  support.write("place-file", "")
  support.write("place-dir/module.lua", "")
  support.write("bin/lua-of-mine", "")
  support.write("bin/luaperf", '#!/bin/sh\nfor last; do :; done; echo "${last%/}" >>completed\n')
  support.output(("chmod +x bin/*; %s completion %s >_luaperf"):format(support.command, shell))
end

local function expected()
  local lines = {}
  for i, case in ipairs(CASES) do
    lines[i] = case[2] .. "\n"
  end
  return table.concat(lines)
end

-- Types each case at an interactive shell on a terminal.
local function assert_completes(shell_line, setup)
  support.needs_program("script")
  local lines = { setup }
  for _, case in ipairs(CASES) do
    table.insert(lines, "luaperf " .. case[1] .. "\t")
  end
  support.write("keys", table.concat(lines, "\n") .. "\nexit\n")
  local typing = "HOME=$PWD PATH=$PWD/bin:$PATH TERM=xterm script -qc '%s' /dev/null <keys"
  local screen = support.shell(typing:format(shell_line)).stdout
  lu.assertEquals(support.read("completed"), expected(), screen)
end

function T.bash_completes_commands_flags_choices_and_files()
  prepare("bash")
  assert_completes("bash --norc -i", 'eval "$(cat _luaperf)"')
end

function T.zsh_completes_them_with_the_script_evaluated()
  prepare("zsh")
  assert_completes("zsh -f -i", 'autoload compinit; compinit -u -D; eval "$(cat _luaperf)"')
end

function T.zsh_completes_them_with_the_script_in_fpath()
  prepare("zsh")
  assert_completes("zsh -f -i", "fpath=($PWD $fpath); autoload compinit; compinit -u -D")
end

function T.fish_completes_them()
  prepare("fish")
  local lines = { "source _luaperf" }
  for _, case in ipairs(CASES) do
    -- fish offers loose matches too, after the best one. With no offer, the word stays as it is.
    local offers = ("set offers (complete -C 'luaperf %s') %s"):format(case[1], case[1]:match("%S+$"))
    table.insert(lines, offers .. "; luaperf (string split -f1 -- \\t $offers[1])")
  end
  support.write("cases.fish", table.concat(lines, "\n"))
  local result = support.shell("HOME=$PWD PATH=$PWD/bin:$PATH fish --no-config cases.fish")
  lu.assertEquals(result.stderr, "")
  lu.assertEquals(support.read("completed"), expected())
end

function T.another_shell_is_refused()
  support.assert_refused(support.luaperf("completion csh"), "'bash', 'zsh', 'fish'")
end

return T
