/* Joins the parts: it unwinds the C stack, finds the coroutines, and has a walker list their
 * calls. frames.c turns those into functions. */
#include "stack/reader.h"

#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"

/* A C stack whose end cannot be found by unwinding is searched at most this far. */
#define MAX_STACK_BYTES ((uintptr_t)8 << 20)

Reader *reader_open(pid_t pid) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  Reader *reader = mmap(NULL, sizeof *reader, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (reader == MAP_FAILED) return NULL;
  madvise(reader, sizeof *reader, MADV_NOHUGEPAGE);
  reader->left_out = READER_WHOLE_STACKS;
  reader->maps.view = &reader->code_view;
  reader->unwinder.maps = &reader->maps;
  reader->vm = (Vm){
      .view = &reader->view,
      .unwinder = &reader->unwinder,
      .interpreter = &reader->interpreter,
      .trace_cache = reader->trace_cache,
  };
  if (!pid || (view_open(&reader->view, pid) && view_open(&reader->code_view, pid))) return reader;
  reader_close(reader);
  return NULL;
}

void reader_close(Reader *reader) {
  if (!reader) return;
  view_close(&reader->view);
  view_close(&reader->code_view);
  munmap(reader, sizeof *reader);
}

void reader_set_store(Reader *reader, Store *store) {
  if (reader->store) memset(&reader->numbers, 0, sizeof reader->numbers);
  reader->store = store;
}

static bool unwind_from_sample(void *data) {
  Reader *reader = data;
  unwind(&reader->unwinder, &reader->view, reader->walk.registers, false, &reader->walk.native);
  return true;
}

/* Returns whether this thread has left the stack on which its Lua waits, as Go does to run its own
 * code. */
static bool has_left_own_stack(Reader *reader, uintptr_t stack_pointer) {
  Vm *vm = &reader->vm;
  if (!stack_pointer || range_has(reader->own_stack, stack_pointer)) return false;
  Coroutine main;
  return reader->search.main && vm->walker &&
         vm->walker->read_coroutine(vm, reader->search.main, &main) &&
         range_has(reader->own_stack, main.catches.low);
}

/* Returns the part of the C stack that may be in use, or an empty range. */
static Range c_stack_of(Reader *reader, const Moment *moment) {
  uintptr_t stack_pointer = registers_get(&moment->registers, NATIVE_STACK_POINTER);
  uintptr_t inside = stack_pointer ? stack_pointer : moment->stack_address;
  Range stack = reader->own_stack;
  if (!range_has(stack, inside)) stack = maps_area(&reader->maps, inside);
  if (!stack_pointer || !stack.high) return stack;
  bool is_too_large = stack.high - stack_pointer > MAX_STACK_BYTES;
  return (Range){stack_pointer, is_too_large ? stack_pointer + MAX_STACK_BYTES : stack.high};
}

/* Returns whether a stack is known to end where its range does. A fiber's stack lies in the heap,
 * and may be followed by that of another. So do the stacks of Go. */
static bool has_known_end(const Reader *reader) {
  uintptr_t end = reader->search.stack.high;
  return !reader->search.is_in_use || end == reader->maps.main_stack.high ||
         end == reader->own_stack.high;
}

/* Finds the C stack and the coroutines that need no search, and unwinds as far as is needed. */
static void begin_walk(Reader *reader, const Moment *moment) {
  ChainSearch *search = &reader->search;
  NativeStack *native = &reader->walk.native;
  uintptr_t stack_pointer = registers_get(&moment->registers, NATIVE_STACK_POINTER);
  bool has_left = has_left_own_stack(reader, stack_pointer);
  search->stack = has_left ? reader->own_stack : c_stack_of(reader, moment);
  search->is_in_use = stack_pointer && !has_left;
  search->lowest_address = reader->maps.lowest ? reader->maps.lowest : VIEW_LOWEST_ADDRESS;
  native->count = 0;
  uintptr_t limit = has_known_end(reader) ? chain_begin(search, &reader->vm, &reader->walk) : 0;
  native->limit = reader->wants_native ? 0 : limit;
  /* Code with a wrong unwind table can fault. The Lua stack is good all the same. */
  view_attempt(&reader->view, unwind_from_sample, reader);
}

static void find_coroutines(Reader *reader) {
  if (has_known_end(reader)) {
    chain_find(&reader->search, &reader->vm, &reader->walk);
  } else {
    chain_find_without_end(&reader->search, &reader->vm, &reader->walk);
  }
}

/* Hosts of LuaJIT suspend the starter for a wait, and even to run a coroutine that it resumes. So a
 * wait is the starter's, and all else that the host runs meanwhile keeps its whole stack. Returns
 * false if it is Lua code that has suspended the starter. */
static bool keep_work_of_host(Reader *reader, const Moment *moment) {
  Walk *walk = &reader->walk;
  uintptr_t starter = reader->search.starter;
  int count = walk->coroutine_count;
  if (count > 0 && walk->coroutines[count - 1].address == reader->search.main) return false;
  if (count > 0 || !moment->is_waiting) {
    walk->left_out = READER_WHOLE_STACKS;
    return true;
  }
  walk->coroutines[0] = (Coroutine){starter, reader->search.main, .is_set_aside = true};
  walk->coroutine_count = 1;
  return true;
}

/* Drops the coroutines outside the starter. Returns false if no call is wanted. */
static bool leave_out_resumers(Reader *reader, const Moment *moment) {
  Walk *walk = &reader->walk;
  if (walk->left_out == READER_WHOLE_STACKS) return true;
  for (int count = walk->coroutine_count; count > 0; count--) {
    if (walk->coroutines[count - 1].address != reader->search.starter) continue;
    walk->coroutine_count = count;
    return true;
  }
  return vm_is_luajit(&reader->vm) && keep_work_of_host(reader, moment);
}

static bool walk_once(Reader *reader, const Moment *moment) {
  Walk *walk = &reader->walk;
  walk->registers = moment->registers;
  walk->left_out = reader->left_out;
  walk->callee = reader->callee;
  walk->wants_native = reader->wants_native;
  walk->is_allocating = moment->is_allocating;
  walk->coroutine_count = 0;
  walk->call_count = 0;
  walk->has_skipped = false;
  walk->leaf = FUNCTION_KINDS;
  walk->leaf_frames = 0;
  begin_walk(reader, moment);
  if (!reader->search.stack.high) return false;
  find_coroutines(reader);
  bool has_calls = reader->vm.walker && leave_out_resumers(reader, moment);
  return (!has_calls || reader->vm.walker->walk(&reader->vm, walk)) && !reader->view.error;
}

/* A walk that has met an address which the list of mappings lacks is repeated with a new list. */
bool reader_walk(Reader *reader, const Moment *moment) {
  view_begin(&reader->view);
  int64_t now_ns = clock_now_ns();
  maps_refresh(&reader->maps, now_ns);
  bool is_read = walk_once(reader, moment);
  bool has_new_list = reader->maps.has_missed && maps_refresh(&reader->maps, now_ns);
  return has_new_list ? walk_once(reader, moment) : is_read;
}
