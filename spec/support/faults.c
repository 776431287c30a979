/* For tests: makes allocations fail. `make test-sanitized` links this into luaperf.core, with the
 * linker's --wrap for the C library's allocators. */
#include <errno.h>
#include <lauxlib.h>
#include <stdbool.h>
#include <sys/mman.h>

static _Thread_local lua_Integer left = -1;
static _Thread_local bool for_lua;
static _Thread_local int failures;

/* Lua collects and tries again, so it takes two in a row. */
static bool fails(bool is_lua) {
  if (left < 0 || is_lua != for_lua || failures > is_lua) return false;
  if (left > 0) {
    left--;
    return false;
  }
  failures++;
  errno = ENOMEM;
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define WRAP(type, name, failure, parameters, arguments)     \
  type __real_##name parameters;                             \
  type __wrap_##name parameters {                            \
    return fails(false) ? failure : __real_##name arguments; \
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
  return after > (block ? before : 0) && fails(true) ? NULL : inner(data, block, before, after);
}

/* fail(n, in_lua, fn): calls fn with its allocation after the nth failing. Returns whether there
 * was one, and then what pcall would. */
static int fail(lua_State *L) {
  for_lua = lua_toboolean(L, 2);
  failures = 0;
  left = luaL_checkinteger(L, 1);
  int status = lua_pcall(L, 0, 1, 0);
  left = -1;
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
