#!/bin/sh
# Boots Debian's arm64 kernel in QEMU, whose emulated PMU counts instructions exactly, and runs the
# tests of the counters and the stack reader there.
# Needs apt and the packages below, but no root. Keeps its downloads in $1.
set -eu
for program in qemu-system-aarch64 aarch64-linux-gnu-gcc cpio; do
  command -v $program >/dev/null || {
    echo "install: qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio" >&2
    exit 1
  }
done
mkdir -p "$1"
work=$(cd "$1" && pwd)
rootfs=$work/rootfs

# Runs an apt tool with a private state, so that the machine's own apt learns nothing of arm64.
arm_apt() {
  tool=$1
  shift
  "$tool" -q -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o Dir::State::status=/dev/null "$@"
}

download() {
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/packages" "$rootfs"
  cd "$work/packages"
  arm_apt apt-get update >/dev/null
  kernel=$(arm_apt apt-cache depends linux-image-cloud-arm64 | sed -n 's/.*Depends: \(linux-image.*\)/\1/p')
  arm_apt apt-get download "$kernel" liblua5.4-dev busybox-static libc6 libgcc-s1 libreadline8 libtinfo6 \
    lua5.4 lua-argparse lua-cjson lua-dkjson lua-socket lua-unit luajit zlib1g zlib1g-dev >/dev/null
  for package in *.deb; do
    case $package in
      linux-image*) dpkg-deb --fsys-tarfile "$package" | tar -xC "$work" ./boot ;;
      liblua* | zlib1g-dev*) dpkg-deb -x "$package" "$work/headers" ;;
      *) dpkg-deb -x "$package" "$rootfs" ;;
    esac
  done
  rm -rf "$rootfs/usr/share/doc" "$rootfs"/usr/lib/*/gconv
  touch "$work/downloaded"
}
[ -f "$work/downloaded" ] || (download)

include=$work/headers/usr/include
make -s test-modules BUILD="$work/build" CC=aarch64-linux-gnu-gcc WERROR=-Werror \
  LUA_INCDIR="$include/lua5.4" CFLAGS="-O2 -I$include -I$include/aarch64-linux-gnu" \
  ZLIB_LIBS="$(find "$rootfs" -name libz.so.1)" >/dev/null
rm -rf "$rootfs/luaperf"
mkdir -p "$rootfs/luaperf/build/luaperf"
cp -R lua spec README.md docs examples "$rootfs/luaperf"
cp "$work"/build/*.so "$rootfs/luaperf/build"
cp -R "$work/build/luaperf" "$rootfs/luaperf/build"
install -m 755 spec/pmu/init.sh "$rootfs/init"
(cd "$rootfs" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"

# With -icount an instruction takes a nanosecond, and the PMU has an event for it.
timeout 900 qemu-system-aarch64 -M virt -accel tcg -cpu cortex-a57 -icount shift=0,sleep=off -m 512 \
  -nic none -nographic -no-reboot -kernel "$work"/boot/vmlinuz-* -initrd "$work/initrd" \
  -append 'console=ttyAMA0 quiet panic=-1' </dev/null | tr -d '\r' | tee "$work/log"
grep -qx 'all runs passed' "$work/log"
