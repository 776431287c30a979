/* Turns the calls that reader.c has found into a stack of the functions of a store. */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stack/random.h"
#include "stack/reader.h"

/* A function is found in the cache by this much of its code, its constants and its chunk's name. */
#define QUICK_BYTES 64

#define MAX_MODULE_NAME_BYTES 200

/* No function of a store has a number with this bit, and no address in this process has it. */
#define FOREIGN_KEY_BIT (UINT64_C(1) << 62)

/* The same holds of this bit, and a double can hold a key that has it. */
#define BUILTIN_KEY_BIT (UINT64_C(1) << 52)

/* Adding functions to the store */

static void lock_store(const Reader *reader) {
  if (reader->store_lock) pthread_mutex_lock(reader->store_lock);
}

static void unlock_store(const Reader *reader) {
  if (reader->store_lock) pthread_mutex_unlock(reader->store_lock);
}

static uint32_t add_function(Reader *reader, Function function) {
  function.origin = reader->origin;
  lock_store(reader);
  uint32_t number = store_add_function(reader->store, &function);
  unlock_store(reader);
  return number;
}

/* Returns where a cache has the value for a key. That is 0 if the key is new. */
static uint32_t *cached(Cache *cache, uint64_t key) {
  size_t place = key % READER_CACHE_SIZE;
  if (cache->entries[place].key != key) cache->entries[place].value = 0;
  cache->entries[place].key = key;
  return &cache->entries[place].value;
}

/* Adds a function that its kind and a word are enough to find again. */
static uint32_t add_plain(Reader *reader, uint64_t word, Function function) {
  uint32_t *number = cached(&reader->numbers, random_hash(random_hash(0, function.kind), word));
  if (!*number) *number = add_function(reader, function);
  return *number;
}

static size_t at_most(size_t size, size_t limit) {
  return size < limit ? size : limit;
}

static bool copy_string(Vm *vm, uintptr_t string, char *copy, size_t limit, Text *text) {
  Range bytes;
  if (!vm->walker->read_string(vm, string, &bytes)) return false;
  *text = (Text){copy, at_most(bytes.high - bytes.low, limit)};
  char end = 1;
  view_read(vm->view, bytes.high, &end, 1);
  return end == '\0' && view_read(vm->view, bytes.low, copy, text->size);
}

static bool describe_lua(Reader *reader, const Prototype *prototype, Words *words,
                         Function *function) {
  Vm *vm = &reader->vm;
  *function = (Function){
      .kind = FUNCTION_LUA,
      .origin = reader->origin,
      .name = {"=?", 2}, /* This is what Lua's API says of a stripped function. */
      .line = prototype->line,
      .last_line = prototype->last_line,
      .digest = vm->walker->digest(vm, prototype, words),
  };
  function->words = (Text){words->bytes, words->size};
  return !prototype->chunk ||
         copy_string(vm, prototype->chunk, reader->name, READER_MAX_NAME_BYTES, &function->name);
}

/* Returns the process's working directory, if a chunk's name may be a relative path. */
static Text directory_for(Reader *reader, Text chunk) {
  if (chunk.size < 2 || chunk.size > sizeof reader->directory) return (Text){"", 0};
  bool has_mark = chunk.bytes[0] == '@' || chunk.bytes[0] == '=';
  if (chunk.bytes[has_mark] == '/' || memchr(chunk.bytes, '\n', chunk.size)) return (Text){"", 0};
  char link[32];
  maps_proc_path(link, sizeof link, reader->view.pid, "cwd", "");
  long size = reader->view.pid
                  ? readlink(link, reader->directory, sizeof reader->directory)
                  : syscall(SYS_getcwd, reader->directory, sizeof reader->directory) - 1;
  return (Text){reader->directory, size > 0 ? (size_t)size : 0};
}

/* Holds the hash of the last chunk's name, since a caller and its callee often share one. */
typedef struct {
  uintptr_t chunk;
  uint64_t hash;
} NameMemo;

/* A function can be freed, and another be made at the same address. So the key has all that is
 * quick to read, and for the function that is charged also the start of its code and constants. */
