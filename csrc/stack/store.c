/* Keeps stacks as paths in a tree of calls, so stacks that share callers share their memory. */
#include "stack/store.h"

#include <string.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "stack/guard.h"
#include "stack/random.h"

#define PATHS_PER_STACK 8
#define TEXT_BYTES ((size_t)16 << 20)

/* A chunk's name is hashed and compared only this far from each end, to bound a sample's cost. */
#define HASHED_BYTES 64
#define COMPARED_BYTES 32768

/* Names with the same hash are kept under the following hashes, up to this many. */
#define MAX_COLLISIONS 8

/* The sum of stack 1 follows those of the kinds. */
#define LAST_KIND_SUM (2 * SUM_KINDS - 1)

typedef uint64_t __attribute__((aligned(1), may_alias)) UnalignedWord;

#define OFFSET_BYTES ((STORE_MAX_FUNCTIONS + 1) * sizeof(uint32_t))

static size_t sum_bytes(uint32_t max_stacks) {
  return ((size_t)max_stacks + LAST_KIND_SUM + 1) * sizeof(Sum);
}

static size_t store_bytes(uint32_t max_stacks) {
  return sizeof(Store) + 2 * table_bytes(STORE_MAX_FUNCTIONS) +
         table_bytes(max_stacks * PATHS_PER_STACK) + table_bytes(max_stacks) +
         sum_bytes(max_stacks) + OFFSET_BYTES + TEXT_BYTES;
}

static char *place_table(Table *table, char *at, uint32_t capacity) {
  table_init(table, at, capacity);
  return at + table_bytes(capacity);
}

/* Points an empty store at its places in `memory`. */
static void lay_out(Store *store, void *memory, uint32_t max_stacks) {
  char *at = (char *)memory + sizeof(Store);
  at = place_table(&store->chunks, at, STORE_MAX_FUNCTIONS);
  at = place_table(&store->functions, at, STORE_MAX_FUNCTIONS);
  at = place_table(&store->paths, at, max_stacks * PATHS_PER_STACK);
  at = place_table(&store->stacks, at, max_stacks);
  store->sums = (Sum *)at;
  at += sum_bytes(max_stacks);
  store->chunk_offsets = (uint32_t *)at;
  store->text = at + OFFSET_BYTES;
}

Store *store_open(uint32_t max_stacks) {
  size_t bytes = store_bytes(max_stacks);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  Store *store = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (store == MAP_FAILED) return NULL;
  /* A huge page would cost megabytes for the first key of each table. */
  madvise(store, bytes, MADV_NOHUGEPAGE);
  store->private_bytes = bytes;
  lay_out(store, store, max_stacks);
  return store;
}

Store *store_open_shared(void) {
  Store *store = arena_take(store_bytes(STORE_MAX_STACKS));
  if (!store) return NULL;
  lay_out(store, store, STORE_MAX_STACKS);
  arena_list(PART_STORE, store, store_bytes(STORE_MAX_STACKS));
  return store;
}

void store_close(Store *store) {
  if (store && store->private_bytes) munmap(store, store->private_bytes);
}

static void copy_count(Table *view, const Table *table) {
  uint32_t count = __atomic_load_n(&table->count, __ATOMIC_ACQUIRE);
  view->count = count < view->capacity ? count : view->capacity;
}

/* Each table refers only to those that are counted after it here, so the writer may go on. */
bool store_view(Store *view, const void *memory, size_t size) {
  if (size != store_bytes(STORE_MAX_STACKS)) return false;
  const Store *store = memory;
  *view = (Store){.sampling = store->sampling};
  lay_out(view, (void *)memory, STORE_MAX_STACKS);
  copy_count(&view->stacks, &store->stacks);
  copy_count(&view->paths, &store->paths);
  copy_count(&view->functions, &store->functions);
  copy_count(&view->chunks, &store->chunks);
  return true;
}

static size_t at_most(size_t size, size_t limit) {
  return size < limit ? size : limit;
}

/* This and the next two do not use the C library, whose functions a sanitizer would check. */
GUARDED static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size) {
  size_t at = 0;
  for (; at + 8 <= size; at += 8) hash = random_mix(hash + *(const UnalignedWord *)(bytes + at));
  for (; at < size; at++) hash = hash * 257 + (unsigned char)bytes[at];
  return hash;
}

GUARDED static bool same_bytes(const char *a, const char *b, size_t size) {
  size_t at = 0;
  while (at + 8 <= size && *(const UnalignedWord *)(a + at) == *(const UnalignedWord *)(b + at)) {
    at += 8;
  }
  while (at < size && a[at] == b[at]) at++;
  return at == size;
}

GUARDED static void copy_bytes(char *to, const volatile char *from, size_t size) {
  for (size_t at = 0; at < size; at++) to[at] = from[at];
}

/* Hashes the first and the last `reach` bytes of a name. */
static uint64_t hash_name(const char *name, size_t size, size_t reach) {
  size_t head = at_most(size, reach);
  size_t tail = at_most(size - head, reach);
  return hash_bytes(hash_bytes(0, name, head), name + size - tail, tail);
}

static bool same_name(const char *a, const char *b, size_t size) {
  size_t head = at_most(size, COMPARED_BYTES);
  size_t tail = at_most(size - head, COMPARED_BYTES);
  return same_bytes(a, b, head) && same_bytes(a + size - tail, b + size - tail, tail);
}

