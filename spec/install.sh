#!/bin/sh
# Installs the rock in each way that a user can, and uses it from outside the checkout.
set -eu
checkout=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset LUA_PATH LUA_CPATH LUA_PATH_5_4 LUA_CPATH_5_4 MAKEFLAGS MAKELEVEL

# The system's cjson and argparse stand in for their rocks, so that no server is needed.
mkdir "$work/server" "$work/project"
cat >"$work/config.lua" <<END
rocks_servers = { "$work/server" }
rocks_provided = { ["lua-cjson"] = "2.1.0-1", argparse = "0.7.1-1" }
END
export LUAROCKS_CONFIG="$work/config.lua"

# A repository of the files as they are now, committed or not.
mkdir "$work/luaperf"
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -cf - |
  tar -xf - -C "$work/luaperf"
cd "$work/luaperf"
git init -q
git add -A
git -c user.name=test -c user.email=test@example.invalid commit -qm snapshot
make -s rock

try() {
  tree="$work/tree-$1"
  shift
  luarocks --lua-version 5.4 --tree "$tree" "$@" >"$work/log" 2>&1 || {
    cat "$work/log"
    exit 1
  }
  (
    cd "$work/project"
    cp "$checkout/examples/hello.lua" .
    "$tree/bin/luaperf" run hello.lua --time 20ms --format lines 2>/dev/null |
      grep -q '^hello/format(RunTime): '
    "$tree/bin/luaperf" run hello.lua --target concat --time 20ms --lua lua5.1 -o old.json >/dev/null 2>&1
    grep -q '"Lua 5.1"' old.json
    "$tree/bin/luaperf" profile "$checkout/examples/profiling/words.lua" -o "$tree/profile.html" >/dev/null
    grep -q 'words.lua' "$tree/profile.html"
    eval "$(luarocks --lua-version 5.4 --tree "$tree" path)"
    test -f "$(luarocks --lua-version 5.4 --tree "$tree" show --rock-dir luaperf)/csrc/include/luaperf.h"
    lua5.4 -e "assert(require('luaperf.trace').new():write('trace.json'))"
    "$tree/bin/luaperf" view trace.json --html - 2>/dev/null | grep 'class Timeline' >/dev/null
    lua5.4 -e "local perf = require 'luaperf'
      assert(package.searchpath('luaperf.core', package.cpath):find('$tree', 1, true))
      assert(perf.stat(function() return {} end)['lua.allocations'] == 1)
      assert(not perf.run('hello.lua', { time = 0.02 }).benchmarks[1].error)"
  )
  echo "works: luarocks $*"
}

try make make
try packed install build/luaperf-scm-1.src.rock
try git install build/luaperf-scm-1.rockspec
