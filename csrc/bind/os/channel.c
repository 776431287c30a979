/* A socket between two luaperf processes that carries lists of plain Lua values.
 *
 * Sending allocates nothing in the Lua heap, nor does receiving numbers and short strings that the
 * receiver already has. A worker can therefore take orders without moving its collector.
 *
 * A message is a uint32 size and then its values, each a tag byte and a payload. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bind/bind.h"
#include "os/clock.h"
#include "os/io.h"

#define CHANNEL_TYPE "luaperf.Channel"
#define MAX_DEPTH 32
#define MAX_MESSAGE (256U << 20)
#define READ_SIZE 4096

enum { TAG_NIL, TAG_FALSE, TAG_TRUE, TAG_INTEGER, TAG_FLOAT, TAG_STRING, TAG_TABLE, TAG_END };

typedef struct {
  int fd; /* -1 once closed */
  Buffer outgoing;
  Buffer incoming;
  size_t delivered; /* bytes at the front of `incoming` that were already returned */
} Channel;

typedef struct {
  const char *at;
  const char *end;
} Cursor;

static Channel *check_channel(lua_State *L, int index) {
  Channel *channel = luaL_checkudata(L, index, CHANNEL_TYPE);
  if (channel->fd < 0) luaL_error(L, "the channel is closed");
  return channel;
}

int bind_channel_fd(lua_State *L, int index) {
  return check_channel(L, index)->fd;
}

static void add_tagged(Buffer *out, char tag, const void *payload, size_t size) {
  buffer_add_char(out, tag);
  buffer_add(out, payload, size);
}

static void encode(lua_State *L, int index, Buffer *out, int depth) {
  int type = lua_type(L, index);
  if (type == LUA_TNIL) {
    buffer_add_char(out, TAG_NIL);
  } else if (type == LUA_TBOOLEAN) {
    buffer_add_char(out, lua_toboolean(L, index) ? TAG_TRUE : TAG_FALSE);
  } else if (lua_isinteger(L, index)) {
    add_tagged(out, TAG_INTEGER, &(lua_Integer){lua_tointeger(L, index)}, sizeof(lua_Integer));
  } else if (type == LUA_TNUMBER) {
    add_tagged(out, TAG_FLOAT, &(lua_Number){lua_tonumber(L, index)}, sizeof(lua_Number));
  } else if (type == LUA_TSTRING) {
    size_t size;
    const char *text = lua_tolstring(L, index, &size);
    add_tagged(out, TAG_STRING, &size, sizeof size);
    buffer_add(out, text, size);
  } else if (type == LUA_TTABLE && depth < MAX_DEPTH) {
    luaL_checkstack(L, 3, NULL);
    buffer_add_char(out, TAG_TABLE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
      encode(L, lua_gettop(L) - 1, out, depth + 1);
      encode(L, lua_gettop(L), out, depth + 1);
    }
    buffer_add_char(out, TAG_END);
  } else {
    luaL_error(L, "cannot send a %s%s", lua_typename(L, type), depth ? " inside a table" : "");
  }
}

static int channel_send(lua_State *L) {
  Channel *channel = check_channel(L, 1);
  Buffer *out = &channel->outgoing;
  uint32_t size = 0;
  out->size = 0;
  buffer_add(out, &size, sizeof size);
  for (int i = 2; i <= lua_gettop(L); i++) encode(L, i, out, 0);
  if (out->failed || out->size > MAX_MESSAGE) {
    int error = out->failed ? ENOMEM : EMSGSIZE;
    buffer_free(out);
    return bind_result(L, error, NULL);
  }
  size = (uint32_t)(out->size - sizeof size);
  memcpy(out->bytes, &size, sizeof size);
  for (size_t sent = 0; sent < out->size;) {
    ssize_t part = send(channel->fd, out->bytes + sent, out->size - sent, MSG_NOSIGNAL);
    if (part < 0 && errno != EINTR) return bind_result(L, errno, NULL);
    if (part > 0) sent += (size_t)part;
  }
  return bind_result(L, 0, NULL);
}

static const char *take(lua_State *L, Cursor *cursor, size_t size) {
  if (size > (size_t)(cursor->end - cursor->at)) luaL_error(L, "corrupt message");
  cursor->at += size;
  return cursor->at - size;
}

