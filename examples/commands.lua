-- Two benchmarks: "count" compares whole programs, and "compile" times each phase of one job.
local function tokenize(source)
  local tokens = {}
  for token in source:gmatch("%S+") do
    tokens[#tokens + 1] = tonumber(token) or token
  end
  return tokens
end

local function emit(tokens)
  return table.concat(tokens, "\n")
end

---@type luaperf.Benchmark[]
return {
  {
    name = "count",
    params = { to = { 1000, 100000 } },
    targets = {
      seq = {
        command = function(params)
          return { "seq", params.to }
        end,
      },
      pipeline = {
        shell = function(params)
          return ("yes | head -n %d | cat -n"):format(params.to)
        end,
      },
    },
    baseline = "seq",
  },
  {
    name = "compile",
    setup = function()
      return ("push 12 push 30 add print "):rep(200)
    end,
    phases = { { name = "tokenize", run = tokenize }, { name = "emit", run = emit } },
    metrics = function(code)
      return { code_size = #code }
    end,
    units = { code_size = "bytes" },
  },
}
