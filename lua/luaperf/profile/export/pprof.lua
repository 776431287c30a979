--- A profile as the protocol buffer that pprof reads, packed with gzip.
---
--- A message is a series of fields. Each field is a key, which has its number and its wire type, and then a
--- value. A varint is an integer in groups of seven bits, the lowest first. Text is given by its place in the
--- profile's string table.
local core = require "luaperf.core"
local export = require "luaperf.profile.export"

local M = {}

local WIRE_VARINT = 0
local WIRE_BYTES = 2

--- The numbers of the fields, by message.
local PROFILE = { sample_type = 1, sample = 2, mapping = 3, location = 4, fn = 5, strings = 6, comment = 13 }
local VALUE_TYPE = { type = 1, unit = 2 }
local SAMPLE = { location_ids = 1, values = 2 }
local MAPPING = { id = 1, has_functions = 7 }
local LOCATION = { id = 1, mapping_id = 2, line = 4 }
local LINE = { function_id = 1 }
local FUNCTION = { id = 1, name = 2, filename = 4, start_line = 5 }

--- The names that Go's own profiles give these measures.
local SAMPLE_TYPES =
  { cpu = "cpu", wall = "wall", alloc = "alloc_space", heap = "inuse_space", retained = "inuse_space" }
local UNITS = { ns = "nanoseconds", bytes = "bytes" }

--- All locations are in one mapping that says that it has names, so that pprof looks for no executable.
local MAPPING_ID = 1

---@param value integer
---@return string
local function varint(value)
  local bytes = {}
  while value >> 7 ~= 0 do
    table.insert(bytes, value & 0x7f | 0x80)
    value = value >> 7
  end
  table.insert(bytes, value)
  return string.char(table.unpack(bytes))
end

---@param field integer
---@param value integer
---@return string
local function integer_field(field, value)
  return varint(field << 3 | WIRE_VARINT) .. varint(value)
end

--- Encodes a string, a message or a packed list.
---@param field integer
---@param ... string Its content, in pieces.
---@return string
local function bytes_field(field, ...)
  local content = table.concat({ ... })
  return varint(field << 3 | WIRE_BYTES) .. varint(#content) .. content
end

--- Returns a function that gives a string's place in the table. It appends a new string to `fields`.
---@param fields string[]
---@return fun(text: string): integer
local function string_table(fields)
  local places = {}
  local count = 0
  local function place_of(text)
    if not places[text] then
      places[text] = count
      count = count + 1
      table.insert(fields, bytes_field(PROFILE.strings, text))
    end
    return places[text]
  end
  -- The format requires the empty string to be first.
  place_of("")
  return place_of
end

--- Encodes a function and its one location, which share an id. The location has no line, because a stack
--- does not know its lines, and the line of the definition would be charged with the whole function.
---@param id integer
---@param frame luaperf.ExportedFrame
---@param place_of fun(text: string): integer
---@return string
local function function_fields(id, frame, place_of)
  local fn = bytes_field(
    PROFILE.fn,
    integer_field(FUNCTION.id, id),
    integer_field(FUNCTION.name, place_of(frame.label)),
    integer_field(FUNCTION.filename, place_of(frame.source or "")),
    integer_field(FUNCTION.start_line, frame.line or 0)
  )
  local location = bytes_field(
    PROFILE.location,
    integer_field(LOCATION.id, id),
    integer_field(LOCATION.mapping_id, MAPPING_ID),
    bytes_field(LOCATION.line, integer_field(LINE.function_id, id))
  )
  return fn .. location
end

---@param data luaperf.ProfileData
---@param stack luaperf.ProfileStack
---@param encoded_ids string[] The varint of each function's id.
---@return string
local function sample_field(data, stack, encoded_ids)
  local innermost_first = {}
  for depth = #stack.frames, 1, -1 do
    table.insert(innermost_first, encoded_ids[stack.frames[depth] + 1])
  end
  return bytes_field(
    PROFILE.sample,
    bytes_field(SAMPLE.location_ids, table.concat(innermost_first)),
    bytes_field(SAMPLE.values, varint(stack.samples), varint(export.whole_value(data, stack)))
  )
end

---@param data luaperf.ProfileData
---@return string
function M.render(data)
  local exported = export.of(data)
  local strings = {}
  local place_of = string_table(strings)
  local fields = {}

  local function add_sample_type(name, unit)
    local type_field = integer_field(VALUE_TYPE.type, place_of(name))
    local unit_field = integer_field(VALUE_TYPE.unit, place_of(unit))
    table.insert(fields, bytes_field(PROFILE.sample_type, type_field, unit_field))
  end
  -- pprof shows the last type unless it is asked for another.
  add_sample_type(data.mode == "retained" and "inuse_objects" or "samples", "count")
  add_sample_type(SAMPLE_TYPES[data.mode], UNITS[data.unit])

  local mapping = integer_field(MAPPING.id, MAPPING_ID) .. integer_field(MAPPING.has_functions, 1)
  table.insert(fields, bytes_field(PROFILE.mapping, mapping))
  local encoded_ids = {}
  for id, frame in ipairs(exported.frames) do
    encoded_ids[id] = varint(id)
    table.insert(fields, function_fields(id, frame, place_of))
  end
  for _, stack in ipairs(exported.stacks) do
    table.insert(fields, sample_field(data, stack, encoded_ids))
  end
  for _, comment in ipairs(export.comments(data)) do
    table.insert(fields, integer_field(PROFILE.comment, place_of(comment)))
  end
  return core.gzip(table.concat(fields) .. table.concat(strings))
end

return M
