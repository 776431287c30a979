/* The module luaperf.core, and the helpers that its parts share. */
#include <locale.h>
#include <string.h>

#include "bind/bind.h"
#include "emit/format_version.h"

#define BUFFER_TYPE "luaperf.Buffer"

void bind_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close) {
  luaL_newmetatable(L, name);
  lua_newtable(L);
  if (methods) {
    lua_pushvalue(L, -2);
    luaL_setfuncs(L, methods, 1);
  }
  lua_pushcfunction(L, close);
  lua_setfield(L, -2, "close");
  lua_setfield(L, -2, "__index");
  luaL_setfuncs(L, (luaL_Reg[]){{"__close", close}, {"__gc", close}, {NULL, NULL}}, 0);
  lua_pop(L, 1);
}

void *bind_new(lua_State *L, const char *name, size_t size, int user_values) {
  void *handle = memset(lua_newuserdatauv(L, size, user_values), 0, size);
  luaL_setmetatable(L, name);
  return handle;
}

void bind_push_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_newtable(L);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

int bind_result(lua_State *L, int error, const char *what) {
  if (!error) {
    lua_pushboolean(L, true);
    return 1;
  }
  /* Untranslated, like the rest of the message. */
  static _Thread_local locale_t plain;
  if (!plain) plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  const char *reason = plain ? strerror_l(error, plain) : strerror(error);
  luaL_pushfail(L);
  lua_pushfstring(L, "%s%s%s", what ? what : "", what ? ": " : "", reason);
  lua_pushinteger(L, error);
  return 3;
}

const char *bind_check_text(lua_State *L, int index) {
  size_t size;
  const char *text = luaL_checklstring(L, index, &size);
  luaL_argcheck(L, strlen(text) == size, index, "contains a NUL byte");
  return text;
}

const char **bind_push_strings(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  size_t count = lua_rawlen(L, index);
  const char **strings = lua_newuserdatauv(L, (count + 1) * sizeof *strings, 0);
  for (size_t i = 0; i < count; i++) {
    bool text = lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TSTRING;
    strings[i] = text ? lua_tostring(L, -1) : NULL;
    if (!strings[i] || strlen(strings[i]) != lua_rawlen(L, -1)) {
      luaL_error(L, "argument %d of the command must be a string without NUL bytes", (int)i + 1);
    }
    lua_pop(L, 1);
  }
  strings[count] = NULL;
  return strings;
}

lua_Integer bind_integer_field(lua_State *L, int index, const char *key, lua_Integer otherwise) {
  int valid = true;
  if (lua_getfield(L, index, key) != LUA_TNIL) otherwise = lua_tointegerx(L, -1, &valid);
  if (!valid) luaL_error(L, "field '%s' must be an integer", key);
  lua_pop(L, 1);
  return otherwise;
}

bool bind_flag_field(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

void bind_set_integer(lua_State *L, const char *key, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

void bind_set_function(lua_State *L, const char *key, lua_CFunction function) {
  lua_pushcfunction(L, function);
  lua_setfield(L, -2, key);
}

int bind_out_of_memory(lua_State *L) {
  return luaL_error(L, "not enough memory");
}

static int close_buffer(lua_State *L) {
  buffer_free(luaL_checkudata(L, 1, BUFFER_TYPE));
  return 0;
}

Buffer *bind_push_buffer(lua_State *L) {
  Buffer *buffer = bind_new(L, BUFFER_TYPE, sizeof *buffer, 0);
  lua_toclose(L, -1);
  return buffer;
}

int bind_buffer_result(lua_State *L, const Buffer *buffer) {
  if (buffer->failed) return luaL_error(L, "not enough memory");
  lua_pushlstring(L, buffer->bytes, buffer->size);
  return 1;
}

__attribute__((visibility("default"))) int luaopen_luaperf_core(lua_State *L) {
  luaL_checkversion(L);
  bind_class(L, BUFFER_TYPE, NULL, close_buffer);
  lua_newtable(L);
  lua_pushinteger(L, FORMAT_VERSION);
  lua_setfield(L, -2, "FORMAT_VERSION");
  bind_meter(L);
  bind_hook(L);
  bind_bulk(L);
  bind_channel(L);
  bind_counters(L);
  bind_emit(L);
  bind_fifo(L);
  bind_files(L);
  bind_loop(L);
  bind_perf_stat(L);
  bind_process(L);
  bind_self(L);
  bind_trace(L);
  bind_vendor(L);
  return 1;
}
