/* Gives each stack a place of the greatest size, so that the limit on their number holds at any
 * depth, and a place can be used again. */
#include "stack/store.h"

#include <string.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "stack/random.h"

#define TEXT_BYTES ((size_t)16 << 20)
#define MAX_TEXTS (2 * STORE_MAX_FUNCTIONS)

/* A text is hashed only this far from each end, to bound a sample's cost. */
#define HASHED_BYTES 32768

/* A full store has a quarter more room, for stacks that keep only their innermost frames. In the
 * first half of that they keep this many, and in the second they start at their innermost Lua
 * function. */
#define SHORT_FRAMES 8
#define MIN_SPARE_STACKS 64

/* If a limit on memory refuses a store, one with this part of the stacks is tried. */
#define SMALL_PART 8

/* This many stacks are looked at to find one without samples. */
#define MAX_REUSE_STEPS 256

/* The sum of stack 1 follows those of the kinds. */
#define LAST_KIND_SUM (2 * SUM_KINDS - 1)

typedef struct StoredFunction {
  uint32_t kind, origin;
  uint32_t name, words, directory; /* Numbers of texts, or 0. */
  int32_t line, last_line;
  uint64_t address, digest;
} StoredFunction;

static uint32_t spare_stacks(uint32_t max_stacks) {
  return max_stacks / 4 > MIN_SPARE_STACKS ? max_stacks / 4 : MIN_SPARE_STACKS;
}

/* Returns the next place, and steps over it. */
static void *take(uintptr_t *at, size_t bytes) {
  uintptr_t place = *at;
  *at += (bytes + 7) / 8 * 8;
  return (void *)place; /* NOLINT(performance-no-int-to-ptr) */
}

static void take_table(uintptr_t *at, Table *table, uint32_t capacity) {
  table_init(table, take(at, table_bytes(capacity)), capacity);
}

/* Points an empty store at its places in `memory`, and returns the size of all that. */
static size_t lay_out(Store *store, const void *memory, uint32_t max_stacks) {
  size_t stacks = (size_t)max_stacks + spare_stacks(max_stacks);
  uintptr_t at = (uintptr_t)memory + sizeof(Store);
  store->max_stacks = max_stacks;
  take_table(&at, &store->texts, MAX_TEXTS);
  take_table(&at, &store->functions, STORE_MAX_FUNCTIONS);
  take_table(&at, &store->stacks, (uint32_t)stacks);
  store->text_offsets = take(&at, (MAX_TEXTS + 1) * sizeof *store->text_offsets);
  store->stored_functions = take(&at, (STORE_MAX_FUNCTIONS + 1) * sizeof(StoredFunction));
  store->frames = take(&at, (stacks + 1) * sizeof *store->frames);
  store->sums = take(&at, (stacks + LAST_KIND_SUM + 1) * sizeof(Sum));
  store->text = take(&at, TEXT_BYTES);
  return at - (uintptr_t)memory;
}

static size_t store_bytes(uint32_t max_stacks) {
  Store unused;
  return lay_out(&unused, NULL, max_stacks);
}

static Store *open_private(uint32_t max_stacks) {
  size_t bytes = store_bytes(max_stacks);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  Store *store = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (store == MAP_FAILED) return NULL;
  /* A huge page would cost megabytes for the first key of each table. */
  madvise(store, bytes, MADV_NOHUGEPAGE);
  store->private_bytes = lay_out(store, store, max_stacks);
  return store;
}

Store *store_open(uint32_t max_stacks) {
  Store *store = open_private(max_stacks);
  return store ? store : open_private(max_stacks / SMALL_PART + 1);
}

Store *store_open_shared(void) {
  uint32_t max_stacks = STORE_MAX_STACKS;
  if (store_bytes(max_stacks) > arena_size() / SMALL_PART) max_stacks /= SMALL_PART;
  Store *store = arena_take(store_bytes(max_stacks));
  if (store) arena_list(PART_STORE, store, lay_out(store, store, max_stacks));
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
  const Store *store = memory;
  if (size < sizeof *store) return false;
  uint32_t max_stacks = __atomic_load_n(&store->max_stacks, __ATOMIC_RELAXED);
  *view = (Store){.sampling = store->sampling};
  if (max_stacks > STORE_MAX_STACKS || size != lay_out(view, memory, max_stacks)) return false;
  copy_count(&view->stacks, &store->stacks);
  copy_count(&view->functions, &store->functions);
  copy_count(&view->texts, &store->texts);
  return true;
}

static size_t at_most(size_t size, size_t limit) {
  return size < limit ? size : limit;
}

static Key key_of_text(Text text) {
  if (text.size == 0) return (Key){0};
  size_t head = at_most(text.size, HASHED_BYTES);
  size_t tail = at_most(text.size - head, HASHED_BYTES);
  uint64_t hash = random_hash_bytes(0, text.bytes, head);
  return (Key){random_hash_bytes(hash, text.bytes + text.size - tail, tail), text.size};
}