static uint64_t quick_key(Vm *vm, const Prototype *prototype, bool is_charged, NameMemo *memo) {
  Range name;
  if (memo->chunk != prototype->chunk && vm->walker->read_string(vm, prototype->chunk, &name)) {
    size_t size = name.high - name.low;
    size_t head = at_most(size, QUICK_BYTES);
    size_t tail = at_most(size - head, QUICK_BYTES);
    uint64_t hash = view_hash(vm->view, size, name.low, head);
    *memo = (NameMemo){prototype->chunk, view_hash(vm->view, hash, name.high - tail, tail)};
  }
  uint64_t key = memo->chunk == prototype->chunk ? memo->hash : 0;
  key = random_hash_bytes(key, (const char *)prototype, sizeof *prototype);
  if (!is_charged) return key;
  Range parts[] = {prototype->code, prototype->constants};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    key =
        view_hash(vm->view, key, parts[i].low, at_most(parts[i].high - parts[i].low, QUICK_BYTES));
  }
  return key;
}

/* Returns false if the function cannot be read. `number` is 0 if the store has no room for it. */
static bool add_lua(Reader *reader, const Prototype *prototype, uint64_t key, uint32_t *number) {
  *number = *cached(&reader->numbers, key);
  if (*number) return true;
  Words words = {.size = 0};
  Function function;
  if (!describe_lua(reader, prototype, &words, &function)) return false;
  if (reader->view.error) return false;
  function.directory = directory_for(reader, function.name);
  *number = add_function(reader, function);
  *cached(&reader->numbers, key) = *number;
  return true;
}

/* In this process a C function is known by its address. Other processes may each load its file
 * elsewhere, so there it is known by its place in that, which is the same for every reader. */
static uint64_t c_key_of(Reader *reader, uintptr_t body) {
  if (!reader->view.pid) return body < VIEW_LOWEST_ADDRESS ? body | BUILTIN_KEY_BIT : body;
  const Module *module = body < VIEW_LOWEST_ADDRESS ? NULL : maps_module(&reader->maps, body);
  bool has_file = module && module->digest;
  uint64_t key = has_file ? random_hash(module->digest, body - module->bias)
                          : random_hash(random_mix(body), reader->origin);
  return key % FOREIGN_KEY_BIT | FOREIGN_KEY_BIT;
}

uint64_t reader_key_of(Reader *reader, Value function) {
  if (function.type == VALUE_C) return c_key_of(reader, function.body);
  Prototype prototype;
  if (!reader->vm.walker->read_prototype(&reader->vm, function.body, &prototype)) return 0;
  lock_store(reader);
  bool may_be_wanted = store_may_have_lines(reader->store, prototype.line, prototype.last_line);
  unlock_store(reader);
  Words words = {.size = 0};
  Function described;
  if (!may_be_wanted || !describe_lua(reader, &prototype, &words, &described)) return 0;
  lock_store(reader);
  uint32_t number = store_find_function(reader->store, &described);
  unlock_store(reader);
  return number;
}

typedef struct {
  Reader *reader;
  const Call *call;
  Text module;
} RequireCheck;

/* `require` is known by what it has on its stack: a name, and then the table of loaded modules. A
 * program may have replaced the global of that name. */
static bool check_require(void *data) {
  RequireCheck *check = data;
  Reader *reader = check->reader;
  Vm *vm = &reader->vm;
  Value name = vm->walker->argument(vm, check->call->arguments, 0);
  if (name.type != VALUE_STRING) return false;
  Value table = vm->walker->argument(vm, check->call->arguments, 1);
  if (table.type != VALUE_TABLE) return false;
  Value registry = vm->walker->registry(vm, check->call->coroutine->main);
  size_t node_size;
  Range nodes = vm->walker->nodes(vm, registry.object, &node_size);
  bool is_current = range_has(nodes, reader->loaded_node) &&
                    vm_is_text(vm, vm->walker->node_key(vm, reader->loaded_node), "_LOADED");
  if (!is_current) reader->loaded_node = vm_find_field(vm, registry, "_LOADED");
  return reader->loaded_node &&
         vm->walker->node_value(vm, reader->loaded_node).object == table.object &&
         copy_string(vm, name.object, reader->name, MAX_MODULE_NAME_BYTES, &check->module);
}

