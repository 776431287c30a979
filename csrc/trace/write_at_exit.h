/* Writing a trace however the process ends. Only for `luaperf trace`, which owns its process. */
#ifndef LUAPERF_TRACE_FAREWELL_H
#define LUAPERF_TRACE_FAREWELL_H

#include "trace/tracer.h"

/* At exit(), and on SIGINT or SIGTERM, which then end the process with 128 plus their number. A
 * thread does that, so it works while the script is blocked, in a coroutine or in a pcall. If the
 * file cannot be written, the exit status is 1. Call it once. */
int farewell_arrange(Tracer *tracer, const char *path);

#endif
