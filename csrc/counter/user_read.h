/* Reads a hardware counter of the calling thread in user space, with an instruction instead of a
 * system call. The instruction is rdpmc on x86-64, and mrs on arm64. */
#ifndef LUAPERF_COUNTER_USER_READ_H
#define LUAPERF_COUNTER_USER_READ_H

#include <linux/perf_event.h>
#include <stdbool.h>

#include "counter/count.h"

/* Adds to an event what the kernel needs in order to allow reading in user space. */
void user_read_request(struct perf_event_attr *attr);

/* Maps the page in which the kernel describes the counter. Returns NULL if it offers none. */
struct perf_event_mmap_page *user_read_map(int fd);

/* Unmaps *page unless it is NULL, and sets it to NULL. */
void user_read_unmap(struct perf_event_mmap_page **page);

/* Sets *count. Returns false if the counter is not on the hardware just now, in which case read(2)
 * still works. */
bool user_read(const volatile struct perf_event_mmap_page *page, Count *count);

#endif
