/* Replaces a file by writing a temporary one beside it, and then renaming that. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

typedef struct {
  char path[PATH_MAX];      /* The file to replace, with links resolved. */
  char temporary[PATH_MAX]; /* In the same directory, because rename cannot cross file systems. */
  struct stat old;
  bool exists;
  bool special; /* Whether it is a device, a FIFO or anything else that is not a regular file. */
} Destination;

/* Returns the length of the path up to and including its last slash. */
static int directory_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

/* Fills in `to`. Returns an errno if the path cannot be written. */
static int find_destination(Destination *to, const char *path) {
  to->exists = stat(path, &to->old) == 0;
  if (to->exists) {
    if (S_ISDIR(to->old.st_mode)) return EISDIR;
    if (access(path, W_OK) != 0) return errno;
    to->special = !S_ISREG(to->old.st_mode);
  } else if (errno != ENOENT || path[0] == '\0') {
    return errno;
  }

  bool resolved = false;
  if (to->exists && !to->special) resolved = realpath(path, to->path) != NULL;
  if (!resolved) {
    int length = snprintf(to->path, PATH_MAX, "%s", path);
    if (length >= PATH_MAX) return ENAMETOOLONG;
  }
  int length = snprintf(to->temporary, PATH_MAX, "%.*s.luaperf-%d-%" PRIx64,
                        directory_length(to->path), to->path, gettid(), (uint64_t)clock_now_ns());
  return length >= PATH_MAX ? ENAMETOOLONG : 0;
}

/* Creates the temporary file under its name. Returns a descriptor, or -1. */
static int create_named(const Destination *to) {
  return open(to->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* Creates a file that has no name yet, so that nothing is left of it if the process is killed.
 * Returns a descriptor, or -1. */
static int create_unnamed(const Destination *to) {
  if (access("/proc/self/fd", X_OK) != 0) return -1; /* give_name needs /proc. */
  char directory[PATH_MAX];
  (void)snprintf(directory, sizeof directory, "%.*s.", directory_length(to->path), to->path);
  return open(directory, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
}

/* Gives an unnamed file a name. Returns 0 or an errno, which is EEXIST if the name is taken. */
static int give_name(int fd, const char *path) {
  char link[32];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

int file_check_replaceable(const char *path) {
  Destination to = {0};
  int error = find_destination(&to, path);
  if (error || to.special) return error;
  int fd = create_named(&to);
  if (fd < 0) return errno;
  close(fd);
  unlink(to.temporary);
  return 0;
}

static int write_in_place(const char *path, int (*fill)(int fd, void *data), void *data) {
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  if (fd < 0) return errno;
  int error = fill(fd, data);
  close(fd);
  return error;
}

/* Puts a filled temporary file in place of the destination, and closes `fd`. `unnamed` says that
 * the file is from create_unnamed. Returns 0 or an errno. */
static int move_into_place(const Destination *to, int fd, bool unnamed) {
  if (to->exists) fchmod(fd, to->old.st_mode & 0777);
  int error = fsync(fd) == 0 ? 0 : errno;
  if (!error && unnamed) {
    /* A new file can take its final name at once, and so never has a temporary one. */
    if (!to->exists && give_name(fd, to->path) == 0) {
      close(fd);
      return 0;
    }
    error = give_name(fd, to->temporary);
  }
  bool closed = close(fd) == 0;
  if (error) return error;
  if (!closed) return errno;
  return rename(to->temporary, to->path) == 0 ? 0 : errno;
}

int file_replace_with(const char *path, int (*fill)(int fd, void *data), void *data) {
  Destination to = {0};
  int error = find_destination(&to, path);
  if (error) return error;
  if (to.special) return write_in_place(path, fill, data);

  int fd = create_unnamed(&to);
  bool unnamed = fd >= 0;
  if (!unnamed) fd = create_named(&to);
  if (fd < 0) return errno;
  error = fill(fd, data);
  if (error) {
    close(fd);
  } else {
    error = move_into_place(&to, fd, unnamed);
  }
  if (error) unlink(to.temporary);
  return error;
}

static int fill_with_bytes(int fd, void *data) {
  const struct iovec *contents = data;
  return io_write(fd, contents->iov_base, contents->iov_len);
}

int file_replace(const char *path, const void *bytes, size_t size) {
  struct iovec contents = {.iov_base = (void *)bytes, .iov_len = size};
  return file_replace_with(path, fill_with_bytes, &contents);
}

const char *file_kind_name(mode_t mode) {
  if (S_ISREG(mode)) return "file";
  if (S_ISDIR(mode)) return "directory";
  if (S_ISFIFO(mode)) return "fifo";
  return "other";
}
