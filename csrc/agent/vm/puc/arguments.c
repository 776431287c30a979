/* Checks that arguments can be read straight from the stack. */
#include "agent/vm/puc/arguments.h"

#if LUA_VERSION_NUM >= 504

atomic_bool arguments_are_readable;

/* Is called with one short string. */
static int check_own_argument(lua_State *L) {
  lua_Debug call;
  const void *innermost = arguments_pointer_at(L, OWN_LAYOUT.coroutine.call);
  if (!lua_getstack(L, 0, &call) || (const void *)call.i_ci != innermost) return 0;
  const char *string = arguments_sole_object(L);
  if (!string || string != lua_topointer(L, 1)) return 0;
  size_t size;
  const char *bytes = lua_tolstring(L, 1, &size);
  Text text = arguments_text_of(string);
  arguments_are_readable = text.bytes == bytes && text.size == size;
  return 0;
}

void arguments_check(lua_State *L) {
  lua_pushcfunction(L, check_own_argument);
  lua_pushliteral(L, "a short name");
  lua_call(L, 1, 0);
}

#endif
