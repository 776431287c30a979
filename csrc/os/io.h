/* Descriptors. As everywhere in csrc, an int result is 0 or an errno value unless it says more. */
#ifndef LUAPERF_OS_IO_H
#define LUAPERF_OS_IO_H

#include <stddef.h>
#include <stdint.h>

/* Closes *fd if it is open, and marks it closed with -1. */
void io_close(int *fd);

/* Waits until `fd` is readable or hung up. ETIMEDOUT at the deadline, EINTR on a signal. With a
 * negative `fd` it only sleeps. */
int io_wait(int fd, int64_t deadline_ns);

/* Writes every byte. A reader that went away gives EPIPE and no SIGPIPE. */
int io_write(int fd, const void *bytes, size_t size);

/* The same, and says how far it got: a descriptor that does not block gives EAGAIN. */
int io_write_some(int fd, const void *bytes, size_t size, size_t *written);

#endif
