/* A tracer, the lane that each thread has in it, and the one that is installed for the process.
 *
 * A recording thread keeps what it looked up until trace_generation changes. It takes the one lock
 * only for its first event in a tracer, and after another tracer was installed. */
#ifndef LUAPERF_TRACE_TRACER_H
#define LUAPERF_TRACE_TRACER_H

#include <stdatomic.h>

#include "trace/ring.h"
#include "trace/sample.h"

/* Perfetto drops slices deeper than 512. */
#define TRACE_MAX_DEPTH 500
#define TRACE_MAX_LANES 1024
#define TRACE_MAX_CHOSEN 64

/* The open zones of one track in one lane. Zones beyond TRACE_MAX_DEPTH are only counted. */
typedef struct {
  uint64_t track;
  uint64_t depth;
  uint8_t marks[TRACE_MAX_DEPTH];
} Stack;

typedef struct Tracer Tracer;

typedef struct Lane {
  /* The thread's own. */
  void *owner; /* the coroutine whose stack is `stack`; NULL when that must be looked up */
  Stack *stack;
  Ring ring;
  Stack own_stack;
  uint64_t generation;
  uint64_t epoch;
  uint64_t stamp;    /* unique; changes when the stacks of this lane become void */
  uint64_t switches; /* between tracks */
  struct {
    uint64_t track, depth, switches, rewound_to, number;
    bool gap;
  } frame; /* that the flight recorder has yet to judge */
  CounterSet counters;
  unsigned counters_opened;
  /* Shared. */
  Tracer *tracer;
  struct Lane *next;
  _Atomic uint64_t thread;  /* a serial number, which unlike the tid is never reused */
  _Atomic uint64_t cleared; /* events before this ordinal */
  pid_t tid;
  char name[16];
} Lane;

/* Fixed before the first event. The strings are in `strings`, which the tracer frees. */
typedef struct {
  uint64_t capacity;
  Text frame;
  uint64_t frame_level; /* 0 is any */
  int64_t budget_ns;    /* above 0, frames that take no longer are discarded */
  uint64_t budget_ticks;
  Text chosen[TRACE_MAX_CHOSEN]; /* zones that get counters, besides the frames */
  int chosen_count;
  Gauge gauges[SAMPLE_MAX];
  int gauge_count;
  bool (*read_vm)(void *owner, Level *levels); /* NULL unless a gauge needs it */
  const char *missing;                         /* JSON: why some counters are left out */
  char *strings;
} TracerOptions;

struct Tracer {
  TracerOptions options;
  atomic_bool enabled;
  _Atomic uint64_t epoch; /* counts the times that it stopped getting events */
  _Atomic uint64_t stopped_at;
  _Atomic uint64_t lost;      /* events that never reached a ring, or whose lane was reused */
  _Atomic uint64_t discarded; /* frames within the budget */
  Lane *_Atomic lanes;
  int lane_count; /* these three are under the lock */
  int references;
  int readers;
};

#define TRACE_HIDDEN __attribute__((visibility("hidden")))

/* Whether a tracer is installed and enabled. */
extern TRACE_HIDDEN atomic_bool trace_active;
extern TRACE_HIDDEN _Atomic uint64_t trace_generation;

/* What a thread last looked up. It holds a reference to the tracer. */
typedef struct {
  uint64_t generation;
  Lane *lane;
  Tracer *tracer;
  uint64_t serial;
} TraceThread;

/* In a loaded module, reaching a thread-local variable takes a call. So a thread also puts the
 * address of its own in a seat that its thread pointer selects, if that seat is free. */
typedef struct {
  void *_Atomic holder;
  const TraceThread *thread;
} Seat;

#define SEAT_BITS 8
extern TRACE_HIDDEN Seat trace_seats[1 << SEAT_BITS];

TRACE_INLINE void *thread_pointer(void) {
#if defined(__x86_64__)
  void *pointer;
  __asm__("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
#else
  return (void *)pthread_self();
#endif
}

TRACE_INLINE Seat *seat_of(const void *holder) {
  return &trace_seats[pointer_hash(holder, SEAT_BITS)];
}

/* Disabled, with one reference; NULL when out of memory. */
Tracer *tracer_new(void);
Tracer *tracer_retain(Tracer *tracer);
void tracer_release(Tracer *tracer);

void tracer_enable(Tracer *tracer, bool on);

/* NULL uninstalls. The caller gets the reference to the one before. */
Tracer *trace_install(Tracer *tracer);
void trace_uninstall_if(Tracer *tracer);

/* With a reference for the caller; NULL if there is none. */
Tracer *trace_installed(void);

/* While there are readers, no lane changes hands. */
void tracer_count_reader(Tracer *tracer, int change);

/* The calling thread's lane, ready to write; NULL if it cannot have one. `hint` may be NULL. */
Lane *tracer_lane(Tracer *tracer, Lane *hint);

bool lane_is_own(const Lane *lane);

/* The calling thread's lane in the installed tracer; NULL unless that is enabled. */
Lane *trace_lane(void);

/* Makes every thread look its lane and coroutine up again. */
static inline void trace_invalidate(void) {
  trace_generation++;
}

/* What trace_lane would give, if that needs no look-up; else NULL. */
TRACE_INLINE Lane *trace_lane_at_hand(void) {
  const void *self = thread_pointer();
  const Seat *seat = seat_of(self);
  if (atomic_load_explicit(&seat->holder, memory_order_relaxed) != self) return NULL;
  return seat->thread->generation == atomic_load_explicit(&trace_generation, memory_order_acquire)
             ? seat->thread->lane
             : NULL;
}

static inline bool trace_is_active(void) {
  return atomic_load_explicit(&trace_active, memory_order_relaxed);
}

#endif
