-- Tests the stack reader on arm64, whose registers, unwind tables and machine code are its own.
local reading = require "spec.support.reading"

local T = {}

reading.add_tests(T, "inside", { command = "lua5.4", is_inside = true })
reading.add_tests(T, "outside", { command = "lua5.4" })
reading.add_tests(T, "luajit on", { command = "luajit", is_compiling = true })
reading.add_tests(T, "luajit off", { command = "luajit -joff" })

return T
