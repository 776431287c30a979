-- A chat server that leaks. docs/guides/memory.md finds out who holds its memory.
local events = { handlers = { shutdown = {} } }
package.loaded.events = events

local dictionary = {}
for i = 1, 20000 do
  dictionary["word" .. i] = i
end

local function deliver(message)
  -- This listener is never removed.
  table.insert(events.handlers.shutdown, function()
    io.stderr:write("not delivered: ", message.body)
  end)
  return dictionary[message.body:match("%w+")]
end

local next_at = 0
for i = 1, 5000 do
  deliver({ from = "user" .. i % 50, body = ("word%d "):format(i):rep(100) })
  next_at = next_at + 0.001
  repeat
  until os.clock() >= next_at
end
