/* Gives Lua a named pipe that never blocks, whatever its other users do. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "tool/tool.h"

#define FIFO_TYPE "luaperf.Fifo"

/* The handle's user value 1 is the path. */
typedef struct {
  int fd; /* -1 while nothing is owned. */
} Fifo;

static int check_fd(lua_State *L) {
  const Fifo *fifo = luaL_checkudata(L, 1, FIFO_TYPE);
  if (fifo->fd < 0) luaL_error(L, "the FIFO is closed");
  return fifo->fd;
}

/* Makes a FIFO, or takes over one that is there, and opens it. Returns 0 or an errno. */
static int create_and_open(Fifo *fifo, const char *path) {
  if (mkfifo(path, 0600) != 0 && errno != EEXIST) return errno;
  struct stat status;
  if (lstat(path, &status) != 0) return errno;
  if (!S_ISFIFO(status.st_mode)) return EEXIST;
  /* O_RDWR holds both ends, so this waits for no peer and sees no end of file when one leaves. */
  fifo->fd = open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
  if (fifo->fd < 0) return errno;
  return fchmod(fifo->fd, 0600) == 0 ? 0 : errno;
}

/* core.fifo(path) makes a FIFO, or takes over one that is there. Returns a handle, or nil, a
 * message and an errno. */
static int fifo_open(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  Fifo *fifo = bind_new(L, FIFO_TYPE, sizeof *fifo, 1);
  fifo->fd = -1;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  int error = create_and_open(fifo, path);
  if (!error) return 1;
  io_close(&fifo->fd);
  return bind_result(L, error, path);
}

/* fifo:read(deadline_ns) returns the next bytes, or "" if none came by that time of core.now(). */
static int fifo_read(lua_State *L) {
  return bind_read(L, check_fd(L), luaL_checkinteger(L, 2));
}

/* fifo:write(bytes) writes as many of the bytes as fit, and returns their number. */
static int fifo_write(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  ssize_t written = write(check_fd(L), bytes, size);
  lua_pushinteger(L, written > 0 ? written : 0);
  return 1;
}

static bool path_names_descriptor(const char *path, int fd) {
  struct stat opened;
  struct stat named;
  if (fstat(fd, &opened) != 0 || lstat(path, &named) != 0) return false;
  return file_is_same(&opened, &named);
}

/* fifo:close() closes the FIFO and removes its path, unless another file has taken that path since.
 * Returns nothing. */
static int fifo_close(lua_State *L) {
  Fifo *fifo = luaL_checkudata(L, 1, FIFO_TYPE);
  if (fifo->fd < 0) return 0;
  lua_getiuservalue(L, 1, 1);
  const char *path = lua_tostring(L, -1);
  if (path_names_descriptor(path, fifo->fd)) unlink(path);
  io_close(&fifo->fd);
  return 0;
}

void bind_fifo(lua_State *L) {
  static const luaL_Reg methods[] = {{"read", fifo_read}, {"write", fifo_write}, {NULL, NULL}};
  bind_class(L, FIFO_TYPE, methods, fifo_close);
  bind_set_function(L, "fifo", fifo_open);
}
