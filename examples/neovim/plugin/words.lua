-- A Neovim plugin with one slow function. docs/guides/luajit.md finds it from inside the editor.
vim.api.nvim_create_user_command("Words", function()
  print(require("words").summary(0))
end, { desc = "Count the different words of the buffer" })
