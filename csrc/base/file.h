/* Replaces a file so that readers see the old contents or the new, and never a part. */
#ifndef LUAPERF_BASE_FILE_H
#define LUAPERF_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Replaces or creates the file. It keeps the old file's permissions, and follows a symbolic link.
 * A device or a FIFO cannot be replaced, so it is written to instead. */
int file_replace(const char *path, const void *bytes, size_t size);

/* Does the same with whatever `fill` writes. If `fill` returns an errno, the old file stays. */
int file_replace_with(const char *path, int (*fill)(int fd, void *data), void *data);

/* Returns 0 if file_replace can be expected to work, or else an errno. It changes nothing. */
int file_check_replaceable(const char *path);

/* Returns whether two results of stat describe the same file. */
static inline bool file_is_same(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Returns "file", "directory", "fifo" or "other". */
const char *file_kind_name(mode_t mode);

#endif
