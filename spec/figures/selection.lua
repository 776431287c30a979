-- Chooses the figures or the experiments that a command line asks for.
local M = {}

-- Returns the items whose name contains the words, joined by spaces. If there is none, it ends the program
-- with status 1, so that a run that measured nothing cannot pass. `noun` is what the message calls an item.
function M.by_name(items, words, noun)
  local wanted = table.concat(words, " ")
  local selected = {}
  for _, item in ipairs(items) do
    if item.name:find(wanted, 1, true) then
      table.insert(selected, item)
    end
  end
  if #selected == 0 then
    io.stderr:write(("nothing was measured: no %s has '%s' in its name\n"):format(noun, wanted))
    os.exit(1, true)
  end
  return selected
end

return M
