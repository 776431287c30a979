#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/io.h"

typedef struct {
  char path[PATH_MAX];      /* with links resolved */
  char temporary[PATH_MAX]; /* beside it, because rename does not cross file systems */
  struct stat old;
  bool exists;
  bool special;
} Destination;

static int destination_find(Destination *to, const char *path) {
  to->exists = stat(path, &to->old) == 0;
  if (!to->exists && (errno != ENOENT || path[0] == '\0')) return errno;
  if (to->exists && S_ISDIR(to->old.st_mode)) return EISDIR;
  if (to->exists && access(path, W_OK) != 0) return errno;
  to->special = to->exists && !S_ISREG(to->old.st_mode);
  if (!to->exists || to->special || !realpath(path, to->path)) {
    if (snprintf(to->path, PATH_MAX, "%s", path) >= PATH_MAX) return ENAMETOOLONG;
  }
  const char *slash = strrchr(to->path, '/');
  int directory_length = slash ? (int)(slash - to->path) + 1 : 0;
  int length = snprintf(to->temporary, PATH_MAX, "%.*s.luaperf-%d-%" PRIx64, directory_length,
                        to->path, gettid(), (uint64_t)clock_now_ns());
  return length >= PATH_MAX ? ENAMETOOLONG : 0;
}

static int create_temporary(const Destination *to) {
  return open(to->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* A file with no name yet, of which nothing is left if the process is killed. */
static int create_nameless(const Destination *to) {
  char directory[PATH_MAX];
  const char *slash = strrchr(to->temporary, '/');
  (void)snprintf(directory, sizeof directory, "%.*s.", slash ? (int)(slash - to->temporary) + 1 : 0,
                 to->temporary);
  return access("/proc/self/fd", X_OK) == 0
             ? open(directory, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666)
             : -1;
}

static int give_name(int fd, const char *path) {
  char link[32];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

int file_check_replaceable(const char *path) {
  Destination to = {0};
  int error = destination_find(&to, path);
  if (error || to.special) return error;
  int fd = create_temporary(&to);
  if (fd < 0) return errno;
  close(fd);
  unlink(to.temporary);
  return 0;
}

int file_replace_with(const char *path, int (*fill)(int fd, void *data), void *data) {
  Destination to = {0};
  int error = destination_find(&to, path);
  if (error) return error;
  int fd = to.special ? open(path, O_WRONLY | O_CLOEXEC) : create_nameless(&to);
  bool nameless = !to.special && fd >= 0;
  if (!to.special && fd < 0) fd = create_temporary(&to);
  if (fd < 0) return errno;
  error = fill(fd, data);
  if (to.special) {
    close(fd);
    return error;
  }
  if (to.exists) fchmod(fd, to.old.st_mode & 0777);
  if (!error && fsync(fd) != 0) error = errno;
  if (!error && nameless && !to.exists && give_name(fd, to.path) == 0) {
    close(fd);
    return 0;
  }
  if (!error && nameless) error = give_name(fd, to.temporary);
  if (close(fd) != 0 && !error) error = errno;
  if (!error && rename(to.temporary, to.path) != 0) error = errno;
  if (error) unlink(to.temporary);
  return error;
}

static int write_vector(int fd, void *data) {
  const struct iovec *vector = data;
  return io_write(fd, vector->iov_base, vector->iov_len);
}

int file_replace(const char *path, const void *bytes, size_t size) {
  return file_replace_with(path, write_vector, &(struct iovec){(void *)bytes, size});
}
