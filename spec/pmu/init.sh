#!/bin/busybox sh
# shellcheck shell=sh
# This is the first process of the emulated machine, so the settings that it changes are that machine's.
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /etc
mkdir -m 1777 /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
echo 'nobody:x:65534:65534::/tmp:/bin/sh' >/etc/passwd
export EMULATED_PMU=1 PATH=/bin:/usr/bin LUA_CPATH='/luaperf/build/?.so;;'
export LUA_PATH='/luaperf/lua/?.lua;/luaperf/lua/?/init.lua;/luaperf/?.lua;;'

# Runs tests. Its arguments are the user, kernel.perf_event_paranoid, kernel.perf_user_access and the tests.
run() {
  echo "as $1, with perf_event_paranoid=$2 and perf_user_access=$3"
  sysctl -q -w kernel.perf_event_paranoid="$2" kernel.perf_user_access="$3"
  line="cd /luaperf && lua5.4 spec/run.lua $4"
  if [ "$1" = root ]; then sh -c "$line"; else su -p "$1" -s /bin/sh -c "$line"; fi
}

run root 2 1 'pmu/hardware counters/kernel counters/scope counters/vm zones_are_timed profile/stacks a_sample_that_faults' &&
  run root 2 1 'pmu/reader' &&
  run nobody 2 0 'pmu/hardware counters/kernel' &&
  run nobody 3 0 'pmu/forbidden' &&
  echo 'all runs passed'
poweroff -f
