/* A C module for tests, which runs Lua states on threads and records through luaperf.h. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <pthread.h>
#include <time.h>

#include "include/luaperf.h"

#define MAX_THREADS 8

static void *run_state(void *state) {
  lua_pcall(state, 0, 1, 0);
  return NULL;
}

/* Runs each chunk in a new state on a new thread, all at once. Returns their results or errors, as
 * strings. */
static int run(lua_State *L) {
  int count = lua_gettop(L);
  luaL_argcheck(L, count <= MAX_THREADS, 1, "too many");
  lua_State *states[MAX_THREADS];
  pthread_t threads[MAX_THREADS];
  for (int i = 0; i < count; i++) {
    states[i] = luaL_newstate();
    luaL_openlibs(states[i]);
    luaL_loadstring(states[i], lua_tostring(L, i + 1));
    pthread_create(&threads[i], NULL, run_state, states[i]);
  }
  for (int i = 0; i < count; i++) {
    pthread_join(threads[i], NULL);
    lua_pushstring(L, luaL_tolstring(states[i], -1, NULL));
    lua_close(states[i]);
  }
  return count;
}

/* Calls its argument inside a C zone, with one of every other event. */
static int record_from_c(lua_State *L) {
  const luaperf_Trace *trace = luaperf_trace(L);
  trace->enter("c zone", "native");
  trace->async_begin("c span", 7, NULL);
  lua_call(L, 0, 0);
  trace->instant("c instant", NULL);
  trace->counter("c counter", 1.5);
  trace->async_end("c span", 7, NULL);
  trace->leave();
  return 0;
}

static void *record_once(void *trace) {
  ((const luaperf_Trace *)trace)->instant("short-lived", NULL);
  return NULL;
}

/* Starts threads one after another, and each records one instant. */
static int record_on_new_threads(lua_State *L) {
  const luaperf_Trace *trace = luaperf_trace(L);
  for (lua_Integer left = luaL_checkinteger(L, 1); left > 0; left--) {
    pthread_t thread;
    int error = pthread_create(&thread, NULL, record_once, (void *)trace);
    if (!error) pthread_join(thread, NULL);
  }
  return 0;
}

static void spin(void *unused) {
  (void)unused;
  clock_t end = clock() + CLOCKS_PER_SEC / 5;
  while (clock() < end) continue;
}

/* Makes the calling thread spin for 200 ms as it exits, after the destructors of earlier keys. */
static int spin_at_exit(lua_State *L) {
  pthread_key_t key;
  if (pthread_key_create(&key, spin) != 0) return luaL_error(L, "no key is left");
  pthread_setspecific(key, L);
  return 0;
}

/* Uses up the keys of the process. */
static int take_all_keys(lua_State *L) {
  (void)L;
  pthread_key_t key;
  while (pthread_key_create(&key, NULL) == 0) continue;
  return 0;
}

int luaopen_threads(lua_State *L) {
  static const luaL_Reg functions[] = {{"run", run},
                                       {"record_from_c", record_from_c},
                                       {"record_on_new_threads", record_on_new_threads},
                                       {"spin_at_exit", spin_at_exit},
                                       {"take_all_keys", take_all_keys},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
