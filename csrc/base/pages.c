/* Finds a process's pages in /proc/self/maps and /proc/self/pagemap, and touches them. */
#include "base/pages.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

/* The page map has an entry of 64 bits for each page, in which this bit is set if it is present. */
#define PRESENT (UINT64_C(1) << 63)
#define ENTRIES_PER_READ 512

int pages_open_map(void) {
  return open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
}

/* The first byte of a page may lie outside every object, which a sanitizer would report. */
__attribute__((no_sanitize("address", "thread"), noinline)) static void touch(uintptr_t address,
                                                                              bool should_write) {
  volatile char *byte = (volatile char *)address; /* NOLINT(performance-no-int-to-ptr) */
  char value = *byte;
  if (should_write) *byte = value;
}

/* `first` and `end` are numbers of pages. */
static void touch_range(int page_map, uintptr_t first, uintptr_t end, bool should_write) {
  uintptr_t page_size = (uintptr_t)getpagesize();
  uint64_t entries[ENTRIES_PER_READ];
  for (uintptr_t page = first; page < end; page += ENTRIES_PER_READ) {
    size_t count = end - page < ENTRIES_PER_READ ? end - page : ENTRIES_PER_READ;
    size_t size = count * sizeof entries[0];
    if (pread(page_map, entries, size, (off_t)(page * sizeof entries[0])) != (ssize_t)size) return;
    for (size_t i = 0; i < count; i++) {
      if (entries[i] & PRESENT) touch((page + i) * page_size, should_write);
    }
  }
}

/* Touches the mapping that a line such as "5612a000-5612b000 rw-p ..." describes. */
static void touch_mapping(int page_map, const char *line) {
  uintptr_t page_size = (uintptr_t)getpagesize();
  char *rest;
  uintptr_t first = strtoul(line, &rest, 16) / page_size;
  uintptr_t end = strtoul(rest + 1, &rest, 16) / page_size;
  const char *modes = rest + 1;
  /* A mapping that is larger than all memory only reserves addresses, and is too slow to search. */
  bool is_reservation = end - first > (uintptr_t)sysconf(_SC_PHYS_PAGES);
  if (modes[0] != 'r' || is_reservation) return;
  touch_range(page_map, first, end, modes[1] == 'w' && modes[3] == 'p');
}

/* Touches the mappings whose line in /proc/self/maps contains `filter`, and closes `page_map`. */
static void touch_mappings(int page_map, const char *filter) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (maps) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
      if (strstr(line, filter)) touch_mapping(page_map, line);
    }
    free(line);
    (void)fclose(maps);
  }
  io_close(&page_map);
}

void pages_touch(int page_map) {
  touch_mappings(page_map, "");
}

void pages_touch_heap(void) {
  touch_mappings(pages_open_map(), " [heap]\n");
}
