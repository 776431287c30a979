/* Lets luaperf's own processes catch signals, and have a signal interrupt running Lua code. */
#include "os/signals.h"

#include <signal.h>

#include "bind/bind.h"
#include "bind/vm/hook.h"

/* The main coroutine of the state that a signal interrupts. One variable is enough, because only
 * luaperf's own processes catch signals, and each of them has one state. */
static lua_State *interruptible;

static void raise_interrupted(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  lua_pushliteral(L, "interrupted");
  lua_error(L);
}

/* This runs in the signal handler, where it cannot raise. So it leaves that to a hook. */
static void interrupt(void) {
  hook_interrupt(interruptible, raise_interrupted);
}

static int catch_signal(lua_State *L) {
  lua_Integer signal = luaL_checkinteger(L, 1);
  luaL_argcheck(L, signal > 0 && signal < NSIG, 1, "no such signal");
  bool should_raise = lua_toboolean(L, 2);
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  interruptible = lua_tothread(L, -1);
  int error = signals_catch((int)signal, should_raise ? interrupt : NULL);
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
