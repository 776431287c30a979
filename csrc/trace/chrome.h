/* Exports Chrome Trace JSON, in the form that both Perfetto and Chrome DevTools load: a closed
 * object, with whole `X` slices and `I` instants, one event to a line. Both functions return 0 or
 * an errno.
 *
 * An `X` slice is Chrome's form of a zone, which is a named span of time. */
#ifndef LUAPERF_TRACE_CHROME_H
#define LUAPERF_TRACE_CHROME_H

#include "base/buffer.h"
#include "trace/tracer.h"

/* Adds the whole trace to `out`. */
int chrome_encode(Tracer *tracer, Buffer *out);

/* Replaces a file with the trace. It writes in pieces, so the text is never all in memory. */
int chrome_write(Tracer *tracer, const char *path);

#endif
