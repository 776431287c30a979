/* A sender's connection to a viewer, a FIFO or a file. It joins a stream to a write queue.
 *
 * - The stream (trace/stream.h) encodes the tracers' new events in the format of the viewer
 *   Despiker.
 * - The write queue (base/write_queue.h) holds the bytes until the reader has room for them. */
#include <errno.h>
#include <stdlib.h>

#include "agent/trace/trace.h"
#include "base/self.h"
#include "base/write_queue.h"
#include "trace/stream.h"

#define CONNECTION_TYPE "luaperf.Connection"

/* While the reader is more than this many bytes behind, frames are dropped. */
#define MAX_BACKLOG (4U << 20)

typedef struct {
  Stream *stream; /* It is NULL once the stream has ended. */
  WriteQueue queue;
  pid_t owner;      /* A forked child has another pid, and must not write. */
  size_t allowance; /* The unsent bytes of the first update, which are not backlog. */
  uint64_t dropped; /* The stream's count of dropped frames when it ended. */
} Connection;

static void end_stream(Connection *connection) {
  if (!connection->stream) return;
  connection->dropped = connection->stream->shared.dropped;
  stream_free(connection->stream);
  connection->stream = NULL;
}

static bool is_open(const Connection *connection) {
  return connection->stream && connection->owner == self_pid();
}

/* Encodes what is new, and writes what the reader has room for. `last` also ends the stream.
 * Returns 0 or an errno. */
static int send_new_events(Connection *connection, bool last) {
  Stream *stream = connection->stream;
  WriteQueue *queue = &connection->queue;
  bool first = !stream->begun;
  stream->shared.congested = write_queue_backlog(queue) > connection->allowance + MAX_BACKLOG;
  int error = last ? stream_finish(stream, false) : stream_update(stream);
  size_t before = write_queue_backlog(queue);
  if (first) connection->allowance = before;
  if (!error) error = write_queue_flush(queue);
  size_t written = before - write_queue_backlog(queue);
  connection->allowance -= written < connection->allowance ? written : connection->allowance;
  return error;
}

/* A viewer that has ended may have passed its input on to another process, which still reads. */
static bool viewer_is_gone(const WriteQueue *queue) {
  return queue->viewer && detached_ended(queue->viewer) && write_queue_reader_left(queue);
}

/* connection:update() sends what is new. Returns true, or false once the reader has gone, or nil, a
 * message and an errno. */
static int connection_update(lua_State *L) {
  Connection *connection = bind_check_self(L, CONNECTION_TYPE);
  int error = is_open(connection) ? send_new_events(connection, false) : EPIPE;
  if (!error && viewer_is_gone(&connection->queue)) error = EPIPE;
  if (error) end_stream(connection);
  if (error != EPIPE) return bind_result(L, error, NULL);
  lua_pushboolean(L, false);
  return 1;
}

/* connection:is_open() returns whether the stream goes on and its reader is still there. */
static int connection_is_open(lua_State *L) {
  const Connection *connection = bind_check_self(L, CONNECTION_TYPE);
  lua_pushboolean(L, is_open(connection) && !write_queue_reader_left(&connection->queue));
  return 1;
}

/* connection:ending() returns "exit" or "signal", and the status or the signal's number. It returns
 * nothing if there is no viewer, or the viewer still runs. */
static int connection_ending(lua_State *L) {
  const Connection *connection = bind_check_self(L, CONNECTION_TYPE);
  if (!connection->queue.viewer) return 0;
  const Process *ended = detached_ended(connection->queue.viewer);
  if (!ended) return 0;
  return bind_push_ending(L, ended);
}

/* connection:dropped() returns how many frames were left out. */
static int connection_dropped(lua_State *L) {
  const Connection *connection = bind_check_self(L, CONNECTION_TYPE);
  const Stream *stream = connection->stream;
  uint64_t dropped = stream ? stream->shared.dropped : connection->dropped;
  lua_pushinteger(L, (lua_Integer)dropped);
  return 1;
}

/* connection:close() sends the rest, and closes the connection. */
static int connection_close(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, CONNECTION_TYPE);
  int error = is_open(connection) ? send_new_events(connection, true) : EPIPE;
  end_stream(connection);
  write_queue_close(&connection->queue, error == 0);
  return 0;
}

/* The arguments of connection_open. The target is a path, or a viewer's command as a list. */
enum { TRACERS = 1, TARGET, OPTIONS };

static void read_stream_options(lua_State *L, StreamState *shared) {
  shared->frame_level = (size_t)bind_integer_field(L, OPTIONS, "level", 0);
  shared->for_despiker = bind_flag_field(L, OPTIONS, "for_despiker");
  int type = lua_getfield(L, OPTIONS, "name");
  if (type == LUA_TSTRING)
    wire_name(&shared->frame_name, (Text){lua_tostring(L, -1), lua_rawlen(L, -1)});
  lua_pop(L, 1);
}

/* Adds those of the tracers that are not closed. */
static void add_tracers(lua_State *L, Stream *stream) {
  for (int i = 1; i <= STREAM_MAX_TRACERS && (size_t)i <= lua_rawlen(L, TRACERS); i++) {
    lua_rawgeti(L, TRACERS, i);
    const TracerHandle *handle = luaL_checkudata(L, -1, TRACER_TYPE);
    if (handle->tracer) stream_add_tracer(stream, handle->tracer);
    lua_pop(L, 1);
  }
}

/* tracing.connect(tracers, target, options) returns a connection, or nil, a message and an
 * errno. */
static int connection_open(lua_State *L) {
  luaL_checktype(L, TRACERS, LUA_TTABLE);
  luaL_checktype(L, OPTIONS, LUA_TTABLE);
  const char **argv = lua_istable(L, TARGET) ? bind_push_strings(L, TARGET) : NULL;
  const char *target = argv ? argv[0] : bind_check_text(L, TARGET);
  luaL_argcheck(L, target, TARGET, "empty command");
  Connection *connection = bind_new(L, CONNECTION_TYPE, sizeof *connection, 0);
  WriteQueue *queue = &connection->queue;
  queue->fd = -1;
  connection->stream = calloc(1, sizeof *connection->stream);
  if (!connection->stream) return bind_result(L, ENOMEM, NULL);
  connection->stream->shared.out = &queue->buffer;
  read_stream_options(L, &connection->stream->shared);
  add_tracers(L, connection->stream);
  int error = argv ? write_queue_open_viewer(queue, argv) : write_queue_open_path(queue, target);
  if (error) {
    end_stream(connection);
    return bind_result(L, error, target);
  }
  connection->owner = self_pid();
  return 1;
}

void trace_add_connection(lua_State *L) {
  static const luaL_Reg methods[] = {{"update", connection_update},
                                     {"is_open", connection_is_open},
                                     {"ending", connection_ending},
                                     {"dropped", connection_dropped},
                                     {NULL, NULL}};
  bind_class(L, CONNECTION_TYPE, methods, connection_close);
  lua_pushcfunction(L, connection_open);
  lua_setfield(L, -2, "connect");
}