/* Returns the number of a text, or 0 if it is empty or there is no room for it. */
static uint32_t add_text(Store *store, Text text) {
  if (text.size == 0) return 0;
  Key key = key_of_text(text);
  uint32_t number = table_find(&store->texts, key);
  bool is_full = store->texts.count == MAX_TEXTS || text.size > TEXT_BYTES - store->text_used;
  if (number || is_full) return number;
  memcpy(store->text + store->text_used, text.bytes, text.size);
  store->text_offsets[store->texts.count + 1] = (uint32_t)store->text_used;
  store->text_used += text.size;
  return table_add(&store->texts, key);
}

static Text text_of(const Store *store, uint32_t number) {
  if (number == 0 || number > store->texts.count) return (Text){"", 0};
  size_t offset = at_most(store->text_offsets[number], TEXT_BYTES);
  size_t size = at_most(store->texts.entries[number].key.second, TEXT_BYTES - offset);
  return (Text){store->text + offset, size};
}

/* `name` is the key of the function's name. */
static Key key_of_named(const Function *function, Key name) {
  uint64_t lines = (uint64_t)(uint32_t)function->line << 32 | (uint32_t)function->last_line;
  uint64_t kind = (uint64_t)function->origin << 32 | function->kind;
  return (Key){
      random_hash(random_hash(name.first, name.second), kind),
      random_hash(random_hash(random_hash(0, function->digest), lines), function->address)};
}

static Key key_of_function(const Function *function) {
  return key_of_named(function, key_of_text(function->name));
}

uint32_t store_find_function(const Store *store, const Function *function) {
  return table_find(&store->functions, key_of_function(function));
}

static size_t filter_bit(int line, int last_line) {
  return random_hash((uint32_t)line, (uint64_t)last_line << 32) % STORE_LINE_FILTER_BITS;
}

bool store_may_have_lines(const Store *store, int line, int last_line) {
  size_t bit = filter_bit(line, last_line);
  return store->line_filter[bit / 8] >> bit % 8 & 1;
}

uint32_t store_add_function(Store *store, const Function *function) {
  Key key = key_of_function(function);
  uint32_t number = table_find(&store->functions, key);
  if (number || store->functions.count == STORE_MAX_FUNCTIONS) return number;
  uint32_t name = add_text(store, function->name);
  if (!name && function->name.size > 0) return 0;
  size_t bit = filter_bit(function->line, function->last_line);
  store->line_filter[bit / 8] |= 1U << bit % 8;
  store->stored_functions[store->functions.count + 1] = (StoredFunction){
      .kind = function->kind,
      .origin = function->origin,
      .name = name,
      .words = add_text(store, function->words),
      .directory = add_text(store, function->directory),
      .line = function->line,
      .last_line = function->last_line,
      .address = function->address,
      .digest = function->digest,
  };
  return table_add(&store->functions, key);
}

Function store_function(const Store *store, uint32_t number) {
  StoredFunction stored = store->stored_functions[number];
  return (Function){
      .kind = stored.kind < FUNCTION_KINDS ? stored.kind : FUNCTION_UNKNOWN,
      .origin = stored.origin,
      .address = stored.address,
      .name = text_of(store, stored.name),
      .line = stored.line,
      .last_line = stored.last_line,
      .digest = stored.digest,
      .words = text_of(store, stored.words),
      .directory = text_of(store, stored.directory),
  };
}

bool store_is_intact(const Store *store) {
  for (uint32_t number = 1; number <= store->texts.count; number++) {
    Key key = key_of_text(text_of(store, number));
    if (!table_same_keys(key, store->texts.entries[number].key)) return false;
  }
  for (uint32_t number = 1; number <= store->functions.count; number++) {
    uint32_t name = store->stored_functions[number].name;
    if (name > store->texts.count) return false;
    Function function = store_function(store, number);
    Key key = key_of_named(&function, name ? store->texts.entries[name].key : (Key){0});
    if (!table_same_keys(key, store->functions.entries[number].key)) return false;
  }
  return true;
}

/* Puts one FUNCTION_TRUNCATED in place of all but the outer and the inner frames. */
static void cut(Store *store, Stack *stack, int outer, int inner) {
  if (stack->depth <= outer + 1 + inner) return;
  uint16_t *frames = stack->frames;
  int *lines = stack->lines;
  memmove(frames + outer + 1, frames + stack->depth - inner, (size_t)inner * sizeof *frames);
  memmove(lines + outer + 1, lines + stack->depth - inner, (size_t)inner * sizeof *lines);
  frames[outer] = (uint16_t)store_add_function(store, &(Function){.kind = FUNCTION_TRUNCATED});
  lines[outer] = 0;
  stack->depth = outer + 1 + inner;
}

