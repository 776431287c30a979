/* Implements the helpers for handles, arguments and results that all the bindings share. */
#include "agent/bind.h"

#include <errno.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

/* Returns whether Lua reads two numerals as the same number. No number passes through C, where its
 * type may differ from Lua's. */
static bool are_same_number(lua_State *L, const char *first, const char *second) {
  lua_stringtonumber(L, first);
  lua_stringtonumber(L, second);
  bool are_same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return are_same;
}

void bind_check_lua(lua_State *L) {
  bool has_short_integers = are_same_number(L, "0x100000000", "0");
  bool has_short_floats = are_same_number(L, "16777217e0", "16777216e0");
  if (has_short_integers || has_short_floats) {
    luaL_error(L, "luaperf needs 64-bit numbers, but this Lua has 32-bit ones (LUA_32BITS)");
  }
  luaL_checkversion(L);
}

#define BUFFER_TYPE "luaperf.Buffer"

void bind_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close) {
  luaL_newmetatable(L, name);
  lua_newtable(L); /* This table of methods becomes __index. */
  if (methods) {
    lua_pushvalue(L, -2); /* The metatable becomes the upvalue of each method. */
    luaL_setfuncs(L, methods, 1);
  }
  bind_set_function(L, "close", close);
  lua_setfield(L, -2, "__index");
  bind_set_function(L, "__close", close);
  bind_set_function(L, "__gc", close);
  lua_pop(L, 1);
}

void *bind_new(lua_State *L, const char *name, size_t size, int user_values) {
  void *handle = lua_newuserdatauv(L, size, user_values);
  memset(handle, 0, size);
  luaL_setmetatable(L, name);
  return handle;
}

const char *bind_check_text(lua_State *L, int index) {
  size_t size;
  const char *text = luaL_checklstring(L, index, &size);
  luaL_argcheck(L, strlen(text) == size, index, "contains a NUL byte");
  return text;
}

const char *bind_optional_text(lua_State *L, int index) {
  return lua_isnoneornil(L, index) ? NULL : bind_check_text(L, index);
}

static bool is_string_without_nul(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TSTRING) return false;
  return strlen(lua_tostring(L, index)) == lua_rawlen(L, index);
}

const char **bind_push_strings(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  size_t count = lua_rawlen(L, index);
  const char **strings = lua_newuserdatauv(L, (count + 1) * sizeof *strings, 0);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, index, (lua_Integer)i + 1);
    if (!is_string_without_nul(L, -1)) {
      luaL_error(L, "argument %d of the command must be a string without NUL bytes", (int)i + 1);
    }
    strings[i] = lua_tostring(L, -1);
    lua_pop(L, 1);
  }
  strings[count] = NULL;
  return strings;
}

lua_Integer bind_integer_field(lua_State *L, int index, const char *key, lua_Integer otherwise) {
  lua_Integer value = otherwise;
  lua_getfield(L, index, key);
  if (!lua_isnil(L, -1)) {
    int is_integer;
    value = lua_tointegerx(L, -1, &is_integer);
    if (!is_integer) luaL_error(L, "field '%s' must be an integer", key);
  }
  lua_pop(L, 1);
  return value;
}

bool bind_flag_field(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

const char *bind_reason(int error) {
  if (error == EMFILE) return "too many open files; raise `ulimit -n`";
  if (error == ENFILE) return "too many open files in the system; raise the sysctl fs.file-max";
  static _Thread_local locale_t c_locale;
  if (!c_locale) c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  return c_locale ? strerror_l(error, c_locale) : strerror(error);
}

static void push_message(lua_State *L, int error, const char *what) {
  if (what) {
    lua_pushfstring(L, "%s: %s", what, bind_reason(error));
  } else {
    lua_pushstring(L, bind_reason(error));
  }
}

int bind_result(lua_State *L, int error, const char *what) {
  if (!error) {
    lua_pushboolean(L, true);
    return 1;
  }
  luaL_pushfail(L);
  push_message(L, error, what);
  lua_pushinteger(L, error);
  return 3;
}

int bind_unreadable(lua_State *L, int error, const char *path) {
  if (error == EMFILE || error == ENFILE) return bind_raise(L, error, path);
  return bind_result(L, error, path);
}

int bind_read(lua_State *L, int fd, int64_t deadline_ns) {
  char bytes[1 << 16];
  size_t size = 0;
  if (io_wait(fd, deadline_ns) == 0) {
    ssize_t got = read(fd, bytes, sizeof bytes);
    if (got == 0) return 0;
    if (got < 0 && errno != EAGAIN && errno != EINTR) return bind_result(L, errno, NULL);
    if (got > 0) size = (size_t)got;
  }
  lua_pushlstring(L, bytes, size);
  return 1;
}

int bind_raise(lua_State *L, int error, const char *what) {
  push_message(L, error, what);
  return lua_error(L);
}

int bind_out_of_memory(lua_State *L) {
  return luaL_error(L, "not enough memory");
}

void bind_set_integer(lua_State *L, const char *key, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

void bind_set_string(lua_State *L, const char *key, const char *bytes, size_t size) {
  lua_pushlstring(L, bytes, size);
  lua_setfield(L, -2, key);
}

void bind_set_function(lua_State *L, const char *key, lua_CFunction function) {
  lua_pushcfunction(L, function);
  lua_setfield(L, -2, key);
}

void bind_push_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_newtable(L);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

int bind_push_ending(lua_State *L, const Process *process) {
  if (process->signal) {
    lua_pushliteral(L, "signal");
    lua_pushinteger(L, process->signal);
  } else {
    lua_pushliteral(L, "exit");
    lua_pushinteger(L, process->exit_status);
  }
  return 2;
}

static int close_buffer(lua_State *L) {
  buffer_free(luaL_checkudata(L, 1, BUFFER_TYPE));
  return 0;
}

void bind_buffer_class(lua_State *L) {
  bind_class(L, BUFFER_TYPE, NULL, close_buffer);
}

Buffer *bind_push_buffer(lua_State *L) {
  Buffer *buffer = bind_new(L, BUFFER_TYPE, sizeof *buffer, 0);
  lua_toclose(L, -1);
  return buffer;
}

int bind_buffer_result(lua_State *L, const Buffer *buffer) {
  if (buffer->failed) return bind_out_of_memory(L);
  lua_pushlstring(L, buffer->bytes, buffer->size);
  return 1;
}
