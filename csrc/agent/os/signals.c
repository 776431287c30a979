/* Lets luaperf's own processes catch signals, and have a signal interrupt running Lua code. */
#include "base/signals.h"

#include <signal.h>

#include "agent/bind.h"
#include "agent/vm/interrupt.h"

static int catch_signal(lua_State *L) {
  lua_Integer signal = luaL_checkinteger(L, 1);
  luaL_argcheck(L, signal > 0 && signal < NSIG, 1, "no such signal");
  bool should_raise = lua_toboolean(L, 2);
  if (should_raise) interrupt_prepare(L);
  interrupt_cancel();
  int error = signals_catch((int)signal, should_raise ? interrupt_request : NULL);
  return bind_result(L, error, NULL);
}

static int caught_signal(lua_State *L) {
  int signal = signals_caught();
  bool should_forget = lua_toboolean(L, 1);
  if (should_forget) signals_forget();
  if (!signal) return 0;
  lua_pushinteger(L, signal);
  return 1;
}

static int end_group_with_parent(lua_State *L) {
  (void)L;
  signals_end_group_with_parent();
  return 0;
}

void bind_signals(lua_State *L) {
  bind_set_function(L, "catch_signal", catch_signal);
  bind_set_function(L, "caught_signal", caught_signal);
  bind_set_function(L, "end_group_with_parent", end_group_with_parent);
}
