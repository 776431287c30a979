/* Writes a trace however the process ends. It installs signal handlers, so it is only for
 * `luaperf trace`, which owns its process. */
#ifndef LUAPERF_TRACE_WRITE_AT_EXIT_H
#define LUAPERF_TRACE_WRITE_AT_EXIT_H

#include "trace/tracer.h"

/* Arranges to write the trace at exit(), and on SIGINT or SIGTERM. A signal then ends the process
 * with 128 plus its number. A separate thread does that, so it works while the script is blocked,
 * in a coroutine or in a pcall. If the file cannot be written, the exit status is 1. Call this
 * once. Returns 0 or an errno. */
int trace_write_at_exit(Tracer *tracer, const char *path);

#endif
