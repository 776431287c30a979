/* Takes the page faults that a fork causes ahead of time, so that measured code does not pay them.
 *
 * After a fork, both processes fault at their first write to each page that they share. The child
 * also faults at its first use of a page of a file, such as code. */
#ifndef LUAPERF_BASE_PAGES_H
#define LUAPERF_BASE_PAGES_H

/* Returns a descriptor that tells which pages the calling process has, or -1. In a fork it still
 * tells those of the process that opened it. */
int pages_open_map(void);

/* Touches every page that `page_map` says is present, and closes that. A page that is private and
 * writable becomes this process's own. The process must have one thread. */
void pages_touch(int page_map);

/* Does that only for the C library's heap, which is quicker. It suits a process that has loaded
 * nothing yet, since that has little else to write to. */
void pages_touch_heap(void);

#endif
