-- Compares three ways to build a string from 200 words.

---@type luaperf.Benchmark[]
return {
  {
    name = "join",
    setup = function()
      local words = {}
      for i = 1, 200 do
        words[i] = "word" .. i
      end
      return words
    end,
    targets = {
      ["table.concat"] = function(words)
        return table.concat(words)
      end,
      append = function(words)
        local text = ""
        for _, word in ipairs(words) do
          text = text .. word
        end
        return text
      end,
      format = function(words)
        return ("%s"):rep(#words):format(table.unpack(words))
      end,
    },
    baseline = "table.concat",
    check = function(text, words)
      return text == table.concat(words)
    end,
  },
}
