/* A trace file in the format that its name asks for. */
#ifndef LUAPERF_TRACE_SAVE_H
#define LUAPERF_TRACE_SAVE_H

#include "trace/chrome.h"
#include "trace/stream.h"

static inline int trace_save(Tracer *tracer, const char *path) {
  const char *extension = strrchr(path, '.');
  return extension && strcmp(extension, ".despiker") == 0 ? stream_write(tracer, path)
                                                          : chrome_write(tracer, path);
}

#endif