/* Building the stack, from its inner end */

typedef struct {
  Reader *reader;
  NameMemo memo;
  int native;       /* The place of the first native frame that has not been dealt with. */
  bool has_lua;     /* Whether a Lua function has been pushed. */
  int last_c_frame; /* Where the last call is in the stack if it is of a C function, or else -1. */
} Building;

static void push(Building *building, uint32_t number, int line) {
  Reader *reader = building->reader;
  reader->stack.lines[reader->stack.depth] = line;
  reader->stack.frames[reader->stack.depth++] = (uint16_t)number;
}

static void push_kind(Building *building, FunctionKind kind) {
  push(building, add_plain(building->reader, 0, (Function){.kind = kind}), 0);
}

/* Pushes the native frames from the next one up to a place. */
static void push_natives(Building *building, int end) {
  Reader *reader = building->reader;
  for (; building->native < end; building->native++) {
    const NativeFrame *frame = &reader->walk.native.frames[building->native];
    const Module *module = frame->module;
    /* In the modes alloc and heap, the innermost frames are those of this very code. */
    bool is_own = module && !reader->view.pid && range_has(module->code, (uintptr_t)reader_read);
    if (!module || !module->digest || is_own) continue;
    Function function = {
        .kind = FUNCTION_NATIVE,
        .name = {module->path, strlen(module->path)},
        .address = frame->function.low ? frame->function.low - module->bias : 0,
        .digest = module->digest,
    };
    push(building, add_plain(reader, random_hash(module->digest, function.address), function), 0);
  }
}

/* Returns the place of the next native frame that is the interpreter's, or the number of frames. */
static int next_interpreter(const Building *building) {
  const NativeStack *native = &building->reader->walk.native;
  int place = building->native;
  while (place < native->count && !native->frames[place].is_interpreter) place++;
  return place;
}

/* Goes on after the last frame of the interpreter before a place. Those before it are Lua's own. */
static void skip_interpreter(Building *building, int end) {
  for (int place = building->native; place < end; place++) {
    if (building->reader->walk.native.frames[place].is_interpreter) building->native = place + 1;
  }
}

/* Looks among some native frames for the innermost of one function, or of one of several. */
typedef struct {
  const NativeStack *native;
  int start;
  int place; /* It is the end of the frames until one has been found. */
} FrameSearch;

static void find_frame(FrameSearch *search, uintptr_t function) {
  for (int place = search->start; place < search->place; place++) {
    if (search->native->frames[place].function.low == function) search->place = place;
  }
}

static void find_frame_if_jump(void *data, ReferenceKind kind, uintptr_t function) {
  if (kind == REFERENCE_JUMP || kind == REFERENCE_SHORT_JUMP) find_frame(data, function);
}

/* Returns the place of a C function's frame, from the next native frame up to `end`, or else `end`.
 * If it has ended by a jump within its file, that is the frame of what it has jumped to. */
static int frame_of(const Building *building, const Call *call, int end) {
  Reader *reader = building->reader;
  FrameSearch search = {&reader->walk.native, building->native, end};
  find_frame(&search, call->function.body);
  if (search.place == end && search.start < end) {
    unwind_references(&reader->unwinder, call->function.body, find_frame_if_jump, &search);
  }
  return search.place;
}

/* Returns the place of the next native frame outside the innermost call. It is the interpreter's,
 * unless a C function has made the call and Lua is still entering it, or already leaving it. */
static int next_caller(const Building *building) {
  Walk *walk = &building->reader->walk;
  const NativeFrame *frames = walk->native.frames;
  int interpreter = next_interpreter(building);
  const Call *caller = walk_call(walk, 1);
  if (!caller || caller->function.type != VALUE_C) return interpreter;
  int place = frame_of(building, caller, interpreter);
  if (place < interpreter || interpreter == walk->native.count) return place;
  /* It may have jumped to another file. Then that is where a call of Lua's code has come from. */
  const Module *lua = frames[interpreter].module;
  for (place = building->native + 1; place < interpreter; place++) {
    if (frames[place].module != lua && frames[place - 1].module == lua) return place;
  }
  return interpreter;
}

