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

/* Runs each -e option and then the script. After a failure, the error is on top of the stack. */
static int run(lua_State *L, int argc, char **argv, int script) {
  for (int i = 2; i < script; i += 2) {
    int status = luaL_dostring(L, argv[i]);
    if (status != LUA_OK) return status;
  }
  if (script >= argc) return LUA_OK;
  int status = luaL_loadfile(L, argv[script]);
  if (status != LUA_OK) return status;
  for (int i = script + 1; i < argc; i++) lua_pushstring(L, argv[i]);
  return lua_pcall(L, argc - script - 1, 0, 0);
}

int main(int argc, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  int script = 1;
  while (script + 1 < argc && strcmp(argv[script], "-e") == 0) script += 2;
  set_arg(L, argc, argv, script);
  int status = run(L, argc, argv, script);
  if (status != LUA_OK) (void)fprintf(stderr, "%s: %s\n", argv[0], luaL_tolstring(L, -1, NULL));
  lua_close(L);
  return status;
}
