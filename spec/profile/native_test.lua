-- Tests the names of native functions and the stacks that they are in, on C modules that are really built and run.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local lu = require "luaunit"
local perf = require "luaperf"
local pool = require "luaperf.profile.pool"
local profiling = require "spec.support.profiling"
local support = require "spec.support"
local symbols = require "luaperf.profile.symbols"
local tables = require "luaperf.util.tables"
local versions = require "spec.support.versions"

local T = {}

local MODULE = support.root .. "/spec/support/scanning.c"
local FIXTURE = support.root .. "/spec/fixtures/format-2/native-profile.json"
local TEXT = ("a"):rep(100000)

-- Builds the module under a name. The loader knows a library by its path, so each test has names of its own.
local function compile(name, flags)
  support.output(versions.compile(("-O2 %s %s"):format(flags or "", support.quote(MODULE)), name))
end

local function load_module(name, flags)
  compile(name, flags)
  package.loaded.fast = assert(package.loadlib(support.path(name), "luaopen_fast"))()
  support.after(function()
    package.loaded.fast = nil
  end)
  return package.loaded.fast
end

local function profile_of(ms, fn, ...)
  local arguments = { ... }
  return perf.profile(function()
    profiling.keep_calling(ms, fn, table.unpack(arguments))
  end, { native = true, rate = 5000 })
end

-- Returns each stack as the names of its functions with " > " between them.
local function stacks_of(profile)
  local all = {}
  for i, stack in ipairs(profile.stacks) do
    local names = {}
    for depth, place in ipairs(stack.frames) do
      names[depth] = profile.functions[place + 1].name
    end
    all[i] = table.concat(names, " > ")
  end
  return all
end

-- Returns the address of each symbol of a file, as binutils read them.
local function addresses_in(name)
  support.needs_program("nm")
  local addresses = {}
  for address, symbol in support.output("nm " .. name):gmatch("(%x+) %a ([^\n]+)") do
    addresses[symbol] = tonumber(address, 16)
  end
  return addresses
end

-- Returns the profile of a recording with one stack: the native functions at some addresses of a file.
local function profile_at(name, addresses, fields, project)
  local file <close> = assert(core.input(support.path(name)))
  local recording =
    { mode = "cpu", functions = {}, stacks = { { frames = {}, value = 1000, samples = 1000 } } }
  for i, address in ipairs(addresses) do
    local fn =
      { kind = "native", file = support.path(name), address = address, digest = core.elf_identity(file) }
    recording.functions[i] = tables.merge(fn, fields or {})
    recording.stacks[1].frames[i] = i
  end
  return (build.from_recording(recording, nil, project))
end

-- Returns the path of the C library, and skips the test unless that is glibc.
local function needs_glibc()
  local maps <close> = assert(io.open("/proc/self/maps"))
  local path = maps:read("a"):match("(/%S+/libc%.so%.6)\n")
  lu.skipIf(not path, "musl has neither unwind tables nor ifuncs")
  return path
end

function T.a_modules_functions_and_the_c_librarys_have_their_names()
  needs_glibc()
  local profile = profile_of(80, load_module("named.so").scan, TEXT)
  local fn = profiling.named(profile, "count_marks")
  lu.assertEquals({ fn.kind, fn.source, fn.line, fn.build }, { "native", "named.so", 0, nil })
  lu.assertStrContains(profiling.hottest_stack(profile), "keep_calling > fast.scan > count_marks > ")
  -- A sanitizer puts a function of its own in between.
  lu.assertStrContains(profiling.hottest_stack(profile), "strchr")
  lu.assertEquals(profile.functions[profile.lines[1].callees[1]["function"] + 1].kind, "native")
end

function T.a_function_that_an_ifunc_chose_is_named_without_a_debug_file()
  local file <close> = assert(core.input(needs_glibc()))
  local start, size = core.elf_section(file, ".text")
  local addresses = {}
  for address = start, start + size, 16 do
    table.insert(addresses, address)
  end
  local names = tables.set(tables.column(core.elf_symbols(file, addresses), "name"))
  lu.assertTrue(names.strchr and names.strlen)
end

