--- This is another name for luaperf.counters.columns, by which the fuzzer loads it.
return require "luaperf.counters.columns"
