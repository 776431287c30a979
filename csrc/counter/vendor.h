/* Looks up the event names of the CPU's maker in libpfm4, which is loaded on first use. */
#ifndef LUAPERF_COUNTER_VENDOR_H
#define LUAPERF_COUNTER_VENDOR_H

#include <linux/perf_event.h>
#include <stdbool.h>

/* Returns whether libpfm4 is installed and works. */
bool vendor_available(void);

/* Fills in `attr` and returns NULL, or returns a message that says what is wrong with the name. */
const char *vendor_encode(const char *name, struct perf_event_attr *attr);

/* Calls `visit` for each event of this machine's core PMUs, which are the counting hardware in the
 * CPU's cores rather than in shared parts such as the memory controller. */
void vendor_list(void (*visit)(const char *name, const char *description, void *data), void *data);

#endif
