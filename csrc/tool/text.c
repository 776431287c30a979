/* Gives Lua the operations on text that reports need, none of which depends on the locale. */
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#include "tool/tool.h"
#include "tool/values.h"

#define FNV_OFFSET_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

static int csv_record(lua_State *L) {
  int fields = lua_gettop(L);
  Buffer *out = bind_push_buffer(L);
  for (int i = 1; i <= fields; i++) {
    if (i > 1) buffer_add_char(out, ',');
    if (lua_type(L, i) == LUA_TNUMBER) {
      value_add_number(L, i, out, "");
    } else if (lua_isboolean(L, i)) {
      value_add_boolean(L, i, out);
    } else if (!value_is_null(L, i)) {
      size_t size;
      const char *text = luaL_checklstring(L, i, &size);
      text_add_csv(out, text, size);
    }
  }
  buffer_add_text(out, "\r\n");
  return bind_buffer_result(L, out);
}

static int valid_utf8(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  Buffer *out = bind_push_buffer(L);
  text_add_utf8(out, bytes, size);
  return bind_buffer_result(L, out);
}

static int width(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  lua_pushinteger(L, (lua_Integer)text_width(text, size));
  return 1;
}

/* Is the 64-bit FNV-1a hash. Stores have it in their paths, so it can never change. */
static int digest(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  uint64_t hash = FNV_OFFSET_BASIS;
  for (size_t i = 0; i < size; i++) hash = (hash ^ (uint8_t)bytes[i]) * FNV_PRIME;
  char digits[17];
  (void)snprintf(digits, sizeof digits, "%016" PRIx64, hash);
  lua_pushstring(L, digits);
  return 1;
}

void bind_text(lua_State *L) {
  bind_set_function(L, "csv", csv_record);
  bind_set_function(L, "utf8", valid_utf8);
  bind_set_function(L, "width", width);
  bind_set_function(L, "digest", digest);
}
