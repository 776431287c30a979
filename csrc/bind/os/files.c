/* The file system, where Lua's io library falls short. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bind/bind.h"
#include "os/file.h"
#include "os/io.h"
#include "os/signals.h"

#define DIRECTORY_TYPE "luaperf.Directory"
#define INPUT_TYPE "luaperf.Input"

static int directory_close(lua_State *L) {
  DIR **directory = luaL_checkudata(L, 1, DIRECTORY_TYPE);
  if (*directory) closedir(*directory);
  *directory = NULL;
  return 0;
}

static int files_list(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  DIR **directory = bind_new(L, DIRECTORY_TYPE, sizeof(DIR *), 0);
  lua_toclose(L, -1);
  *directory = opendir(path);
  if (!*directory) return bind_result(L, errno, path);
  lua_newtable(L);
  lua_Integer count = 0;
  for (const struct dirent *entry; (entry = readdir(*directory));) {
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    lua_pushstring(L, entry->d_name);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int files_kind(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  struct stat status;
  if (stat(path, &status) != 0) return bind_result(L, errno, path);
  const char *kind = "other";
  if (S_ISREG(status.st_mode)) kind = "file";
  if (S_ISDIR(status.st_mode)) kind = "directory";
  if (S_ISFIFO(status.st_mode)) kind = "fifo";
  lua_pushstring(L, kind);
  return 1;
}

static int files_same(lua_State *L) {
  struct stat a;
  struct stat b;
  lua_pushboolean(L, fstat((int)luaL_checkinteger(L, 1), &a) == 0 &&
                         fstat((int)luaL_checkinteger(L, 2), &b) == 0 && a.st_dev == b.st_dev &&
                         a.st_ino == b.st_ino);
  return 1;
}

static int files_real_path(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  char real[PATH_MAX];
  if (!realpath(path, real)) return bind_result(L, errno, path);
  lua_pushstring(L, real);
  return 1;
}

static int files_is_executable(lua_State *L) {
  lua_pushboolean(L, access(bind_check_text(L, 1), X_OK) == 0);
  return 1;
}

/* Pipes and the files of /proc have no size, so it is the count that holds the limit. */
static int files_read(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  lua_Integer limit = luaL_checkinteger(L, 2);
  int *fd = bind_new(L, INPUT_TYPE, sizeof *fd, 0);
  *fd = open(path, O_RDONLY | O_CLOEXEC);
  lua_toclose(L, -1);
  struct stat status;
  if (*fd < 0 || fstat(*fd, &status) != 0) return bind_result(L, errno, path);
  Buffer *out = bind_push_buffer(L);
  for (ssize_t got = 1; got != 0;) {
    if (status.st_size > limit || (lua_Integer)out->size > limit)
      return bind_result(L, EFBIG, path);
    if (out->size == out->capacity && !buffer_grow(out, (size_t)status.st_size / 2 + 2048)) break;
    got = read(*fd, out->bytes + out->size, out->capacity - out->size);
    if (got < 0 && (errno != EINTR || signals_caught())) return bind_result(L, errno, path);
    out->size += got > 0 ? (size_t)got : 0;
  }
  return bind_buffer_result(L, out);
}

static int files_make_directory(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  return bind_result(L, mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno, path);
}

static int files_replace(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  return bind_result(L, file_replace(path, bytes, size), path);
}

static int files_check_replaceable(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  return bind_result(L, file_check_replaceable(path), path);
}

static int files_write(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  return bind_result(L, io_write(fd, bytes, size), NULL);
}

static int input_close(lua_State *L) {
  io_close(luaL_checkudata(L, 1, INPUT_TYPE));
  return 0;
}

static int input_open(lua_State *L) {
  const char *path = lua_isnoneornil(L, 1) ? NULL : bind_check_text(L, 1);
  int *fd = bind_new(L, INPUT_TYPE, sizeof *fd, 0);
  *fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : fcntl(0, F_DUPFD_CLOEXEC, 3);
  return *fd < 0 ? bind_result(L, errno, path ? path : "standard input") : 1;
}

static int input_read(lua_State *L) {
  int fd = *(int *)luaL_checkudata(L, 1, INPUT_TYPE);
  char bytes[1 << 16];
  ssize_t got = 0;
  if (io_wait(fd, luaL_checkinteger(L, 2)) == 0) {
    got = read(fd, bytes, sizeof bytes);
    if (got == 0) return 0;
    if (got < 0 && errno != EAGAIN && errno != EINTR) return bind_result(L, errno, NULL);
  }
  lua_pushlstring(L, bytes, got > 0 ? (size_t)got : 0);
  return 1;
}

void bind_files(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"list_directory", files_list},  {"file_kind", files_kind},
      {"real_path", files_real_path},  {"is_executable", files_is_executable},
      {"replace_file", files_replace}, {"check_replaceable", files_check_replaceable},
      {"write", files_write},          {"same_file", files_same},
      {"read_file", files_read},       {"make_directory", files_make_directory},
      {"input", input_open},           {NULL, NULL},
  };
  bind_class(L, DIRECTORY_TYPE, NULL, directory_close);
  bind_class(L, INPUT_TYPE, (luaL_Reg[]){{"read", input_read}, {NULL, NULL}}, input_close);
  luaL_setfuncs(L, functions, 0);
}
