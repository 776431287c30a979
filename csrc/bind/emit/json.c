/* Lua values as JSON and CSV, and the text primitives that tables need. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bind/bind.h"
#include "emit/number.h"
#include "emit/text.h"
#include "os/file.h"
#include "os/io.h"

#define MAX_DEPTH 100
#define PIECE_BYTES 65536

typedef struct {
  const char *text;
  size_t size;
} Key;

typedef struct {
  Buffer *out;
  Buffer *keys; /* a stack of Key: those of each object being written */
  bool pretty;
  int fd; /* -1 to keep all in `out` */
  int error;
} Encoder;

static void flush(Encoder *encoder, size_t above) {
  Buffer *out = encoder->out;
  if (encoder->fd < 0 || (out->size <= above && !out->failed)) return;
  if (!encoder->error)
    encoder->error = out->failed ? ENOMEM : io_write(encoder->fd, out->bytes, out->size);
  out->size = 0;
}

static int compare_keys(const void *left, const void *right) {
  const Key *a = left;
  const Key *b = right;
  if (a->size > 0 && b->size > 0 && *a->text != *b->text)
    return (uint8_t)*a->text - (uint8_t)*b->text;
  int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
  return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

/* Most objects are rows, which are too small for qsort to pay. */
static void sort_keys(Key *keys, size_t count) {
  if (count > 32) qsort(keys, count, sizeof *keys, compare_keys);
  for (size_t i = 1; i < count; i++) {
    Key key = keys[i];
    size_t at = i;
    for (; at > 0 && compare_keys(&key, &keys[at - 1]) < 0; at--) keys[at] = keys[at - 1];
    keys[at] = key;
  }
}

/* Returns false, having written nothing, for NaN and the infinities. */
static bool add_number(lua_State *L, int index, Buffer *out) {
  if (lua_isinteger(L, index)) {
    number_add_integer(out, lua_tointeger(L, index));
    return true;
  }
  if (!isfinite(lua_tonumber(L, index))) return false;
  number_add_float(out, lua_tonumber(L, index));
  return true;
}

typedef struct {
  size_t size;
  bool object;
  bool nested; /* holds a table */
} Shape;

/* Looks over the table on top, and stacks its keys if it is an object. */
static Shape survey(lua_State *L, Encoder *encoder) {
  Shape shape = {0};
  size_t strings = 0;
  lua_Integer largest = 0;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    shape.size++;
    shape.nested |= encoder->pretty && lua_istable(L, -1);
    if (lua_isinteger(L, -2)) {
      lua_Integer index = lua_tointeger(L, -2);
      largest = index < 1 ? LUA_MAXINTEGER : index > largest ? index : largest;
    } else if (lua_type(L, -2) == LUA_TSTRING) {
      Key key;
      key.text = lua_tolstring(L, -2, &key.size);
      buffer_add(encoder->keys, &key, sizeof key);
      strings++;
    } else {
      largest = LUA_MAXINTEGER;
    }
  }
  if (encoder->keys->failed) luaL_error(L, "not enough memory");
  shape.object = strings > 0;
  if (shape.object ? strings != shape.size : (size_t)largest != shape.size) {
    luaL_error(L, "cannot write JSON: a table must be a list, or have only string keys");
  }
  if (shape.size == 0 && luaL_getmetafield(L, -1, "__jsonobject") != LUA_TNIL) {
    shape.object = true;
    lua_pop(L, 1);
  }
  return shape;
}

static void add_line_break(Buffer *out, int depth) {
  buffer_add_char(out, '\n');
  for (int i = 0; i < depth; i++) buffer_add_text(out, "  ");
}

static void encode(lua_State *L, Encoder *encoder, int depth);

/* Pretty output gives a table that holds no table one line, so a row of samples is a line. */
static void encode_table(lua_State *L, Encoder *encoder, int depth) {
  if (depth >= MAX_DEPTH) luaL_error(L, "cannot write JSON: a cycle, or over %d levels", MAX_DEPTH);
  luaL_checkstack(L, 4, NULL);
  Buffer *out = encoder->out;
  size_t first_key = encoder->keys->size;
  Shape shape = survey(L, encoder);
  if (shape.object && shape.size > 1)
    sort_keys((void *)(encoder->keys->bytes + first_key), shape.size);
  bool broken = encoder->pretty && shape.nested;
  buffer_add_char(out, shape.object ? '{' : '[');
  for (size_t i = 0; i < shape.size; i++) {
    if (i > 0) encoder->pretty && !broken ? buffer_add(out, ", ", 2) : buffer_add(out, ",", 1);
    if (broken) add_line_break(out, depth + 1);
    if (shape.object) {
      Key key;
      memcpy(&key, encoder->keys->bytes + first_key + i * sizeof key, sizeof key);
      text_add_json(out, key.text, key.size);
      buffer_add_text(out, encoder->pretty ? ": " : ":");
      lua_pushlstring(L, key.text, key.size);
      lua_rawget(L, -2);
    } else {
      lua_rawgeti(L, -1, (lua_Integer)i + 1);
    }
    lua_isinteger(L, -1) ? number_add_integer(out, lua_tointeger(L, -1))
                         : encode(L, encoder, depth + 1);
    flush(encoder, PIECE_BYTES);
    lua_pop(L, 1);
  }
  if (broken) add_line_break(out, depth);
  buffer_add_char(out, shape.object ? '}' : ']');
  encoder->keys->size = first_key;
}

