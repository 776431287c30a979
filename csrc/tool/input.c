/* Lets the tool read a file or a pipe piece by piece, with deadlines.
 *
 * When the system refuses, a function returns nil, a message and an errno. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "tool/tool.h"

/* An Input holds only a descriptor, which is -1 while nothing is owned. */
#define INPUT_TYPE "luaperf.Input"

/* core.input(path?) returns an Input that reads the path, or by default standard input. */
static int input_open(lua_State *L) {
  const char *path = bind_optional_text(L, 1);
  int *fd = bind_new(L, INPUT_TYPE, sizeof *fd, 0);
  if (path) {
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  } else {
    *fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  }
  if (*fd < 0) return bind_result(L, errno, path ? path : "standard input");
  return 1;
}

/* input:read(deadline_ns) returns the next bytes. It returns "" if none came by that time of
 * core.now(), and nothing at the end of the file. */
static int input_read(lua_State *L) {
  const int *fd = luaL_checkudata(L, 1, INPUT_TYPE);
  return bind_read(L, *fd, luaL_checkinteger(L, 2));
}

/* input:close() closes the descriptor, and returns nothing. */
static int input_close(lua_State *L) {
  io_close(luaL_checkudata(L, 1, INPUT_TYPE));
  return 0;
}

void bind_input(lua_State *L) {
  static const luaL_Reg methods[] = {{"read", input_read}, {NULL, NULL}};
  bind_class(L, INPUT_TYPE, methods, input_close);
  bind_set_function(L, "input", input_open);
}
