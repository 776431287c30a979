/* Cuts an encoder's output into chunks, and keeps their number within what Despiker holds. */
#include "trace/encoder/internal.h"

/* Returns how many flushes go into one chunk. Each time that half of the remaining chunks have been
 * used, they get 8 times rarer. At 60 flushes a second, that first happens after half an hour. */
static uint64_t flushes_per_chunk(uint64_t chunks_used) {
  uint64_t flushes = 1;
  uint64_t left = WIRE_MAX_CHUNKS - chunks_used;
  while (left > 0 && left <= WIRE_MAX_CHUNKS / 2) {
    flushes *= 8;
    left *= 2;
  }
  return flushes;
}

__attribute__((noinline)) void encoder_flush(ThreadEncoder *encoder, bool last) {
  StreamState *shared = encoder->shared;
  Buffer *bytes = &encoder->wire.bytes;
  bool in_frame = is_sending_frame(encoder);
  size_t size = in_frame ? encoder->frame.size_before : bytes->size;
  if (bytes->failed) shared->error = ENOMEM;
  if (shared->error || size == 0) return;
  if (shared->for_despiker && !last) {
    encoder->flushes_skipped++;
    bool is_due = encoder->flushes_skipped >= flushes_per_chunk(encoder->chunks);
    if (!is_due && bytes->size <= CHUNK_BYTES) return;
  }
  if (shared->for_despiker) {
    encoder->chunks++;
    if (encoder->chunks > WIRE_MAX_CHUNKS) {
      shared->error = EFBIG;
      return;
    }
  }
  if (!encoder->thread) {
    shared->threads++;
    encoder->thread = shared->threads;
  }
  wire_chunk(shared->out, encoder->thread - 1, encoder->chunk_time, (Text){bytes->bytes, size});
  encoder->chunk_time = in_frame ? encoder->frame.time_before : encoder->wire.now;
  encoder->flushes_skipped = 0;
  /* What there is of the open frame moves to the front. */
  encoder->frame.size_before = 0;
  bytes->size -= size;
  memmove(bytes->bytes, bytes->bytes + size, bytes->size);
}
