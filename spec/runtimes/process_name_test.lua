-- The tool writes a script's trace, and must not put its own name in it.
local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

function T.a_trace_has_the_name_of_the_process_that_was_traced()
  support.write("empty.lua", "")
  support.output(support.command .. " trace --lua lua5.1 empty.lua")
  lu.assertEquals(cjson.decode(support.read("trace.json")).traceEvents[1].args.name, "lua5.1")
end

return T
