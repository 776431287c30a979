/* Asks the API where it can. The last Lua 5.1 has been released, so its structures are known. */
#include "agent/vm/state.h"

#if LUA_VERSION_NUM == 501

#include <string.h>

/* The offsets of lua_State's `l_G`, and of global_State's `GCthreshold` and `mainthread`. */
enum { GLOBAL = 32, THRESHOLD = 112, MAIN = 176 };

/* A stopped collector has this threshold. */
#define NEVER (SIZE_MAX - 2)

__attribute__((weak)) int luaJIT_setmode(lua_State *L, int index, int mode);

bool state_is_luajit(void) {
  return luaJIT_setmode != NULL;
}

static void read_global(const lua_State *L, int offset, void *word) {
  const char *global;
  memcpy(&global, (const char *)L + GLOBAL, sizeof global);
  memcpy(word, global + offset, sizeof(size_t));
}

lua_State *state_main(lua_State *L) {
  lua_State *main = L;
  if (!state_is_luajit()) read_global(L, MAIN, &main);
  return main;
}

bool state_collects(lua_State *L) {
  if (state_is_luajit()) return lua_gc(L, LUA_GCISRUNNING) > 0;
  size_t threshold;
  read_global(L, THRESHOLD, &threshold);
  return threshold != NEVER;
}

#else

bool state_is_luajit(void) {
  return false;
}

lua_State *state_main(lua_State *L) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main = lua_tothread(L, -1);
  lua_pop(L, 1);
  return main;
}

bool state_collects(lua_State *L) {
  return lua_gc(L, LUA_GCISRUNNING) > 0;
}

#endif

/* A chain of finalizers that release each other's objects is followed for this many collections. */
#define MAX_COLLECTIONS 200

size_t state_heap_bytes(lua_State *L) {
  return (size_t)lua_gc(L, LUA_GCCOUNT) * 1024 + (size_t)lua_gc(L, LUA_GCCOUNTB);
}

static int collect_once(lua_State *L) {
  lua_pushboolean(L, lua_gc(L, LUA_GCCOLLECT) >= 0);
  return 1;
}

bool state_collect_all(lua_State *L) {
  bool was_running = state_collects(L);
  size_t least = state_heap_bytes(L);
  int fruitless = 0;
  for (int i = 0; i < MAX_COLLECTIONS && fruitless < 2; i++) {
    /* Before 5.4, a finalizer's error ends the collection. */
    lua_pushcfunction(L, collect_once);
    bool has_failed = lua_pcall(L, 0, 1, 0) != LUA_OK;
    bool is_refused = !has_failed && !lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (is_refused) return false;
    size_t bytes = state_heap_bytes(L);
    fruitless = bytes < least || has_failed ? 0 : fruitless + 1;
    if (bytes < least) least = bytes;
  }
  /* In 5.1 and LuaJIT, a collection starts the collector again. */
  if (!was_running) lua_gc(L, LUA_GCSTOP);
  return true;
}

static int collect_all(lua_State *L) {
  lua_pushboolean(L, state_collect_all(L));
  return 1;
}

static int collects(lua_State *L) {
  lua_pushboolean(L, state_collects(L));
  return 1;
}

#ifndef LUAPERF_ABI

static int end_with(lua_State *L, int status, lua_KContext context) {
  (void)status;
  (void)context;
  return lua_gettop(L) - 1;
}

/* core.with(handle, fn, ...) -> the results of fn(handle, ...) */
static int with(lua_State *L) {
  lua_pushvalue(L, 1);
  lua_insert(L, 3);
  lua_toclose(L, 1);
  lua_callk(L, lua_gettop(L) - 2, LUA_MULTRET, 0, end_with);
  return end_with(L, LUA_OK, 0);
}

#endif

void bind_state(lua_State *L) {
#ifndef LUAPERF_ABI
  bind_set_function(L, "with", with);
#endif
  bind_set_function(L, "collect_all", collect_all);
  bind_set_function(L, "collects", collects);
}
