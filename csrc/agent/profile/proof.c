/* Runs known code in a Lua state of its own, and compares what the reader finds there with what the
 * public API says. The host's state is not touched. */
#include "agent/profile/proof.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/profile/samples.h"

/* It is loaded with a short and with a long name, which Lua stores differently. The gap between the
 * lines is too large for Lua to store as a step. */
#define GAP_LINES 200
static const char SOURCE_BEFORE_GAP[] =
    "local probe = ...\n"
    "local function far(...)\n"
    "  probe()";
static const char SOURCE_AFTER_GAP[] =
    "  probe()\n"
    "  return 1\n"
    "end\n"
    "far(1, 2)\n";
#define SOURCE_PROBES 2
static const char SHORT_NAME[] = "=proof";
static const char LONG_NAME[] = "=a name that is too long for Lua to store as a short string";

typedef struct {
  Reader *reader;
  lua_Alloc allocator; /* This and the next are the state's own. */
  void *allocator_data;
  bool failed;
  bool out_of_memory;
  int probes;
  int finalizer_frames;
  lua_State *main;
  lua_State *running; /* The coroutine that called the probe. */
} Trial;

static void *allocate(void *data, void *block, size_t old_size, size_t new_size) {
  Trial *trial = data;
  void *result = trial->allocator(trial->allocator_data, block, old_size, new_size);
  if (!result && new_size > 0) trial->out_of_memory = true;
  return result;
}

/* Returns NULL once the trial is over. */
static Trial *trial_of(lua_State *L) {
  void *trial;
  return lua_getallocf(L, &trial) == allocate ? trial : NULL;
}

/* Returns whether a call is as the public API describes it. */
static bool call_agrees(lua_State *L, Vm *vm, const Call *call, lua_Debug *info) {
  lua_getinfo(L, "Slf", info);
  uintptr_t address = (uintptr_t)lua_tocfunction(L, -1);
  uintptr_t closure = (uintptr_t)lua_topointer(L, -1);
  lua_pop(L, 1);
  if (address) return call->function.type == VALUE_C && call->function.body == address;
  const Prototype *prototype = &call->prototype;
  Text source = samples_source_of(info);
  Range chunk;
  /* Only LuaJIT's API gives a main chunk a last line. */
  int last_line = info->linedefined == 0 ? 0 : info->lastlinedefined;
  return call->function.type == VALUE_LUA && call->function.object == closure &&
         vm->walker->read_string(vm, prototype->chunk, &chunk) &&
         chunk.low == (uintptr_t)source.bytes && chunk.high - chunk.low == source.size &&
         prototype->line == info->linedefined && prototype->last_line == last_line &&
         vm->walker->line(vm, prototype, call->counter) == info->currentline;
}

static bool all_agree(void *data) {
  Trial *trial = data;
  Reader *reader = trial->reader;
  Walk *walk = &reader->walk;
  Moment moment = {0};
  native_registers_of_caller(&moment.registers);
  if (!reader_walk(reader, &moment)) return false;
  /* A fork of LuaJIT may number the states of its VM differently. */
  if (walk->leaf == FUNCTION_COMPILER || walk->leaf == FUNCTION_INLINED) return false;
  lua_State *chain[] = {trial->running, trial->main};
  int count = trial->running == trial->main ? 1 : 2;
  int place = 0;
  for (int i = 0; i < count; i++) {
    lua_Debug info;
    for (int level = 0; lua_getstack(chain[i], level, &info); level++) {
      const Call *call = walk_call(walk, place++);
      if (!call || !call_agrees(chain[i], &reader->vm, call, &info)) return false;
      if (call->runs_finalizer) trial->finalizer_frames++;
    }
  }
  return walk->coroutine_count == count && walk->call_count == place;
}

/* Is the C function that the known code calls. */
static int probe(lua_State *L) {
  Trial *trial = trial_of(L);
  if (!trial) return 0;
  trial->running = L;
  trial->probes++;
  if (!trial->failed && !guard_run(all_agree, trial)) trial->failed = true;
  return 0;
}

