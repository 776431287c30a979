/* Reading a hardware counter of the calling thread with an instruction instead of a system call:
 * rdpmc on x86-64, mrs on arm64. */
#ifndef LUAPERF_COUNTER_USER_H
#define LUAPERF_COUNTER_USER_H

#include <linux/perf_event.h>
#include <stdbool.h>

#include "counter/count.h"

/* Adds to an event what the kernel needs to allow this. */
void user_read_request(struct perf_event_attr *attr);

/* NULL if the kernel does not offer it for this counter. */
struct perf_event_mmap_page *user_read_map(int fd);
void user_read_unmap(struct perf_event_mmap_page **page);

/* False if the counter is not on the hardware just now; read(2) always works. */
bool user_read(const volatile struct perf_event_mmap_page *page, Count *count);

#endif
