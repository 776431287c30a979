/* The least of a Lua interpreter: `host [-e CODE]... [SCRIPT ARG...]`. Sanitizers have to be
 * linked into the program, because with LD_PRELOAD every child process would inherit them. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  int script = 1;
  while (script + 1 < argc && strcmp(argv[script], "-e") == 0) script += 2;
  lua_newtable(L);
  for (int i = 0; i < argc; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i - script);
  }
  lua_setglobal(L, "arg");
  int failed = 0;
  for (int i = 2; !failed && i < script; i += 2) failed = luaL_dostring(L, argv[i]);
  if (!failed && script < argc) {
    failed = luaL_loadfile(L, argv[script]);
    for (int i = script + 1; !failed && i < argc; i++) lua_pushstring(L, argv[i]);
    if (!failed) failed = lua_pcall(L, argc - script - 1, 0, 0);
  }
  if (failed) (void)fprintf(stderr, "%s: %s\n", argv[0], luaL_tolstring(L, -1, NULL));
  lua_close(L);
  return failed;
}
