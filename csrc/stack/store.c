/* Keeps stacks as paths in a tree of calls, so stacks that share callers share their memory.
 * store.h describes the exported functions. */
#include "stack/store.h"

#include <errno.h>
#include <sys/mman.h>

#include "stack/guard.h"
#include "stack/random.h"

#define MAX_FUNCTIONS 65535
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

static void *take(char **memory, size_t bytes) {
  void *part = *memory;
  *memory += bytes;
  return part;
}

int store_open(Store *store, uint32_t max_stacks) {
  uint32_t max_paths = max_stacks * PATHS_PER_STACK;
  size_t sum_bytes = ((size_t)max_stacks + LAST_KIND_SUM + 1) * sizeof(Sum);
  size_t name_bytes = (MAX_FUNCTIONS + 1) * sizeof(char *);
  size_t bytes = 2 * table_bytes(MAX_FUNCTIONS) + table_bytes(max_paths) + table_bytes(max_stacks) +
                 sum_bytes + name_bytes + TEXT_BYTES;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return errno;
  /* A huge page would cost megabytes for the first key of each table. */
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  *store = (Store){.memory = memory, .bytes = bytes};
  table_init(&store->chunks, take(&memory, table_bytes(MAX_FUNCTIONS)), MAX_FUNCTIONS);
  table_init(&store->functions, take(&memory, table_bytes(MAX_FUNCTIONS)), MAX_FUNCTIONS);
  table_init(&store->paths, take(&memory, table_bytes(max_paths)), max_paths);
  table_init(&store->stacks, take(&memory, table_bytes(max_stacks)), max_stacks);
  store->sums = take(&memory, sum_bytes);
  store->chunk_names = take(&memory, name_bytes);
  store->text = take(&memory, TEXT_BYTES);
  return 0;
}

void store_close(Store *store) {
  if (store->memory) munmap(store->memory, store->bytes);
  store->memory = NULL;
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
    if (!number || same_name(store->chunk_names[number], name, size)) return number;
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
    store->chunk_names[number] = copy;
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
  Function function = {.kind = (FunctionKind)(key.first & 0xFF)};
  if (function.kind != FUNCTION_LUA) {
    function.address = key.second;
    return function;
  }
  uint32_t chunk = (uint32_t)key.first >> 8;
  function.chunk = store->chunk_names[chunk];
  function.chunk_size = store->chunks.entries[chunk].key.second;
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
  const TableEntry *paths = store->paths.entries;
  stack->depth = 0;
  for (uint64_t path = key.first; path; path = paths[path].key.first) stack->depth++;
  int at = stack->depth;
  for (uint64_t path = key.first; path; path = paths[path].key.first) {
    stack->frames[--at] = (uint32_t)paths[path].key.second;
  }
  return store->sums[LAST_KIND_SUM + number];
}
