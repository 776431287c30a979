/* Holds what the JSON writer and the CSV writer both need to know about Lua values. */
#ifndef LUAPERF_TOOL_VALUES_H
#define LUAPERF_TOOL_VALUES_H

#include <math.h>

#include "base/number.h"
#include "tool/tool.h"

/* Returns whether the value is nil or core.null. */
static inline bool value_is_null(lua_State *L, int index) {
  if (lua_isnil(L, index)) return true;
  return lua_islightuserdata(L, index) && lua_touserdata(L, index) == NULL;
}

static inline void value_add_boolean(lua_State *L, int index, Buffer *out) {
  buffer_add_text(out, lua_toboolean(L, index) ? "true" : "false");
}

/* Writes a number. NaN and the infinities are written as the text `not_finite`. */
static inline void value_add_number(lua_State *L, int index, Buffer *out, const char *not_finite) {
  if (lua_isinteger(L, index)) {
    number_add_integer(out, lua_tointeger(L, index));
    return;
  }
  double value = lua_tonumber(L, index);
  if (isfinite(value)) {
    number_add_float(out, value);
  } else {
    buffer_add_text(out, not_finite);
  }
}

#endif
