/* Is a minimal Lua interpreter: `host [-e CODE]... [SCRIPT ARG...]`. Sanitizers have to be linked
 * into the program, because with LD_PRELOAD every child process would inherit them. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <string.h>

/* Sets the global `arg` as the standard interpreter does, with the script at index 0. */
static void set_arg(lua_State *L, int argc, char **argv, int script) {
  lua_newtable(L);
  for (int i = 0; i < argc; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i - script);
  }
  lua_setglobal(L, "arg");
}

static int add_traceback(lua_State *L) {
  luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
  return 1;
}

/* Calls the function below its arguments, with a message handler below it. */
static int call(lua_State *L, int arguments) {
  int handler = lua_gettop(L) - arguments;
  lua_pushcfunction(L, add_traceback);
  lua_insert(L, handler);
  int status = lua_pcall(L, arguments, 0, handler);
  lua_remove(L, handler);
  return status;
}

static int run_script(lua_State *L, const char *path) {
  int status = luaL_loadfile(L, path);
  if (status != LUA_OK) return status;
  lua_getglobal(L, "arg");
  int table = lua_gettop(L);
  int count = (int)luaL_len(L, table);
  luaL_checkstack(L, count + 1, NULL);
  for (int i = 1; i <= count; i++) lua_rawgeti(L, table, i);
  lua_remove(L, table);
  return call(L, count);
}

/* Runs each -e option and then the script, with the same calls on the stack as the standard
 * interpreter has. Its arguments are argc and argv. Returns whether all succeeded. */
static int run(lua_State *L) {
  int argc = (int)lua_tointeger(L, 1);
  char **argv = lua_touserdata(L, 2);
  int first = argc > 1 && strcmp(argv[1], "-E") == 0 ? 2 : 1; /* It reads no LUA_INIT anyway. */
  int script = first;
  while (script + 1 < argc && strcmp(argv[script], "-e") == 0) script += 2;
  set_arg(L, argc, argv, script);
  int status = LUA_OK;
  for (int i = first + 1; i < script && status == LUA_OK; i += 2) {
    status = luaL_loadstring(L, argv[i]);
    if (status == LUA_OK) status = call(L, 0);
  }
  if (status == LUA_OK && script < argc) status = run_script(L, argv[script]);
  if (status != LUA_OK) (void)fprintf(stderr, "%s: %s\n", argv[0], lua_tostring(L, -1));
  lua_pushboolean(L, status == LUA_OK);
  return 1;
}

int main(int argc, char **argv) {
  if (argc == 2 && strcmp(argv[1], "-v") == 0) return puts(LUA_COPYRIGHT) < 0;
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  lua_pushcfunction(L, run);
  lua_pushinteger(L, argc);
  lua_pushlightuserdata(L, argv);
  int succeeded = lua_pcall(L, 2, 1, 0) == LUA_OK && lua_toboolean(L, -1);
  lua_close(L);
  return !succeeded;
}
