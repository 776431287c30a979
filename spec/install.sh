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
version=$(sed -n 's/.*_VERSION = "luaperf \(.*\)".*/\1/p' lua/luaperf/init.lua)
make -s rock | grep "there is no tag v$version" >/dev/null
git tag "v$version"
make -s rock
grep -q "tag = \"v$version\"" "build/luaperf-$version-1.rockspec"

# Measures, profiles and traces on another Lua ($1), and loads the library in it.
try_runtime() {
  "$tree/bin/luaperf" run hello.lua --target concat --time 20ms --lua "$1" -o run.json >/dev/null 2>&1
  grep -q "\"$("$1" -e 'io.write(jit and "LuaJIT 2.1" or _VERSION)')\"" run.json
  echo 'local start = os.clock() repeat until os.clock() > start + 0.05' >busy.lua
  "$tree/bin/luaperf" profile --lua "$1" -o profile.json busy.lua >/dev/null 2>&1
  grep -q busy.lua profile.json
  echo 'require("luaperf.trace").call("step", os.clock)' >zone.lua
  "$tree/bin/luaperf" trace --lua "$1" -o zone.json zone.lua >/dev/null 2>&1
  grep -q '"step"' zone.json
  (
    paths=$("$tree/bin/luaperf" path --lua "$1")
    eval "$paths"
    "$1" -e "assert(require('luaperf').stat(function() return {} end)['lua.bytes'] > 0)"
  )
}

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
    for lua in lua5.1 lua5.2 lua5.3 lua5.5 luajit; do
      if command -v $lua >/dev/null; then
        echo "trying the agent for $lua"
        try_runtime $lua
      else
        echo "skipped the agent for $lua, which is not on PATH"
      fi
    done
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
try packed install "build/luaperf-$version-1.src.rock"
try git install "build/luaperf-$version-1.rockspec"
