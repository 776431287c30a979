/* Runs a command once, and measures its time and memory. */
#ifndef LUAPERF_BASE_COMMAND_H
#define LUAPERF_BASE_COMMAND_H

#include <sys/resource.h>

#include "base/process.h"

#define COMMAND_OUTPUT_BYTES 4096

typedef struct {
  int error; /* The errno from starting the command or waiting for it. */
  Process process;
  int64_t started_ns;
  int64_t ended_ns;
  struct rusage usage; /* This includes the children that the command waited for. */
  long floor_kb;       /* The command's peak memory cannot read lower than this. */
  bool left_running;   /* Some process that it started outlived it, and was killed. */
} CommandReport;

typedef struct {
  CommandReport report;
  size_t output_size;
  char output[COMMAND_OUTPUT_BYTES]; /* The last bytes of its standard output and error. */
} CommandRun;

/* Runs the file `program` with the arguments `argv`, and waits for it to end. Returns EINTR, having
 * killed the command, if luaperf's own process caught a signal. Either way, it also kills whatever
 * the command started. Returns 0 if the command ran, whatever its status, or else an errno. */
int command_run(CommandRun *run, const char *program, const char *const *argv);

#endif