/* Pushes the native frames that the innermost call has made, which is of a Lua function. */
static void push_callees_of_lua(Building *building) {
  const NativeStack *native = &building->reader->walk.native;
  int end = next_caller(building);
  if (end < native->count && native->frames[end].is_interpreter) push_natives(building, end);
}

/* Pushes the native frames inside a C function's own. Returns false if that is not before `end`. */
static bool push_inside_frame(Building *building, const Call *call, int end) {
  const NativeFrame *frames = building->reader->walk.native.frames;
  uintptr_t limit = call->coroutine->catches.high ? call->coroutine->catches.high : UINTPTR_MAX;
  while (end > building->native && frames[end - 1].stack.low >= limit) end--;
  int place = frame_of(building, call, end);
  if (place == end) return false;
  skip_interpreter(building, place);
  bool has_jumped = frames[place].function.low != call->function.body;
  push_natives(building, place + has_jumped);
  building->native = place + 1;
  return true;
}

/* Pushes the native frames that a C function has called. Its frame is missing if it has ended by a
 * jump to another file, or if its coroutine has yielded and been resumed since. */
static void push_callees_of_c(Building *building, const Call *call, bool is_innermost) {
  const NativeStack *native = &building->reader->walk.native;
  int interpreter = next_interpreter(building);
  int end = is_innermost ? interpreter : native->count;
  if (push_inside_frame(building, call, end)) return;
  if (!is_innermost) return;
  if (interpreter == native->count) {
    /* What lies between the function and the frames that were found is not known. */
    bool has_frames = building->native < end && !native->is_whole;
    if (has_frames) push_natives(building, end);
    if (has_frames) push_kind(building, FUNCTION_TRUNCATED);
    return;
  }
  /* The frames through which Lua has called it are in the interpreter's module. Outside them are
   * those of its caller. */
  const Module *lua = native->frames[interpreter].module;
  end = next_caller(building);
  while (end > building->native && native->frames[end].module != lua) end--;
  while (end > building->native && native->frames[end - 1].module == lua) end--;
  push_natives(building, end);
}

/* Returns the digest of a C function's file, or 0 if that is Lua's own. Once its callees have been
 * pushed, the next native frame is the one of Lua's that has called it. */
static uint64_t module_digest_of(const Building *building, const Call *call) {
  Reader *reader = building->reader;
  const NativeStack *native = &reader->walk.native;
  if (!reader->wants_native || building->native >= native->count) return 0;
  const Module *module = maps_known_module(&reader->maps, call->function.body);
  return module && module != native->frames[building->native].module ? module->digest : 0;
}

static void push_c(Building *building, const Call *call) {
  Reader *reader = building->reader;
  RequireCheck check = {reader, call, {0}};
  if (!view_attempt(&reader->view, check_require, &check)) {
    uint64_t key = c_key_of(reader, call->function.body);
    building->last_c_frame = reader->stack.depth;
    Function function = {.kind = FUNCTION_C, .address = key};
    function.digest = module_digest_of(building, call);
    push(building, add_plain(reader, key ^ function.digest, function), 0);
    return;
  }
  /* A C function that `require` calls finds, compiles or opens the module, and is its own cost. */
  if (building->last_c_frame >= 0) reader->stack.depth = building->last_c_frame;
  building->last_c_frame = -1;
  uint64_t key = random_hash_bytes(0, check.module.bytes, check.module.size);
  push(building, add_plain(reader, key, (Function){.kind = FUNCTION_REQUIRE, .name = check.module}),
       0);
}

