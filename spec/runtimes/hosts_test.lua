-- Tests that a spec has its host's API, and that the host has nothing of the user's.
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"

local T = {}

for _, host in ipairs({ "nvim", "nginx", "love" }) do
  T["the_example_runs_in_" .. host] = function()
    local example = support.quote(("%s/examples/hosts/%s.lua"):format(support.root, host))
    local result = support.decoded(support.luaperf("run --format json --time 50ms --processes 2 " .. example))
    lu.assertEquals(result.status, 0, result.stderr)
    lu.assertTrue(#result.run.benchmarks >= 3)
  end
end

-- Each waits for 3 ms, by the host's own clock.
local WAITS = {
  nginx = "ngx.sleep(0.003)",
  tarantool = "require('fiber').sleep(0.003)",
  nvim = "local done; vim.defer_fn(function() done = true end, 3); vim.wait(1000, function() return done end, 1)",
}

for host, wait in pairs(WAITS) do
  T["a_wait_takes_its_whole_time_in_" .. host] = function()
    -- The rival's turns let the host's clock fall behind.
    local spec = [[
      local function wait() %s end
      return { { name = "a", setup = wait, targets = { first = wait, second = wait,
        phases = { phases = { { name = "wait", run = wait } } } } } }]]
    local result = runtimes.run(host, spec:format(wait), "--time 150ms --warmup 1ms --processes 2")
    lu.assertEquals(#result.run.benchmarks, 3)
    for _, entry in ipairs(result.run.benchmarks) do
      lu.assertTrue(entry.summary.runtime.value > 1.9e6, entry.summary.runtime.value)
    end
  end
end

function T.nginx_has_a_request_and_the_environment()
  support.write(
    "spec.lua",
    [[return { { name = "a", run = function() return ngx.req.get_headers().host .. ngx.var.arg_name end,
    check = function(result) return result == "localhostvalue" and os.getenv("ODD_NAME") == "a b" end } }]]
  )
  local result =
    support.shell(("ODD_NAME='a b' %s run spec.lua --lua nginx %s"):format(support.command, support.QUICK))
  lu.assertEquals(result.status, 0, result.stdout .. result.stderr)
end

function T.a_host_reads_no_configuration_writes_no_file_and_has_no_port()
  support.write("home/.config/nvim/init.lua", "users = true")
  support.write("home/.config/nvim/lua/users.lua", "return true")
  support.write(
    "spec.lua",
    [[
    local function has_port()
      local held = io.popen("ls -l /proc/$PPID/fd"):read("*a")
      for _, kind in ipairs({ "tcp", "tcp6", "udp", "udp6" }) do
        local file = io.open("/proc/net/" .. kind)
        for inode in (file and file:read("*a") or ""):gmatch("\n%s*" .. ("%S+%s+"):rep(9) .. "(%d+)") do
          if held:find("socket:[" .. inode .. "]", 1, true) then return true end
        end
      end
    end
    return { { name = "a", run = os.clock, check = function()
      return not (rawget(_G, "users") or pcall(require, "users") or has_port() or os.getenv("TT_LISTEN") and rawget(_G, "box"))
    end } }]]
  )
  local before = support.output("find home | sort")
  local line =
    "HOME=$PWD/home TT_LISTEN=3301 %s run spec.lua --lua nvim --lua nginx --lua love --lua tarantool --processes 2 %s"
  local result = support.shell(line:format(support.command, support.QUICK))
  lu.assertEquals(result.status, 0, result.stdout .. result.stderr)
  lu.assertEquals(support.output("find home | sort"), before)
end

return T
