--- The reference workload: a fixed piece of work that every worker times beside its case. Its time shows how
--- fast the machine was just then, so that stored runs can be compared.

--- A mix of calls, branches, table accesses and calls of a library function, which allocates nothing. Stored results
--- depend on it, so never change it. It is text because Lua 5.1 cannot parse its bit operators.
local SOURCE = [[
  local function mix(a, b)
    return (a * 31 + b) & 0xffff
  end

  local cells = { 1, 2, 3, 4, 5, 6, 7, 8, total = 0 }

  return function()
    local byte = string.byte
    for i = 1, 100 do
      local slot = (i & 7) + 1
      cells[slot] = mix(cells[slot], byte("reference", slot))
      cells.total = i % 3 == 0 and cells[slot] or cells.total + 1
    end
  end]]

---@type { work: function }
return { work = assert(load(SOURCE, "=reference"))() }
