#!/bin/sh
# Usage: libfuzzer.sh PROGRAM SECONDS SEED. What it finds is kept beside the program.
set -eu
home=$(dirname "$1")
for parser in simple_zones text numbers messages; do
  mkdir -p "$home/$parser"
  case $parser in
  simple_zones) printf ',\n{"name":"a","cat":"lua","ph":"X","ts":12.345,"dur":0.5,"pid":1,"tid":2}' ;;
  *) printf '\006\005\001\000\000\000\000\000\000\000k\002\007\303\251="' ;;
  esac >"$home/$parser/seed"
  PARSER=$parser "$1" -max_total_time="$2" -seed="$3" -timeout=10 -max_len=4096 \
    -artifact_prefix="$home/" "$home/$parser" >"$home/log" 2>&1 || {
    tail -n 60 "$home/log"
    exit 1
  }
  echo "$parser: $(tail -n 1 "$home/log")"
done
