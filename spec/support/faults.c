/* Makes allocations fail, for tests. `make test-sanitized` links this into both modules, with the
 * linker's --wrap for the C library's allocators. */
#include <errno.h>
#include <lauxlib.h>
#include <stdbool.h>
#include <sys/mman.h>

/* How many more allocations succeed before one fails, or -1 if none is to fail. */
static _Thread_local lua_Integer successes_left = -1;
/* Whether Lua's allocations are the ones to fail, rather than those of the C library. */
static _Thread_local bool failing_in_lua;
static _Thread_local int failures;

/* Counts an allocation, and returns whether it is to fail. */
static bool should_fail(bool in_lua) {
  /* After a failure Lua collects garbage and tries again, so it takes two in a row. */
  int failures_wanted = in_lua ? 2 : 1;
  if (successes_left < 0 || in_lua != failing_in_lua || failures >= failures_wanted) return false;
  if (successes_left > 0) {
    successes_left--;
    return false;
  }
  failures++;
  errno = ENOMEM;
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define WRAP(type, name, failure, parameters, arguments)           \
  type __real_##name parameters;                                   \
  type __wrap_##name parameters {                                  \
    return should_fail(false) ? failure : __real_##name arguments; \
  }

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *block, size_t size), (block, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */

static lua_Alloc inner;

static void *allocate(void *data, void *block, size_t before, size_t after) {
  size_t old_size = block ? before : 0;
  if (after > old_size && should_fail(true)) return NULL;
  return inner(data, block, before, after);
}

/* fail(n, in_lua, fn) calls fn, lets n allocations succeed, and makes the next one fail. It returns
 * whether one did fail, and then what pcall would return. */
static int fail(lua_State *L) {
  failing_in_lua = lua_toboolean(L, 2);
  failures = 0;
  successes_left = luaL_checkinteger(L, 1);
  int status = lua_pcall(L, 0, 1, 0);
  successes_left = -1;
  lua_pushboolean(L, failures > 0);
  lua_pushboolean(L, status == LUA_OK);
  lua_rotate(L, -3, -1);
  return 3;
}

int luaopen_faults(lua_State *L) {
  void *data;
  inner = lua_getallocf(L, &data);
  lua_setallocf(L, allocate, data);
  lua_pushcfunction(L, fail);
  return 1;
}
