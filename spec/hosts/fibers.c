/* A module for any Lua. `run(first, second)` runs two functions on fibers, whose stacks lie side by
 * side in one block of the heap. `switch()` gives way to the other. It ends when either returns. */
#include <lauxlib.h>
#include <lua.h>
#include <stdlib.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)128 << 10)

static ucontext_t caller;
static ucontext_t fibers[2];
static lua_State *coroutines[2];
static int running;

static void start(void) {
  if (lua_pcall(coroutines[running], 0, 0, 0) != 0) abort();
}

static int switch_fiber(lua_State *L) {
  (void)L;
  running = !running;
  swapcontext(&fibers[!running], &fibers[running]);
  return 0;
}

static int run(lua_State *L) {
  char *stacks = calloc(2, STACK_BYTES);
  for (int i = 0; i < 2; i++) {
    coroutines[i] = lua_newthread(L);
    lua_pushvalue(L, i + 1);
    lua_xmove(L, coroutines[i], 1);
    getcontext(&fibers[i]);
    fibers[i].uc_stack = (stack_t){.ss_sp = stacks + i * STACK_BYTES, .ss_size = STACK_BYTES};
    fibers[i].uc_link = &caller;
    makecontext(&fibers[i], start, 0);
  }
  swapcontext(&caller, &fibers[0]);
  /* One of the two is still on its stack, so the program must not use Lua again. */
  _Exit(0);
}

int luaopen_fibers(lua_State *L);
int luaopen_fibers(lua_State *L) {
  lua_pushcfunction(L, run);
  lua_setglobal(L, "run");
  lua_pushcfunction(L, switch_fiber);
  lua_setglobal(L, "switch");
  return 0;
}
