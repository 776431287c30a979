/* Writes a trace however the process ends. It installs signal handlers, so it is only for
 * `luaperf trace`, which owns its process. */
#ifndef LUAPERF_TRACE_WRITE_AT_EXIT_H
#define LUAPERF_TRACE_WRITE_AT_EXIT_H

#include "trace/tracer.h"

/* Arranges to write the trace at exit(), and on SIGINT, SIGTERM, SIGHUP or SIGPIPE unless that
 * signal is ignored. If the file cannot be written, the exit status is 1. A forked child that
 * records events writes those to a file that has its pid before the extension. Call this once.
 * Returns 0 or an errno. */
int trace_write_at_exit(Tracer *tracer, const char *path);

/* Writes the trace, flushes the open files, and ends the process with 128 plus the signal's number.
 * A separate thread does that, so it works while the script is blocked, in a coroutine or in a
 * pcall. In a process with no trace to write, the signal takes its default action. This is for that
 * signal's handler to call. */
void trace_end_by_signal(int signal);

/* Does the same for SIGINT after a short wait, unless `handled` has become true by then. In a
 * process with no trace to write, it does nothing. A signal handler may call it. */
void trace_end_soon_unless(const atomic_bool *handled);

#endif
