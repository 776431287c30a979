/* A C program that embeds Lua. Its own zones, a worker thread's and Lua's share one timeline, which
 * it writes to host.json.
 *
 *   cc host.c -I/usr/include/lua5.4 -I DIRECTORY_OF_LUAPERF_H -llua5.4 -pthread */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "luaperf.h"

static const luaperf_Trace *trace;

static void *mix_audio(void *unused) {
  for (int i = 0; i < 20; i++) {
    trace->enter("mix", "audio");
    usleep(500);
    trace->leave();
  }
  return unused;
}

static void run(lua_State *L, const char *code) {
  int failed = luaL_dostring(L, code);
  if (failed) {
    (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
    exit(EXIT_FAILURE);
  }
}

int main(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  run(L, "trace = require 'luaperf.trace'");
  run(L, "tracer = trace.new(); tracer:install(); tracer:enable()");
  trace = luaperf_trace(L);
  if (!trace) return EXIT_FAILURE;

  pthread_t audio;
  int error = pthread_create(&audio, NULL, mix_audio, NULL);
  if (error) return EXIT_FAILURE;
  for (int frame = 0; frame < 20; frame++) {
    trace->enter("frame", NULL);
    run(L, "trace.call('script', string.rep, 'x', 100000)");
    trace->counter("frame number", frame);
    trace->leave();
  }
  pthread_join(audio, NULL);

  run(L, "assert(tracer:write('host.json'))");
  lua_close(L);
  return EXIT_SUCCESS;
}
