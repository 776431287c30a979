/* Gives Lua the id of the calling process, what it has started and opened, and control of its
 * directory, its environment and its CPU. */
#include "base/self.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/bind.h"
#include "base/family.h"
#include "base/opens.h"

#define AFFINITY_TYPE "luaperf.Affinity"

/* The CPUs that a thread may run on. It has room for 8192, which is the kernel's own limit. */
typedef struct {
  cpu_set_t sets[8];
} Affinity;

static int get_pid(lua_State *L) {
  lua_pushinteger(L, self_pid());
  return 1;
}

static int has_children(lua_State *L) {
  lua_pushboolean(L, family_has_children());
  return 1;
}

static int has_threads(lua_State *L) {
  lua_pushboolean(L, family_has_threads());
  return 1;
}

static int may_have_orphans(lua_State *L) {
  lua_pushboolean(L, family_may_have_orphans());
  return 1;
}

static int change_directory(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  int error = chdir(path) == 0 ? 0 : errno;
  return bind_result(L, error, path);
}

static int set_variable(lua_State *L) {
  const char *name = bind_check_text(L, 1);
  const char *value = bind_optional_text(L, 2);
  int failed = value ? setenv(name, value, 1) : unsetenv(name);
  return bind_result(L, failed ? errno : 0, name);
}

static int log_opens(lua_State *L) {
  int log_fd;
  int error = opens_start(&log_fd);
  if (error) return bind_result(L, error, "ptrace");
  lua_pushfstring(L, "/proc/self/fd/%d", log_fd);
  return 1;
}

static int current_cpu(lua_State *L) {
  lua_pushinteger(L, sched_getcpu());
  return 1;
}

/* Returns the affinity that the thread had before, which restores itself when it is closed. */
static int pin(lua_State *L) {
  luaL_checkinteger(L, 1);
  Affinity chosen = {0};
  for (int i = 1; i <= lua_gettop(L); i++) {
    size_t cpu = (size_t)luaL_checkinteger(L, i);
    CPU_SET_S(cpu, sizeof chosen, chosen.sets);
  }
  Affinity *before = bind_new(L, AFFINITY_TYPE, sizeof *before, 0);
  if (sched_getaffinity(0, sizeof *before, before->sets) != 0) return bind_result(L, errno, NULL);
  if (sched_setaffinity(0, sizeof chosen, chosen.sets) != 0) return bind_result(L, errno, NULL);
  return 1;
}

/* Is the __close of an Affinity. It gives the thread its earlier CPUs back. */
static int unpin(lua_State *L) {
  const Affinity *before = luaL_checkudata(L, 1, AFFINITY_TYPE);
  sched_setaffinity(0, sizeof *before, before->sets);
  return 0;
}

void bind_self(lua_State *L) {
  /* An Affinity has no __gc, so that a thread stays pinned if the result of pin is dropped. */
  luaL_newmetatable(L, AFFINITY_TYPE);
  bind_set_function(L, "__close", unpin);
  lua_pop(L, 1);

  bind_set_function(L, "pid", get_pid);
  bind_set_function(L, "has_children", has_children);
  bind_set_function(L, "has_threads", has_threads);
  bind_set_function(L, "may_have_orphans", may_have_orphans);
  bind_set_function(L, "change_directory", change_directory);
  bind_set_function(L, "set_variable", set_variable);
  bind_set_function(L, "log_opens", log_opens);
  bind_set_function(L, "current_cpu", current_cpu);
  bind_set_function(L, "pin", pin);
}
