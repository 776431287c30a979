-- The warnings for a benchmark that uses up its input.
local input_watch = require "luaperf.worker.input_watch"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function numbers(count)
  local list = {}
  for i = 1, count do
    list[i] = i * 7919 % 10007
  end
  return list
end

local function change_after(state, run)
  local watch = input_watch.new({ state, run })
  for call = 1, 21 do
    run(state)
    if call <= 2 then
      watch:note_call()
    end
  end
  return watch:change()
end

local function clear(subject)
  for key in pairs(subject) do
    subject[key] = nil
  end
end

function T.a_table_that_changes_for_good_is_found()
  local captured = numbers(100)
  local function clear_captured()
    clear(captured)
  end
  local function halve(list)
    while #list > 50 do
      table.remove(list)
    end
  end
  local function sort_nested(state)
    table.sort(state.data.list)
  end
  lu.assertEquals(change_after(numbers(100), clear), "emptied")
  lu.assertEquals(change_after({ a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8 }, clear), "emptied")
  lu.assertEquals(change_after({}, clear_captured), "emptied")
  lu.assertEquals(change_after(numbers(15), table.remove), "emptied")
  lu.assertEquals(change_after(numbers(100), halve), "shrunk")
  lu.assertEquals(change_after({ data = { list = numbers(100) } }, sort_nested), "reordered")
end

function T.a_table_that_each_call_writes_anew_is_not_used_up()
  local function rotate(list)
    table.insert(list, table.remove(list, 1))
  end
  local function reverse(list)
    for i = 1, #list // 2 do
      list[i], list[#list + 1 - i] = list[#list + 1 - i], list[i]
    end
  end
  local function overwrite(list)
    for i = 1, #list do
      list[i] = i - 1
    end
  end
  local function restore_and_sort(state)
    table.sort(table.move(state.source, 1, 100, 1, state.scratch))
  end
  lu.assertNil(change_after(numbers(100), rotate))
  lu.assertNil(change_after(numbers(100), reverse))
  lu.assertNil(change_after(numbers(100), overwrite))
  lu.assertNil(change_after({ 0, 0, 0, 0, 0, 0, 0, 0, 0 / 0 }, overwrite))
  lu.assertNil(change_after({ source = numbers(100), scratch = numbers(100) }, restore_and_sort))
  lu.assertNil(change_after(setmetatable(numbers(100), { __mode = "v" }), clear))
end

function T.a_used_up_input_is_told_from_a_cache_and_from_a_lazy_require()
  support.write("lazy.lua", "require('probe').work(2e6) return {}")
  local entries = support.run_spec(
    [[local probe = require "probe"
    local function numbers() local list = {} for i = 1, 2000 do list[i] = i * 7919 % 10007 end return list end
    local cache
    return {
      { name = "empty", setup = numbers, run = function(list) while table.remove(list) do end end },
      { name = "sort", setup = numbers, run = function(list) table.sort(list) end },
      { name = "iterator", setup = function() return ("x"):rep(2e5):gmatch(".") end,
        run = function(letters) for _ in letters do end end },
      { name = "swap", setup = numbers, run = function(list) list[125], list[250] = list[250], list[125] end },
      { name = "prepared", prepare = numbers, run = function(list) table.sort(list) end },
      { name = "require", run = function() return require "lazy" end },
      { name = "cache", run = function() cache = cache or probe.work(2e6) and numbers() end },
    }]],
    "--processes 2 --time 10ms --warmup 1ms -e page-faults"
  ).entries
  local said = {}
  for name, entry in pairs(entries) do
    for _, warning in ipairs(entry.warning_codes or {}) do
      if warning.code == "input_used_up" or warning.code == "slow_first_call" then
        said[name] = warning.values.change or warning.code
      end
    end
  end
  lu.assertEquals(said, { empty = "emptied", sort = "reordered", iterator = "slow_first_call" })
  lu.assertStrContains(table.concat(entries.sort.warnings), "for each call in prepare")
end

return T
