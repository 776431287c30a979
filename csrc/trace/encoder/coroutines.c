/* Puts the zones of coroutines on their thread's stack. A coroutine cannot be a thread of the
 * stream, because Despiker shows nothing unless each thread has every frame. So its zones end when
 * it yields, are kept here while it is suspended, and start again when it goes on. */
#include <stdlib.h>

#include "trace/encoder/internal.h"

#define SUSPENDED_SLOTS 4096

/* This is an encoder's track from a yield until the next record says which coroutine runs. */
#define NO_TRACK UINT64_MAX

/* A slot has the zones of one coroutine, the innermost first. The track's number selects the slot.
 * When two tracks collide, the one that was suspended earlier loses its zones. */
struct SuspendedZones {
  Buffer slots[SUSPENDED_SLOTS];
};

static bool slot_has_track(const Buffer *slot, uint64_t track) {
  const OpenZone *zones = (const void *)slot->bytes;
  return slot->size > 0 && zones[0].track == track;
}

/* Returns the suspended zones of a track, or NULL if it has none. */
static Buffer *find_suspended(const ThreadEncoder *encoder, uint64_t track) {
  if (!encoder->suspended) return NULL;
  Buffer *slot = &encoder->suspended->slots[track % SUSPENDED_SLOTS];
  return slot_has_track(slot, track) ? slot : NULL;
}

void encoder_suspend_top(ThreadEncoder *encoder, uint64_t time) {
  const OpenZone *zone = top_zone(encoder);
  if (!encoder->suspended) encoder->suspended = calloc(1, sizeof *encoder->suspended);
  if (encoder->suspended) {
    Buffer *slot = &encoder->suspended->slots[zone->track % SUSPENDED_SLOTS];
    if (!slot_has_track(slot, zone->track)) slot->size = 0;
    buffer_add(slot, zone, sizeof *zone);
  }
  encoder_close_top(encoder, time);
}

static void resume_zones(ThreadEncoder *encoder, uint64_t track, uint64_t time) {
  Buffer *slot = find_suspended(encoder, track);
  if (!slot) return;
  while (slot->size > 0) {
    OpenZone *zone = push_zone(encoder);
    if (!zone) break;
    slot->size -= sizeof *zone;
    memcpy(zone, slot->bytes + slot->size, sizeof *zone);
    encoder_open_top(encoder, time, (Text){0}, true);
  }
  buffer_free(slot);
}

/* Suspends the zones of other coroutines at `time`, and starts the track's own again. They start at
 * `resumed_at` if there were no others. */
static void change_track(ThreadEncoder *encoder, uint64_t track, uint64_t time,
                         uint64_t resumed_at) {
  encoder->track = track;
  while (encoder->depth > 0) {
    uint64_t top_track = top_zone(encoder)->track;
    bool stays_open = top_track == 0 || top_track == track || top_track == frame_track(encoder);
    if (stays_open) break;
    encoder_suspend_top(encoder, time);
    resumed_at = time;
  }
  resume_zones(encoder, track, resumed_at);
}

/* A yield or a resume that was not recorded is only known to be between two events. Suspended zones
 * end at the later one. If there are none, resumed zones inside a frame start at the earlier one.
 */
__attribute__((noinline)) void encoder_switch_track(ThreadEncoder *encoder, uint64_t track,
                                                    uint64_t time) {
  change_track(encoder, track, time, is_sending_frame(encoder) ? encoder->wire.now : time);
}

__attribute__((noinline)) void encoder_switch(ThreadEncoder *encoder, uint64_t track, uint64_t time,
                                              Switch kind) {
  if (kind == SWITCH_RESUME && track != encoder->track) change_track(encoder, track, time, time);
  if (kind != SWITCH_SUSPEND) return;
  if (track != encoder->track) encoder_switch_track(encoder, track, time);
  change_track(encoder, NO_TRACK, time, time);
}

/* Returns whether a zone that begins now would be a frame, were it not for the abandoned track. */
static bool is_next_frame(const ThreadEncoder *encoder, uint64_t abandoned, Text text) {
  const StreamState *shared = encoder->shared;
  if (shared->frame_name.size > 0) {
    WireName name;
    wire_name(&name, text);
    return wire_same_name(&name, &shared->frame_name);
  }
  size_t level = 1;
  for (size_t i = 0; i < encoder->depth; i++) {
    const OpenZone *zone = zone_at(encoder, i);
    if (zone->track != abandoned && !zone->ended_at) level++;
  }
  return level == shared->frame_level;
}

__attribute__((noinline)) void encoder_drop_abandoned_frame(ThreadEncoder *encoder, uint64_t time,
                                                            Text text) {
  uint64_t abandoned = frame_track(encoder);
  if (!is_next_frame(encoder, abandoned, text)) return;
  encoder_drop_frame(encoder);
  while (encoder->frame.depth || (encoder->depth > 0 && top_zone(encoder)->track == abandoned)) {
    encoder_suspend_top(encoder, 0);
  }
  Buffer *slot = find_suspended(encoder, abandoned);
  if (slot) buffer_free(slot);
  resume_zones(encoder, 0, time);
  resume_zones(encoder, encoder->track, time);
}

void encoder_forget_suspended(ThreadEncoder *encoder) {
  if (!encoder->suspended) return;
  for (int i = 0; i < SUSPENDED_SLOTS; i++) buffer_free(&encoder->suspended->slots[i]);
  free(encoder->suspended);
  encoder->suspended = NULL;
}
