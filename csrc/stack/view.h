/* A view of a process's memory, which is this process's own or another's. Whatever is read through
 * it may be freed, half written or made up, so its callers check each value and bound each loop.
 *
 * A bad address in another process reads as zeroes. One in this process faults, so an own view is
 * only for use inside guard_run. Only opening and closing are unsafe in a signal handler. */
#ifndef LUAPERF_STACK_VIEW_H
#define LUAPERF_STACK_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "stack/guard.h"

/* Every page of the system starts at a multiple of this. */
#define VIEW_PAGE_BYTES 4096

/* No object lies below this address. */
#define VIEW_LOWEST_ADDRESS 0x1000

/* The addresses from `low` up to `high`, which is not one of them. */
typedef struct {
  uintptr_t low;
  uintptr_t high;
} Range;

static inline bool range_has(Range range, uintptr_t address) {
  return address >= range.low && address < range.high;
}

typedef bool ViewTask(void *data);

typedef struct {
  pid_t pid;      /* It is 0 in an own view. */
  uintptr_t page; /* This and the next are the page that was last read, and its copy. */
  const char *page_copy;
  struct ViewCopies *copies;                 /* The pages of another process that have been read. */
  bool (*guard)(ViewTask *task, void *data); /* An own view has guard_run_nested here. */
  int error; /* The errno if the process has gone or may not be read, and E2BIG past the limit. */
} View;

/* Opens a view of another process. Returns false if there is no memory. */
bool view_open(View *view, pid_t pid);
void view_close(View *view);

/* Begins a look at the memory as it is now. It reads at once the pages that the last look used.
 * Only a limited number of others can be read until the next look. */
void view_begin(View *view);

/* Begins a look that goes on with the pages of the last. It is for memory that does not change. */
void view_continue(View *view);

/* Drops all that has been read. */
void view_forget(View *view);

/* Copies bytes. If some cannot be read, it returns false and gives zeroes for them. */
bool view_read(View *view, uintptr_t address, void *bytes, size_t size);

/* Runs a task that may follow bad pointers. Returns its result, or false if it faults. */
static inline bool view_attempt(View *view, ViewTask *task, void *data) {
  return view->guard ? view->guard(task, data) : task(data);
}

/* Returns an unsigned number of 1, 2, 4 or 8 bytes. Both known processors are little-endian. */
GUARDED static inline uint64_t view_number(View *view, uintptr_t address, size_t size) {
  uint64_t number = 0;
  if (address < VIEW_LOWEST_ADDRESS) return 0;
  if (view->pid) {
    if (address - view->page <= VIEW_PAGE_BYTES - size && view->page) {
      memcpy(&number, view->page_copy + (address - view->page), size);
    } else {
      view_read(view, address, &number, size);
    }
    return number;
  }
  /* NOLINTBEGIN(performance-no-int-to-ptr) */
  if (size == 1) return *(const volatile uint8_t *)address;
  if (size == 2) return *(const volatile uint16_t *)address;
  if (size == 4) return *(const volatile uint32_t *)address;
  return *(const volatile uint64_t *)address;
  /* NOLINTEND(performance-no-int-to-ptr) */
}

static inline uintptr_t view_word(View *view, uintptr_t address) {
  return (uintptr_t)view_number(view, address, sizeof(uintptr_t));
}

static inline int32_t view_int(View *view, uintptr_t address) {
  return (int32_t)view_number(view, address, sizeof(int32_t));
}

static inline uint8_t view_byte(View *view, uintptr_t address) {
  return (uint8_t)view_number(view, address, 1);
}

/* Adds some bytes to a hash. */
uint64_t view_hash(View *view, uint64_t hash, uintptr_t address, size_t size);

#endif
