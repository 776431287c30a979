/* Lets Lua read the clocks, and wait for a deadline. */
#include "base/clock.h"

#include <sys/resource.h>

#include "agent/bind.h"
#include "base/io.h"
#include "base/self.h"

static int now(lua_State *L) {
  lua_pushinteger(L, clock_now_ns());
  return 1;
}

static int unix_now(lua_State *L) {
  lua_pushinteger(L, clock_read_ns(CLOCK_REALTIME));
  return 1;
}

static int tick_period(lua_State *L) {
  struct timespec period = {0};
  clock_getres(CLOCK_MONOTONIC_COARSE, &period);
  lua_pushinteger(L, period.tv_nsec);
  return 1;
}

static int cpu_elsewhere(lua_State *L) {
  /* The process is read first. This thread's own time between the two readings then lowers the
   * difference, and is never mistaken for another thread's. */
  int64_t process_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
  int64_t other_threads_ns = process_ns - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  if (other_threads_ns < 0) other_threads_ns = 0;
  struct rusage children;
  getrusage(RUSAGE_CHILDREN, &children);
  lua_pushinteger(L, other_threads_ns + self_cpu_ns(&children));
  return 1;
}

static int sleep_until(lua_State *L) {
  struct timespec deadline = clock_timespec(luaL_checkinteger(L, 1));
  int error = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
  lua_pushboolean(L, !error);
  return 1;
}

static int wait_readable(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  int error = io_wait(fd, luaL_checkinteger(L, 2));
  lua_pushboolean(L, !error);
  return 1;
}

void bind_clock(lua_State *L) {
  bind_set_function(L, "now", now);
  bind_set_function(L, "unix_now", unix_now);
  bind_set_function(L, "tick_period", tick_period);
  bind_set_function(L, "cpu_elsewhere", cpu_elsewhere);
  bind_set_function(L, "sleep_until", sleep_until);
  bind_set_function(L, "wait_readable", wait_readable);
}
