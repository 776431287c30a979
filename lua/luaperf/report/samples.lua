--- Formats the samples of `luaperf periodic`. Each field of this module is one format.
local core = require "luaperf.core"
local number = require "luaperf.util.number"
local sparklines = require "luaperf.report.sparklines"

local M = {}

local NAN = 0 / 0

--- One reading of all the counters.
---@class luaperf.Sample
---@field values table<integer, number> The value of each column. One that could not be counted is nil.
---@field coverage table<string, number>? For each event that was counted part of the time, that share.
---@field elapsed_ns integer

--- A writer returns the text for one sample, with its last newline.
---@alias luaperf.SampleWriter fun(sample: luaperf.Sample): string

--- A format returns a writer for the given columns, and a header if it has one.
---@alias luaperf.SampleFormat fun(columns: luaperf.Column[]): luaperf.SampleWriter, string?

--- Returns the seconds since 1970, to the microsecond.
---@return number
local function timestamp()
  return core.unix_now() // 1000 / 1e6
end

--- This is the format of Android's `perf periodic`. A space comes before each count, but not before
--- the result of -m.
---@type luaperf.SampleFormat
function M.plain(columns)
  local indent = columns[1].computed and "" or " "
  local fields = {}
  return function(sample)
    for i, column in ipairs(columns) do
      if column.computed then
        fields[i] = number.fixed(sample.values[i] or NAN, 6)
      else
        fields[i] = sample.values[i]
      end
    end
    return indent .. table.concat(fields, " ") .. "\n"
  end
end

--- CSV has a header, and leaves the field of a missing value empty.
---@type luaperf.SampleFormat
function M.csv(columns)
  local names = {}
  for i, column in ipairs(columns) do
    names[i] = column.name
  end
  local function write(sample)
    return core.csv(timestamp(), sample.elapsed_ns, table.unpack(sample.values, 1, #columns))
  end
  return write, core.csv("timestamp", "elapsed_ns", table.unpack(names))
end

--- JSONL has an object on each line, in which a missing value is null.
---@type luaperf.SampleFormat
function M.jsonl(columns)
  return function(sample)
    ---@type table<string, any>
    local record = { timestamp = timestamp(), elapsed_ns = sample.elapsed_ns, coverage = sample.coverage }
    for i, column in ipairs(columns) do
      record[column.name] = sample.values[i] or core.null
    end
    return core.json(record) .. "\n"
  end
end

M.plot = sparklines.plot

return M
