/* perf_event_open groups that are switched and read together. Each member adds into a slot, so
 * one event may span threads, CPUs or PMUs. */
#ifndef LUAPERF_COUNTER_SET_H
#define LUAPERF_COUNTER_SET_H

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "counter/count.h"

/* What a member adds to its slot besides its value. The kernel's enabled time includes time on CPUs
 * where the member could not have counted, and scaling by that would invent counts. */
typedef enum {
  TIMES_BOTH,
  TIMES_RUNNING,   /* another member of the slot supplies the enabled time */
  TIMES_NONE,      /* it never takes turns, so it needs no scaling */
  TIMES_REFERENCE, /* no value; its running time is the slot's enabled time */
} CounterTimes;

typedef struct {
  int fd;
  int slot;
  CounterTimes times;
  bool user_read;                    /* was asked for */
  struct perf_event_mmap_page *page; /* NULL unless that works for the whole group */
} CounterMember;

typedef struct {
  CounterMember *members; /* the first leads */
  int size;
} CounterGroup;

/* All zeroes is an empty set. */
typedef struct {
  CounterGroup *groups;
  int size;
  pid_t mapper;     /* pages are not inherited by a fork */
  pthread_t thread; /* and speak only for the thread that is counted */
} CounterSet;

typedef struct {
  struct perf_event_attr attr; /* size, read_format and disabled are set for you */
  pid_t pid;
  int cpu;
  int slot;
  CounterTimes times;
  bool user_read; /* only for a hardware event of the calling thread */
} CounterRequest;

/* Limits `inherit` to new threads. A kernel before 5.13 then refuses the request with EINVAL. */
void counter_request_threads_only(CounterRequest *request);

/* Adds a member to `group`; when that is set->size, starts a new group, stopped. */
int counter_set_add(CounterSet *set, int group, CounterRequest *request);

/* Closes all groups but the first `keep`. */
void counter_set_truncate(CounterSet *set, int keep);

/* Lets groups be read without a system call, where the kernel offers that and the result agrees
 * with read(2). The trial adds to their totals. Returns how many groups it works for. */
int counter_set_map(CounterSet *set);

int counter_set_enable(const CounterSet *set);
int counter_set_disable(const CounterSet *set);

/* Adds every member's total since it was opened into `slots`. */
int counter_set_read(const CounterSet *set, Count *slots);

#endif
