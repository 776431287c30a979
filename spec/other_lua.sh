#!/bin/sh
# Runs the tests on another Lua than the system's. Needs apt and dpkg-dev, but no root.
#
#   other_lua.sh 5.5.0 DIR    that release from conda-forge, which needs micromamba
#   other_lua.sh musl DIR     Debian's Lua 5.4 built against musl, which needs musl-tools
#
# With `prepare` as a third argument, it gets that Lua ready and runs no tests.
# DIR keeps the downloads and the build. The C modules that luaperf needs are built there from
# Debian's sources, because neither Lua has packages of them.
set -eu
wanted=$1
mkdir -p "$2"
work=$(cd "$2" && pwd)
modules=$work/modules

# Runs apt-get with a private state, in which it knows Debian's source packages.
source_apt() {
  apt-get -q -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources" \
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User=root "$@"
}

download_sources() {
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/sources"
  cd "$work/sources"
  sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >debian.sources
  source_apt update >/dev/null
  for package in "$@"; do
    source_apt source --download-only "$package" >/dev/null
    rm -rf "$package"
    dpkg-source --extract "$package"_*.dsc "$package" >/dev/null 2>&1
  done
}

# musl-gcc sees only musl's headers, so the kernel's and zlib's are linked to where it looks.
build_musl_lua() {
  mkdir -p "$work/lua/bin" "$work/lua/include"
  cd "$work/sources/lua5.4/src"
  cp lua.h lauxlib.h lualib.h luaconf.h "$work/lua/include"
  echo '#define DEB_HOST_MULTIARCH "musl"' >"$work/lua/include/lua5.4-deb-multiarch.h"
  ln -sf /usr/include/linux /usr/include/asm-generic "/usr/include/$(gcc -dumpmachine)/asm" "$work/lua/include"
  ln -sf /usr/include/zlib.h /usr/include/zconf.h "$work/lua/include"
  rm -f luac.c
  $compiler -O2 -w -DLUA_USE_POSIX -DLUA_USE_DLOPEN -I"$work/lua/include" ./*.c -Wl,-E -o "$work/lua/bin/lua"
}

build_modules() {
  mkdir -p "$modules/socket"
  cd "$work/sources/lua-cjson"
  $compiler -O2 -w -fPIC -shared -I"$work/lua/include" lua_cjson.c strbuf.c fpconv.c -o "$modules/cjson.so"
  cd "$work/sources/luasocket/src"
  $compiler -O2 -w -fPIC -shared -I"$work/lua/include" luasocket.c timeout.c buffer.c io.c auxiliar.c \
    compat.c options.c inet.c usocket.c except.c select.c tcp.c udp.c -o "$modules/socket/core.so"
  cp socket.lua "$modules"
  for name in argparse dkjson luaunit; do
    cp "/usr/share/lua/5.4/$name.lua" "$modules"
  done
}

compiler=gcc
zlib=-lz
if [ "$wanted" = musl ]; then
  compiler=musl-gcc
  # The part of Debian's zlib that unpacks needs nothing of glibc that musl lacks.
  zlib="-Wl,--exclude-libs,ALL $(gcc -print-file-name=libz.a)"
fi
if [ ! -f "$work/ready" ]; then
  if [ "$wanted" = musl ]; then
    (download_sources lua5.4 lua-cjson luasocket)
    (build_musl_lua)
  else
    (download_sources lua-cjson luasocket)
    micromamba create -y -q -p "$work/lua" -c conda-forge "lua=$wanted" >/dev/null
  fi
  (build_modules)
  touch "$work/ready"
fi
[ "${3-}" != prepare ] || exit 0

make --no-print-directory run-tests BUILD="$work" CC="$compiler" LUA="$work/lua/bin/lua" \
  ZLIB_LIBS="$zlib" LUA_INCDIR="$work/lua/include" LUA_PATH="$modules/?.lua" LUA_CPATH="$modules/?.so"
