/* Tracers, and the one that is installed for the process.
 *
 * A tracer has a lane for each thread that records into it. A lane is that thread's ring buffer and
 * its recording state. A track is a row of the timeline: the thread itself, or one coroutine. A
 * zone is a named span of time on a track, and a frame is the zone for one turn of a main loop. A
 * gauge is a counter that is read at the start and the end of a zone.
 *
 * These functions return the calling thread's lane:
 *
 *   tracer_lane        in a given tracer;
 *   trace_lane         in the installed tracer;
 *   trace_cached_lane  in the installed tracer, but only if the thread has it cached;
 *   trace_find_lane    in the tracer of a Lua handle (agent/trace/trace.h);
 *   trace_lane_for     the same, and it also sets the lane to the running coroutine.
 *
 * A recording thread caches its lane until trace_generation changes. It takes the global lock only
 * for its first event in a tracer, and after another tracer was installed. */
#ifndef LUAPERF_TRACE_TRACER_H
#define LUAPERF_TRACE_TRACER_H

#include <stdatomic.h>

#include "trace/ring.h"
#include "trace/sample.h"
#include "trace/ticks.h"

/* The trace viewer Perfetto drops zones that are nested deeper than 512. */
#define TRACE_MAX_DEPTH 500
#define TRACE_MAX_LANES 1024
#define TRACE_MAX_COUNTED_ZONES 64

/* The open zones of one track in one lane. Zones beyond TRACE_MAX_DEPTH are only counted. */
typedef struct {
  uint64_t track; /* A coroutine's number, or 0 for the thread itself and its main coroutine. */
  uint64_t depth;
  uint8_t marks[TRACE_MAX_DEPTH]; /* The MARK_ flags of each zone; see trace/record.h. */
} ZoneStack;

/* The frame that a tracer with a budget holds back, until it knows whether to keep it. */
typedef struct {
  uint64_t track;
  uint64_t depth;
  uint64_t switches;   /* The lane's count of switches when the frame began. */
  uint64_t rewound_to; /* The ring's position after the last frame that was discarded. */
  uint64_t number;     /* Counts the lane's frames, with those that were discarded. */
  bool gap;            /* Whether a frame that was discarded there had switched tracks. */
} HeldFrame;

typedef struct Tracer Tracer;

typedef struct Lane {
  /* Only the lane's thread uses these fields, apart from the shared part of the ring. */
  void *owner; /* The coroutine that `stack` belongs to, or NULL when that must be looked up. */
  ZoneStack *stack; /* The stack of the track that is being recorded. */
  Ring ring;
  ZoneStack own_stack; /* The stack of the thread's own track. */
  uint64_t generation; /* The last trace_generation that the lane has seen. */
  uint64_t epoch;      /* The last epoch of its tracer that the lane has seen. */
  uint64_t stamp;      /* A unique number, which changes when the lane's stacks become invalid. */
  uint64_t switches;   /* Counts the switches from one track to another. */
  HeldFrame frame;
  CounterSet counters;
  unsigned counters_opened; /* A bit for each gauge whose kernel counter works. */
  void *owner_record;       /* What the bindings keep for `owner`, unless that is NULL. */

  /* Other threads read these fields too. */
  Tracer *tracer;
  struct Lane *next;
  _Atomic uint64_t thread;  /* The thread's serial number, which unlike its tid is never reused. */
  _Atomic uint64_t cleared; /* This many of the lane's first events have been cleared. */
  pid_t tid;
  char name[16];
} Lane;

/* The options are set before the first event, and never change. */
typedef struct {
  uint64_t capacity;    /* How many of its newest events each lane keeps. */
  Text frame;           /* The name of the zones that are frames. */
  uint64_t frame_level; /* 0 means any level. */
  int64_t budget_ns;    /* If this is above 0, only frames slower than this are kept. */
  uint64_t budget_ticks;
  Text counted_zones[TRACE_MAX_COUNTED_ZONES]; /* These get the gauges, as frames do. */
  int counted_zone_count;
  Gauge gauges[SAMPLE_MAX];
  int gauge_count;
  bool (*read_vm)(void *owner_record, GaugeReading *readings); /* NULL unless a gauge needs it. */
  const char *missing; /* A JSON object that says why some counters are left out. */
  char *strings;       /* The memory of all the strings above, which the tracer frees. */
} TracerOptions;

/* What a reader in another process needs of a tracer, besides its options and its lanes. */
typedef struct {
  _Atomic uint64_t lost; /* Counts events that never reached a ring, or whose lane was reused. */
  _Atomic uint64_t discarded;   /* Counts the frames that were within the budget. */
  _Atomic uint64_t disabled_at; /* The tick at which it was disabled, or 0 while it is enabled. */
  TickSource ticks;
  char program[64]; /* The name of the process, if the tracer is shared or imported. */
} TracerStatus;

