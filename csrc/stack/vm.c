/* Holds what is the same for both walkers. */
#include "stack/vm.h"

#include <string.h>

#include "stack/random.h"

/* A field is looked for among this many nodes. */
#define MAX_SEARCHED_NODES 16384

#define MAX_WORD_BYTES 40
#define MAX_DIGESTED_STRING_BYTES 1024

static Call *place_of(Walk *walk, int number) {
  if (number < STORE_MAX_FRAMES) return &walk->calls[number];
  return &walk->calls[WALK_INNER_CALLS + (number - WALK_INNER_CALLS) % STORE_OUTER_FRAMES];
}

void walk_add(Walk *walk, const Call *call) {
  *place_of(walk, walk->call_count++) = *call;
}

Call *walk_call(Walk *walk, int place) {
  if (place >= walk->call_count || place >= STORE_MAX_FRAMES) return NULL;
  bool has_moved = place >= WALK_INNER_CALLS && walk->call_count > STORE_MAX_FRAMES;
  return place_of(walk, has_moved ? place + walk->call_count - STORE_MAX_FRAMES : place);
}

bool vm_recognize(Vm *vm, uintptr_t address) {
  const Walker *const walkers[] = {&PUC_WALKER, &LUAJIT_WALKER, NULL};
  for (int is_strict = 1; is_strict >= 0; is_strict--) {
    for (size_t i = 0; walkers[i]; i++) {
      Vm trial = *vm;
      trial.walker = walkers[i];
      if (!trial.walker->recognize(&trial, address, is_strict)) continue;
      *vm = trial;
      return true;
    }
  }
  return false;
}

static uint64_t number_in(const char *copy, int offset, int size) {
  uint64_t number = 0;
  memcpy(&number, copy + offset, (size_t)size);
  return number;
}

/* In every layout, the global state lies beside the main coroutine. */
static bool has_global_beside(const char *copy, uintptr_t address) {
  for (const PucLayout *const *row = PUC_LAYOUTS; copy[PUC_TAG] == PUC_COROUTINE && *row; row++) {
    uint64_t global = number_in(copy, (*row)->coroutine.global, sizeof global);
    if (global + (uint64_t)(*row)->global.main == address) return true;
  }
  for (const LuajitLayout *const *row = LUAJIT_LAYOUTS; *row; row++) {
    if (copy[(*row)->type] != LUAJIT_COROUTINE) continue;
    uint64_t global = number_in(copy, (*row)->coroutine.global, (*row)->reference_size);
    if (global - address <= LUAJIT_MAX_COROUTINE_BYTES) return true;
  }
  return false;
}

size_t vm_next_main(const char *copy, size_t size, uintptr_t address, size_t offset) {
  for (; offset < size; offset += sizeof(uintptr_t)) {
    const char *at = copy + offset;
    bool has_tag = (at[PUC_TAG] == PUC_COROUTINE) | (at[LUAJIT_GC64_TYPE] == LUAJIT_COROUTINE) |
                   (at[LUAJIT_GC32_TYPE] == LUAJIT_COROUTINE);
    if (has_tag && has_global_beside(at, address + offset)) break;
  }
  return offset;
}

bool vm_is_text(Vm *vm, Value value, const char *text) {
  Range bytes;
  char copy[MAX_WORD_BYTES];
  size_t size = strlen(text);
  return value.type == VALUE_STRING && vm->walker->read_string(vm, value.object, &bytes) &&
         bytes.high - bytes.low == size && size <= sizeof copy &&
         view_read(vm->view, bytes.low, copy, size) && memcmp(copy, text, size) == 0;
}

uintptr_t vm_find_field(Vm *vm, Value table, const char *name) {
  if (table.type != VALUE_TABLE) return 0;
  size_t size;
  Range nodes = vm->walker->nodes(vm, table.object, &size);
  for (size_t i = 0; i < MAX_SEARCHED_NODES && range_has(nodes, nodes.low + i * size); i++) {
    uintptr_t node = nodes.low + i * size;
    /* The key of a field that has been removed may have been freed. */
    if (vm->walker->node_value(vm, node).type == VALUE_OTHER) continue;
    if (vm_is_text(vm, vm->walker->node_key(vm, node), name)) return node;
  }
  return 0;
}

Range vm_catches(Vm *vm, uintptr_t innermost, int link) {
  /* LuaJIT keeps flags in the low bits. */
  const uintptr_t mask = ~(uintptr_t)(sizeof(uintptr_t) - 1);
  Range catches = {innermost & mask, innermost & mask};
  for (int i = 0; catches.high && i < VM_MAX_CATCHES; i++) {
    uintptr_t outer = view_word(vm->view, catches.high + (uintptr_t)link) & mask;
    if (outer <= catches.high) break;
    catches.high = outer;
  }
  return catches;
}

static bool is_name(const char *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    char letter = (char)(bytes[i] | 0x20);
    bool is_digit = bytes[i] >= '0' && bytes[i] <= '9';
    if (!(letter >= 'a' && letter <= 'z') && bytes[i] != '_' && !(is_digit && i > 0)) return false;
  }
  return size > 1;
}

uint64_t vm_digest_string(Vm *vm, uint64_t digest, uintptr_t address, Words *words) {
  Range bytes;
  if (!vm->walker->read_string(vm, address, &bytes)) return digest;
  size_t size = bytes.high - bytes.low;
  char *word = words->bytes + words->size;
  bool fits = size <= MAX_WORD_BYTES && size < sizeof words->bytes - words->size;
  if (fits && view_read(vm->view, bytes.low, word, size) && is_name(word, size)) {
    word[size] = ' ';
    words->size += size + 1;
  }
  size_t hashed = size < MAX_DIGESTED_STRING_BYTES ? size : MAX_DIGESTED_STRING_BYTES;
  return view_hash(vm->view, random_hash(digest, size), bytes.low, hashed);
}
