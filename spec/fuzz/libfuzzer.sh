#!/bin/sh
# Usage: libfuzzer.sh DIRECTORY SECONDS SEED. The programs are in the directory, and what they find is kept there.
set -eu
home=$1
seconds=$2
seed=$3

# Runs a program ($1) on the inputs of one name ($2).
fuzz() {
  "$home/$1" -max_total_time="$seconds" -seed="$seed" -timeout=10 -max_len=4096 \
    -artifact_prefix="$home/" "$home/$2" >"$home/log" 2>&1 || {
    tail -n 60 "$home/log"
    exit 1
  }
  echo "$2: $(tail -n 1 "$home/log")"
}

for parser in simple_zones text numbers messages; do
  mkdir -p "$home/$parser"
  case $parser in
  simple_zones) printf ',\n{"name":"a","cat":"lua","ph":"X","ts":12.345,"dur":0.5,"pid":1,"tid":2}' ;;
  *) printf '\006\005\001\000\000\000\000\000\000\000k\002\007\303\251="' ;;
  esac >"$home/$parser/seed"
  PARSER=$parser fuzz parsers "$parser"
done

for lua in lua5.1 lua5.3 lua5.4 luajit; do
  if ! command -v $lua >/dev/null; then
    echo "stacks of $lua: skipped, since it is not installed"
    continue
  fi
  # An input is a list of damages, and few of them hit. So the first inputs are long.
  mkdir -p "$home/stacks-$lua"
  for size in 500 1500 4000; do
    head -c $((size * 3)) "$home/stacks" | gzip -1 | head -c $size >"$home/stacks-$lua/seed-$size"
  done
  LUA=$lua fuzz stacks "stacks-$lua"
done
