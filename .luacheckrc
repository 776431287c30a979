std = "lua54"
-- stylua wraps code; it leaves long strings and annotations alone.
max_line_length = 130
include_files = { "**/*.lua", "**/*.rockspec", "lua/bin/luaperf" }
files["lua/luaperf/agent/serve.lua"] = { globals = { "os" } }
files["lua/luaperf/agent/script.lua"] = { globals = { "arg" } }
files["lua/luaperf/web/page.lua"] = { max_string_line_length = false }
files["examples/hosts"] = { read_globals = { "vim", "ngx", "love" } }
files["examples/neovim"] = { read_globals = { "vim" } }
files["spec"] = { max_line_length = 170 }
files["lua/types"] = { unused_args = false, unused = false }
files["examples/tracing/love"] = { globals = { "love" } }