function T.luas_machinery_is_not_between_a_c_function_and_what_it_calls()
  local fast = load_module("calling.so")
  local function visited()
    for _ = 1, 20 do
    end
  end
  local profile = profile_of(250, function()
    fast.each(visited)
    fast.each(math.abs)
    pcall(visited)
  end)
  local stacks = table.concat(stacks_of(profile), "\n") .. "\n"
  lu.assertStrContains(stacks, "fast.each > visit_often > visit > visited\n")
  lu.assertStrContains(stacks, "fast.each > visit_often > visit > math.abs")
  for caller in stacks:gmatch("(%S+) > visited") do
    lu.assertTrue(caller == "visit" or caller == "pcall", stacks)
  end
  -- While Lua enters or leaves a function, the frames of its caller are the innermost native ones.
  for callees in stacks:gmatch("> visit > ([^\n]*)") do
    lu.assertNotStrContains(callees, "> visit")
  end
end

function T.a_scripts_stacks_start_at_main()
  needs_glibc()
  support.write("script.lua", "while os.clock() < 0.05 do end")
  local result = support.luaperf("profile --native --format folded --sources all script.lua")
  lu.assertStrMatches(result.stdout:match("([^\n]-);%(main chunk%);os%.clock"), "[^;]+")
  lu.assertNotStrContains(result.stdout, "__libc_start")
end

function T.a_function_without_a_symbol_does_not_take_a_neighbours_name()
  support.needs_program("strip")
  compile("whole.so")
  local addresses = addresses_in("whole.so")
  support.output("strip -N count_marks -N visit whole.so")
  local profile = profile_at("whole.so", { addresses.luaopen_fast, addresses.count_marks, addresses.visit })
  local expected = ("luaopen_fast > whole.so+0x%x > whole.so+0x%x"):format(
    addresses.count_marks,
    addresses.visit
  )
  lu.assertEquals({ stacks_of(profile), profile.warnings }, { { expected }, {} })
end

function T.a_replaced_file_gives_no_names_but_a_cache_keeps_them()
  compile("old.so")
  compile("new.so", "-DROUNDS=77 -Dcount_marks=another_name")
  local address = addresses_in("old.so").count_marks
  local path = support.path("old.so")
  local project = { cache = {} }
  lu.assertEquals(stacks_of(profile_at("old.so", { address }, nil, project)), { "count_marks" })
  support.output("mv old.so kept.so && mv new.so old.so")
  local profile = profile_at("kept.so", { address }, { file = path .. " (deleted)" })
  lu.assertEquals(stacks_of(profile), { ("old.so+0x%x"):format(address) })
  lu.assertTrue(profiling.warns(profile, "the native functions of old.so have no names"))
  lu.assertEquals(stacks_of(profile_at("kept.so", { address }, { file = path }, project)), { "count_marks" })
end

function T.a_container_has_its_own_files_and_debug_files()
  support.needs_program("objcopy")
  compile("full.so", "-Wl,--build-id=0xabcdef0123456789")
  compile("other.so", "-Wl,--build-id=0xabcdef0123456780")
  local address = addresses_in("full.so").count_marks
  local debug_file = "root/usr/lib/debug/.build-id/ab/cdef0123456789.debug"
  support.write(debug_file, "")
  support.output(
    "objcopy --strip-all full.so root/fast.so && objcopy --only-keep-debug full.so " .. debug_file
  )
  local root <close> = assert(core.input(support.path("root")))
  local opened <close> = core.open_in_root(root:number(), "/fast.so")
  lu.skipIf(not opened, "this kernel has no openat2")
  local fields = { file = "/fast.so", origin = { root = root:number() } }
  lu.assertEquals(stacks_of(profile_at("root/fast.so", { address }, fields)), { "count_marks" })
  support.output("cp other.so " .. debug_file)
  lu.assertEquals(
    stacks_of(profile_at("root/fast.so", { address }, fields)),
    { ("fast.so+0x%x"):format(address) }
  )
end

function T.a_stub_and_a_part_are_their_callers_cost_and_the_best_alias_is_chosen()
  support.write(
    "parts.c",
    [[int puts(const char *);
    __attribute__((used)) static int part(void) __asm__("whole.part.0");
    static int part(void) { return puts("a") + 1; }
    int __whole(void) { return part() + 1; }
    int whole(void) __attribute__((alias("__whole")));
    int old(void) __attribute__((weak, alias("__whole")));]]
  )
  support.output(versions.compile("parts.c", "parts.so"))
  local addresses = addresses_in("parts.so")
  local file <close> = assert(core.input(support.path("parts.so")))
  local frames =
    { addresses.whole, addresses.whole, addresses["whole.part.0"], (core.elf_section(file, ".plt")) }
  lu.assertEquals(stacks_of(profile_at("parts.so", frames)), { "whole > whole" })
