/* Lets the tool read a file or a pipe with deadlines, make a file for a child's output, and make a
 * named pipe that never blocks. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "tool/tool.h"

/* The handle holds a descriptor, which is -1 while nothing is owned. The user value 1 of a FIFO is
 * its path. */
#define DESCRIPTOR_TYPE "luaperf.Descriptor"

int bind_check_descriptor(lua_State *L) {
  const int *fd = luaL_checkudata(L, 1, DESCRIPTOR_TYPE);
  if (*fd < 0) luaL_error(L, "the descriptor is closed");
  return *fd;
}

int *bind_push_descriptor(lua_State *L) {
  int *fd = bind_new(L, DESCRIPTOR_TYPE, sizeof *fd, 1);
  *fd = -1;
  return fd;
}

static int input_open(lua_State *L) {
  const char *path = bind_optional_text(L, 1);
  int *fd = bind_push_descriptor(L);
  if (path) {
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  } else {
    *fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  }
  if (*fd < 0) return bind_result(L, errno, path ? path : "standard input");
  return 1;
}

static int output_open(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  int *fd = bind_new(L, DESCRIPTOR_TYPE, sizeof *fd, 1);
  *fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  if (*fd < 0) return bind_result(L, errno, path);
  return 1;
}

/* Makes a FIFO, or takes over one that is there, and opens it. Returns 0 or an errno. */
static int create_and_open(int *fd, const char *path) {
  if (mkfifo(path, 0600) != 0 && errno != EEXIST) return errno;
  struct stat status;
  if (lstat(path, &status) != 0) return errno;
  if (!S_ISFIFO(status.st_mode)) return EEXIST;
  /* O_RDWR holds both ends, so this waits for no peer and sees no end of file when one leaves. */
  *fd = open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
  if (*fd < 0) return errno;
  return fchmod(*fd, 0600) == 0 ? 0 : errno;
}

static int fifo_open(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  int *fd = bind_push_descriptor(L);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  int error = create_and_open(fd, path);
  if (!error) return 1;
  io_close(fd);
  return bind_result(L, error, path);
}

static int method_read(lua_State *L) {
  return bind_read(L, bind_check_descriptor(L), luaL_checkinteger(L, 2));
}

static int method_write(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  ssize_t written = write(bind_check_descriptor(L), bytes, size);
  lua_pushinteger(L, written > 0 ? written : 0);
  return 1;
}

static int method_number(lua_State *L) {
  lua_pushinteger(L, bind_check_descriptor(L));
  return 1;
}

static bool path_names_descriptor(const char *path, int fd) {
  struct stat opened;
  struct stat named;
  if (fstat(fd, &opened) != 0 || lstat(path, &named) != 0) return false;
  return file_is_same(&opened, &named);
}

static int method_close(lua_State *L) {
  int *fd = luaL_checkudata(L, 1, DESCRIPTOR_TYPE);
  if (*fd < 0) return 0;
  lua_getiuservalue(L, 1, 1);
  const char *path = lua_tostring(L, -1);
  if (path && path_names_descriptor(path, *fd)) unlink(path);
  io_close(fd);
  return 0;
}

void bind_descriptor(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"read", method_read}, {"write", method_write}, {"number", method_number}, {NULL, NULL}};
  bind_class(L, DESCRIPTOR_TYPE, methods, method_close);
  bind_set_function(L, "input", input_open);
  bind_set_function(L, "output", output_open);
  bind_set_function(L, "fifo", fifo_open);
}
