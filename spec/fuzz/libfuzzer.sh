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

# Prints an unwind table of x86-64: a CIE, and the FDE of a function of 64 bytes that saves a register.
unwind_table() {
  printf '\024\0\0\0\0\0\0\0\001zR\0\001\170\020\001\033\014\007\010\220\001\0\0'
  printf '\034\0\0\0\034\0\0\0\0\0\0\0\100\0\0\0\0'
  printf '\101\016\020\206\002\103\015\006\012\110\017\002\167\010\013'
}

for parser in simple_zones text numbers messages elf_files unwind_tables proc_files; do
  mkdir -p "$home/$parser"
  case $parser in
  simple_zones) printf ',\n{"name":"a","cat":"lua","ph":"X","ts":12.345,"dur":0.5,"pid":1,"tid":2}' ;;
  elf_files)
    echo 'int answer(void) { return 42; }' | clang -c -x c - -o "$home/answer.o"
    cat "$home/answer.o"
    ;;
  unwind_tables) unwind_table ;;
  proc_files) cat /proc/self/stat && head -n 12 /proc/self/maps ;;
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
