/* A named pipe that never blocks, whatever its other users do. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bind/bind.h"
#include "os/io.h"

#define FIFO_TYPE "luaperf.Fifo"

/* User value 1 is the path. */
typedef struct {
  int fd; /* -1 while nothing is owned */
} Fifo;

static int check_fd(lua_State *L) {
  const Fifo *fifo = luaL_checkudata(L, 1, FIFO_TYPE);
  if (fifo->fd < 0) luaL_error(L, "the FIFO is closed");
  return fifo->fd;
}

static int fifo_open(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  Fifo *fifo = bind_new(L, FIFO_TYPE, sizeof *fifo, 1);
  fifo->fd = -1;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  struct stat status;
  if ((mkfifo(path, 0600) != 0 && errno != EEXIST) || lstat(path, &status) != 0) {
    return bind_result(L, errno, path);
  }
  if (!S_ISFIFO(status.st_mode)) return bind_result(L, EEXIST, path);
  /* Holding both ends, we wait for no peer and see no end when one leaves. */
  fifo->fd = open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
  if (fifo->fd >= 0 && fchmod(fifo->fd, 0600) == 0) return 1;
  int error = errno;
  io_close(&fifo->fd);
  return bind_result(L, error, path);
}

static int fifo_read(lua_State *L) {
  int fd = check_fd(L);
  char bytes[4096];
  ssize_t got = io_wait(fd, luaL_checkinteger(L, 2)) == 0 ? read(fd, bytes, sizeof bytes) : 0;
  lua_pushlstring(L, bytes, got > 0 ? (size_t)got : 0);
  return 1;
}

static int fifo_write(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  ssize_t written = write(check_fd(L), bytes, size);
  lua_pushinteger(L, written > 0 ? written : 0);
  return 1;
}

/* Removes the path only if it still is this FIFO. */
static int fifo_close(lua_State *L) {
  Fifo *fifo = luaL_checkudata(L, 1, FIFO_TYPE);
  struct stat ours;
  struct stat named;
  lua_getiuservalue(L, 1, 1);
  const char *path = lua_tostring(L, -1);
  if (fifo->fd >= 0 && fstat(fifo->fd, &ours) == 0 && lstat(path, &named) == 0 &&
      ours.st_dev == named.st_dev && ours.st_ino == named.st_ino) {
    unlink(path);
  }
  io_close(&fifo->fd);
  return 0;
}

void bind_fifo(lua_State *L) {
  bind_class(L, FIFO_TYPE, (luaL_Reg[]){{"read", fifo_read}, {"write", fifo_write}, {NULL, NULL}},
             fifo_close);
  lua_pushcfunction(L, fifo_open);
  lua_setfield(L, -2, "fifo");
}
