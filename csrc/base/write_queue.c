/* Writes to a pipe, a FIFO or a file without blocking, and keeps what does not fit yet. */
#include "base/write_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

/* This is the largest pipe that Linux gives a user by default. With a pipe of the usual size, a
 * flush could carry only 64 kB. */
#define PIPE_BYTES (1 << 20)

int write_queue_open_viewer(WriteQueue *queue, const char *const *argv) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return errno;
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES);
  int error = detached_start(&queue->viewer, argv, ends[0], STDERR_FILENO);
  close(ends[0]);
  if (error) io_close(&ends[1]);
  queue->fd = ends[1];
  return error;
}

static int open_path(WriteQueue *queue, const char *path, int flags) {
  queue->fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY | flags, 0666);
  if (queue->fd < 0) return errno;
  fcntl(queue->fd, F_SETPIPE_SZ, PIPE_BYTES);
  return 0;
}

static bool is_fifo(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) return false;
  return S_ISFIFO(status.st_mode);
}

int write_queue_open_path(WriteQueue *queue, const char *path) {
  int error = open_path(queue, path, O_CREAT | O_TRUNC);
  /* Opening a FIFO that has no reader fails with ENXIO. Each flush then tries again. */
  if (error != ENXIO || !is_fifo(path)) return error;
  queue->fifo = strdup(path);
  return queue->fifo ? 0 : ENOMEM;
}

int write_queue_flush(WriteQueue *queue) {
  Buffer *buffer = &queue->buffer;
  if (buffer->failed) return ENOMEM;
  if (queue->fd < 0) {
    int error = open_path(queue, queue->fifo, 0);
    if (error) return error == ENXIO ? 0 : error;
  }
  if (buffer->size == 0) return 0;
  size_t written;
  int error =
      io_write_some(queue->fd, buffer->bytes + queue->sent, write_queue_backlog(queue), &written);
  queue->sent += written;
  /* The rest moves to the front only once half is sent, so that moving costs less than writing. */
  if (queue->sent >= write_queue_backlog(queue)) {
    buffer->size = write_queue_backlog(queue);
    memmove(buffer->bytes, buffer->bytes + queue->sent, buffer->size);
    queue->sent = 0;
  }
  return error == EAGAIN ? 0 : error;
}

bool write_queue_reader_left(const WriteQueue *queue) {
  struct pollfd watched = {.fd = queue->fd}; /* With no events asked for, only errors show. */
  return poll(&watched, 1, 0) > 0;
}

/* Copies the backlog to a file in memory, and starts a `cat` that writes it to the reader. */
static void hand_backlog_to_cat(const WriteQueue *queue) {
  int backlog = memfd_create("luaperf", MFD_CLOEXEC);
  if (backlog < 0) return;
  int error = io_write(backlog, queue->buffer.bytes + queue->sent, write_queue_backlog(queue));
  if (!error) {
    lseek(backlog, 0, SEEK_SET);
    fcntl(queue->fd, F_SETFL, 0); /* This clears O_NONBLOCK, because `cat` must wait. */
    DetachedProcess *cat = NULL;
    detached_start(&cat, (const char *[]){"/bin/cat", NULL}, backlog, queue->fd);
    detached_release(cat);
  }
  io_close(&backlog);
}

void write_queue_close(WriteQueue *queue, bool deliver) {
  if (deliver && queue->fd >= 0 && write_queue_backlog(queue) > 0) hand_backlog_to_cat(queue);
  io_close(&queue->fd);
  buffer_free(&queue->buffer);
  free(queue->fifo);
  detached_release(queue->viewer);
  *queue = (WriteQueue){.fd = -1};
}
