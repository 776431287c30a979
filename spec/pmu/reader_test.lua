-- Tests the stack reader on arm64, whose registers, unwind tables and machine code are its own.
local reading = require "spec.support.reading"

local T = {}

-- The emulator is slow, so these are only the checks that depend on the processor.
local WANTED = {
  shares_and_lines = true,
  c_functions_have_their_names = true,
  the_collector_is_a_frame = true,
  a_blocked_stack_is_read_in_the_mode_wall = true,
}

reading.add_tests(T, "inside", { command = "lua5.4", is_inside = true }, WANTED)
reading.add_tests(T, "outside", { command = "lua5.4" }, WANTED)
reading.add_tests(T, "luajit on", { command = "luajit", is_compiling = true }, WANTED)
reading.add_tests(T, "luajit off", { command = "luajit -joff" }, WANTED)

return T