/* Pushes one value. Returns false, having pushed nothing, at the end of a table. */
static bool decode(lua_State *L, Cursor *cursor, int depth) {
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
  } else if (tag == TAG_FLOAT) {
    lua_Number value;
    memcpy(&value, take(L, cursor, sizeof value), sizeof value);
    lua_pushnumber(L, value);
  } else if (tag == TAG_STRING) {
    size_t size;
    memcpy(&size, take(L, cursor, sizeof size), sizeof size);
    lua_pushlstring(L, take(L, cursor, size), size);
  } else if (tag == TAG_TABLE && depth < MAX_DEPTH) {
    lua_newtable(L);
    while (decode(L, cursor, depth + 1)) {
      if (!decode(L, cursor, depth + 1)) luaL_error(L, "corrupt message");
      lua_rawset(L, -3);
    }
  } else if (tag != TAG_END || depth == 0) {
    luaL_error(L, "corrupt message");
  }
  return tag != TAG_END;
}

/* Reads until a whole message is at the front of `incoming`. EPIPE when the peer has gone. */
static int await_message(Channel *channel, int64_t deadline_ns, uint32_t *size) {
  Buffer *in = &channel->incoming;
  for (;;) {
    if (in->size >= sizeof *size) {
      memcpy(size, in->bytes, sizeof *size);
      if (*size > MAX_MESSAGE) return EPROTO;
      if (in->size - sizeof *size >= *size) return 0;
    }
    int error = deadline_ns == NO_DEADLINE ? 0 : io_wait(channel->fd, deadline_ns);
    if (error) return error;
    if (!buffer_reserve(in, READ_SIZE)) return ENOMEM;
    ssize_t got = read(channel->fd, in->bytes + in->size, in->capacity - in->size);
    if (got <= 0) return got < 0 && errno == EINTR ? EINTR : EPIPE;
    in->size += (size_t)got;
  }
}

static int channel_receive(lua_State *L) {
  Channel *channel = check_channel(L, 1);
  int64_t deadline_ns = luaL_optinteger(L, 2, NO_DEADLINE);
  Buffer *in = &channel->incoming;
  if (channel->delivered > 0) {
    in->size -= channel->delivered;
    memmove(in->bytes, in->bytes + channel->delivered, in->size);
    channel->delivered = 0;
  }
  uint32_t size = 0;
  int error = await_message(channel, deadline_ns, &size);
  lua_settop(L, 1);
  if (error == ENOMEM) return luaL_error(L, "not enough memory");
  if (error) {
    luaL_pushfail(L);
    lua_pushstring(L, error == ETIMEDOUT || error == EINTR ? "again" : "closed");
    return 2;
  }
  channel->delivered = sizeof size + size;
  Cursor cursor = {in->bytes + sizeof size, in->bytes + channel->delivered};
  while (cursor.at < cursor.end) decode(L, &cursor, 0);
  return lua_gettop(L) - 1;
}

/* For a peer that is not luaperf: whatever bytes have come, "" if none yet, nil at the end. */
static int channel_read(lua_State *L) {
  int fd = check_channel(L, 1)->fd;
  char bytes[READ_SIZE];
  ssize_t got = 0;
  if (io_wait(fd, luaL_optinteger(L, 2, NO_DEADLINE)) == 0) {
    got = read(fd, bytes, sizeof bytes);
    if (got <= 0) return 0;
  }
  lua_pushlstring(L, bytes, (size_t)got);
  return 1;
}

static int channel_close(lua_State *L) {
  Channel *channel = luaL_checkudata(L, 1, CHANNEL_TYPE);
  io_close(&channel->fd);
  buffer_free(&channel->outgoing);
  buffer_free(&channel->incoming);
  return 0;
}

static Channel *push_channel(lua_State *L) {
  Channel *channel = bind_new(L, CHANNEL_TYPE, sizeof *channel, 0);
  channel->fd = -1;
  return channel;
}

int *bind_push_channel(lua_State *L) {
  return &push_channel(L)->fd;
}

static int channel_pair(lua_State *L) {
  Channel *ours = push_channel(L);
  Channel *theirs = push_channel(L);
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
    return bind_result(L, errno, "socketpair");
  }
  ours->fd = fds[0];
  theirs->fd = fds[1];
  return 2;
}

/* The channel that spawn put at descriptor 3. It moves out of the way of code that assumes that
 * low numbers are free, and is not passed on to programs that the worker starts. */
static int channel_inherited(lua_State *L) {
  Channel *channel = push_channel(L);
  channel->fd = fcntl(3, F_DUPFD_CLOEXEC, 20);
  if (channel->fd < 0) return bind_result(L, errno, "descriptor 3");
  close(3);
  return 1;
}

void bind_channel(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"send", channel_send}, {"receive", channel_receive}, {"read", channel_read}, {NULL, NULL}};
  static const luaL_Reg functions[] = {
      {"channel_pair", channel_pair}, {"inherited_channel", channel_inherited}, {NULL, NULL}};
  bind_class(L, CHANNEL_TYPE, methods, channel_close);
  luaL_setfuncs(L, functions, 0);
}
