/* Encodes each value as a tag byte and a payload, in the byte order of this machine. A string
 * has its size and then its bytes. A table has its keys and values in turn, and then TAG_END. */
#include "agent/os/message.h"

#include <string.h>

#define MAX_DEPTH 32

enum {
  TAG_NIL,
  TAG_FALSE,
  TAG_TRUE,
  TAG_INTEGER,
  TAG_FLOAT,
  TAG_STRING,
  TAG_NULL,
  TAG_TABLE,
  TAG_END
};

static void add_tagged(Buffer *out, char tag, const void *payload, size_t size) {
  buffer_add_char(out, tag);
  buffer_add(out, payload, size);
}

static void encode_value(lua_State *L, int index, Buffer *out, int depth);

static void encode_table(lua_State *L, int index, Buffer *out, int depth) {
  luaL_checkstack(L, 3, NULL);
  buffer_add_char(out, TAG_TABLE);
  lua_pushnil(L);
  while (lua_next(L, index)) {
    int value = lua_gettop(L);
    int key = value - 1;
    encode_value(L, key, out, depth + 1);
    encode_value(L, value, out, depth + 1);
    lua_pop(L, 1);
  }
  buffer_add_char(out, TAG_END);
}

static void encode_value(lua_State *L, int index, Buffer *out, int depth) {
  int type = lua_type(L, index);
  if (type == LUA_TNIL) {
    buffer_add_char(out, TAG_NIL);
  } else if (type == LUA_TBOOLEAN) {
    buffer_add_char(out, lua_toboolean(L, index) ? TAG_TRUE : TAG_FALSE);
  } else if (lua_isinteger(L, index)) {
    lua_Integer value = lua_tointeger(L, index);
    add_tagged(out, TAG_INTEGER, &value, sizeof value);
  } else if (type == LUA_TNUMBER) {
    lua_Number value = lua_tonumber(L, index);
    add_tagged(out, TAG_FLOAT, &value, sizeof value);
  } else if (type == LUA_TSTRING) {
    size_t size;
    const char *text = lua_tolstring(L, index, &size);
    add_tagged(out, TAG_STRING, &size, sizeof size);
    buffer_add(out, text, size);
  } else if (type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, index)) {
    buffer_add_char(out, TAG_NULL);
  } else if (type == LUA_TTABLE && depth < MAX_DEPTH) {
    encode_table(L, index, out, depth);
  } else {
    const char *where = depth > 0 ? " inside a table" : "";
    luaL_error(L, "cannot send a %s%s", lua_typename(L, type), where);
  }
}

void message_encode(lua_State *L, int first, Buffer *out) {
  int last = lua_gettop(L);
  for (int index = first; index <= last; index++) encode_value(L, index, out, 0);
}

/* The part of a message that has not been decoded yet. */
typedef struct {
  const char *at;
  const char *end;
} Cursor;

static void raise_corrupt(lua_State *L) {
  luaL_error(L, "corrupt message");
}

/* Returns the next `size` bytes, and moves past them. */
static const char *take(lua_State *L, Cursor *cursor, size_t size) {
  if (size > (size_t)(cursor->end - cursor->at)) raise_corrupt(L);
  const char *bytes = cursor->at;
  cursor->at += size;
  return bytes;
}

static void decode_value(lua_State *L, Cursor *cursor, int depth);

static void decode_table(lua_State *L, Cursor *cursor, int depth) {
  lua_newtable(L);
  while (cursor->at < cursor->end && *cursor->at != TAG_END) {
    decode_value(L, cursor, depth + 1);
    decode_value(L, cursor, depth + 1);
    lua_rawset(L, -3);
  }
  take(L, cursor, 1); /* This raises if TAG_END is missing. */
}

/* Pushes the next value. */
static void decode_value(lua_State *L, Cursor *cursor, int depth) {
  luaL_checkstack(L, 3, NULL);
  char tag = *take(L, cursor, 1);
  if (tag == TAG_NIL) {
    lua_pushnil(L);
  } else if (tag == TAG_FALSE || tag == TAG_TRUE) {
    lua_pushboolean(L, tag == TAG_TRUE);
  } else if (tag == TAG_INTEGER) {
    lua_Integer value;
    memcpy(&value, take(L, cursor, sizeof value), sizeof value);
    lua_pushinteger(L, value);
    /* Before 5.3 it has become a double. */
    if (lua_tointeger(L, -1) != value) luaL_error(L, "an integer is too large for this Lua");
  } else if (tag == TAG_FLOAT) {
    lua_Number value;
    memcpy(&value, take(L, cursor, sizeof value), sizeof value);
    lua_pushnumber(L, value);
  } else if (tag == TAG_STRING) {
    size_t size;
    memcpy(&size, take(L, cursor, sizeof size), sizeof size);
    lua_pushlstring(L, take(L, cursor, size), size);
  } else if (tag == TAG_NULL) {
    lua_pushlightuserdata(L, NULL);
  } else if (tag == TAG_TABLE && depth < MAX_DEPTH) {
    decode_table(L, cursor, depth);
  } else {
    raise_corrupt(L);
  }
}

int message_decode(lua_State *L, const char *bytes, size_t size) {
  Cursor cursor = {.at = bytes, .end = bytes + size};
  int count = 0;
  while (cursor.at < cursor.end) {
    decode_value(L, &cursor, 0);
    count++;
  }
  return count;
}
