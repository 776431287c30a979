/* script_locals.h documents the exported functions. */
#include "agent/trace/script_locals.h"

#define KEEPER "luaperf.keep_locals"

/* Lua allows a function no more local variables than this. */
#define MAX_LOCALS 200

/* Returns the number of calls on the stack. Looking at one takes time in proportion to its level,
 * and there may be a million after an overflow, so this is a binary search. */
static int stack_depth(lua_State *L) {
  lua_Debug frame;
  int depth = 0;
  for (int step = 1 << 20; step > 0; step /= 2) {
    if (lua_getstack(L, depth + step - 1, &frame)) depth += step;
  }
  return depth;
}

void script_locals_keep(lua_State *L) {
  int top = lua_gettop(L);
  lua_Debug frame;
  bool is_prepared = lua_getfield(L, LUA_REGISTRYINDEX, KEEPER) == LUA_TTABLE;
  if (is_prepared && lua_getstack(L, stack_depth(L) - 2, &frame)) {
    for (int i = 1; i <= MAX_LOCALS; i++) {
      const char *name = lua_getlocal(L, &frame, i);
      if (!name) break;
      /* A name in parentheses is that of a temporary value, which may be stale. */
      if (name[0] == '(') {
        lua_pop(L, 1);
      } else {
        lua_rawseti(L, top + 1, i);
      }
    }
  }
  lua_settop(L, top);
}

static int keep_on_close(lua_State *L) {
  script_locals_keep(L);
  return 0;
}

void script_locals_prepare(lua_State *L) {
  lua_createtable(L, MAX_LOCALS, 0);
  lua_createtable(L, 0, 1);
  bind_set_function(L, "__close", keep_on_close);
  lua_setmetatable(L, -2);
  lua_setfield(L, LUA_REGISTRYINDEX, KEEPER);
}
