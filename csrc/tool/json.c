/* Writes Lua values as JSON, to a string, a descriptor or a file. */
#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/io.h"
#include "base/number.h"
#include "base/text.h"
#include "tool/tool.h"
#include "tool/values.h"

#define MAX_DEPTH 100

/* Output for a descriptor is written whenever more than this has gathered. */
#define FLUSH_BYTES 65536

/* Most objects are rows of samples, which have too few keys for qsort to pay. */
#define MAX_KEYS_FOR_INSERTION_SORT 32

typedef struct {
  const char *text;
  size_t size;
} Key;

typedef struct {
  Buffer *out;
  Buffer *keys; /* A stack with the Key items of each object that is being written. */
  bool pretty;
  int fd;    /* Where the output goes, or -1 to keep all of it in `out`. */
  int error; /* The first failure to write to `fd`. */
} Encoder;

/* What has to be known about a table before it can be written. */
typedef struct {
  size_t size;
  bool is_object;
  bool multiline; /* Pretty output gives each item a line if any item is a table. */
} Shape;

/* Writes the gathered output to the descriptor. After a failure, it discards the output instead. */
static void flush(Encoder *encoder) {
  Buffer *out = encoder->out;
  if (!encoder->error && out->failed) encoder->error = ENOMEM;
  if (!encoder->error) encoder->error = io_write(encoder->fd, out->bytes, out->size);
  out->size = 0;
}

static void flush_if_full(Encoder *encoder) {
  if (encoder->fd < 0) return;
  if (encoder->out->size > FLUSH_BYTES || encoder->out->failed) flush(encoder);
}

static int compare_keys(const void *left, const void *right) {
  const Key *a = left;
  const Key *b = right;
  return text_compare(a->text, a->size, b->text, b->size);
}

static void sort_keys(Key *keys, size_t count) {
  if (count > MAX_KEYS_FOR_INSERTION_SORT) {
    qsort(keys, count, sizeof *keys, compare_keys);
    return;
  }
  for (size_t i = 1; i < count; i++) {
    Key key = keys[i];
    size_t at = i;
    while (at > 0 && compare_keys(&key, &keys[at - 1]) < 0) {
      keys[at] = keys[at - 1];
      at--;
    }
    keys[at] = key;
  }
}

/* Returns the keys in encoder->keys from a byte offset on. Adding more keys may move them. */
static Key *keys_at(const Encoder *encoder, size_t offset) {
  return (void *)(encoder->keys->bytes + offset);
}

/* Returns whether the metatable of the table on top says that it is an object even when empty. */
static bool is_marked_as_object(lua_State *L) {
  int type = luaL_getmetafield(L, -1, "__jsonobject");
  if (type == LUA_TNIL) return false;
  lua_pop(L, 1);
  return true;
}

/* Returns the shape of the table on top of Lua's stack, and appends its string keys to
 * encoder->keys. Raises if the table is neither a list nor an object. */
static Shape inspect_table(lua_State *L, Encoder *encoder) {
  Shape shape = {0};
  size_t string_keys = 0;
  size_t positive_keys = 0;
  lua_Integer largest_key = 0;
  lua_pushnil(L);
  while (lua_next(L, -2)) {
    shape.size++;
    if (encoder->pretty && lua_istable(L, -1)) shape.multiline = true;
    if (lua_isinteger(L, -2)) {
      lua_Integer key = lua_tointeger(L, -2);
      if (key > 0) positive_keys++;
      if (key > largest_key) largest_key = key;
    } else if (lua_type(L, -2) == LUA_TSTRING) {
      Key key;
      key.text = lua_tolstring(L, -2, &key.size);
      buffer_add(encoder->keys, &key, sizeof key);
      string_keys++;
    }
    lua_pop(L, 1);
  }
  if (encoder->keys->failed) bind_out_of_memory(L);

  bool is_list = positive_keys == shape.size && (size_t)largest_key == shape.size;
  if (!is_list && string_keys != shape.size) {
    luaL_error(L, "cannot write JSON: a table must be a list, or have only string keys");
  }
  shape.is_object = shape.size == 0 ? is_marked_as_object(L) : !is_list;
  return shape;
}

static void add_line_break(Buffer *out, int depth) {
  buffer_add_char(out, '\n');
  for (int i = 0; i < depth; i++) buffer_add_text(out, "  ");
}

/* Writes a key of the object on top of the stack, and pushes the value that it has. */
static void begin_member(lua_State *L, const Encoder *encoder, Key key) {
  text_add_json(encoder->out, key.text, key.size);
  buffer_add_text(encoder->out, encoder->pretty ? ": " : ":");
  lua_pushlstring(L, key.text, key.size);
  lua_rawget(L, -2);
}

