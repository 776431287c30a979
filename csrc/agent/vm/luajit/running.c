/* Finds where LuaJIT notes its running coroutine, by running another one and seeing what changes.
 */
#include "agent/vm/luajit/running.h"

#if LUA_VERSION_NUM == 501

#include "stack/layouts.h"

/* The field is within this many bytes of global_State, which is longer. */
#define SEARCHED_BYTES 512

bool running_has_gc64(lua_State *L) {
  lua_newtable(L);
  /* Without GC64, this byte is part of the table's pointer to its array, which is NULL. */
  const char *table = lua_topointer(L, -1);
  bool has_gc64 = table[LUAJIT_GC64_TYPE] == LUAJIT_TABLE;
  lua_pop(L, 1);
  return has_gc64;
}

/* Returns any of the layouts that have references of a size. They agree on lua_State. */
static const LuajitLayout *layout_with(int reference_size) {
  const LuajitLayout *const *layout = LUAJIT_LAYOUTS;
  while ((*layout)->reference_size != reference_size) layout++;
  return *layout;
}

/* Runs in a coroutine of its own, and fills in the RunningField that is its argument. It takes the
 * last field that refers to this coroutine, because the collector's lists come first. */
static int search(lua_State *L) {
  RunningField *field = lua_touserdata(L, 1);
  const LuajitLayout *layout = layout_with(field->mask == UINT32_MAX ? 4 : 8);
  const char *global = NULL;
  memcpy(&global, (const char *)L + layout->coroutine.global, (size_t)layout->reference_size);
  for (int offset = 0; offset < SEARCHED_BYTES; offset += layout->reference_size) {
    RunningField candidate = {global + offset, field->mask};
    if (running_coroutine(&candidate) == L) *field = candidate;
  }
  return 0;
}

/* Returns whether the RunningField that is its argument refers to the calling coroutine. */
static int confirm(lua_State *L) {
  const RunningField *field = lua_touserdata(L, 1);
  lua_pushboolean(L, field->address && running_coroutine(field) == L);
  return 1;
}

bool running_find(lua_State *L, RunningField *field) {
  *field = (RunningField){.mask = running_has_gc64(L) ? UINTPTR_MAX : UINT32_MAX};
  lua_State *other = lua_newthread(L);
  lua_pushcfunction(L, search);
  lua_pushlightuserdata(L, field);
  lua_xmove(L, other, 2);
  lua_pcall(other, 1, 0, 0);
  lua_pushcfunction(L, confirm);
  lua_pushlightuserdata(L, field);
  lua_call(L, 1, 1);
  bool is_found = lua_toboolean(L, -1);
  lua_pop(L, 2);
  return is_found;
}

#endif