/* Returns the number of a function's chunk. If it has none, returns 0 and gives a free key. */
static uint32_t find_chunk(const Store *store, const Function *function, Key *key) {
  const char *name = function->chunk;
  size_t size = function->chunk_size;
  *key = (Key){hash_name(name, size, HASHED_BYTES), size};
  for (int collisions = 1;; collisions++) {
    uint32_t number = table_find(&store->chunks, *key);
    if (!number || same_name(store->text + store->chunk_offsets[number], name, size)) return number;
    /* Generated sources may differ only in the middle, so a long run goes on by a longer hash. */
    if (collisions == MAX_COLLISIONS) key->first = hash_name(name, size, COMPARED_BYTES);
    key->first++;
  }
}

static uint32_t add_chunk(Store *store, const Function *function) {
  Key key;
  uint32_t number = find_chunk(store, function, &key);
  if (number || function->chunk_size > TEXT_BYTES - store->text_used) return number;
  char *copy = store->text + store->text_used;
  copy_bytes(copy, function->chunk, function->chunk_size);
  number = table_add(&store->chunks, key);
  if (number) {
    store->chunk_offsets[number] = (uint32_t)store->text_used;
    store->text_used += function->chunk_size;
  }
  return number;
}

/* The first word has the kind in its low byte, then the chunk, and the fingerprint in its high
 * half. The second has the address or the two lines. */
static Key key_of(const Function *function, uint32_t chunk) {
  uint64_t first = (uint64_t)function->fingerprint << 32 | chunk << 8 | function->kind;
  uint64_t lines = (uint64_t)(uint32_t)function->line << 32 | (uint32_t)function->last_line;
  return (Key){first, function->kind == FUNCTION_LUA ? lines : function->address};
}

Function store_function(const Store *store, uint32_t number) {
  Key key = store->functions.entries[number].key;
  FunctionKind kind = key.first & 0xFF;
  Function function = {.kind = kind <= FUNCTION_HOST ? kind : FUNCTION_UNKNOWN};
  if (function.kind != FUNCTION_LUA) {
    function.address = key.second;
    return function;
  }
  uint32_t chunk = (uint32_t)key.first >> 8;
  if (chunk > store->chunks.count) return (Function){.kind = FUNCTION_UNKNOWN};
  size_t offset = at_most(store->chunk_offsets[chunk], TEXT_BYTES);
  function.chunk = store->text + offset;
  function.chunk_size = at_most(store->chunks.entries[chunk].key.second, TEXT_BYTES - offset);
  function.line = (int)(key.second >> 32);
  function.last_line = (int)(uint32_t)key.second;
  function.fingerprint = key.first >> 32;
  return function;
}

uint32_t store_add_function(Store *store, const Function *function, ChunkMemo *memo) {
  if (function->kind != FUNCTION_LUA) return table_add(&store->functions, key_of(function, 0));
  if (memo->name != function->chunk) {
    *memo = (ChunkMemo){.name = function->chunk, .number = add_chunk(store, function)};
  }
  return memo->number ? table_add(&store->functions, key_of(function, memo->number)) : 0;
}

uint32_t store_find_function(const Store *store, const Function *function) {
  Key unused;
  uint32_t chunk = function->kind == FUNCTION_LUA ? find_chunk(store, function, &unused) : 0;
  return table_find(&store->functions, key_of(function, chunk));
}

uint32_t store_sum_of_stack(Store *store, const Stack *stack) {
  uint32_t lost = store_sum_of_kind(SUM_LOST, stack->is_waiting);
  uint32_t path = 0;
  for (int i = 0; i < stack->depth; i++) {
    if (!stack->frames[i]) return lost;
    path = table_add(&store->paths, (Key){path, stack->frames[i]});
    if (!path) return lost;
  }
  uint64_t place = (uint64_t)(uint32_t)stack->line << 1 | stack->is_waiting;
  uint32_t number = table_add(&store->stacks, (Key){path, place});
  return number ? LAST_KIND_SUM + number : lost;
}

Sum store_stack(const Store *store, uint32_t number, Stack *stack) {
  Key key = store->stacks.entries[number].key;
  stack->line = (int)(key.second >> 1);
  stack->is_waiting = key.second & 1;
  int at = STORE_FRAME_ROOM;
  for (uint64_t path = key.first; path; path = key.first) {
    if (path > store->paths.count || at == 0) return (Sum){0};
    key = store->paths.entries[path].key;
    if (key.second == 0 || key.second > store->functions.count) return (Sum){0};
    stack->frames[--at] = (uint32_t)key.second;
  }
  stack->depth = STORE_FRAME_ROOM - at;
  memmove(stack->frames, stack->frames + at, (size_t)stack->depth * sizeof *stack->frames);
  return store->sums[LAST_KIND_SUM + number];
}

uint32_t store_waiting_sum_like(Store *store, const Store *other, uint32_t sum) {
  if (sum <= LAST_KIND_SUM) return store_sum_of_kind((int)sum / 2, true);
  Stack stack = {0};
  store_stack(other, sum - LAST_KIND_SUM, &stack);
  ChunkMemo memo = {0};
  for (int i = 0; i < stack.depth; i++) {
    Function function = store_function(other, stack.frames[i]);
    stack.frames[i] = store_add_function(store, &function, &memo);
  }
  stack.is_waiting = true;
  return store_sum_of_stack(store, &stack);
}
