#!/bin/sh
# Installs what building, testing and the examples need, and only what is missing.
#
#   setup.sh ROCKS_TREE       with apt where there is one; else Lua packages go into ROCKS_TREE
#   setup.sh --include-dir    prints the directory of Lua's headers
set -eu
LUA=${LUA:-lua5.4}
LUA_VERSION=${LUA_VERSION:-5.4}
CC=${CC:-cc}

include_dir() {
  minor=${LUA_VERSION#5.}
  for dir in "/usr/include/lua5.$minor" "/usr/include/lua-5.$minor" "/usr/include/lua5$minor" \
    "/usr/local/include/lua5.$minor" /usr/local/include /usr/include; do
    # Lua 5.4 defines the whole number, and Lua 5.5 its parts.
    if grep -Eqs "LUA_VERSION_(NUM[[:space:]]+50|MINOR_N[[:space:]]+)$minor" "$dir/lua.h"; then
      echo "$dir"
      return 0
    fi
  done
  return 1
}

if [ "${1:-}" = --include-dir ]; then
  include_dir || echo /usr/include
  exit
fi
tree=${1:?usage: setup.sh ROCKS_TREE}

has() { command -v "$1" >/dev/null 2>&1; }

# Debian's names for what is not a Lua package.
missing_programs() {
  has "${CC%% *}" || echo gcc
  echo '#include <stdio.h>' | $CC -E - >/dev/null 2>&1 || echo libc6-dev
  echo '#include <zlib.h>' | $CC -E - >/dev/null 2>&1 || echo zlib1g-dev
  has "$LUA" || echo lua5.4
  [ -n "${LUA_INCDIR:-}" ] || include_dir >/dev/null || echo "liblua$LUA_VERSION-dev"
  has git || echo git
}

# Prints the Debian package ($1 = 2) or the rock ($1 = 3) of each module that does not load.
missing_modules() {
  for row in cjson:lua-cjson:lua-cjson argparse:lua-argparse:argparse luaunit:lua-unit:luaunit \
    dkjson:lua-dkjson:dkjson socket:lua-socket:luasocket; do
    "$LUA" -e "require '${row%%:*}'" >/dev/null 2>&1 || echo "$row" | cut -d: -f"$1"
  done
}

fail() {
  echo "setup: $*" >&2
  exit 1
}

if has apt-get; then
  packages=$({ missing_programs; missing_modules 2; } | xargs)
  [ -n "$packages" ] || exit 0
  sudo=
  if [ "$(id -u)" != 0 ]; then
    has sudo || fail "there is no sudo here; as root, run: apt-get install $packages"
    sudo=sudo
  fi
  echo "setup: installing with ${sudo:+sudo }apt-get: $packages"
  # One unreachable source fails the update, but need not fail the install.
  $sudo apt-get update -qq || true
  # shellcheck disable=SC2086 # a list of words
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    $packages >/dev/null
else
  packages=$(missing_programs | xargs)
  [ -z "$packages" ] ||
    fail "install what your system has for these Debian packages: $packages" \
      "(if Lua 5.4 or 5.5 has another name here, run: make LUA=that-name)"
  for rock in $(missing_modules 3); do
    has luarocks || fail "install luarocks, or these rocks: $(missing_modules 3 | xargs)"
    echo "setup: installing with luarocks into $tree: $rock"
    luarocks --lua-version "$LUA_VERSION" --tree "$tree" install "$rock"
  done
fi

left=$({ missing_programs; missing_modules 2; } | xargs)
[ -z "$left" ] || fail "still missing after installing: $left"
