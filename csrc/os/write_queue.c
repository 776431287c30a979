#include "os/write_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/io.h"

/* The most that a user may ask for by default. Without it, a flush carries 64 kB. */
#define PIPE_BYTES (1 << 20)

int outlet_open_viewer(Outlet *outlet, const char *const *argv) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return errno;
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES);
  int error = guest_start(&outlet->viewer, argv, ends[0], STDERR_FILENO);
  close(ends[0]);
  if (error) io_close(&ends[1]);
  outlet->fd = ends[1];
  return error;
}

static int open_path(Outlet *outlet, const char *path, int flags) {
  outlet->fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY | flags, 0666);
  if (outlet->fd < 0) return errno;
  fcntl(outlet->fd, F_SETPIPE_SZ, PIPE_BYTES);
  return 0;
}

int outlet_open_path(Outlet *outlet, const char *path) {
  struct stat status;
  int error = open_path(outlet, path, O_CREAT | O_TRUNC);
  if (error != ENXIO || stat(path, &status) != 0 || !S_ISFIFO(status.st_mode)) return error;
  outlet->fifo = strdup(path);
  return outlet->fifo ? 0 : ENOMEM;
}

int outlet_flush(Outlet *outlet) {
  Buffer *queue = &outlet->queue;
  if (queue->failed) return ENOMEM;
  int error = outlet->fd < 0 ? open_path(outlet, outlet->fifo, 0) : 0;
  if (error || queue->size == 0) return error == ENXIO ? 0 : error;
  size_t written;
  error = io_write_some(outlet->fd, queue->bytes + outlet->sent, outlet_backlog(outlet), &written);
  outlet->sent += written;
  if (outlet->sent >= outlet_backlog(outlet)) {
    queue->size = outlet_backlog(outlet);
    memmove(queue->bytes, queue->bytes + outlet->sent, queue->size);
    outlet->sent = 0;
  }
  return error == EAGAIN ? 0 : error;
}

bool outlet_reader_left(const Outlet *outlet) {
  struct pollfd watched = {.fd = outlet->fd};
  return poll(&watched, 1, 0) > 0;
}

static void hand_over(const Outlet *outlet) {
  int rest = memfd_create("luaperf", MFD_CLOEXEC);
  Guest *courier = NULL;
  if (rest >= 0 &&
      io_write(rest, outlet->queue.bytes + outlet->sent, outlet_backlog(outlet)) == 0) {
    lseek(rest, 0, SEEK_SET);
    fcntl(outlet->fd, F_SETFL, 0);
    guest_start(&courier, (const char *[]){"/bin/cat", NULL}, rest, outlet->fd);
  }
  guest_let_go(courier);
  io_close(&rest);
}

void outlet_close(Outlet *outlet, bool deliver) {
  if (deliver && outlet->fd >= 0 && outlet_backlog(outlet) > 0) hand_over(outlet);
  io_close(&outlet->fd);
  buffer_free(&outlet->queue);
  free(outlet->fifo);
  guest_let_go(outlet->viewer);
  *outlet = (Outlet){.fd = -1};
}