static bool is_null(lua_State *L, int index) {
  return lua_isnil(L, index) || (lua_islightuserdata(L, index) && !lua_touserdata(L, index));
}

/* Writes the value on top of the stack. */
static void encode(lua_State *L, Encoder *encoder, int depth) {
  int type = lua_type(L, -1);
  if (type == LUA_TTABLE) {
    encode_table(L, encoder, depth);
  } else if (type == LUA_TSTRING) {
    text_add_json(encoder->out, lua_tostring(L, -1), lua_rawlen(L, -1));
  } else if (type == LUA_TNUMBER) {
    if (!add_number(L, -1, encoder->out)) buffer_add_text(encoder->out, "null");
  } else if (type == LUA_TBOOLEAN) {
    buffer_add_text(encoder->out, lua_toboolean(L, -1) ? "true" : "false");
  } else if (is_null(L, -1)) {
    buffer_add_text(encoder->out, "null");
  } else {
    luaL_error(L, "cannot write a %s as JSON", lua_typename(L, type));
  }
}

static int emit_json(lua_State *L) {
  luaL_checkany(L, 1);
  Encoder encoder = {.pretty = lua_toboolean(L, 2), .fd = -1};
  encoder.out = bind_push_buffer(L);
  encoder.keys = bind_push_buffer(L);
  lua_pushvalue(L, 1);
  encode(L, &encoder, 0);
  return bind_buffer_result(L, encoder.out);
}

/* Takes the value and a descriptor, and returns an errno. */
static int stream_json(lua_State *L) {
  Encoder encoder = {.pretty = true, .fd = (int)lua_tointeger(L, 2)};
  encoder.out = bind_push_buffer(L);
  encoder.keys = bind_push_buffer(L);
  lua_pushvalue(L, 1);
  encode(L, &encoder, 0);
  buffer_add_char(encoder.out, '\n');
  flush(&encoder, 0);
  lua_pushinteger(L, encoder.error);
  return 1;
}

/* Protected, so that the file is cleaned up. An error is left on top. */
static int fill_with_json(int fd, void *data) {
  lua_State *L = data;
  lua_pushcfunction(L, stream_json);
  lua_pushvalue(L, 2);
  lua_pushinteger(L, fd);
  return lua_pcall(L, 2, 1, 0) == LUA_OK ? (int)lua_tointeger(L, -1) : ECANCELED;
}

static int emit_write_json(lua_State *L) {
  const char *path = lua_isinteger(L, 1) ? NULL : bind_check_text(L, 1);
  luaL_checkany(L, 2);
  int error = path ? file_replace_with(path, fill_with_json, L)
                   : fill_with_json((int)lua_tointeger(L, 1), L);
  return error == ECANCELED ? lua_error(L) : bind_result(L, error, path);
}

static int emit_csv(lua_State *L) {
  int fields = lua_gettop(L);
  Buffer *out = bind_push_buffer(L);
  for (int i = 1; i <= fields; i++) {
    if (i > 1) buffer_add_char(out, ',');
    if (lua_type(L, i) == LUA_TNUMBER) {
      add_number(L, i, out);
    } else if (lua_isboolean(L, i)) {
      buffer_add_text(out, lua_toboolean(L, i) ? "true" : "false");
    } else if (!is_null(L, i)) {
      const char *text = luaL_checkstring(L, i);
      text_add_csv(out, text, lua_rawlen(L, i));
    }
  }
  buffer_add_text(out, "\r\n");
  return bind_buffer_result(L, out);
}

static Key check_key(lua_State *L, int index) {
  Key key;
  key.text = luaL_checklstring(L, index, &key.size);
  return key;
}

static int emit_utf8(lua_State *L) {
  Key key = check_key(L, 1);
  Buffer *out = bind_push_buffer(L);
  text_add_utf8(out, key.text, key.size);
  return bind_buffer_result(L, out);
}

static int emit_width(lua_State *L) {
  Key key = check_key(L, 1);
  lua_pushinteger(L, (lua_Integer)text_width(key.text, key.size));
  return 1;
}

static int emit_precedes(lua_State *L) {
  Key a = check_key(L, 1);
  Key b = check_key(L, 2);
  lua_pushboolean(L, compare_keys(&a, &b) < 0);
  return 1;
}

/* FNV-1a. Stores have these in their paths, so it can never change. */
static int emit_digest(lua_State *L) {
  Key key = check_key(L, 1);
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  for (size_t i = 0; i < key.size; i++)
    hash = (hash ^ (uint8_t)key.text[i]) * UINT64_C(0x100000001b3);
  char digits[16];
  for (int i = 0; i < 16; i++) digits[i] = "0123456789abcdef"[hash >> (60 - 4 * i) & 15];
  lua_pushlstring(L, digits, sizeof digits);
  return 1;
}

void bind_emit(lua_State *L) {
  static const luaL_Reg functions[] = {{"json", emit_json},
                                       {"csv", emit_csv},
                                       {"utf8", emit_utf8},
                                       {"width", emit_width},
                                       {"precedes", emit_precedes},
                                       {"digest", emit_digest},
                                       {"write_json", emit_write_json},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
}
