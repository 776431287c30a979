/* Converts an event's arguments from Lua values to the encoding of trace/args.h, and back. */
#include "agent/trace/trace.h"

/* Longer strings are cut. */
#define MAX_STRING 512

/* These bytes are kept free for `truncated = true`, and for the ends of the open tables. */
#define RESERVE 32

static Arg string_arg(const char *text) {
  return (Arg){.kind = ARG_STRING, .text = {text, strlen(text)}};
}

Arg trace_scalar(lua_State *L, int index) {
  int type = lua_type(L, index);
  if (lua_isinteger(L, index))
    return (Arg){.kind = ARG_INTEGER, .integer = lua_tointeger(L, index)};
  if (type == LUA_TNUMBER) return (Arg){.kind = ARG_FLOAT, .real = lua_tonumber(L, index)};
  if (type == LUA_TBOOLEAN) return (Arg){.kind = lua_toboolean(L, index) ? ARG_TRUE : ARG_FALSE};
  if (type != LUA_TSTRING) return string_arg(lua_typename(L, type));
  Arg arg = {.kind = ARG_STRING};
  arg.text.bytes = lua_tolstring(L, index, &arg.text.size);
  if (arg.text.size > MAX_STRING) arg.text.size = MAX_STRING;
  return arg;
}

typedef struct {
  Args *args;
  const void *path[ARGS_MAX_DEPTH]; /* The tables that are open, to detect a cycle. */
  bool truncated;
} Encoder;

/* Returns whether a nested table may be encoded: it is neither part of a cycle nor too deep. */
static bool can_enter(const Encoder *encoder, const void *table, int depth) {
  for (int i = 0; i < depth; i++) {
    if (encoder->path[i] == table) return false;
  }
  return depth < ARGS_MAX_DEPTH;
}

/* Encodes the table on top. It is a list if its keys came as 1, 2, 3 and so on. */
static void encode_table(lua_State *L, Encoder *encoder, int depth) {
  Args *args = encoder->args;
  size_t start = args->size;
  lua_Integer count = 0;
  bool list = depth > 0; /* The outermost table is always an object. */
  encoder->path[depth] = lua_topointer(L, -1);
  args_add(args, (Arg){.kind = ARG_OBJECT});
  lua_pushnil(L);
  while (lua_next(L, -2)) { /* Stack: table, key, value. */
    Arg key = trace_scalar(L, -2);
    Arg value = trace_scalar(L, -1);
    if (args->size + args_size(key) + args_size(value) + RESERVE > ARGS_MAX_BYTES) {
      encoder->truncated = true;
      lua_pop(L, 2);
      break;
    }
    count++;
    if (key.kind != ARG_INTEGER || key.integer != count) list = false;
    args_add(args, key);
    if (lua_istable(L, -1) && can_enter(encoder, lua_topointer(L, -1), depth + 1)) {
      encode_table(L, encoder, depth + 1);
    } else {
      bool is_long_string = lua_type(L, -1) == LUA_TSTRING && lua_rawlen(L, -1) > MAX_STRING;
      if (lua_istable(L, -1) || is_long_string) encoder->truncated = true;
      args_add(args, value);
    }
    lua_pop(L, 1);
  }
  if (list && count > 0) args->bytes[start] = ARG_LIST;
  if (depth == 0 && encoder->truncated) {
    args_add(args, string_arg("truncated"));
    args_add(args, (Arg){.kind = ARG_TRUE});
  }
  args_add(args, (Arg){.kind = ARG_END});
}

void trace_encode_args(lua_State *L, int index, Args *args) {
  /* Each level of nesting needs room for a table, a key and a value. */
  luaL_checkstack(L, 3 * ARGS_MAX_DEPTH, NULL);
  args->size = 0;
  lua_pushvalue(L, index);
  encode_table(L, &(Encoder){.args = args}, 0);
  lua_pop(L, 1);
}

void trace_push_arg(lua_State *L, Text *rest) {
  luaL_checkstack(L, 3, NULL);
  Arg arg = args_next(rest);
  if (arg.kind == ARG_OBJECT || arg.kind == ARG_LIST) {
    lua_newtable(L);
    while (rest->size > 0 && rest->bytes[0] != ARG_END) {
      trace_push_arg(L, rest); /* The key. */
      trace_push_arg(L, rest); /* The value. */
      lua_rawset(L, -3);
    }
    args_next(rest);
  } else if (arg.kind == ARG_STRING) {
    lua_pushlstring(L, arg.text.bytes, arg.text.size);
  } else if (arg.kind == ARG_INTEGER) {
    lua_pushinteger(L, arg.integer);
  } else if (arg.kind == ARG_FLOAT) {
    lua_pushnumber(L, arg.real);
  } else {
    lua_pushboolean(L, arg.kind == ARG_TRUE);
  }
}
