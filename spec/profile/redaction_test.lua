-- Tests what the rule for source text leaves of code and of names.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local disclosure = require "luaperf.results.disclosure"
local lu = require "luaunit"
local pool = require "luaperf.profile.pool"
local random = require "luaperf.util.random"
local redaction = require "luaperf.profile.redaction"
local support = require "spec.support"
local tokens = require "luaperf.profile.tokens"

local T = {}

-- Returns a profile with one sample in each of some recorded functions.
local function profile_of(functions)
  local stacks = {}
  for i, fn in ipairs(functions) do
    stacks[i] = { frames = { i }, line = fn.line, value = 1000 - i, samples = 1 }
  end
  return (build.from_recording({ mode = "cpu", functions = functions, stacks = stacks }, support.path()))
end

local function chunk_of(name, code)
  local path = support.write(name, code)
  support.output("chmod a+r " .. name)
  return "@" .. path
end

local function lua_function(chunk, line, last_line, stored_name)
  return { kind = "lua", chunk = chunk, line = line, last_line = last_line, stored_name = stored_name }
end

local function names_of(profile)
  local names = {}
  for i, fn in ipairs(profile.functions) do
    names[i] = fn.name
  end
  return names
end

-- stylua: ignore
local STRINGS = {
  [["SECRET"]], [['SECRET']], [["\"SECRET"]], [['SECRET\\']], [["'--SECRET"]], '"SECRET\\\nSECRET"',
  '"\\z\n  SECRET"', "[[SECRET]]", "[[\n'SECRET\n]]", "[==[]]SECRET]=]\nSECRET]==]", '"[[SECRET"', '""',
}

-- stylua: ignore
local SPACES = {
  " ", "\n", " --SECRET\n", " --[[SECRET]] ", " --[=[\n]]SECRET\n]=] ", " --[ SECRET '\n", " ---[[SECRET\n",
}

