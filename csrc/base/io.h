/* Waits for, writes to and closes descriptors.
 *
 * Here and everywhere in csrc outside agent/ and tool/, a function that returns an int returns 0 or
 * an errno, unless its comment says otherwise. */
#ifndef LUAPERF_BASE_IO_H
#define LUAPERF_BASE_IO_H

#include <stddef.h>
#include <stdint.h>

/* Closes *fd if it is open, and marks it as closed with -1. */
void io_close(int *fd);

/* Gives a descriptor a high number if it can, because a program may count on getting the lowest
 * ones. Returns the number. It passes -1 on. */
int io_move_up(int fd);

/* Waits until `fd` is readable or hung up. Returns ETIMEDOUT at the deadline, and EINTR on a
 * signal. With a negative `fd` it only sleeps. */
int io_wait(int fd, int64_t deadline_ns);

/* Writes every byte. If the reader has gone, it returns EPIPE and raises no SIGPIPE. */
int io_write(int fd, const void *bytes, size_t size);

/* Does the same, and also sets *written to how far it got. That matters for a descriptor that does
 * not block, where it returns EAGAIN as soon as the descriptor is full. */
int io_write_some(int fd, const void *bytes, size_t size, size_t *written);

#endif