struct Tracer {
  TracerOptions options;
  atomic_bool enabled;
  _Atomic uint64_t epoch;      /* Counts the times that the tracer stopped getting events. */
  _Atomic uint64_t stopped_at; /* The tick at which it last stopped. */
  Lane *_Atomic lanes;         /* The newest lane is first. */
  TracerStatus *status;        /* It points to own_status, or into the arena. */
  TracerStatus own_status;
  bool is_shared; /* See tracer_share. */
  pid_t pid;      /* The process that recorded the events, or 0 for this one. */

  /* The global lock guards these fields. */
  Tracer *next; /* The tracers of the process form a list. */
  int lane_count;
  int references;
  int readers;
};

#define TRACE_HIDDEN __attribute__((visibility("hidden")))

/* This is true while a tracer is installed and enabled. */
extern TRACE_HIDDEN atomic_bool trace_active;

/* This grows whenever something that a thread may have cached becomes invalid. */
extern TRACE_HIDDEN _Atomic uint64_t trace_generation;

/* What a thread last looked up. It holds a reference to the tracer. */
typedef struct {
  uint64_t generation;
  Lane *lane;
  Tracer *tracer;
  uint64_t serial; /* See Lane.thread. It is 0 until the thread first needs a lane. */
} ThreadCache;

/* In a dynamically loaded module, reaching a thread-local variable takes a call. To avoid that, a
 * thread also puts the address of its cache in a slot. It takes the first slot if that is free,
 * because that one needs no hash. Otherwise it takes its slot in a hash table, if that is free. */
typedef struct {
  void *_Atomic holder; /* The thread pointer of the thread that has the slot, or NULL. */
  const ThreadCache *cache;
} ThreadSlot;

#define THREAD_SLOT_BITS 8
extern TRACE_HIDDEN ThreadSlot trace_first_slot;
extern TRACE_HIDDEN ThreadSlot trace_thread_slots[1 << THREAD_SLOT_BITS];

/* Returns an address that no other running thread has. */
TRACE_INLINE void *thread_pointer(void) {
#if defined(__x86_64__)
  void *pointer;
  __asm__("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
#else
  return (void *)pthread_self();
#endif
}

/* Returns the slot that a thread has, if it has one. */
TRACE_INLINE ThreadSlot *thread_slot_of(const void *holder) {
  const void *first = atomic_load_explicit(&trace_first_slot.holder, memory_order_relaxed);
  if (TRACE_LIKELY(first == holder)) return &trace_first_slot;
  return &trace_thread_slots[pointer_hash(holder, THREAD_SLOT_BITS)];
}

/* Makes a disabled tracer with one reference. Returns 0 or an errno. */
int tracer_new(Tracer **made);

/* Makes a new tracer record into the arena. A forked child then starts with no events, so that each
 * event is in the trace of one process. */
void tracer_share(Tracer *tracer);

/* These add and drop a reference. Dropping the last frees the tracer. tracer_release takes NULL. */
Tracer *tracer_retain(Tracer *tracer);
void tracer_release(Tracer *tracer);

/* Starts or stops the recording. Stopping ends the zones that are open. */
void tracer_enable(Tracer *tracer, bool on);

/* Installs a tracer, or none for NULL. Returns the previous one, which the caller must release. */
Tracer *trace_install(Tracer *tracer);

/* Uninstalls this tracer if it is the installed one. */
void trace_uninstall_if(Tracer *tracer);

/* Returns the installed tracer, which the caller must release, or NULL if there is none. */
Tracer *trace_installed(void);

/* Adds `change` to the count of readers. While there is one, no lane is given to another thread. */
void tracer_count_reader(Tracer *tracer, int change);

/* Returns the calling thread's lane, ready for writing, or NULL if the thread cannot have one.
 * `hint` is a lane to try first, or NULL. */
Lane *tracer_lane(Tracer *tracer, Lane *hint);

/* Returns whether a lane is the calling thread's. */
bool lane_is_own(const Lane *lane);

/* Returns the calling thread's lane in the installed tracer, or NULL unless that tracer is
 * enabled. */
Lane *trace_lane(void);

/* Invalidates the lane that each thread has cached, and the coroutine that each lane remembers as
 * its owner. Both are looked up again at the thread's next event. No recorded event is lost. */
static inline void trace_invalidate(void) {
  trace_generation++;
}

/* Returns what trace_lane would if the thread's cache is valid, and otherwise NULL. Only a thread
 * itself stores its pointer in a slot, so the load of the holder needs no ordering. */
TRACE_INLINE Lane *trace_cached_lane(void) {
  const void *self = thread_pointer();
  const ThreadSlot *slot = thread_slot_of(self);
  bool is_first = slot == &trace_first_slot;
  if (!is_first && atomic_load_explicit(&slot->holder, memory_order_relaxed) != self) return NULL;
  const ThreadCache *cache = slot->cache;
  uint64_t generation = atomic_load_explicit(&trace_generation, memory_order_acquire);
  return TRACE_LIKELY(cache->generation == generation) ? cache->lane : NULL;
}

static inline bool trace_is_active(void) {
  return atomic_load_explicit(&trace_active, memory_order_relaxed);
}

#endif
