/* Lets Lua read a file or a pipe: either whole, up to a limit, or piece by piece with deadlines.
 *
 * When the system refuses, a function returns nil, a message and an errno. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/bind.h"
#include "base/io.h"
#include "base/signals.h"

/* An Input holds only a descriptor, which is -1 while nothing is owned. */
#define INPUT_TYPE "luaperf.Input"

static int *push_input(lua_State *L) {
  int *fd = bind_new(L, INPUT_TYPE, sizeof *fd, 0);
  *fd = -1;
  return fd;
}

/* core.input(path?) returns an Input that reads the path, or by default standard input. */
static int input_open(lua_State *L) {
  const char *path = bind_optional_text(L, 1);
  int *fd = push_input(L);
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
  int64_t deadline_ns = luaL_checkinteger(L, 2);
  char bytes[1 << 16];
  size_t size = 0;
  if (io_wait(*fd, deadline_ns) == 0) {
    ssize_t got = read(*fd, bytes, sizeof bytes);
    if (got == 0) return 0;
    if (got < 0 && errno != EAGAIN && errno != EINTR) return bind_result(L, errno, NULL);
    if (got > 0) size = (size_t)got;
  }
  lua_pushlstring(L, bytes, size);
  return 1;
}

/* input:close() closes the descriptor, and returns nothing. */
static int input_close(lua_State *L) {
  io_close(luaL_checkudata(L, 1, INPUT_TYPE));
  return 0;
}

/* Reads until the end of the file, or until `out` runs out of memory. Returns 0 or an errno. */
static int read_to_end(int fd, lua_Integer limit, Buffer *out) {
  struct stat status;
  if (fstat(fd, &status) != 0) return errno;
  if (status.st_size > limit) return EFBIG;
  /* A buffer grows by twice what is asked for, so a regular file fits after one step. */
  size_t growth = (size_t)status.st_size / 2 + 2048;
  for (;;) {
    /* Pipes and the files of /proc have no size, so the limit also applies to what was read. */
    if ((lua_Integer)out->size > limit) return EFBIG;
    if (out->size == out->capacity) buffer_grow(out, growth);
    if (out->failed) return 0;
    ssize_t got = read(fd, out->bytes + out->size, out->capacity - out->size);
    if (got == 0) return 0;
    if (got > 0) {
      out->size += (size_t)got;
    } else if (errno != EINTR || signals_caught()) {
      /* An interrupted read is repeated, unless the signal is one that luaperf itself catches. */
      return errno;
    }
  }
}

/* core.read_file(path, limit) returns the whole file. Above `limit` bytes, it fails with EFBIG. */
static int read_file(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  lua_Integer limit = luaL_checkinteger(L, 2);
  int *fd = push_input(L);
  lua_toclose(L, -1);
  *fd = open(path, O_RDONLY | O_CLOEXEC);
  if (*fd < 0) return bind_result(L, errno, path);
  Buffer *out = bind_push_buffer(L);
  int error = read_to_end(*fd, limit, out);
  if (error) return bind_result(L, error, path);
  return bind_buffer_result(L, out);
}

void bind_input(lua_State *L) {
  static const luaL_Reg methods[] = {{"read", input_read}, {NULL, NULL}};
  bind_class(L, INPUT_TYPE, methods, input_close);
  bind_set_function(L, "input", input_open);
  bind_set_function(L, "read_file", read_file);
}
