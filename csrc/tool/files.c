/* Gives the tool the operations on the file system that Lua's io library lacks. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/signals.h"
#include "tool/tool.h"

/* Lua never sees this handle. It closes the directory even if list_directory raises. */
#define DIRECTORY_TYPE "luaperf.Directory"

static int close_directory(lua_State *L) {
  DIR **directory = luaL_checkudata(L, 1, DIRECTORY_TYPE);
  if (*directory) closedir(*directory);
  *directory = NULL;
  return 0;
}

static bool is_dot_or_dots(const char *name) {
  return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static int list_directory(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  DIR **directory = bind_new(L, DIRECTORY_TYPE, sizeof(DIR *), 0);
  lua_toclose(L, -1);
  *directory = opendir(path);
  if (!*directory) return bind_unreadable(L, errno, path);
  lua_newtable(L);
  lua_Integer count = 0;
  for (const struct dirent *entry = readdir(*directory); entry; entry = readdir(*directory)) {
    if (is_dot_or_dots(entry->d_name)) continue;
    count++;
    lua_pushstring(L, entry->d_name);
    lua_rawseti(L, -2, count);
  }
  return 1;
}

static int make_directory(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  int error = mkdir(path, 0777) == 0 ? 0 : errno;
  if (error == EEXIST) error = 0;
  return bind_result(L, error, path);
}

static int make_temporary_directory(lua_State *L) {
  const char *template = bind_check_text(L, 1);
  size_t size = strlen(template) + 1;
  char *path = memcpy(lua_newuserdatauv(L, size, 0), template, size);
  if (!mkdtemp(path)) return bind_result(L, errno, template);
  lua_pushstring(L, path);
  return 1;
}

/* Removes what it can. nftw would not do, because it cannot enter a directory that a build has left
 * without permissions. A link is removed, and never followed. */
static void remove_tree_at(int parent_fd, const char *name) { /* NOLINT(misc-no-recursion) */
  struct stat status;
  if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0) return;
  if (!S_ISDIR(status.st_mode)) {
    unlinkat(parent_fd, name, 0);
    return;
  }
  fchmodat(parent_fd, name, S_IRWXU, 0);
  int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0) return;
  DIR *directory = fdopendir(fd);
  if (!directory) {
    close(fd);
    return;
  }
  for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
    if (!is_dot_or_dots(entry->d_name)) remove_tree_at(fd, entry->d_name);
  }
  closedir(directory);
  unlinkat(parent_fd, name, AT_REMOVEDIR);
}

/* Signals wait meanwhile, so that a second Ctrl-C leaves nothing behind. */
static int remove_tree(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  sigset_t before;
  signals_block_all(&before);
  remove_tree_at(AT_FDCWD, path);
  signals_restore(&before);
  return 0;
}

static int file_permissions(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  struct stat status;
  if (stat(path, &status) != 0) return bind_result(L, errno, path);
  lua_pushinteger(L, status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
  return 1;
}

static lua_Integer nanoseconds(struct timespec time) {
  /* A file may claim a time that does not fit, which then wraps around. */
  return (lua_Integer)((lua_Unsigned)time.tv_sec * 1000000000U + (lua_Unsigned)time.tv_nsec);
}

static int file_status(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  struct stat status;
  if (lstat(path, &status) != 0) return bind_result(L, errno, path);
  lua_newtable(L);
  lua_pushstring(L, S_ISLNK(status.st_mode) ? "link" : file_kind_name(status.st_mode));
  lua_setfield(L, -2, "kind");
  lua_pushfstring(L, "%I:%I", (lua_Integer)status.st_dev, (lua_Integer)status.st_ino);
  lua_setfield(L, -2, "identity");
  bind_set_integer(L, "size", status.st_size);
  bind_set_integer(L, "modified_ns", nanoseconds(status.st_mtim));
  bind_set_integer(L, "changed_ns", nanoseconds(status.st_ctim));
  return 1;
}

static int file_time(lua_State *L) {
  lua_pushinteger(L, clock_read_ns(CLOCK_REALTIME_COARSE));
  return 1;
}

static int read_link(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  char target[PATH_MAX];
  ssize_t length = readlink(path, target, sizeof target);
  if (length < 0) return bind_result(L, errno, path);
  lua_pushlstring(L, target, (size_t)length);
  return 1;
}

/* Opens for reading what a descriptor with O_PATH stands for. Returns 0 or an errno. */
static int reopen_if_regular(int place_fd, int *fd) {
  struct stat status;
  if (fstat(place_fd, &status) != 0) return errno;
  if (!S_ISREG(status.st_mode)) return EINVAL;
  char link[32];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", place_fd);
  *fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  return *fd < 0 ? errno : 0;
}

static int open_in_root(lua_State *L) {
  int root_fd = (int)luaL_checkinteger(L, 1);
  const char *path = bind_check_text(L, 2);
  int *fd = bind_push_descriptor(L);
  /* O_PATH finds a pipe or a device without opening it. */
  struct open_how how = {
      .flags = O_PATH | O_CLOEXEC,
      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
  };
  int place_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
  if (place_fd < 0) return bind_result(L, errno, path);
  int error = reopen_if_regular(place_fd, fd);
  close(place_fd);
  return error ? bind_result(L, error, path) : 1;
}

static int make_link(lua_State *L) {
  const char *target = bind_check_text(L, 1);
  const char *path = bind_check_text(L, 2);
  return bind_result(L, symlink(target, path) == 0 ? 0 : errno, path);
}

static int same_file(lua_State *L) {
  int a_fd = (int)luaL_checkinteger(L, 1);
  int b_fd = (int)luaL_checkinteger(L, 2);
  struct stat a;
  struct stat b;
  bool both_open = fstat(a_fd, &a) == 0 && fstat(b_fd, &b) == 0;
  lua_pushboolean(L, both_open && file_is_same(&a, &b));
  return 1;
}

static int replace_file(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  return bind_result(L, file_replace(path, bytes, size), path);
}

static int check_replaceable(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  return bind_result(L, file_check_replaceable(path), path);
}

static int write_descriptor(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  return bind_result(L, io_write(fd, bytes, size), NULL);
}

void bind_files(lua_State *L) {
  bind_class(L, DIRECTORY_TYPE, NULL, close_directory);
  bind_set_function(L, "list_directory", list_directory);
  bind_set_function(L, "make_directory", make_directory);
  bind_set_function(L, "make_temporary_directory", make_temporary_directory);
  bind_set_function(L, "remove_tree", remove_tree);
  bind_set_function(L, "file_permissions", file_permissions);
  bind_set_function(L, "file_status", file_status);
  bind_set_function(L, "file_time", file_time);
  bind_set_function(L, "read_link", read_link);
  bind_set_function(L, "open_in_root", open_in_root);
  bind_set_function(L, "make_link", make_link);
  bind_set_function(L, "same_file", same_file);
  bind_set_function(L, "replace_file", replace_file);
  bind_set_function(L, "check_replaceable", check_replaceable);
  bind_set_function(L, "write", write_descriptor);
}
