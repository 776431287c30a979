/* A queue of bytes for a reader that must never make the writer wait: a viewer, a FIFO or a
 * file. */
#ifndef LUAPERF_BASE_WRITE_QUEUE_H
#define LUAPERF_BASE_WRITE_QUEUE_H

#include "base/buffer.h"
#include "base/detached.h"

/* Before opening a queue, set `fd` to -1 and the other fields to zero. */
typedef struct {
  int fd;                  /* This is -1 while a FIFO has no reader yet. */
  Buffer buffer;           /* The writer adds its bytes to this. */
  size_t sent;             /* Counts the bytes at the buffer's front that have been written. */
  char *fifo;              /* The path of a FIFO that had no reader when the queue was opened. */
  DetachedProcess *viewer; /* It is NULL unless the reader is a program that the queue started. */
} WriteQueue;

/* Starts a program that reads the queue on its standard input. What it prints goes to our
 * standard error. */
int write_queue_open_viewer(WriteQueue *queue, const char *const *argv);

/* Opens a file or a FIFO. A FIFO may get its reader later. */
int write_queue_open_path(WriteQueue *queue, const char *path);

/* Returns the number of bytes that have yet to be written. */
static inline size_t write_queue_backlog(const WriteQueue *queue) {
  return queue->buffer.size - queue->sent;
}

/* Writes what the reader has room for. */
int write_queue_flush(WriteQueue *queue);

/* Returns whether the reader has closed its end. */
bool write_queue_reader_left(const WriteQueue *queue);

/* Closes the queue, and leaves a viewer running. With `deliver`, any backlog is handed to a `cat`
 * process, which waits for the reader in our place. */
void write_queue_close(WriteQueue *queue, bool deliver);

#endif
