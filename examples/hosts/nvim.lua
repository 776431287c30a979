-- Runs inside Neovim. It compares two ways of reading every line of a buffer.
local api = vim.api

return {
  defaults = { lua = "nvim" },
  {
    name = "count blank lines",
    params = { lines = { 100, 10000 } },
    setup = function(params)
      local lines = {}
      for i = 1, params.lines do
        lines[i] = i % 10 == 0 and "" or "line " .. i
      end
      local buffer = api.nvim_create_buf(false, true)
      api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
      return buffer
    end,
    targets = {
      ["all at once"] = function(buffer)
        local count = 0
        for _, line in ipairs(api.nvim_buf_get_lines(buffer, 0, -1, true)) do
          count = count + (line == "" and 1 or 0)
        end
        return count
      end,
      ["one by one"] = function(buffer)
        local count = 0
        for i = 1, api.nvim_buf_line_count(buffer) do
          count = count + (api.nvim_buf_get_lines(buffer, i - 1, i, true)[1] == "" and 1 or 0)
        end
        return count
      end,
    },
    check = function(count, buffer)
      return count == api.nvim_buf_line_count(buffer) / 10
    end,
    teardown = function(buffer)
      api.nvim_buf_delete(buffer, { force = true })
    end,
  },
}
