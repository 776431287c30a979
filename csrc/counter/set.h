/* perf_event_open groups that are switched and read together. Each member adds into a slot, so
 * one event may span threads, CPUs or PMUs. */
#ifndef LUAPERF_COUNTER_SET_H
#define LUAPERF_COUNTER_SET_H

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "counter/count.h"

typedef struct {
  int fd;
  int slot;
} CounterMember;

typedef struct {
  CounterMember *members; /* the first leads */
  int size;
} CounterGroup;

/* All zeroes is an empty set. */
typedef struct {
  CounterGroup *groups;
  int size;
} CounterSet;

typedef struct {
  struct perf_event_attr attr; /* size, read_format and disabled are set for you */
  pid_t pid;
  int cpu;
  int slot;
} CounterRequest;

/* Adds a member to `group`; when that is set->size, starts a new group, stopped. */
int counter_set_add(CounterSet *set, int group, CounterRequest *request);

/* Closes all groups but the first `keep`. */
void counter_set_truncate(CounterSet *set, int keep);

int counter_set_enable(const CounterSet *set);
int counter_set_disable(const CounterSet *set);

/* Adds every member's total since it was opened into `slots`. */
int counter_set_read(const CounterSet *set, Count *slots);

#endif
