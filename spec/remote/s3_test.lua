-- Stores behind the real rclone, with a real S3 server on loopback.
local cjson = require "cjson"
local http = require "socket.http"
local lu = require "luaunit"
local project = require "spec.support.project"
local backends = require "luaperf.history.store.backends"
local socket = require "socket"
local support = require "spec.support"

local T = {}

local function free_port()
  local listener = assert(socket.bind("127.0.0.1", 0))
  local _, port = listener:getsockname()
  listener:close()
  return port
end

-- Starts minio on a port of loopback, and waits until it answers.
local function serve(port)
  local settings =
    "HOME=$PWD MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=not-a-secret MINIO_UPDATE=off MINIO_BROWSER=off"
  support.start(("exec env %s minio server --quiet --address 127.0.0.1:%d data"):format(settings, port))
  support.eventually("the server", function()
    local _, status = http.request(("http://127.0.0.1:%d/minio/health/cluster"):format(port))
    return status == 200
  end)
end

-- Returns the start of a shell line that runs luaperf, or another program, so that it reaches only that server.
local function client(port, program)
  local settings = "env HOME=%s AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=not-a-secret"
    .. " AWS_CA_BUNDLE= AWS_ENDPOINT_URL=http://127.0.0.1:%d RCLONE_CONFIG_LAB_TYPE=s3 RCLONE_CONFIG_LAB_PROVIDER=Minio"
    .. " RCLONE_CONFIG_LAB_ENV_AUTH=true RCLONE_CONFIG_LAB_ENDPOINT=http://127.0.0.1:%d "
  return project.PREFIX .. settings:format(support.path(), port, port) .. (program or support.command) .. " "
end

-- Returns the number of rows in a cell's result.json.
local function rows(port, cell)
  local bytes = support.output(client(port, "rclone") .. "cat lab:bucket/perf/" .. cell .. "/result.json")
  return #cjson.decode(bytes).results
end

function T.writers_at_once_lose_nothing_and_the_store_reads_back()
  local port = free_port()
  local commit = project.create()
  serve(port)
  support.output(client(port, "rclone") .. "mkdir lab:bucket")
  local jobs = {}
  for i = 1, 4 do
    local url = i % 2 == 0 and "s3://bucket/perf" or "lab:bucket/perf"
    jobs[i] = support.start(client(port) .. "run --store " .. url .. project.QUICK)
  end
  for _, job in ipairs(jobs) do
    local result = job.finish()
    lu.assertEquals(result.status, 0, result.stderr)
  end
  lu.assertEquals({ rows(port, "a/default/" .. commit), rows(port, "b%2Femit/default/" .. commit) }, { 8, 8 })
  lu.assertStrContains(
    support.output(client(port) .. "run --store s3://bucket/perf --skip-existing" .. project.QUICK),
    "the store has 2"
  )
  project.commit("return 2")
  support.output(client(port) .. "backfill --from HEAD~ --store s3://bucket/perf" .. project.QUICK)
  local data = cjson.decode(support.output(client(port) .. "report --store s3://bucket/perf --format json"))
  lu.assertEquals(
    { #data.commits, data.shifts[1].metric, data.shifts[1].ratio, data.notes },
    { 2, "size", 2, {} }
  )
end

function T.a_failed_upload_is_sent_later()
  local port = free_port()
  local commit = project.create()
  local result = support.shell(client(port) .. "run --try --store s3://bucket/perf" .. project.QUICK)
  local advice =
    result.stderr:match("cannot store the results in s3://bucket/perf: rclone: .*\n  luaperf ([^\n]+)")
  lu.assertEquals(
    { result.status, advice ~= nil, result.stdout:find("b/emit") ~= nil },
    { 1, true, true },
    result.stderr
  )
  serve(port)
  support.output(client(port) .. advice)
  lu.assertEquals(rows(port, "try/a/default/" .. commit), 2)
end

function T.a_url_is_put_in_rclones_notation()
  lu.assertEquals(
    backends.location("gs://bucket/perf"),
    ":gcs,env_auth=true,bucket_policy_only=true:bucket/perf"
  )
  lu.assertEquals(backends.location("lab:x"), "lab:x")
  lu.assertNil(backends.location("./a:b"))
  lu.assertNil(backends.location("file:///x"))
  project.create()
  support.assert_refused(
    support.shell(project.PREFIX .. "env PATH=/absent " .. support.command .. " report --store lab:x"),
    "needs rclone"
  )
end

return T
