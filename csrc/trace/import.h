/* Copies what a process of a script has recorded in the arena into a tracer of the tool. */
#ifndef LUAPERF_TRACE_IMPORT_H
#define LUAPERF_TRACE_IMPORT_H

#include "base/arena.h"
#include "trace/record.h"

typedef struct {
  const Arena *arena;
  uint32_t process;
  bool ran_until_now; /* Otherwise, zones that were left open end at the process's last record. */
  const Text *labels; /* For each CallName, by its function. */
  size_t label_count;
} Import;

/* Fills a new tracer that has the same options as the script's, and sets `events` to how many it
 * keeps. The process may go on recording. It changes the clock of all this module's tracers to the
 * script's. Returns 0 or an errno. */
int trace_import(Tracer *tracer, const Import *import, uint64_t *events);

#endif
