/* Writes a trace file in the format that its name asks for. */
#ifndef LUAPERF_TRACE_SAVE_H
#define LUAPERF_TRACE_SAVE_H

#include "trace/chrome.h"
#include "trace/stream.h"

/* Writes a stream if the path ends in .despiker, and otherwise JSON. Returns 0 or an errno. */
static inline int trace_save(Tracer *tracer, const char *path) {
  const char *extension = strrchr(path, '.');
  bool is_stream = extension && strcmp(extension, ".despiker") == 0;
  return is_stream ? stream_write(tracer, path) : chrome_write(tracer, path);
}

#endif
