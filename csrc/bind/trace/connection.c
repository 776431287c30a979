/* A stream on its way to a viewer, a FIFO or a file. */
#include <errno.h>
#include <stdlib.h>

#include "bind/trace/trace.h"
#include "os/write_queue.h"
#include "os/self.h"
#include "trace/stream.h"

#define FEED_TYPE "luaperf.Feed"

/* While the reader is further behind than this, frames are dropped. */
#define MAX_BACKLOG (4U << 20)

typedef struct {
  Stream *stream; /* NULL once it has ended */
  Outlet outlet;
  pid_t owner;
  size_t allowance; /* what is left of the first update, which does not count as backlog */
  uint64_t dropped;
} Feed;

static void end_stream(Feed *feed) {
  if (!feed->stream) return;
  feed->dropped = feed->stream->score.dropped;
  stream_free(feed->stream);
  feed->stream = NULL;
}

static bool is_open(const Feed *feed) {
  return feed->stream && feed->owner == self_pid();
}

static int pump(Feed *feed, bool last) {
  Stream *stream = feed->stream;
  Outlet *outlet = &feed->outlet;
  bool first = !stream->begun;
  stream->score.congested = outlet_backlog(outlet) > feed->allowance + MAX_BACKLOG;
  int error = last ? stream_finish(stream, false) : stream_update(stream);
  size_t before = outlet_backlog(outlet);
  if (first) feed->allowance = before;
  if (!error) error = outlet_flush(outlet);
  size_t written = before - outlet_backlog(outlet);
  feed->allowance -= written < feed->allowance ? written : feed->allowance;
  return error;
}

static int feed_update(lua_State *L) {
  Feed *feed = bind_check_self(L, FEED_TYPE);
  int error = is_open(feed) ? pump(feed, false) : EPIPE;
  const Guest *viewer = feed->outlet.viewer;
  if (!error && viewer && guest_ended(viewer) && outlet_reader_left(&feed->outlet)) error = EPIPE;
  if (error) end_stream(feed);
  if (error != EPIPE) return bind_result(L, error, NULL);
  lua_pushboolean(L, false);
  return 1;
}

static int feed_is_open(lua_State *L) {
  const Feed *feed = bind_check_self(L, FEED_TYPE);
  lua_pushboolean(L, is_open(feed) && !outlet_reader_left(&feed->outlet));
  return 1;
}

static int feed_ending(lua_State *L) {
  const Feed *feed = bind_check_self(L, FEED_TYPE);
  const Process *viewer = feed->outlet.viewer ? guest_ended(feed->outlet.viewer) : NULL;
  return viewer ? bind_push_ending(L, viewer) : 0;
}

static int feed_dropped(lua_State *L) {
  const Feed *feed = bind_check_self(L, FEED_TYPE);
  lua_pushinteger(L, (lua_Integer)(feed->stream ? feed->stream->score.dropped : feed->dropped));
  return 1;
}

static int feed_close(lua_State *L) {
  Feed *feed = luaL_checkudata(L, 1, FEED_TYPE);
  bool deliver = is_open(feed) && pump(feed, true) == 0;
  end_stream(feed);
  outlet_close(&feed->outlet, deliver);
  return 0;
}

/* Takes the tracers, a path or a command, and `name`, `level` and `for_despiker`. */
static int feed_open(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 3, LUA_TTABLE);
  const char **argv = lua_istable(L, 2) ? bind_push_strings(L, 2) : NULL;
  const char *target = argv ? argv[0] : bind_check_text(L, 2);
  luaL_argcheck(L, target, 2, "empty command");
  Feed *feed = bind_new(L, FEED_TYPE, sizeof *feed, 0);
  feed->outlet.fd = -1;
  Stream *stream = feed->stream = calloc(1, sizeof *stream);
  if (!stream) return bind_result(L, ENOMEM, NULL);
  stream->score.out = &feed->outlet.queue;
  stream->score.frame_level = (size_t)bind_integer_field(L, 3, "level", 0);
  stream->score.for_despiker = bind_flag_field(L, 3, "for_despiker");
  if (lua_getfield(L, 3, "name") == LUA_TSTRING)
    wire_name(&stream->score.frame_name, (Text){lua_tostring(L, -1), lua_rawlen(L, -1)});
  lua_pop(L, 1);
  for (int i = 1; i <= STREAM_MAX_TRACERS && (size_t)i <= lua_rawlen(L, 1); i++) {
    lua_rawgeti(L, 1, i);
    const TracerHandle *handle = luaL_checkudata(L, -1, TRACER_TYPE);
    if (handle->tracer) stream_add_tracer(stream, handle->tracer);
    lua_pop(L, 1);
  }
  int error =
      argv ? outlet_open_viewer(&feed->outlet, argv) : outlet_open_path(&feed->outlet, target);
  if (error) {
    end_stream(feed);
    return bind_result(L, error, target);
  }
  feed->owner = self_pid();
  return 1;
}

void trace_add_feed(lua_State *L) {
  static const luaL_Reg methods[] = {{"update", feed_update},
                                     {"open", feed_is_open},
                                     {"ending", feed_ending},
                                     {"dropped", feed_dropped},
                                     {NULL, NULL}};
  bind_class(L, FEED_TYPE, methods, feed_close);
  lua_pushcfunction(L, feed_open);
  lua_setfield(L, -2, "feed");
}
