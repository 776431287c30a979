local words = { "measure", "twice", "cut", "once" }
return { { name = "hello", targets = {
  concat = function() return table.concat(words, " ") end,
  format = function() return ("%s %s %s %s"):format(table.unpack(words)) end,
} } }