/* Returns the line of a call. That of a caller is cached, because a stack has many of those. */
static int line_of(Reader *reader, const Call *call, uint64_t key, bool is_caller) {
  Vm *vm = &reader->vm;
  if (!call->counter) return 0;
  uint32_t *known = is_caller ? cached(&reader->call_lines, random_hash(key, call->counter)) : NULL;
  if (known && *known) return (int)*known;
  int line = vm->walker->line(vm, &call->prototype, call->counter);
  if (known && !reader->view.error) *known = (uint32_t)line;
  return line;
}

static bool push_lua(Building *building, const Call *call) {
  Reader *reader = building->reader;
  Vm *vm = &reader->vm;
  bool is_charged = !building->has_lua;
  uint32_t number;
  uint64_t key = quick_key(vm, &call->prototype, is_charged, &building->memo);
  if (!add_lua(reader, &call->prototype, key, &number)) return false;
  int line = line_of(reader, call, key, !is_charged);
  if (is_charged) reader->stack.line = line;
  if (is_charged && !reader->walk.is_allocating) reader->stack.tier = call->tier;
  building->has_lua = true;
  building->last_c_frame = -1;
  push(building, number, line);
  return true;
}

static bool push_call(Building *building, int place) {
  Reader *reader = building->reader;
  Walk *walk = &reader->walk;
  const Call *call = walk_call(walk, place);
  bool is_lua = call->function.type == VALUE_LUA;
  bool follows_gap =
      place == WALK_INNER_CALLS && (walk->has_skipped || walk->call_count > STORE_MAX_FRAMES);
  if (follows_gap) push_kind(building, FUNCTION_TRUNCATED);
  if (call->runs_finalizer && place > 0) push_kind(building, FUNCTION_COLLECTOR);
  if (follows_gap || call->runs_finalizer) building->last_c_frame = -1;
  if (reader->wants_native && !is_lua) push_callees_of_c(building, call, place == 0);
  if (reader->wants_native && is_lua && place == 0) push_callees_of_lua(building);
  if (is_lua) return push_lua(building, call);
  int depth = reader->stack.depth;
  push_c(building, call);
  bool is_root = !walk_call(walk, place + 1) && call->coroutine->address == call->coroutine->main;
  if (reader->hides_root && is_root && building->last_c_frame >= 0) reader->stack.depth = depth;
  return true;
}

/* Pushes the native frames outside all calls, unless the calls have no known place among them. */
static void push_host_natives(Building *building) {
  const Walk *walk = &building->reader->walk;
  skip_interpreter(building, walk->native.count);
  bool is_placed = walk->call_count == 0 || building->native > walk->leaf_frames;
  if (is_placed) push_natives(building, walk->native.count);
}

static void reverse(Stack *stack) {
  for (int low = 0, high = stack->depth - 1; low < high; low++, high--) {
    uint16_t frame = stack->frames[low];
    int line = stack->lines[low];
    stack->frames[low] = stack->frames[high];
    stack->lines[low] = stack->lines[high];
    stack->frames[high] = frame;
    stack->lines[high] = line;
  }
}

bool reader_read(Reader *reader, const Moment *moment) {
  Stack *stack = &reader->stack;
  Walk *walk = &reader->walk;
  stack->depth = 0;
  stack->line = 0;
  stack->tier = TIER_UNKNOWN;
  stack->is_waiting = moment->is_waiting;
  if (!reader_walk(reader, moment)) return false;
  if (vm_is_luajit(&reader->vm)) reader->store->sampling.is_luajit = true;
  bool is_whole = walk->left_out == READER_WHOLE_STACKS;
  if (walk->call_count == 0 && !is_whole) return true;
  Building building = {.reader = reader, .native = walk->leaf_frames, .last_c_frame = -1};
  if (walk->leaf != FUNCTION_KINDS) push_kind(&building, walk->leaf);
  for (int place = 0; walk_call(walk, place); place++) {
    if (!push_call(&building, place)) return false;
  }
  bool has_calls = walk->call_count > (reader->hides_root && building.last_c_frame >= 0);
  if (reader->wants_native && is_whole) push_host_natives(&building);
  if (!has_calls) push_kind(&building, FUNCTION_HOST);
  reverse(stack);
  return !reader->view.error;
}
