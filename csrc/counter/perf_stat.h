/* An external `perf stat`, switched on and off through its control FIFOs. */
#ifndef LUAPERF_COUNTER_PERF_STAT_H
#define LUAPERF_COUNTER_PERF_STAT_H

#include "emit/buffer.h"
#include "os/process.h"

/* All zeroes is a valid PerfStat that was never started. */
typedef struct {
  Process process;
  bool open;
  int control; /* the three descriptors are valid while `open` */
  int ack;
  int log; /* all that perf prints, in memory */
  int commands;
  int64_t timeout_ns;
} PerfStat;

/* Starts perf with its counters off, and waits for its first ack. `argv` is the whole command. It
 * runs in a private directory with the FIFOs "ctl" and "ack", which is gone when this returns.
 * Here and below, ETIMEDOUT means that perf did not answer, and EPIPE that it ended. */
int perf_stat_start(PerfStat *perf, const char *const *argv, int64_t timeout_ns);

/* Returns when perf has acknowledged. */
int perf_stat_switch(PerfStat *perf, bool on);

/* Makes perf print its counts and end. */
int perf_stat_end(PerfStat *perf);

/* Adds what perf has printed, less most of its notices of being switched. */
void perf_stat_log(const PerfStat *perf, Buffer *out);

/* Kills perf if it still runs. In a forked child, only closes the descriptors. */
void perf_stat_close(PerfStat *perf);

#endif