end

function T.a_damaged_file_gives_no_names()
  compile("whole.so")
  local address = addresses_in("whole.so").count_marks
  local bytes = support.read("whole.so")
  for i, rest in ipairs({ "", ("\255"):rep(#bytes), bytes:sub(1025):reverse() }) do
    support.write(i .. ".so", bytes:sub(1, 1024) .. rest)
    lu.assertEquals(stacks_of(profile_at(i .. ".so", { address })), { ("%d.so+0x%x"):format(i, address) })
  end
end

function T.a_symbol_loses_its_version_and_its_suffix()
  for symbol, name in pairs({
    ["memcpy@@GLIBC_2.14"] = "memcpy",
    ["parse.isra.0.cold"] = "parse",
    ["parse.constprop.3"] = "parse",
    ["runtime.mallocgc"] = "runtime.mallocgc",
    ["_Znot a symbol"] = "_Znot a symbol",
  }) do
    lu.assertEquals(symbols.function_name(symbol), name)
  end
  lu.assertNotNil(utf8.len((symbols.function_name("odd\255"))))
end

function T.a_cpp_symbol_is_demangled_and_has_no_types()
  lu.skipIf(not core.demangle("_Z1fv"), "libstdc++ cannot be loaded")
  for symbol, name in pairs({
    ["_ZNK4json6Parser4peekEi.cold"] = "json::Parser::peek",
    _ZN12_GLOBAL__N_14scanEPKc = "scan",
    _Z3maxIiET_S0_S0_ = "max",
    _ZNSt6vectorIiSaIiEE9push_backERKi = "std::vector::push_back",
    _ZN1AltERKS_ = "A::operator<",
    _ZlsIiER1AS1_T_ = "operator<<",
    _ZN1AptEv = "A::operator->",
    _Znwm = "operator new",
    _ZZ4mainENKUliE_clEi = "main::{lambda#1}::operator()",
    _Z4nameB5cxx11v = "name",
  }) do
    lu.assertEquals(symbols.function_name(symbol), name)
  end
  local doubling = "_Z1f1A" .. ("1BIS_S_E"):rep(40)
  lu.assertEquals(symbols.function_name(doubling), doubling)
end

function T.addresses_of_two_builds_are_neither_matched_nor_pooled()
  compile("one.so")
  local named = addresses_in("one.so").luaopen_fast
  local function profile_of_build(name, flags)
    support.write(name .. "/empty", "")
    compile(name .. "/fast.so", flags)
    return profile_at(name .. "/fast.so", { named, 8 })
  end
  local base = profile_of_build("base", "-Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567")
  local head = profile_of_build("head", "-Wl,--build-id=0x1123456789abcdef0123456789abcdef01234567")
  lu.assertEquals(tables.column(difference.of(base, head, { "a", "b" }).functions, "change"), { 1000, -1000 })
  lu.assertEquals(tables.column(difference.of(base, base, { "a", "b" }).functions, "change"), { 0 })
  local pooled = pool.pool({ base, head })
  lu.assertEquals(tables.column(pooled.functions, "name"), { "fast.so+0x8", "fast.so+0x8", "luaopen_fast" })
end

function T.a_stored_profile_has_its_native_frames_in_every_format()
  local function shown(format)
    return support.output(
      ("%s report %s --sources all --format %s"):format(support.command, support.quote(FIXTURE), format)
    )
  end
  lu.assertStrMatches(shown("table"), ".* strchr +libc%.so%.6\n.*%% strchr%].*")
  lu.assertStrContains(shown("folded"), ";fast.scan;count_marks;strchr ")
  lu.assertStrContains(shown("speedscope"), '"file":"libc.so.6"')
  lu.assertStrContains(shown("pprof | gzip -d"), "libc.so.6")
  local without = support.root .. "/spec/fixtures/format-2/profile.json"
  local compared = support.luaperf(("diff %s %s"):format(support.quote(without), support.quote(FIXTURE)))
  lu.assertStrContains((compared.stdout:gsub("%s+", " ")), "only one profile has native frames")
  lu.assertNotStrContains(compared.stdout, "strchr (new)")
end

return T
