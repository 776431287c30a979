/* Gives Lua the operations on text that must not follow the locale of the measured program. */
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <string.h>

#include "agent/bind.h"
#include "base/number.h"
#include "base/text.h"

static int precedes(lua_State *L) {
  size_t a_size;
  size_t b_size;
  const char *a = luaL_checklstring(L, 1, &a_size);
  const char *b = luaL_checklstring(L, 2, &b_size);
  lua_pushboolean(L, text_compare(a, a_size, b, b_size) < 0);
  return 1;
}

static int number_text(lua_State *L) {
  double value = luaL_checknumber(L, 1);
  luaL_argcheck(L, isfinite(value), 1, "not a finite number");
  int is_whole;
  lua_Integer whole = lua_tointegerx(L, 1, &is_whole);
  Buffer *out = bind_push_buffer(L);
  if (is_whole) {
    number_add_integer(out, whole);
  } else {
    number_add_float(out, value);
  }
  return bind_buffer_result(L, out);
}

/* Pushes UTF-16 as UTF-8. If it ends within a character, that one is left out. */
static int push_from_utf16(lua_State *L, char *in, size_t in_left) {
  size_t out_left = in_left / 2 * 3; /* Two bytes become at most three. */
  char *text = lua_newuserdatauv(L, out_left, 0);
  char *out = text;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) return bind_result(L, errno, "iconv cannot convert UTF-16");
  int error = iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1 ? errno : 0;
  iconv_close(converter);
  if (error && error != EINVAL) return bind_result(L, error, "it is not valid UTF-16");
  lua_pushlstring(L, text, (size_t)(out - text));
  return 1;
}

static int file_text(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  if (strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0) {
    return push_from_utf16(L, (char *)bytes, size);
  }
  lua_settop(L, 1);
  if (strncmp(bytes, "\xef\xbb\xbf", 3) == 0) lua_pushlstring(L, bytes + 3, size - 3);
  return 1;
}

void bind_locale(lua_State *L) {
  bind_set_function(L, "precedes", precedes);
  bind_set_function(L, "number_text", number_text);
  bind_set_function(L, "file_text", file_text);
}
