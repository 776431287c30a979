-- Runs inside nginx, as the handler of a request. It measures a regular expression, shared memory, and a call that yields.
return {
  defaults = { lua = "nginx" },
  {
    name = "route",
    setup = function()
      return "/users/1234/orders"
    end,
    targets = {
      pattern = function(path)
        return path:match("^/users/(%d+)/orders$")
      end,
      regex = function(path)
        return ngx.re.match(path, [[^/users/(\d+)/orders$]], "jo")[1]
      end,
    },
    check = function(id)
      return id == "1234"
    end,
  },
  {
    name = "count a request",
    run = function()
      return ngx.shared.luaperf:incr(ngx.var.host, 1, 0)
    end,
  },
  {
    name = "yield to the event loop",
    run = function()
      ngx.sleep(0)
    end,
  },
}
