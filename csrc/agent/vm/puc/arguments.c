/* Checks that arguments can be read straight from the stack. */
#include "agent/vm/puc/arguments.h"

atomic_bool arguments_are_readable;

/* Is called with one short string. */
static int check_own_argument(lua_State *L) {
  lua_Debug call;
  const LuaCoroutine *coroutine = (const LuaCoroutine *)L;
  if (!lua_getstack(L, 0, &call) || (const void *)call.i_ci != coroutine->innermost) return 0;
  const LuaSlot *slot = arguments_sole_slot(L);
  if (!slot || slot->tag != SLOT_SHORT_STRING || slot->value != lua_topointer(L, 1)) return 0;
  const LuaString *string = slot->value;
  size_t size;
  const char *bytes = lua_tolstring(L, 1, &size);
  arguments_are_readable = string->bytes == bytes && string->short_size == size;
  return 0;
}

void arguments_check(lua_State *L) {
  lua_pushcfunction(L, check_own_argument);
  lua_pushliteral(L, "a short name");
  lua_call(L, 1, 0);
}
