#!/bin/sh
# Gets the Luas and servers that the tests in this directory run, from Debian's packages, and keeps them in
# the directory $1. Needs apt, g++ and clang, but no root. Nothing is installed, so no service starts.
#
#   sources/SUITE/PACKAGE   the releases, of which "own" has those of this machine's suite
#   root, openresty         the unpacked binary packages; the two LuaJITs have files of the same names
#   openresty/usr/wrapped   scripts that run the programs which need their own libraries, for PATH
#   NAME/lua                the build of that name, beside its sources
set -eu
unset MAKEFLAGS MAKELEVEL
mkdir -p "$1"
work=$(cd "$1" && pwd)

BUILDS='jit-gc32 jit-beta3 jit-beta3-gc64 cpp clang onelua static 5.5 modified O0 32bits'

# Runs apt-get with a private state for each suite. Its first argument is the suite.
suite_apt() {
  state=$work/apt/$1
  shift
  apt-get -q -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$state/parts" \
    -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state/cache" -o APT::Sandbox::User=root "$@" >/dev/null
}

# Its arguments are a suite, and a script for sed that turns this machine's sources into that suite's.
update() {
  state=$work/apt/$1
  mkdir -p "$state/parts" "$state/lists/partial" "$state/cache/archives/partial"
  sed "$2" /etc/apt/sources.list.d/debian.sources >"$state/parts/debian.sources"
  suite_apt "$1" update
}

# Unpacks the release that a source package is made from. Its arguments are a suite and the package.
download_release() {
  directory=$work/sources/$1/$2
  cd "$work/apt/$1" &&
    rm -rf "$directory" "$2"_* &&
    suite_apt "$1" source --tar-only --only-source "$2" &&
    mkdir -p "$2_release" "$work/sources/$1" &&
    tar -xf "$2"_*.orig.tar.?z --no-same-owner -C "$2_release" &&
    mv "$(dirname "$(find "$2_release" -maxdepth 2 -name src)")" "$directory"
}

# Debian moves old suites away and changes new ones, so the tests skip what one of these no longer has.
download_other_suite() {
  suite=$1
  shift
  update "$suite" "/^\$/,\$d; s/^Types: deb\$/Types: deb-src/; s/^Suites:.*/Suites: $suite/" || return 0
  for package in "$@"; do
    download_release "$suite" "$package" || echo "the tests of $suite/$package will be skipped" >&2
  done
}

# Its arguments are a directory and packages.
unpack() {
  directory=$work/$1
  shift
  mkdir -p "$directory/packages"
  cd "$directory/packages"
  suite_apt own download "$@"
  for package in *.deb; do
    dpkg -x "$package" "$directory"
  done
}

download() {
  download_other_suite bullseye lua5.3 lua5.4 luajit &
  download_other_suite forky lua5.4 lua5.5 &
  update own 's/^Types: deb$/Types: deb deb-src/'
  for package in lua5.1 lua5.2 lua5.3 lua5.4 luajit luajit2; do
    download_release own $package
  done
  unpack root lua5.1 lua5.2 lua5.3 luajit \
    redis-server redis-tools libjemalloc2 liblzf1 libatomic1 \
    prosody lua-bitop lua-expat lua-filesystem lua-sec tarantool
  unpack openresty luajit2 libluajit2-5.1-2 libluajit2-5.1-common \
    nginx libnginx-mod-http-lua libnginx-mod-http-ndk lua-resty-core lua-resty-lrucache libpcre3
  wait
  touch "$work/downloaded"
}

# Copies the sources of a package, such as own/lua5.4, and goes there. Ends the build if there are none.
enter_copy() {
  [ -d "$work/sources/$1" ] || exit 0
  rm -rf "$target"
  cp -R "$work/sources/$1" "$target"
  cd "$target/src"
  rm -f luac.c
}

# Its arguments are a compiler, its options and the files.
compile() {
  "$@" -w -I. -DLUA_USE_POSIX -DLUA_USE_DLOPEN -Wl,-E -o ../lua -lm -ldl
}

# Its arguments are a package and an option for the compiler.
build_luajit() {
  enter_copy "$1"
  make -s luajit BUILDMODE=static CCOPT=-O1 XCFLAGS="-w $2" CCWARN= >/dev/null
  cp luajit ../lua
}

build() {
  target=$work/$1
  case $1 in
    jit-gc32) build_luajit own/luajit -DLUAJIT_DISABLE_GC64 ;;
    jit-beta3) build_luajit bullseye/luajit '' ;;
    jit-beta3-gc64) build_luajit bullseye/luajit -DLUAJIT_ENABLE_GC64 ;;
    5.5) enter_copy forky/lua5.5 ;;
    *) enter_copy own/lua5.4 ;;
  esac
  case $1 in
    5.5)
      compile gcc -O2 ./*.c
      cp ../lua "$work/root/usr/bin/lua5.5"
      ;;
    O0) compile gcc -O0 ./*.c ;;
    clang) compile clang -O2 ./*.c ;;
    static) gcc -O2 -w -I. -DLUA_USE_POSIX -static -s ./*.c -o ../lua -lm ;;
    cpp)
      # As in Debian's own C++ build, the API keeps the names that C modules look for.
      sed -i 's/^#define LUA_API[[:space:]]*extern$/#define LUA_API extern "C"/' luaconf.h
      compile g++ -O2 -x c++ ./*.c
      ;;
    onelua)
      sed -i 's/^#define LUAI_FUNC.*/#define LUAI_FUNC static/; s/^#define LUAI_DDEF.*/& static/' luaconf.h
      printf '#include "%s"\n' ./*.c >../onelua.c
      compile gcc -O2 -s -DLUA_CORE -DLUA_LIB ../onelua.c
      ;;
    modified)
      sed -i 's/^  global_State \*l_G;/  void *added[3];\n&/' lstate.h
      compile gcc -O0 ./*.c
      ;;
    32bits)
      sed -i 's/^#define LUA_32BITS.*/#define LUA_32BITS 1/' luaconf.h
      compile gcc -O0 ./*.c
      ;;
  esac
}

# Its arguments are a name, the directory that a program was unpacked into, and the program's path in that.
wrap() {
  mkdir -p "$work/openresty/usr/wrapped"
  cat >"$work/openresty/usr/wrapped/$1" <<END
#!/bin/sh
export LD_LIBRARY_PATH='$work/$2/usr/lib/$(gcc -dumpmachine):$work/$2/lib/$(gcc -dumpmachine)'
export LUA_PATH="\${LUA_PATH:-;;};$work/$2/usr/share/lua/5.1/?.lua"
exec '$work/$2/$3' "\$@"
END
  chmod +x "$work/openresty/usr/wrapped/$1"
}

if [ $# -eq 2 ]; then
  [ -f "$work/$2/lua" ] || build "$2"
  exit
fi
[ -f "$work/downloaded" ] || (download)
wrap nginx openresty usr/sbin/nginx
wrap luajit2 openresty usr/bin/luajit
wrap luajit-gc32 jit-gc32 lua
wrap tarantool root usr/bin/tarantool
# shellcheck disable=SC2086
printf '%s\n' $BUILDS | xargs -P "${JOBS:-$(nproc)}" -n 1 sh "$0" "$work"