function T.blanking_leaves_no_string_or_comment_and_every_token_on_its_line()
  for seed = 1, 200 do
    local draw = random.new(seed)
    local function any(list)
      return list[1 + math.floor(draw() * #list)]
    end
    local code = ("f(@ $ @, t[ $ ] @ - -1) @ x = $ .. @ $ @ y = a[b[1]] @ g $ @\n"):gsub(
      "[@$]",
      function(mark)
        return any(mark == "@" and SPACES or STRINGS)
      end
    )
    lu.assertNotNil(load(code), code)
    local blanked = tokens.blanked(code)
    lu.assertNotStrContains(blanked, "SECRET")
    lu.assertNotNil(load(blanked), blanked)
    lu.assertEquals(tokens.split(blanked).lines, tokens.split(code).lines, code)
  end
end

function T.an_excerpt_has_only_the_sampled_functions()
  local chunk = chunk_of(
    "a.lua",
    [[
local pin = 1234
local function outer()
  local pin = 1234
  return function(a)
    local function never()
      return 1234
    end
    return a, function() return 1234 end
  end
end
]]
  )
  local shown = redaction.apply(profile_of({ lua_function(chunk, 4, 9) }))
  local excerpt = shown.sources["a.lua"]
  lu.assertNotStrContains(excerpt, "1234")
  lu.assertStrMatches(excerpt, "\n\n\n[^\n]*function%(a%)\n.*never.*\n    return a, function.*\n  end\n\n")
  lu.assertEquals(names_of(shown), { "(returned by outer)" })
end

function T.a_name_that_comes_from_a_string_or_a_key_is_replaced()
  local chunk = chunk_of(
    "a.lua",
    [[
routes["SECRET"] = function() end
routes["/SECRET path"] = function() end
register(function() end)
register(function() end) local plain
]]
  )
  local shown = redaction.apply(profile_of({
    lua_function(chunk, 1, 1),
    lua_function(chunk, 2, 2),
    lua_function(chunk, 3, 3, "routes.SECRET"),
    lua_function(chunk, 4, 4, "a.plain"),
    { kind = "c", stored_name = "streams.SECRET" },
    { kind = "c", stored_name = "cjson.decode" },
    { kind = "c", stored_name = "engine.register" },
  }))
  lu.assertEquals(names_of(shown), {
    'routes["…"]',
    'routes["…"]',
    "(passed to register)",
    "a.plain",
    "(C function)",
    "cjson.decode",
    "engine.register",
  })
end

-- Returns the name and the source that each of some functions is shown with, when a Lua function calls them.
local function rows_under(caller, functions)
  local stacks = {}
  for i in ipairs(functions) do
    stacks[i] = { frames = { #functions + 1, i }, value = 1000 - i, samples = 1 }
  end
  table.insert(functions, caller)
  local recording = { mode = "cpu", functions = functions, stacks = stacks }
  local shown = redaction.apply((build.from_recording(recording, support.path())))
  local rows = {}
  for i, stack in ipairs(shown.stacks) do
    local fn = shown.functions[stack.frames[2] + 1]
    rows[i] = fn.name .. " " .. fn.source
  end
  return rows
end

function T.the_rows_that_luaperf_names_keep_their_names()
  local caller = lua_function(chunk_of("a.lua", "function scanwhite() end"), 1, 1)
  local rows = rows_under(caller, {
    { kind = "c", is_inlined = true, place_name = "[JIT]" },
    { kind = "c", stored_name = "(compiler)", place_name = "[JIT]" },
    { kind = "c", stored_name = "(kernel)", place_name = "[kernel]" },
    { kind = "c", stored_name = "(program x86_64-g++)" },
    { kind = "c", stored_name = 'require "game.big-map"' },
    { kind = "c", stored_name = 'require "SECRET: 1"' },
  })
  lu.assertEquals(rows, {
    "(scanwhite and inlined calls) [JIT]",
    "(compiler) [JIT]",
    "(kernel) [kernel]",
    "(program x86_64-g++) [C]",
    'require "game.big-map" [C]',
    'require "…" [C]',
  })
end

function T.a_native_function_keeps_its_name_and_its_file()
  local profile = profile_of({ { kind = "c" } })
  local fn = profile.functions[1]
  fn.kind, fn.name, fn.source = "native", "std::sort<int*>(int*, int*)", "libstdc++.so.6"
  lu.assertEquals(redaction.apply(profile).functions, { fn })
end

function T.such_a_row_loses_what_comes_from_a_string_or_a_private_file()
  local function rows(chunk)
    return rows_under(lua_function(chunk, 1, 1), {
      { kind = "c", is_inlined = true, place_name = "[JIT]" },
      { kind = "c" },
      { kind = "c", stored_name = 'require "plugin"' },
    })
  end
  local chunk = chunk_of("a.lua", "t['SECRET'] = function() end")
  lu.assertEquals(
    rows(chunk),
    { '(t["…"] and inlined calls) [JIT]', '(C function in t["…"]) [C]', 'require "plugin" [C]' }
  )
  support.output("chmod o-r a.lua")
  lu.assertEquals(
    rows(chunk),
    { "((unnamed) and inlined calls) [JIT]", "(C function in (unnamed)) [C]", 'require "…" [C]' }
  )
end

function T.a_file_that_is_not_lua_is_withheld()
  local chunk = chunk_of("page.tpl", "Dear SECRET, <% print(1) %>\n")
  local main = lua_function(chunk, 0, 0)
  local whole = build.from_recording({
    mode = "cpu",
    functions = { main },
    stacks = { { frames = { 1 }, line = 1, value = 1, samples = 1 } },
  }, support.path())
  lu.assertStrContains(whole.sources["page.tpl"], "SECRET")
  lu.assertEquals(redaction.apply(whole).source_faults, { ["page.tpl"] = "withheld" })
end

function T.chunks_that_differ_only_in_secrets_get_names_that_tell_nothing()
  local function source_names(first, second)
    local shown = redaction.apply(profile_of({ lua_function(first, 1, 1), lua_function(second, 1, 1) }))
    lu.assertNotEquals(shown.functions[1].source, shown.functions[2].source)
    return { shown.functions[1].source, shown.functions[2].source }
  end
  local code = "return function() return '%s', %d end"
  lu.assertEquals(
    source_names(code:format("a", 1), code:format("b", 2)),
    source_names(code:format("c", 3), code:format("dd", 44))
  )
end

function T.a_warning_does_not_name_a_hidden_chunk()
  local shown =
    redaction.apply(profile_of({ lua_function("@SECRET 100%", 1, 1), lua_function("@gone.lua", 1, 1) }))
  lu.assertNotStrContains(core.json(shown), "SECRET")
  lu.assertStrContains(table.concat(shown.warnings), "[chunk], gone.lua")
end

function T.a_pool_keeps_the_strictest_class_and_takes_none_for_a_text_that_has_none()
  local function with_class(class)
    local profile =
      profile_of({ lua_function(chunk_of("a.lua", "local function f() return 'SECRET' end"), 1, 1) })
    profile.source_classes = { ["a.lua"] = class }
    return profile
  end
  for _, parts in ipairs({
    { with_class("private"), with_class("public") },
    { with_class("public"), with_class("private") },
    { redaction.without_text(with_class("public")), with_class(nil) },
    { with_class(nil), redaction.apply(with_class("unshared")) },
  }) do
    lu.assertNotStrContains(core.json(redaction.apply(pool.pool(parts))), "SECRET")
  end
end

function T.the_profile_that_was_given_is_not_changed()
  local profile = profile_of({ lua_function(chunk_of("a.lua", "t['SECRET'] = function() end"), 1, 1) })
  local before = core.json(profile)
  disclosure.profile(profile, "all")
  lu.assertNotStrContains(core.json(disclosure.profile(profile, "none")), "SECRET")
  lu.assertNotStrContains(core.json(disclosure.profile(profile)), "SECRET")
  lu.assertEquals(core.json(profile), before)
end

function T.luas_messages_lose_their_source_text_and_keep_the_rest()
  for code, expected in pairs({
    ['t = {} t["k"] = "SECRET" error("boom")'] = "[string]:1: boom",
    ['local a = "SECRET"\nerror("boom")'] = "[string]:2: boom",
    ['return 1 "SECRET"'] = "[string]:1: <eof> expected near a string",
    ["return 1 [[\nSECRET\nSECRET]]"] = "[string]:3: <eof> expected near a string",
    ["return 1 x"] = "[string]:1: <eof> expected near 'x'",
  }) do
    local chunk, message = load(code, code, "t", { error = error })
    lu.assertEquals(disclosure.message(message or select(2, pcall(chunk))), expected)
  end
end

return T
