/* Has what only the tool does with its children. agent/os/process.c has the rest. */
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/detached.h"
#include "base/sibling.h"
#include "tool/tool.h"

static int adopt_sibling(lua_State *L) {
  int channel = bind_channel_fd(L, 1);
  int64_t deadline_ns = luaL_checkinteger(L, 2);
  int *sibling_channel = bind_push_channel(L);
  Process *sibling = bind_push_process(L);
  int error = sibling_adopt(channel, deadline_ns, sibling, sibling_channel);
  return error ? 0 : 2;
}

static int launch(lua_State *L) {
  const char **argv = bind_push_strings(L, 1);
  luaL_argcheck(L, argv[0], 1, "empty command");
  DetachedProcess *child = NULL;
  int error = detached_start(&child, argv, PROCESS_NULL, PROCESS_NULL);
  detached_release(child);
  return bind_result(L, error, argv[0]);
}

static int environment(lua_State *L) {
  lua_newtable(L);
  for (int i = 0; environ[i]; i++) {
    lua_pushstring(L, environ[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

/* core.wait_for_channels(channels, deadline_ns) */
static int wait_for_channels(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int64_t left_ns = luaL_checkinteger(L, 2) - clock_now_ns();
  size_t count = lua_rawlen(L, 1);
  struct pollfd *watched = lua_newuserdatauv(L, count * sizeof *watched, 0);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, 1, (lua_Integer)i + 1);
    watched[i] = (struct pollfd){.fd = bind_channel_fd(L, -1), .events = POLLIN};
    lua_pop(L, 1);
  }
  struct timespec limit = clock_timespec(left_ns > 0 ? left_ns : 0);
  ppoll(watched, count, &limit, NULL);
  return 0;
}

void bind_tool_process(lua_State *L) {
  bind_set_function(L, "adopt_sibling", adopt_sibling);
  bind_set_function(L, "launch", launch);
  bind_set_function(L, "environment", environment);
  bind_set_function(L, "wait_for_channels", wait_for_channels);
}
