/* Runs an external `perf stat`, and switches it on and off through its control FIFOs.
 *
 * ETIMEDOUT means that perf did not answer, EPIPE that it has ended, and EPERM that the caller
 * is a forked child of the one that started it. */
#ifndef LUAPERF_COUNTER_PERF_STAT_H
#define LUAPERF_COUNTER_PERF_STAT_H

#include "base/buffer.h"
#include "base/process.h"

/* All zeroes is a valid PerfStat that was never started. */
typedef struct {
  Process process;
  bool open;          /* The three descriptors are valid only while this is set. */
  int control;        /* The FIFO that carries commands to perf. */
  int ack;            /* The FIFO on which perf acknowledges them. */
  int log;            /* A file in memory that gets everything that perf prints. */
  int disables;       /* How often perf has been switched off. */
  int64_t timeout_ns; /* How long perf gets for each answer. */
} PerfStat;

/* Starts perf with its counters off, and waits until it answers. `argv` is the whole command. It
 * runs in a private directory with the FIFOs "ctl" and "ack", which is gone when this returns. */
int perf_stat_start(PerfStat *perf, const char *const *argv, int64_t timeout_ns);

/* Switches the counters on or off, and returns when perf has acknowledged that. */
int perf_stat_switch(PerfStat *perf, bool on);

/* Makes perf print its counts and end. */
int perf_stat_end(PerfStat *perf);

/* Appends what perf has printed. Most of its notices of being switched have been discarded. */
void perf_stat_log(const PerfStat *perf, Buffer *out);

/* Kills perf if it still runs. In a forked child, this only closes the descriptors. */
void perf_stat_close(PerfStat *perf);

#endif
