/* The arena: memory that a script's processes write and the tool reads, also once they have gone.
 *
 * It is a file without a name, so nothing is left behind. The agent maps it and closes its
 * descriptor, and forked children inherit the mapping. It is huge, but takes memory only as it is
 * used. Each process takes pieces of it, and lists as parts those that the tool starts from. */
#ifndef LUAPERF_BASE_ARENA_H
#define LUAPERF_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { PART_NONE, PART_MESSAGE, PART_STORE, PART_TRACER, PART_LANE } PartKind;

/* In the agent */

/* Maps the arena and closes `fd`. Gives the message that the tool left. Returns 0 or an errno. */
int arena_join(int fd, const char **message, size_t *size);

/* Returns the size of the arena that has been joined, or 0. */
size_t arena_size(void);

/* Returns zeroes that start at a page, or NULL if the arena is full or not joined. They are never
 * given back. */
void *arena_take(size_t size);

/* Shows the tool a piece that arena_take returned. */
void arena_list(PartKind kind, const void *piece, size_t size);

/* In the tool. A script can write anything into the arena, at any time. So these check every place
 * and size, and their callers must check what they copy from there. */

typedef struct {
  const char *bytes; /* NULL while it is closed. */
  size_t size;
  int fd;
} Arena;

typedef struct {
  PartKind kind;
  uint32_t process; /* It counts from 1. Unlike a pid, it is never used again. */
  int pid;
  const void *bytes;
  size_t size;
} Part;

/* Makes an arena with a message for the agent. It has `wanted` bytes, or for 0 as many as the
 * limits allow. Children inherit `fd`. Returns 0 or an errno. */
int arena_create(Arena *arena, const char *name, size_t wanted, const char *message, size_t size);
void arena_close(Arena *arena);

/* Returns whether any process still has the arena mapped. Once none has, none can map it again. */
bool arena_is_in_use(const Arena *arena);

/* Returns whether a process was refused a piece. */
bool arena_has_overflowed(const Arena *arena);

/* Returns whether no limit of the process has made the arena smaller. */
bool arena_has_full_size(const Arena *arena);

/* Parts count from 0. One that is not whole has PART_NONE. */
size_t arena_part_count(const Arena *arena);
Part arena_part(const Arena *arena, size_t index);

/* Returns the tool's address of what the script has at `address`, or NULL if that is no piece. */
const void *arena_find(const Arena *arena, const void *address, size_t size);

#endif
