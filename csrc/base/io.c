/* Wraps the system calls on descriptors, with deadlines and without SIGPIPE. */
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"

void io_close(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

int io_move_up(int fd) {
  const int lowest = 200;
  int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, lowest);
  if (moved < 0) return fd;
  close(fd);
  return moved;
}

int io_wait(int fd, int64_t deadline_ns) {
  struct pollfd watched = {.fd = fd, .events = POLLIN};
  int64_t left_ns = deadline_ns - clock_now_ns();
  struct timespec left = clock_timespec(left_ns > 0 ? left_ns : 0);
  int ready = ppoll(&watched, 1, deadline_ns == NO_DEADLINE ? NULL : &left, NULL);
  if (ready < 0) return errno;
  return ready == 0 ? ETIMEDOUT : 0;
}

static int write_all(int fd, const char *bytes, size_t size, size_t *written) {
  *written = 0;
  while (*written < size) {
    ssize_t part = write(fd, bytes + *written, size - *written);
    if (part < 0 && errno != EINTR) return errno;
    if (part > 0) *written += (size_t)part;
  }
  return 0;
}

int io_write_some(int fd, const void *bytes, size_t size, size_t *written) {
  /* The host's handling of SIGPIPE must not change, so the signal is blocked and then consumed. */
  sigset_t pipe_only;
  sigset_t before;
  sigemptyset(&pipe_only);
  sigaddset(&pipe_only, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
  int error = write_all(fd, bytes, size, written);
  const struct timespec no_wait = {0};
  if (error == EPIPE) sigtimedwait(&pipe_only, NULL, &no_wait);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error;
}

int io_write(int fd, const void *bytes, size_t size) {
  size_t written;
  return io_write_some(fd, bytes, size, &written);
}
