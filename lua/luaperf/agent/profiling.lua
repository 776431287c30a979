--- perf.profile, perf.profiler and perf.heap: profile this process. The tool makes the profile, and shows it.
local check = require "luaperf.agent.check"
local closing = require "luaperf.agent.closing"
local core = require "luaperf.agent.core"
local heap = require "luaperf.agent.heap"
local samplers = require "luaperf.agent.profiler"
local standard_library = require "luaperf.agent.standard_library"
local tool = require "luaperf.agent.tool"

local M = {}

---@class luaperf.ProfilerOptions
---@field mode luaperf.SampledMode? The default is "cpu".
---@field rate integer? Samples a second (500), or for "alloc" and "heap" the least in a MiB (32).
---@field native boolean? Whether to show C functions between the Lua ones.

--- Samples this Lua state between `start` and `stop`. The samples of all such rounds add up.
---@class luaperf.Profiler
---@field private sampler luaperf.Sampler
---@field private directory string? Sources are named from the directory in which the profiler was made.
local Profiler = {}

--- A profile, with the fields of its file. `print` shows its table.
---@class luaperf.Profile: luaperf.ProfileData
local Profile = {}

local function write_profile(self, path, options)
  if type(self) ~= "table" or self.kind ~= "profile" then
    error("write: call it with a colon, as in profile:write(path)", 0)
  elseif path == "-" then
    io.stdout:flush()
  end
  return tool.call("luaperf.api.profile_output", "write_for_caller", self, path, options)
end

--- Writes the profile to a file, in the format that the file's extension names.
---@param path string "-" is standard output.
---@param options? luaperf.ProfileWriteOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function Profile:write(path, options)
  return standard_library.call(write_profile, self, path, options)
end

--- Returns the __tostring of a profile or of a difference.
---@param sources luaperf.SourcesChoice
---@return fun(result: luaperf.ProfileData|luaperf.ProfileDifference): string
function M.printer(sources)
  return function(result)
    return standard_library.call(tool.call, "luaperf.api.profile_output", "printed", result, sources)
  end
end

--- Makes a Profile of a profile's data, in place.
---@param data luaperf.ProfileData
---@param sources luaperf.SourcesChoice How much source text `print` shows.
---@return luaperf.Profile
function M.object(data, sources)
  local class = { __name = "luaperf.Profile", __index = Profile, __tostring = M.printer(sources) }
  return setmetatable(data, class) --[[@as luaperf.Profile]]
end

---@param samples luaperf.Samples
---@param directory string?
---@return luaperf.Profile
local function profile_of_samples(samples, directory)
  return M.object(tool.call("luaperf.api.profile_output", "of_samples", samples, directory))
end

--- Closes a sampler, and returns its profile.
---@param sampler luaperf.Sampler
---@param directory string?
---@return luaperf.Profile? profile
---@return string? message
---@return integer? errno
local function profile_of(sampler, directory)
  local samples, message, errno = samplers.finish(sampler)
  if not samples then
    return nil, message, errno
  end
  return standard_library.call(profile_of_samples, samples, directory)
end

--- Starts a round. Raises if one has started and not stopped.
---@return boolean? started
---@return string? message
---@return integer? errno
function Profiler:start()
  return self.sampler:start()
end

--- Ends the round. It does nothing if there is none.
function Profiler:stop()
  self.sampler:stop()
end

--- Stops and closes the profiler, and returns the profile of all its rounds.
---@return luaperf.Profile? profile
---@return string? message
---@return integer? errno
function Profiler:finish()
  self.sampler:stop()
  return core.unmetered(profile_of, self.sampler, self.directory)
end

--- Stops the profiler, and drops its samples. Closing it again does nothing.
function Profiler:close()
  samplers.close(self.sampler)
end

local PROFILER = { __name = "luaperf.Profiler", __index = Profiler, __close = Profiler.close }

---@param options luaperf.ProfilerOptions?
---@param where string Starts the message about a mistake in the options.
---@return luaperf.Sampler? sampler
---@return string? message
---@return integer? errno
local function open_sampler(options, where)
  local checked = check.fields(options, samplers.RULES, where)
  return samplers.new({ mode = checked.mode, rate = checked.rate, native = checked.native })
end

---@param options? luaperf.ProfilerOptions
---@return luaperf.Profiler? profiler
---@return string? message
---@return integer? errno
function M.profiler(options)
  local opened, message, errno = open_sampler(options, "profiler: options")
  if not opened then
    return nil, message, errno
  end
  local profiler = setmetatable({ sampler = opened, directory = core.real_path(".") }, PROFILER)
  return profiler
end

--- The results of the profiled call are held while the profile is made, so a profile of the heap counts them.
---@param finished luaperf.Sampler
---@param directory string?
---@param ... any
---@return luaperf.Profile, any ...
local function with_profile(finished, directory, ...)
  local profile, message = core.unmetered(profile_of, finished, directory)
  return profile or error(message, 0), ...
end

---@param profiler { sampler: luaperf.Sampler }
---@param fn function
---@param ... any
---@return luaperf.Profile, any ...
local function profile_call(profiler, fn, ...)
  local sampler = profiler.sampler
  return with_profile(sampler, core.real_path("."), sampler:call(fn, ...))
end

---@param fn function
---@param options? luaperf.ProfilerOptions
---@param ... any
---@return luaperf.Profile profile
---@return any ...
function M.profile(fn, options, ...)
  check.value(fn, check.of_type("function"), "profile: fn")
  local opened, message = open_sampler(options, "profile: options")
  local profiler = setmetatable({ sampler = opened or error(message, 0) }, PROFILER)
  return closing.with(profiler, profile_call, fn, ...)
end

---@param snapshot luaperf.HeapSnapshot
---@return luaperf.Profile
local function profile_of_snapshot(snapshot)
  return M.object(tool.call("luaperf.profile.retained", "from_snapshot", snapshot))
end

---@return luaperf.Profile? profile
---@return string? message
function M.heap()
  local snapshot, message = heap.snapshot(true)
  if not snapshot then
    return nil, message
  end
  local has_room, result = pcall(standard_library.call, profile_of_snapshot, snapshot)
  if not has_room then
    return nil, result --[[@as string]]
  end
  return result
end

return M
