/* Replacing a file so that readers see the old contents or the new, never a part. */
#ifndef LUAPERF_OS_FILE_H
#define LUAPERF_OS_FILE_H

#include <stddef.h>

/* Keeps the old file's permissions and follows a symbolic link. A device or FIFO cannot be
 * replaced, and is written to instead. */
int file_replace(const char *path, const void *bytes, size_t size);

/* The same, with what `fill` writes. If that fails, the old file stays. */
int file_replace_with(const char *path, int (*fill)(int fd, void *data), void *data);

/* Whether file_replace could be expected to work. Changes nothing. */
int file_check_replaceable(const char *path);

#endif
