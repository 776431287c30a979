/* Forks the tool, so that a copy of the REPL's prompt can be a worker. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/pages.h"
#include "base/self.h"
#include "tool/tool.h"

/* A fork shares its position in each file with the parent, and so would move the parent's. A file
 * that is only read is opened again. One that is written stays shared, or else the processes would
 * overwrite each other's output. */
static void unshare_position(int fd) {
  struct stat status;
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return;
  if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY) return;
  char path[32];
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  int copy = open(path, O_RDONLY | O_CLOEXEC);
  if (copy < 0) return;
  lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET);
  dup3(copy, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
  close(copy);
}

static void unshare_positions(void) {
  DIR *listing = opendir("/proc/self/fd");
  if (!listing) return;
  for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    int fd = (int)strtol(entry->d_name, NULL, 10);
    if (fd > STDERR_FILENO) unshare_position(fd);
  }
  closedir(listing);
}

/* Gives the child an empty input, and sends what it prints to standard error. */
static void redirect_streams(void) {
  int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (null >= 0) dup2(null, STDIN_FILENO);
  io_close(&null);
  __fpurge(stdin);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

static int fork_process(lua_State *L) {
  Process *child = bind_push_process(L);
  /* What is in a buffer now would be written by both processes. */
  (void)fflush(NULL);
  int page_map = pages_open_map();
  pid_t pid = fork();
  if (pid == 0) {
    setpgid(0, 0);
    pages_touch(page_map);
    redirect_streams();
    unshare_positions();
    lua_pushboolean(L, false);
    return 1;
  }
  int error = pid < 0 ? errno : 0;
  io_close(&page_map);
  if (error) return bind_result(L, error, "fork");
  *child = process_of_group_leader(pid);
  return 1;
}

static int end_fork(lua_State *L) {
  int status = (int)luaL_checkinteger(L, 1);
  (void)fflush(NULL);
  _exit(status);
}

void bind_fork(lua_State *L) {
  bind_set_function(L, "fork", fork_process);
  bind_set_function(L, "end_fork", end_fork);
}
