/* Makes, reuses and frees the lanes of a tracer, and counts the events in one. */
#include "trace/lane.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/self.h"

/* Each lane has cache lines of its own, so that threads do not slow each other. */
#define LANE_ALIGNMENT 128

void lane_free(Lane *lane) {
  counter_set_truncate(&lane->counters, 0);
  if (lane->ring.is_shared) return;
  ring_free(&lane->ring);
  free(lane);
}

static Lane *lane_new(Tracer *tracer) {
  size_t size = (sizeof(Lane) + LANE_ALIGNMENT - 1) / LANE_ALIGNMENT * LANE_ALIGNMENT;
  Lane *lane = tracer->is_shared ? arena_take(size) : aligned_alloc(LANE_ALIGNMENT, size);
  if (!lane) return NULL;
  memset(lane, 0, size);
  if (!ring_open(&lane->ring, tracer->options.capacity, tracer->is_shared)) {
    lane_free(lane);
    return NULL;
  }
  lane->tracer = tracer;
  lane->next = tracer->lanes;
  tracer->lane_count++;
  if (tracer->is_shared) arena_list(PART_LANE, lane, sizeof *lane);
  return lane;
}

/* The signal 0 sends nothing, and only tests whether the thread exists. */
static bool thread_has_ended(pid_t tid) {
  long result = syscall(SYS_tgkill, self_pid(), tid, 0);
  return result != 0 && errno == ESRCH;
}

/* Of the threads that have ended, takes the lane of the one that started first. Its events are
 * counted as lost. Returns NULL if there is none, or if the tracer is being read. */
static Lane *reuse_lane(Tracer *tracer) {
  if (tracer->readers) return NULL;
  Lane *found = NULL;
  for (Lane *lane = tracer->lanes; lane; lane = lane->next) {
    bool started_earlier = !found || lane->thread < found->thread;
    if (started_earlier && thread_has_ended(lane->tid)) found = lane;
  }
  if (!found) return NULL;
  tracer->status->lost += found->ring.events - found->cleared;
  found->cleared = found->ring.events;
  /* This closes the kernel counters of the thread that has ended. */
  counter_set_truncate(&found->counters, 0);
  return found;
}

Lane *lane_claim(Tracer *tracer, uint64_t thread) {
  bool is_new = tracer->lane_count < TRACE_MAX_LANES;
  Lane *lane = is_new ? lane_new(tracer) : reuse_lane(tracer);
  if (!lane) return NULL;
  lane->thread = thread;
  lane->tid = gettid();
  prctl(PR_GET_NAME, lane->name);
  /* No real generation or epoch has these values, so lane_catch_up resets the lane. */
  lane->generation = 0;
  lane->epoch = UINT64_MAX;
  /* This comes last, because readers walk the list with no lock. */
  if (is_new) tracer->lanes = lane;
  return lane;
}

/* Records that tracing stopped, which ends every open zone, and makes the lane's stacks invalid. */
static void end_open_zones(Lane *lane) {
  static _Atomic uint64_t last_stamp;
  lane->stamp = ++last_stamp;
  lane->own_stack.depth = 0;
  lane->ring.publish_from = 0;
  ring_reserve(&lane->ring, 1);
  ring_add(&lane->ring, record_word(TAG_CUT, lane->tracer->stopped_at));
  ring_publish(&lane->ring, 0);
}

void lane_catch_up(Lane *lane) {
  uint64_t generation = trace_generation;
  if (lane->generation == generation) return;
  lane->generation = generation;
  lane->owner = NULL;
  uint64_t epoch = lane->tracer->epoch;
  if (lane->epoch == epoch) return;
  lane->epoch = epoch;
  end_open_zones(lane);
}

/* The writer may reuse the newest block while it is being copied, and then the copy is repeated. */
#define MAX_TRIES 100

/* Returns the ordinal that follows the events in the first `words` of a block. */
static uint64_t count_events(const uint64_t *block, size_t words) {
  uint64_t events = block[BLOCK_FIRST_EVENT];
  for (size_t at = BLOCK_HEADER; at < words; at += record_words(block[at])) {
    if (record_tag(block[at]) >= TAG_BEGIN) events++;
  }
  return events;
}

LaneBounds lane_bounds(const Lane *lane, uint64_t *scratch) {
  const Ring *ring = &lane->ring;
  LaneBounds bounds = {.cleared = lane->cleared};
  bounds.events = bounds.cleared;
  for (int tries = 0; tries < MAX_TRIES; tries++) {
    bounds.position = __atomic_load_n(&ring->published, __ATOMIC_ACQUIRE);
    size_t words = bounds.position % BLOCK_WORDS;
    if (!ring_copy_block(ring, bounds.position / BLOCK_WORDS, scratch, words)) continue;
    bounds.events = count_events(scratch, words);
    break;
  }
  if (bounds.cleared > bounds.events) bounds.cleared = bounds.events;

  uint64_t capacity = lane->tracer->options.capacity;
  bool over_capacity = bounds.events - bounds.cleared > capacity;
  bounds.first_kept = over_capacity ? bounds.events - capacity : bounds.cleared;

  /* A ring of large events holds fewer than its capacity. */
  uint64_t oldest = __atomic_load_n(&ring->oldest, __ATOMIC_ACQUIRE);
  if (!ring_copy_block(ring, oldest, scratch, BLOCK_HEADER)) return bounds;
  uint64_t first_in_ring = scratch[BLOCK_FIRST_EVENT];
  if (first_in_ring > bounds.first_kept) bounds.first_kept = first_in_ring;
  if (bounds.first_kept > bounds.events) bounds.first_kept = bounds.events;
  return bounds;
}
