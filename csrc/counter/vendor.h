/* The CPU makers' own event names, through libpfm4. It is loaded on first use, if it is there. */
#ifndef LUAPERF_COUNTER_VENDOR_H
#define LUAPERF_COUNTER_VENDOR_H

#include <linux/perf_event.h>
#include <stdbool.h>

bool vendor_available(void);

/* Returns NULL, or libpfm4's words for what is wrong with the name. */
const char *vendor_encode(const char *name, struct perf_event_attr *attr);

/* Visits the events of this machine's core PMUs. */
void vendor_list(void (*visit)(const char *name, const char *description, void *data), void *data);

#endif