/* Pushes the known code and its argument onto `coroutine`. The probe is a C closure there. */
static void push_code(lua_State *L, lua_State *coroutine, const char *name) {
  char gap[GAP_LINES + 1] = "";
  memset(gap, '\n', GAP_LINES);
  const char *source = lua_pushfstring(L, "%s%s%s", SOURCE_BEFORE_GAP, gap, SOURCE_AFTER_GAP);
  if (luaL_loadbuffer(L, source, strlen(source), name) != LUA_OK) lua_error(L);
  lua_pushnil(L);
  lua_pushcclosure(L, probe, 1);
  lua_xmove(L, coroutine, 2);
}

/* Probes in the main coroutine, in one that is resumed, in one that is called, and in a finalizer.
 */
static void probe_calls(lua_State *L) {
  push_code(L, L, SHORT_NAME);
  lua_call(L, 1, 0);

  lua_State *coroutine = lua_newthread(L);
  push_code(L, coroutine, LONG_NAME);
  if (lua_resume(coroutine, L, 1, &(int){0}) != LUA_OK) return;
  push_code(L, coroutine, SHORT_NAME);
  if (lua_pcall(coroutine, 1, 0, 0) != LUA_OK) return;

  lua_newuserdatauv(L, 0, 0);
  lua_newtable(L);
  bind_set_function(L, "__gc", probe);
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
  lua_gc(L, LUA_GCCOLLECT);
}

#define EXPECTED_PROBES (3 * SOURCE_PROBES + 1)

static bool find_layout(void *data) {
  Reader *reader = data;
  return vm_recognize(&reader->vm, reader->search.main);
}

/* Some layouts are told apart only in a state that is making a call, and has loaded modules. */
static int run_trial(lua_State *L) {
  Trial *trial = trial_of(L);
  lua_gc(L, LUA_GCSTOP);
  lua_newtable(L);
  lua_setfield(L, LUA_REGISTRYINDEX, "_LOADED");
  trial->failed = !NATIVE_IS_SUPPORTED || !guard_run(find_layout, trial->reader);
  probe_calls(L);
  return 0;
}

static bool has_held(const Trial *trial) {
  if (trial->failed || trial->probes != EXPECTED_PROBES) return false;
  const Vm *vm = &trial->reader->vm;
  bool marks_finalizers = vm->walker == &PUC_WALKER && vm->puc->call.runs_finalizer;
  return trial->finalizer_frames == marks_finalizers;
}

/* Leaves the reader without a walker unless the proof holds. Returns false if memory ran out. */
static bool prove(Reader *reader) {
  Trial trial = {.reader = reader};
  if (native_thread_stack(&reader->own_stack) != 0) return false;
  /* Without GC64, LuaJIT makes a state only with its own allocator. */
  lua_State *L = luaL_newstate();
  if (!L) return false;
  trial.main = L;
  reader->search.main = (uintptr_t)L;
  lua_pushcfunction(L, run_trial);
  trial.allocator = lua_getallocf(L, &trial.allocator_data);
  lua_setallocf(L, allocate, &trial);
  bool holds = lua_pcall(L, 0, 0, 0) == LUA_OK && has_held(&trial);
  /* LuaJIT releases its heap only if it has that allocator. */
  lua_setallocf(L, trial.allocator, trial.allocator_data);
  lua_close(L);
  reader->search = (ChainSearch){0};
  if (!holds) reader->vm.walker = NULL;
  return !trial.out_of_memory;
}

/* Gives a Vm the layout of another. */
static void copy_layout(Vm *to, const Vm *from) {
  to->walker = from->walker;
  to->puc = from->puc;
  to->luajit = from->luajit;
  to->main_offset = from->main_offset;
  to->running_offset = from->running_offset;
}

Reader *proof_open_reader(void) {
  /* The first thread whose proof holds fills this in. */
  static Vm proved;
  static atomic_flag is_claimed = ATOMIC_FLAG_INIT;
  static _Atomic bool is_proved;
  Reader *reader = reader_open(0);
  if (!reader) return NULL;
  reader->view.guard = guard_run_nested;
  reader->interpreter.lua_gc = (uintptr_t)lua_gc;
  if (is_proved) {
    copy_layout(&reader->vm, &proved);
  } else if (!prove(reader)) {
    reader_close(reader);
    return NULL;
  } else if (reader->vm.walker && !atomic_flag_test_and_set(&is_claimed)) {
    copy_layout(&proved, &reader->vm);
    is_proved = true;
  }
  return reader;
}
