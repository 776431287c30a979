/* Lets Lua find and read files. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/bind.h"
#include "base/file.h"
#include "base/signals.h"

static int file_kind(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  struct stat status;
  if (stat(path, &status) != 0) return bind_result(L, errno, path);
  lua_pushstring(L, file_kind_name(status.st_mode));
  return 1;
}

static int real_path(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  char real[PATH_MAX];
  if (!realpath(path, real)) return bind_result(L, errno, path);
  lua_pushstring(L, real);
  return 1;
}

static int is_executable(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  lua_pushboolean(L, access(path, X_OK) == 0);
  return 1;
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

static int read_file(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  lua_Integer limit = luaL_checkinteger(L, 2);
  Buffer *out = bind_push_buffer(L);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return bind_unreadable(L, errno, path);
  int error = read_to_end(fd, limit, out);
  close(fd);
  if (error) return bind_result(L, error, path);
  return bind_buffer_result(L, out);
}

void bind_reading(lua_State *L) {
  bind_set_function(L, "file_kind", file_kind);
  bind_set_function(L, "real_path", real_path);
  bind_set_function(L, "is_executable", is_executable);
  bind_set_function(L, "read_file", read_file);
}