/* Returns how many frames there are from the innermost Lua function on, which has the line. */
static int frames_from_lua(const Store *store, const Stack *stack) {
  for (int count = 1; count <= stack->depth; count++) {
    uint16_t number = stack->frames[stack->depth - count];
    if (store->stored_functions[number].kind == FUNCTION_LUA) return count;
  }
  return 1;
}

/* The second word has the line in its high half, then the depth, the tier in 2 bits, and whether
 * the thread waited. */
static Key key_of_stack(const Stack *stack) {
  size_t depth = (size_t)stack->depth;
  uint64_t hash = random_hash_bytes(0, (const char *)stack->frames, depth * sizeof *stack->frames);
  hash = random_hash_bytes(hash, (const char *)stack->lines, depth * sizeof *stack->lines);
  uint32_t low_half = (uint32_t)stack->depth << 3 | (uint32_t)stack->tier << 1 | stack->is_waiting;
  return (Key){hash, (uint64_t)(uint32_t)stack->line << 32 | low_half};
}

/* Returns the number of a stack whose blocks have all been freed, or 0. */
static uint32_t find_empty_stack(Store *store) {
  for (int step = 0; store->sampling.mode == MODE_HEAP && step < MAX_REUSE_STEPS; step++) {
    store->next_reused = store->next_reused % store->stacks.count + 1;
    if (store->sums[LAST_KIND_SUM + store->next_reused].samples == 0) return store->next_reused;
  }
  return 0;
}

/* Returns the number of a stack, or 0 if it is new and the store already has `limit`. */
static uint32_t add_stack(Store *store, const Stack *stack, uint32_t limit) {
  Key key = key_of_stack(stack);
  uint32_t number = table_find(&store->stacks, key);
  if (number) return number;
  bool has_room = store->stacks.count < limit;
  number = has_room ? store->stacks.count + 1 : find_empty_stack(store);
  if (!number) return 0;
  for (int i = 0; i < stack->depth; i++) {
    uint16_t line = stack->lines[i] <= UINT16_MAX ? (uint16_t)stack->lines[i] : 0;
    store->frames[number][i] = (StoredFrame){stack->frames[i], line};
  }
  if (has_room) return table_add(&store->stacks, key);
  table_replace(&store->stacks, number, key);
  return number;
}

uint32_t store_sum_of_stack(Store *store, Stack *stack) {
  uint32_t lost = store_sum_of_kind(SUM_LOST, stack->is_waiting);
  for (int i = 0; i < stack->depth; i++) {
    if (!stack->frames[i]) return lost;
  }
  /* This makes sure that `cut` has a number for its frame. */
  if (!store_add_function(store, &(Function){.kind = FUNCTION_TRUNCATED})) return lost;
  cut(store, stack, STORE_OUTER_FRAMES, STORE_INNER_FRAMES);
  uint32_t spare = spare_stacks(store->max_stacks);
  uint32_t number = add_stack(store, stack, store->max_stacks);
  if (!number) {
    int from_lua = frames_from_lua(store, stack);
    cut(store, stack, 0, from_lua > SHORT_FRAMES ? from_lua : SHORT_FRAMES);
    number = add_stack(store, stack, store->max_stacks + spare / 2);
    if (!number) cut(store, stack, 0, from_lua);
    if (!number) number = add_stack(store, stack, store->max_stacks + spare);
  }
  return number ? LAST_KIND_SUM + number : lost;
}

Sum store_stack(const Store *store, uint32_t number, Stack *stack) {
  uint64_t word = store->stacks.entries[number].key.second;
  stack->line = (int)(word >> 32);
  stack->depth = (int)at_most((uint32_t)word >> 3, STORE_MAX_FRAMES);
  stack->tier = (Tier)(word >> 1 & 3);
  stack->is_waiting = word & 1;
  for (int i = 0; i < stack->depth; i++) {
    stack->frames[i] = store->frames[number][i].function;
    stack->lines[i] = store->frames[number][i].line;
    if (stack->frames[i] == 0 || stack->frames[i] > store->functions.count) return (Sum){0};
  }
  return store->sums[LAST_KIND_SUM + number];
}

uint32_t store_waiting_sum_like(Store *store, const Store *other, uint32_t sum) {
  if (sum <= LAST_KIND_SUM) return store_sum_of_kind((int)sum / 2, true);
  Stack stack = {0};
  store_stack(other, sum - LAST_KIND_SUM, &stack);
  for (int i = 0; i < stack.depth; i++) {
    Function function = store_function(other, stack.frames[i]);
    stack.frames[i] = (uint16_t)store_add_function(store, &function);
  }
  stack.is_waiting = true;
  return store_sum_of_stack(store, &stack);
}
