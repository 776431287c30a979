/* Runs a command once, and measures it. */
#ifndef LUAPERF_OS_COMMAND_H
#define LUAPERF_OS_COMMAND_H

#include <sys/resource.h>

#include "os/process.h"

#define COMMAND_OUTPUT_BYTES 4096

typedef struct {
  int error; /* from starting it */
  Process process;
  int64_t started_ns, ended_ns;
  struct rusage usage; /* with the children that it waited for */
  long floor_kb;       /* its peak memory cannot read lower than this */
  size_t output_size;
  char output[COMMAND_OUTPUT_BYTES]; /* the end of its standard output and error */
} CommandRun;

/* `program` is the file for argv[0]. EINTR if luaperf's own process caught a signal. */
int command_run(CommandRun *run, const char *program, const char *const *argv);

#endif
