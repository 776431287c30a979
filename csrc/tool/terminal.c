/* Lets Lua ask for the terminal's width, and undo what readline did to its modes. */
#include <dlfcn.h>
#include <sys/ioctl.h>

#include "tool/tool.h"

/* The width of a terminal that does not report one. */
#define DEFAULT_COLUMNS 80

static int terminal_columns(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  struct winsize size;
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return 0;
  lua_pushinteger(L, size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS);
  return 1;
}

static int restore_terminal(lua_State *L) {
  void *module = dlopen(luaL_checkstring(L, 1), RTLD_LAZY | RTLD_NOLOAD);
  if (!module) return 0;
  void (*restore)(void) = (void (*)(void))dlsym(module, "rl_deprep_terminal");
  if (restore) restore();
  dlclose(module);
  return 0;
}

void bind_terminal(lua_State *L) {
  bind_set_function(L, "terminal_columns", terminal_columns);
  bind_set_function(L, "restore_terminal", restore_terminal);
}
