--- Records, in the agent, the files that a worker and its programs open. Such a worker is never timed.
local core = require "luaperf.agent.core"

local M = {}

local MAX_BYTES = 2147483648

--- Replaces the functions that compile code with ones that also note what they were given.
---@param files table<string, true> Gets the real path of each file.
---@param texts table<string, true> Gets each text.
local function note_chunks(files, texts)
  for _, name in ipairs({ "dofile", "loadfile" }) do
    local original = _G[name]
    _G[name] = function(path, ...)
      files[type(path) == "string" and core.real_path(path) or ""] = true
      return original(path, ...)
    end
  end
  for _, name in ipairs({ "load", rawget(_G, "loadstring") and "loadstring" }) do
    local original = _G[name]
    _G[name] = function(chunk, ...)
      texts[type(chunk) == "string" and chunk or ""] = true
      return original(chunk, ...)
    end
  end
end

--- Starts the recording, or raises if the system does not allow it.
---@return fun(): string[], table<string, true> Returns the fields `opens` and `chunks` of a luaperf.Loaded.
function M.start()
  local log, message = core.log_opens()
  if not log then
    error(message, 0)
  end
  -- A program that was built with LeakSanitizer fails at its exit if it is traced.
  assert(core.set_variable("LSAN_OPTIONS", (os.getenv("LSAN_OPTIONS") or "") .. ":detect_leaks=0"))
  -- A benchmark that picks its inputs at random must pick the same ones in each recording.
  math.randomseed(0)
  local chunks = {}
  local texts = {}
  note_chunks(chunks, texts)

  local records = {}
  local seen = {}
  return function()
    for record in assert(core.read_file(log, MAX_BYTES)):gmatch("%Z+") do
      if not seen[record] then
        seen[record] = true
        table.insert(records, record)
      end
      local script = record:match("^sr %S+ (.*%.lua)$")
      if script and not chunks[script] and texts[core.read_file(script, MAX_BYTES)] then
        chunks[script] = true
      end
    end
    return records, chunks
  end
end

return M
