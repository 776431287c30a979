/* This process: its clock, CPU, terminal and signals. */
#include "os/self.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bind/bind.h"
#include "bind/vm/hook.h"
#include "os/clock.h"
#include "os/io.h"
#include "os/signals.h"

static int push_integer(lua_State *L, lua_Integer value) {
  lua_pushinteger(L, value);
  return 1;
}

static int now(lua_State *L) {
  return push_integer(L, clock_now_ns());
}

static int unix_now(lua_State *L) {
  return push_integer(L, clock_read_ns(CLOCK_REALTIME));
}

static int sleep_until(lua_State *L) {
  struct timespec deadline = clock_timespec(luaL_checkinteger(L, 1));
  lua_pushboolean(L, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == 0);
  return 1;
}

static int wait_readable(lua_State *L) {
  lua_pushboolean(L, io_wait((int)luaL_checkinteger(L, 1), luaL_checkinteger(L, 2)) == 0);
  return 1;
}

static int get_pid(lua_State *L) {
  return push_integer(L, self_pid());
}

static int change_directory(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  return bind_result(L, chdir(path) == 0 ? 0 : errno, path);
}

static int current_cpu(lua_State *L) {
  return push_integer(L, sched_getcpu());
}

#define AFFINITY_TYPE "luaperf.Affinity"

typedef struct {
  cpu_set_t sets[8]; /* 8192 CPUs, the kernel's own limit */
} Affinity;

static int pin(lua_State *L) {
  Affinity one = {0};
  CPU_SET_S((size_t)luaL_checkinteger(L, 1), sizeof one, one.sets);
  Affinity *before = bind_new(L, AFFINITY_TYPE, sizeof *before, 0);
  bool pinned = sched_getaffinity(0, sizeof *before, before->sets) == 0 &&
                sched_setaffinity(0, sizeof one, one.sets) == 0;
  return pinned ? 1 : bind_result(L, errno, NULL);
}

static int unpin(lua_State *L) {
  const Affinity *before = luaL_checkudata(L, 1, AFFINITY_TYPE);
  sched_setaffinity(0, sizeof *before, before->sets);
  return 0;
}

static int cpu_elsewhere(lua_State *L) {
  /* The process first: this thread's own time between the two readings then counts against. */
  int64_t process_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
  int64_t others_ns = process_ns - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  struct rusage children;
  getrusage(RUSAGE_CHILDREN, &children);
  return push_integer(L, (others_ns > 0 ? others_ns : 0) + self_cpu_ns(&children));
}

static int terminal_columns(lua_State *L) {
  struct winsize size;
  if (ioctl((int)luaL_checkinteger(L, 1), TIOCGWINSZ, &size) != 0) return 0;
  return push_integer(L, size.ws_col > 0 ? size.ws_col : 80);
}

/* Through the readline that the loaded module at a path is linked with. */
static int restore_terminal(lua_State *L) {
  void *module = dlopen(luaL_checkstring(L, 1), RTLD_LAZY | RTLD_NOLOAD);
  if (!module) return 0;
  void (*restore)(void) = (void (*)(void))dlsym(module, "rl_deprep_terminal");
  if (restore) restore();
  dlclose(module);
  return 0;
}

/* The state that a signal interrupts. Only luaperf's own processes set it, and they have one. */
static lua_State *interruptible;

static void raise_interrupted(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  lua_pushliteral(L, "interrupted");
  lua_error(L);
}

/* Setting a hook is the one thing that Lua allows in a signal handler. */
static void interrupt(void) {
  hook_interrupt(interruptible, raise_interrupted);
}

static int catch_signal(lua_State *L) {
  lua_Integer signal = luaL_checkinteger(L, 1);
  luaL_argcheck(L, signal > 0 && signal < NSIG, 1, "no such signal");
  bool raise = lua_toboolean(L, 2);
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  interruptible = lua_tothread(L, -1);
  return bind_result(L, signals_catch((int)signal, raise ? interrupt : NULL), NULL);
}

static int caught_signal(lua_State *L) {
  int signal = signals_caught();
  if (lua_toboolean(L, 1)) signals_forget();
  return signal ? push_integer(L, signal) : 0;
}

static int end_group_with_parent(lua_State *L) {
  (void)L;
  signals_end_group_with_parent();
  return 0;
}

void bind_self(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"now", now},
      {"unix_now", unix_now},
      {"sleep_until", sleep_until},
      {"wait_readable", wait_readable},
      {"pid", get_pid},
      {"change_directory", change_directory},
      {"current_cpu", current_cpu},
      {"pin", pin},
      {"cpu_elsewhere", cpu_elsewhere},
      {"terminal_columns", terminal_columns},
      {"restore_terminal", restore_terminal},
      {"catch_signal", catch_signal},
      {"caught_signal", caught_signal},
      {"end_group_with_parent", end_group_with_parent},
      {NULL, NULL},
  };
  luaL_newmetatable(L, AFFINITY_TYPE); /* no __gc: a pin that is dropped stays */
  lua_pushcfunction(L, unpin);
  lua_setfield(L, -2, "__close");
  lua_pop(L, 1);
  luaL_setfuncs(L, functions, 0);
}
