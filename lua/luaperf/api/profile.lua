--- perf.profile and perf.profiler: profile code in this process.
local build = require "luaperf.profile.build"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local profile_output = require "luaperf.api.profile_output"
local recordings = require "luaperf.profile.recording"
local samplers = require "luaperf.agent.profiler"
local standard_library = require "luaperf.util.standard_library"

local M = {}

---@class luaperf.ProfilerOptions
---@field mode luaperf.ProfileMode? The default is "cpu".
---@field rate integer? Samples a second (500), or for "alloc" and "heap" the least in a MiB (32).
---@field native boolean? Whether to show C functions between the Lua ones.

--- Samples this Lua state between `start` and `stop`. The samples of all such rounds add up.
---@class luaperf.Profiler
---@field private sampler luaperf.Sampler
---@field private directory string? Sources are named from the directory in which the profiler was made.
local Profiler = {}

---@param samples luaperf.Samples
---@param directory string?
---@return luaperf.Profile
local function profile_of_samples(samples, directory)
  return profile_output.object((build.from_recording(recordings.of({ samples }), directory)))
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
  self.sampler:close()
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
  return errors.must(core.unmetered(profile_of, finished, directory)), ...
end

---@param fn function
---@param options? luaperf.ProfilerOptions
---@param ... any
---@return luaperf.Profile profile
---@return any ...
function M.profile(fn, options, ...)
  check.value(fn, check.of_type("function"), "profile: fn")
  local opened <close> = errors.must(open_sampler(options, "profile: options"))
  local directory = core.real_path(".")
  return with_profile(opened, directory, opened:call(fn, ...))
end

return M
