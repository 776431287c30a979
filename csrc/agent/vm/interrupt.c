/* Interrupts Lua code by setting hooks, since a signal handler cannot raise an error itself.
 *
 * A hook belongs to one coroutine, and Lua does not say which one is running. Keeping track of
 * that would slow the measured code. So the handler starts at the main coroutine, and follows
 * each call of coroutine.resume or its like to the coroutine that the call is waiting for. */
#include "agent/vm/interrupt.h"

#include <signal.h>

#include "agent/vm/hook.h"
#include "agent/vm/puc/coroutines.h"
#include "agent/vm/standard.h"
#include "agent/vm/state.h"
#include "stack/guard.h"

/* Lua lets coroutines nest about 200 deep. */
#define MAX_NESTING 256

static lua_State *main_coroutine;
static Resumers resumers;

/* Since the last cancellation: the number of requests, up to 2, and whether a hook has raised. */
static volatile sig_atomic_t requests;
static volatile sig_atomic_t has_raised;

/* Is the hook that raises the error. It removes itself unless there has been a second request. */
static void raise_interrupted(lua_State *L, lua_Debug *event) {
  (void)event;
  if (requests < 2) hook_clear(L);
  if (requests == 0) return;
  has_raised = true;
  lua_pushliteral(L, "interrupted");
  lua_error(L);
}

/* Is the hook of a coroutine that waits in a function from coroutine.wrap. That function passes an
 * error on by itself, and raising another would break into the clean-up. */
static void raise_unless_passed_on(lua_State *L, lua_Debug *event) {
  if (requests == 1 && has_raised) {
    hook_clear(L);
  } else {
    raise_interrupted(L, event);
  }
}

/* Returns the C function that a coroutine is in, or NULL. The function lies just below its
 * arguments. lua_getinfo would push it, which a signal handler must not do. */
static lua_CFunction current_function(lua_State *coroutine) {
  return lua_tocfunction(coroutine, -lua_gettop(coroutine) - 1);
}

typedef struct {
  lua_Hook usual;
  lua_Hook in_wrap; /* For a coroutine that waits in a function from coroutine.wrap. */
} Hooks;

/* Sets the hook of each coroutine from the main one to the running one. `data` is the Hooks. */
static bool hook_active_coroutines(void *data) {
  const Hooks *hooks = data;
  lua_State *coroutine = main_coroutine;
  for (int depth = 0; depth < MAX_NESTING && coroutine && coroutine_is_active(coroutine); depth++) {
    hook_interrupt(coroutine, hooks->usual);
    lua_CFunction function = current_function(coroutine);
    if (!function) break;
    if (function == resumers.wrapped) {
      hook_interrupt(coroutine, hooks->in_wrap);
      coroutine = lua_tothread(coroutine, lua_upvalueindex(1));
    } else if (function == resumers.resume || function == resumers.close) {
      coroutine = lua_tothread(coroutine, 1);
    } else {
      break;
    }
  }
  return true;
}

/* The signal may have come while Lua was moving a stack, and reading that stack can then fault.
 * Such a fault only ends the search. The coroutines before it have their hooks, and the next
 * request searches again. */
static void hook_with_guard(lua_Hook hook, lua_Hook in_wrap) {
  /* The main coroutine needs no search, so it gets its hook even if the guard cannot be used. */
  hook_interrupt(main_coroutine, hook);
  /* In LuaJIT, all coroutines share that hook. */
  if (!state_is_luajit()) guard_run(hook_active_coroutines, &(Hooks){hook, in_wrap});
}

void interrupt_request(void) {
  if (requests < 2) requests++;
  hook_with_guard(raise_interrupted, raise_unless_passed_on);
}

void interrupt_with(lua_Hook hook) {
  hook_with_guard(hook, hook);
}

void interrupt_prepare(lua_State *L) {
  if (!resumers.resume && !state_is_luajit()) {
    resumers = standard_resumers(L);
    guard_acquire();
  }
  main_coroutine = state_main(L);
}

void interrupt_cancel(void) {
  requests = 0;
  has_raised = false;
}
