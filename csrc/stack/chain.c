/* Searches the C stack, from its outer end, for words that point to coroutines. Many such words
 * are left from earlier calls. So a coroutine counts only if its own catches are on this stack, and
 * their addresses give the order. */
#include "stack/chain.h"

#include <string.h>

#define HIGHEST_ADDRESS ((uintptr_t)1 << 48)

/* Without a stack pointer, the search goes this far from the outer end or from the last catch. */
#define FIRST_REACH (256 << 10)
#define REACH (24 << 10)

#define WORDS_PER_READ 32
#define SEEN_SIZE 64

typedef struct {
  ChainSearch *search;
  Vm *vm;
  Walk *walk;
  uintptr_t seen[SEEN_SIZE]; /* Some of the words that have been looked at, by their hashes. */
  uintptr_t innermost;       /* The coroutine of which runs_only_c holds, or 0. */
  uintptr_t candidate;
  Coroutine coroutine;
} Finding;

static bool read_candidate(void *data) {
  Finding *finding = data;
  Vm *vm = finding->vm;
  if (vm->walker && vm->walker->read_coroutine(vm, finding->candidate, &finding->coroutine)) {
    return true;
  }
  bool may_be_other_lua = !finding->search->main && finding->walk->coroutine_count == 0;
  return may_be_other_lua && vm_recognize(vm, finding->candidate) &&
         vm->walker->read_coroutine(vm, finding->candidate, &finding->coroutine);
}

static bool is_main(const Coroutine *coroutine) {
  return coroutine->address == coroutine->main;
}

/* Returns a number that is lower for a coroutine that is further in. One that the host calls
 * without protection has no catch. Unless it runs Lua code, it is taken to be just inside main. */
static uintptr_t rank_of(const Coroutine *coroutine) {
  if (coroutine->is_innermost) return 0;
  if (is_main(coroutine)) return coroutine->catches.low ? coroutine->catches.low : UINTPTR_MAX;
  return coroutine->catches.low ? coroutine->catches.low : UINTPTR_MAX - 1;
}

static void insert(Walk *walk, const Coroutine *coroutine) {
  int place = walk->coroutine_count;
  if (place == VM_MAX_COROUTINES) return;
  for (int i = 0; i < walk->coroutine_count; i++) {
    if (walk->coroutines[i].address == coroutine->address) return;
  }
  for (; place > 0 && rank_of(&walk->coroutines[place - 1]) > rank_of(coroutine); place--) {
    walk->coroutines[place] = walk->coroutines[place - 1];
  }
  walk->coroutines[place] = *coroutine;
  walk->coroutine_count++;
}

/* Returns whether the C stack shows that a coroutine's innermost call runs no other. That would
 * need another frame of the interpreter, or of the function that keeps a catch. */
static bool runs_only_c(const Vm *vm, const NativeStack *native, const Coroutine *coroutine) {
  const NativeFrame *end = native->frames + native->count;
  const NativeFrame *keeper = native->frames;
  while (keeper < end && !range_has(keeper->stack, coroutine->catches.low)) keeper++;
  if (keeper == end || !coroutine->c_function || !vm->interpreter->function) return false;
  for (const NativeFrame *frame = native->frames; frame < keeper; frame++) {
    uintptr_t function = frame->function.low;
    if (function == coroutine->c_function) return true;
    if (function == vm->interpreter->function || function == keeper->function.low) break;
  }
  return false;
}

static bool has_short_references(const Vm *vm) {
  return vm_is_luajit(vm) && vm->luajit->reference_size == 4;
}

/* Without GC64, LuaJIT maps its heap in the second gigabyte. That is below all other mappings, and
 * the list of those may be older than the heap. */
static bool may_be_mapped(const Finding *finding, uintptr_t address) {
  const Range second_gigabyte = {(uintptr_t)1 << 30, (uintptr_t)2 << 30};
  bool may_be_low = !finding->vm->walker || has_short_references(finding->vm);
  if (may_be_low && range_has(second_gigabyte, address)) return true;
  return address >= finding->search->lowest_address && address < HIGHEST_ADDRESS;
}

/* `is_hint` says that nothing on this stack is known to point to it. */
static void consider(Finding *finding, uintptr_t address, bool is_hint) {
  const ChainSearch *search = finding->search;
  bool may_be_object = may_be_mapped(finding, address) && address % sizeof(uintptr_t) == 0 &&
                       !range_has(search->stack, address);
  uintptr_t *seen = &finding->seen[(address * 0x9E3779B1U >> 16) % SEEN_SIZE];
  if (!may_be_object || *seen == address) return;
  if (!is_hint) *seen = address;
  finding->candidate = address;
  if (!view_attempt(finding->vm->view, read_candidate, finding)) return;
  const Coroutine *coroutine = &finding->coroutine;
  Range catches = coroutine->catches;
  bool is_here =
      catches.low ? range_has(search->stack, catches.low) : coroutine->is_active && !is_hint;
  if (!is_here || (search->main && coroutine->main != search->main)) return;
  insert(finding->walk, coroutine);
  if (runs_only_c(finding->vm, &finding->walk->native, coroutine)) finding->innermost = address;
}

/* Returns where the search ends. */
static uintptr_t floor_of(const Finding *finding) {
  const ChainSearch *search = finding->search;
  const Walk *walk = finding->walk;
  uintptr_t catch = walk->coroutine_count > 0 ? walk->coroutines[0].catches.low : 0;
  uintptr_t start = catch ? catch : search->stack.high;
  uintptr_t reach = catch ? REACH : FIRST_REACH;
  return search->is_in_use || start - search->stack.low < reach ? search->stack.low : start - reach;
}

/* Returns the highest address below `at` that has still to be searched, or 0. Nothing is searched
 * outside a main coroutine, between a coroutine's own catches, or inside the innermost. */
