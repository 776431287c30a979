/* Gives Lua a socket between two luaperf processes, which carries lists of plain values.
 *
 * On the socket, each message comes after a header that holds its size. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/bind.h"
#include "agent/os/message.h"
#include "base/clock.h"
#include "base/io.h"

#define CHANNEL_TYPE "luaperf.Channel"
#define MAX_MESSAGE_BYTES (256U << 20)
#define READ_BYTES 4096

/* A child gets its channel as this descriptor. */
#define INHERITED_FD 3

/* The child moves it to this number or above, because some code assumes that low ones are free. */
#define LOWEST_MOVED_FD 20

typedef uint32_t Header;

typedef struct {
  int fd; /* -1 while nothing is owned. */
  Buffer outgoing;
  Buffer incoming;
  size_t delivered; /* How many bytes at the front of `incoming` were already returned. */
} Channel;

static Channel *check_channel(lua_State *L, int index) {
  Channel *channel = luaL_checkudata(L, index, CHANNEL_TYPE);
  if (channel->fd < 0) luaL_error(L, "the channel is closed");
  return channel;
}

int bind_channel_fd(lua_State *L, int index) {
  return check_channel(L, index)->fd;
}

/* Sends every byte, without a SIGPIPE if the peer has gone. Returns 0 or an errno. */
static int send_all(int fd, const char *bytes, size_t size) {
  size_t sent = 0;
  while (sent < size) {
    ssize_t part = send(fd, bytes + sent, size - sent, MSG_NOSIGNAL);
    if (part < 0 && errno != EINTR) return errno;
    if (part > 0) sent += (size_t)part;
  }
  return 0;
}

static int channel_send(lua_State *L) {
  Channel *channel = check_channel(L, 1);
  Buffer *out = &channel->outgoing;
  Header header = 0; /* This holds the place until the size is known. */
  out->size = 0;
  buffer_add(out, &header, sizeof header);
  message_encode(L, 2, out);
  if (out->failed || out->size > MAX_MESSAGE_BYTES) {
    int error = out->failed ? ENOMEM : EMSGSIZE;
    buffer_free(out);
    return bind_result(L, error, NULL);
  }
  header = (Header)(out->size - sizeof header);
  memcpy(out->bytes, &header, sizeof header);
  return bind_result(L, send_all(channel->fd, out->bytes, out->size), NULL);
}

static void discard_delivered(Channel *channel) {
  if (channel->delivered == 0) return;
  Buffer *in = &channel->incoming;
  in->size -= channel->delivered;
  memmove(in->bytes, in->bytes + channel->delivered, in->size);
  channel->delivered = 0;
}

/* Waits for more bytes, and appends them to `incoming`. Returns EPIPE if the peer has gone. */
static int read_more(Channel *channel, int64_t deadline_ns) {
  if (deadline_ns != NO_DEADLINE) {
    int error = io_wait(channel->fd, deadline_ns);
    if (error) return error;
  }
  Buffer *in = &channel->incoming;
  if (!buffer_reserve(in, READ_BYTES)) return ENOMEM;
  ssize_t got = read(channel->fd, in->bytes + in->size, in->capacity - in->size);
  if (got < 0 && errno == EINTR) return EINTR;
  if (got <= 0) return EPIPE;
  in->size += (size_t)got;
  return 0;
}

/* Reads until a header and its whole message are at the front of `incoming`, and sets *size to the
 * message's size. Returns 0 or an errno. */
static int await_message(Channel *channel, int64_t deadline_ns, Header *size) {
  const Buffer *in = &channel->incoming;
  for (;;) {
    if (in->size >= sizeof(Header)) {
      memcpy(size, in->bytes, sizeof(Header));
      if (*size > MAX_MESSAGE_BYTES) return EPROTO;
      if (in->size - sizeof(Header) >= *size) return 0;
    }
    int error = read_more(channel, deadline_ns);
    if (error) return error;
  }
}

static int channel_receive(lua_State *L) {
  Channel *channel = check_channel(L, 1);
  int64_t deadline_ns = luaL_optinteger(L, 2, NO_DEADLINE);
  lua_settop(L, 1);
  discard_delivered(channel);
  Header size = 0;
  int error = await_message(channel, deadline_ns, &size);
  if (error == ENOMEM) return bind_out_of_memory(L);
  if (error) {
    bool may_still_come = error == ETIMEDOUT || error == EINTR;
    luaL_pushfail(L);
    lua_pushstring(L, may_still_come ? "again" : "closed");
    return 2;
  }
  channel->delivered = sizeof(Header) + size;
  return message_decode(L, channel->incoming.bytes + sizeof(Header), size);
}

static int channel_read(lua_State *L) {
  return bind_read(L, bind_channel_fd(L, 1), luaL_optinteger(L, 2, NO_DEADLINE));
}

static int channel_close(lua_State *L) {
  Channel *channel = luaL_checkudata(L, 1, CHANNEL_TYPE);
  io_close(&channel->fd);
  buffer_free(&channel->outgoing);
  buffer_free(&channel->incoming);
  return 0;
}

int *bind_push_channel(lua_State *L) {
  Channel *channel = bind_new(L, CHANNEL_TYPE, sizeof *channel, 0);
  channel->fd = -1;
  return &channel->fd;
}

static int channel_pair(lua_State *L) {
  int *ours = bind_push_channel(L);
  int *theirs = bind_push_channel(L);
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
    return bind_result(L, errno, "socketpair");
  }
  *ours = fds[0];
  *theirs = fds[1];
  return 2;
}

/* Programs that this process starts do not inherit the channel. */
static int inherited_channel(lua_State *L) {
  int *fd = bind_push_channel(L);
  *fd = fcntl(INHERITED_FD, F_DUPFD_CLOEXEC, LOWEST_MOVED_FD);
  /* Under a low `ulimit -n` there is no such number. */
  if (*fd < 0) *fd = fcntl(INHERITED_FD, F_DUPFD_CLOEXEC, INHERITED_FD + 1);
  if (*fd < 0) return bind_result(L, errno, "descriptor 3");
  close(INHERITED_FD);
  return 1;
}

/* core.encode(value) -> the bytes that a channel would send */
static int encode(lua_State *L) {
  lua_settop(L, 1);
  Buffer *out = bind_push_buffer(L);
  lua_pushvalue(L, 1);
  message_encode(L, lua_gettop(L), out);
  return bind_buffer_result(L, out);
}

void bind_channel(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"send", channel_send},
      {"receive", channel_receive},
      {"read", channel_read},
      {NULL, NULL},
  };
  bind_class(L, CHANNEL_TYPE, methods, channel_close);
  bind_set_function(L, "channel_pair", channel_pair);
  bind_set_function(L, "encode", encode);
  bind_set_function(L, "inherited_channel", inherited_channel);
}
