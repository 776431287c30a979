/* A queue of bytes for a reader that must never hold the writer up: a viewer, a FIFO or a file. */
#ifndef LUAPERF_OS_OUTLET_H
#define LUAPERF_OS_OUTLET_H

#include "emit/buffer.h"
#include "os/guest.h"

/* Set `fd` to -1, and the rest to zeroes, before opening it. */
typedef struct {
  int fd;
  Buffer queue; /* add to this */
  size_t sent;  /* bytes at its front */
  char *fifo;   /* the path of a FIFO that has no reader yet */
  Guest *viewer;
} Outlet;

/* To the standard input of a program. What that prints goes to standard error. */
int outlet_open_viewer(Outlet *outlet, const char *const *argv);

int outlet_open_path(Outlet *outlet, const char *path);

static inline size_t outlet_backlog(const Outlet *outlet) {
  return outlet->queue.size - outlet->sent;
}

/* Writes what the reader has room for. */
int outlet_flush(Outlet *outlet);

bool outlet_reader_left(const Outlet *outlet);

/* With `deliver`, a backlog is left to a `cat`, which waits for the reader in our place. */
void outlet_close(Outlet *outlet, bool deliver);

#endif