static uintptr_t next_address(const Finding *finding, uintptr_t at) {
  const Walk *walk = finding->walk;
  for (int i = walk->coroutine_count - 1; i >= 0; i--) {
    const Coroutine *coroutine = &walk->coroutines[i];
    Range catches = coroutine->catches;
    if (!catches.low || (at > catches.high && !is_main(coroutine))) continue;
    if (coroutine->is_innermost || coroutine->address == finding->innermost) return 0;
    if (at > catches.low) at = catches.low;
  }
  return at > floor_of(finding) ? at : 0;
}

/* Without GC64, LuaJIT keeps a coroutine in the low half of a word, and a counter in the high one.
 * The high half of an address is smaller than any counter. */
static uintptr_t address_in(const Vm *vm, uintptr_t word) {
  return has_short_references(vm) && word >= HIGHEST_ADDRESS ? (uint32_t)word : word;
}

static void search_stack(Finding *finding) {
  uintptr_t at = finding->search->stack.high & ~(sizeof(uintptr_t) - 1);
  while ((at = next_address(finding, at))) {
    uintptr_t words[WORDS_PER_READ];
    size_t count = (at - floor_of(finding)) / sizeof *words;
    if (count > WORDS_PER_READ) count = WORDS_PER_READ;
    at -= count * sizeof *words;
    if (count == 0 || !view_read(finding->vm->view, at, words, count * sizeof *words)) return;
    while (count > 0) consider(finding, address_in(finding->vm, words[--count]), false);
  }
}

/* Keeps the coroutines from the running one out to the first that is a main one. It drops one that
 * lies between the catches of another, as when a callback enters the main coroutine again. Lua's
 * own tracebacks lack it too. */
static void keep_chain(Walk *walk) {
  Coroutine main = {0};
  uintptr_t passed = 0;
  int count = 0;
  for (int i = 0; i < walk->coroutine_count; i++) {
    Coroutine coroutine = walk->coroutines[i];
    bool is_enclosed = coroutine.catches.low && coroutine.catches.low < passed;
    bool is_outside =
        main.address && (coroutine.catches.low || is_main(&coroutine) || main.is_innermost);
    if (is_enclosed || is_outside || coroutine.main != walk->coroutines[0].main) continue;
    if (coroutine.catches.high > passed) passed = coroutine.catches.high;
    if (is_main(&coroutine)) {
      main = coroutine;
    } else {
      walk->coroutines[count++] = coroutine;
    }
  }
  if (main.address) walk->coroutines[count++] = main;
  walk->coroutine_count = count;
}

static void renew_hints(ChainSearch *search, const Walk *walk) {
  for (int i = walk->coroutine_count - 1; i >= 0; i--) {
    uintptr_t address = walk->coroutines[i].address;
    int place = 0;
    while (place < CHAIN_HINTS - 1 && search->hints[place] != address) place++;
    memmove(search->hints + 1, search->hints, (size_t)place * sizeof *search->hints);
    search->hints[0] = address;
  }
}

uintptr_t chain_begin(ChainSearch *search, Vm *vm, Walk *walk) {
  Finding finding = {.search = search, .vm = vm, .walk = walk};
  walk->coroutine_count = 0;
  consider(&finding, search->main, false);
  consider(&finding, search->starter, false);
  for (int i = 0; i < CHAIN_HINTS; i++) consider(&finding, search->hints[i], true);
  for (int i = 0; i < walk->coroutine_count; i++) {
    const Coroutine *coroutine = &walk->coroutines[i];
    if (is_main(coroutine) && coroutine->catches.low) return walk->coroutines[0].catches.low;
  }
  return 0;
}

void chain_find(ChainSearch *search, Vm *vm, Walk *walk) {
  Finding finding = {.search = search, .vm = vm, .walk = walk};
  if (walk->coroutine_count > 0 && runs_only_c(vm, &walk->native, &walk->coroutines[0])) {
    finding.innermost = walk->coroutines[0].address;
  }
  search_stack(&finding);
  bool has_innermost =
      finding.innermost || (walk->coroutine_count > 0 && walk->coroutines[0].is_innermost);
  for (unsigned i = 0; !has_innermost && i < NATIVE_REGISTER_COUNT; i++) {
    if (NATIVE_PRESERVED >> i & 1) consider(&finding, registers_get(&walk->registers, i), false);
  }
  keep_chain(walk);
  renew_hints(search, walk);
}

static void find_below(ChainSearch *search, Vm *vm, Walk *walk, uintptr_t end) {
  search->stack.high = end;
  chain_begin(search, vm, walk);
  chain_find(search, vm, walk);
}

/* Unwinding stops early in code that has no tables, such as a trace. The stack is then taken to go
 * on for a short way past the last frame, and past each catch that is found there. */
void chain_find_without_end(ChainSearch *search, Vm *vm, Walk *walk) {
  const NativeStack *native = &walk->native;
  Range stack = search->stack;
  uintptr_t last = native->count > 0 ? native->frames[native->count - 1].stack.low : stack.low;
  if (!range_has(stack, last) || native->count == UNWIND_MAX_FRAMES) last = stack.high;
  if (native->is_whole) {
    find_below(search, vm, walk, last);
    return;
  }
  for (uintptr_t reached = 0; reached < last;) {
    reached = last;
    find_below(search, vm, walk, stack.high - last > REACH ? last + REACH : stack.high);
    for (int i = 0; i < walk->coroutine_count; i++) {
      const Coroutine *coroutine = &walk->coroutines[i];
      if (is_main(coroutine) && coroutine->catches.low) return;
      uintptr_t catch = coroutine->catches.high;
      if (catch > last && range_has(stack, catch)) last = catch;
    }
  }
}