static void encode(lua_State *L, Encoder *encoder, int depth);

/* Writes the table on top of the stack. */
static void encode_table(lua_State *L, Encoder *encoder, int depth) {
  if (depth >= MAX_DEPTH) luaL_error(L, "cannot write JSON: a cycle, or over %d levels", MAX_DEPTH);
  luaL_checkstack(L, 4, NULL);
  Buffer *out = encoder->out;
  size_t keys_offset = encoder->keys->size;
  Shape shape = inspect_table(L, encoder);
  if (shape.is_object && shape.size > 1) sort_keys(keys_at(encoder, keys_offset), shape.size);
  bool space_after_comma = encoder->pretty && !shape.multiline;

  buffer_add_char(out, shape.is_object ? '{' : '[');
  for (size_t i = 0; i < shape.size; i++) {
    if (i > 0 && space_after_comma) {
      buffer_add(out, ", ", 2);
    } else if (i > 0) {
      buffer_add_char(out, ',');
    }
    if (shape.multiline) add_line_break(out, depth + 1);
    if (shape.is_object) {
      begin_member(L, encoder, keys_at(encoder, keys_offset)[i]);
    } else {
      lua_rawgeti(L, -1, (lua_Integer)i + 1);
    }
    /* Most values are integers, so they skip the general case. */
    if (lua_isinteger(L, -1)) {
      number_add_integer(out, lua_tointeger(L, -1));
    } else {
      encode(L, encoder, depth + 1);
    }
    flush_if_full(encoder);
    lua_pop(L, 1);
  }
  if (shape.multiline) add_line_break(out, depth);
  buffer_add_char(out, shape.is_object ? '}' : ']');
  encoder->keys->size = keys_offset;
}

/* Writes the value on top of the stack. */
static void encode(lua_State *L, Encoder *encoder, int depth) {
  int type = lua_type(L, -1);
  if (type == LUA_TTABLE) {
    encode_table(L, encoder, depth);
  } else if (type == LUA_TSTRING) {
    text_add_json(encoder->out, lua_tostring(L, -1), lua_rawlen(L, -1));
  } else if (type == LUA_TNUMBER) {
    value_add_number(L, -1, encoder->out, "null");
  } else if (type == LUA_TBOOLEAN) {
    value_add_boolean(L, -1, encoder->out);
  } else if (value_is_null(L, -1)) {
    buffer_add_text(encoder->out, "null");
  } else {
    luaL_error(L, "cannot write a %s as JSON", lua_typename(L, type));
  }
}

/* Writes argument 1. The buffers of the returned encoder last until the calling function ends. */
static Encoder encode_argument(lua_State *L, bool pretty, int fd) {
  Encoder encoder = {.pretty = pretty, .fd = fd};
  encoder.out = bind_push_buffer(L);
  encoder.keys = bind_push_buffer(L);
  lua_pushvalue(L, 1);
  encode(L, &encoder, 0);
  return encoder;
}

static int json_to_string(lua_State *L) {
  luaL_checkany(L, 1);
  Encoder encoder = encode_argument(L, lua_toboolean(L, 2), -1);
  return bind_buffer_result(L, encoder.out);
}

/* Takes a value and a descriptor from Lua's stack, and returns 0 or an errno to it. */
static int json_to_descriptor(lua_State *L) {
  Encoder encoder = encode_argument(L, true, (int)lua_tointeger(L, 2));
  buffer_add_char(encoder.out, '\n');
  flush(&encoder);
  lua_pushinteger(L, encoder.error);
  return 1;
}

/* Writes argument 2 in a protected call, so that a temporary file is removed even after an error.
 * After an error it returns ECANCELED, with the error on top of the stack. */
static int write_protected(int fd, void *data) {
  lua_State *L = data;
  lua_pushcfunction(L, json_to_descriptor);
  lua_pushvalue(L, 2);
  lua_pushinteger(L, fd);
  int status = lua_pcall(L, 2, 1, 0);
  if (status != LUA_OK) return ECANCELED;
  return (int)lua_tointeger(L, -1);
}

static int write_json(lua_State *L) {
  const char *path = lua_isinteger(L, 1) ? NULL : bind_check_text(L, 1);
  luaL_checkany(L, 2);
  int error;
  if (path) {
    error = file_replace_with(path, write_protected, L);
  } else {
    error = write_protected((int)lua_tointeger(L, 1), L);
  }
  if (error == ECANCELED) return lua_error(L);
  return bind_result(L, error, path);
}

void bind_json(lua_State *L) {
  bind_set_function(L, "json", json_to_string);
  bind_set_function(L, "write_json", write_json);
}
