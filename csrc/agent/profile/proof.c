/* Runs known code in a Lua state of its own, and compares what the reader finds there with what the
 * public API says. The host's state is not touched. */
#include "agent/profile/proof.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "agent/vm/puc/own_layout.h"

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
  bool failed;
  bool out_of_memory;
  int probes;
  int finalizer_frames;
  lua_State *main;
  lua_State *running; /* The coroutine that called the probe. */
} Trial;

static Trial *trial_of(lua_State *L) {
  void *trial;
  lua_getallocf(L, &trial);
  return trial;
}

static void *allocate(void *data, void *block, size_t old_size, size_t new_size) {
  (void)old_size;
  Trial *trial = data;
  if (new_size == 0) {
    free(block);
    return NULL;
  }
  void *result = realloc(block, new_size);
  if (!result) trial->out_of_memory = true;
  return result;
}

/* Returns whether a call is as the public API describes it. */
static bool call_agrees(lua_State *L, Vm *vm, const Call *call, lua_Debug *info) {
  lua_getinfo(L, "Slf", info);
  uintptr_t address = (uintptr_t)lua_tocfunction(L, -1);
  uintptr_t closure = (uintptr_t)lua_topointer(L, -1);
  lua_pop(L, 1);
  if (address) return call->function.type == VALUE_C && call->function.body == address;
  const Prototype *prototype = &call->prototype;
  Range chunk;
  return call->function.type == VALUE_LUA && call->function.object == closure &&
         vm->walker->read_string(vm, prototype->chunk, &chunk) &&
         chunk.low == (uintptr_t)info->source && chunk.high - chunk.low == info->srclen &&
         prototype->line == info->linedefined && prototype->last_line == info->lastlinedefined &&
         vm->walker->line(vm, prototype, call->counter) == info->currentline;
}

static bool all_agree(void *data) {
  Trial *trial = data;
  Reader *reader = trial->reader;
  Walk *walk = &reader->walk;
  Moment moment = {0};
  native_registers_of_caller(&moment.registers);
  if (!reader_walk(reader, &moment)) return false;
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
  int results;
  push_code(L, coroutine, LONG_NAME);
  if (lua_resume(coroutine, L, 1, &results) != LUA_OK) return;
  push_code(L, coroutine, SHORT_NAME);
  if (lua_pcall(coroutine, 1, 0, 0) != LUA_OK) return;

  lua_newtable(L);
  lua_newtable(L);
  bind_set_function(L, "__gc", probe);
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
  lua_gc(L, LUA_GCCOLLECT);
}

#define EXPECTED_PROBES (3 * SOURCE_PROBES + 1)

static int run_trial(lua_State *L) {
  lua_gc(L, LUA_GCSTOP);
  probe_calls(L);
  return 0;
}

/* The first releases of Lua 5.4 have other layouts than the one that it was built for. */
static bool find_layout(void *data) {
  Reader *reader = data;
  Coroutine main;
  return reader->vm.walker->read_coroutine(&reader->vm, reader->search.main, &main) ||
         vm_recognize(&reader->vm, reader->search.main);
}

/* Clears the reader's walker unless the proof holds. Returns false if memory ran out. */
static bool prove(Reader *reader) {
  Trial trial = {.reader = reader};
  if (native_thread_stack(&reader->own_stack) != 0) return false;
#if LUA_VERSION_NUM >= 505
  lua_State *L = lua_newstate(allocate, &trial, 0);
#else
  lua_State *L = lua_newstate(allocate, &trial);
#endif
  if (!L) return false;
  trial.main = L;
  reader->search.main = (uintptr_t)L;
  trial.failed = !NATIVE_IS_SUPPORTED || !guard_run(find_layout, reader);
  lua_pushcfunction(L, run_trial);
  int status = lua_pcall(L, 0, 0, 0);
  bool holds = status == LUA_OK && !trial.failed && trial.probes == EXPECTED_PROBES &&
               trial.finalizer_frames == 1;
  trial.failed = true; /* A finalizer that is left must not probe. */
  lua_close(L);
  reader->search = (ChainSearch){0};
  if (!holds) reader->vm.walker = NULL;
  return !trial.out_of_memory;
}

Reader *proof_open_reader(void) {
  static const PucLayout *_Atomic proved;
  Reader *reader = reader_open(0);
  if (!reader) return NULL;
  const PucLayout *layout = proved;
  reader->view.guard = guard_run_nested;
  reader->vm.walker = &PUC_WALKER;
  reader->vm.puc = layout ? layout : &OWN_LAYOUT;
  reader->interpreter.lua_gc = (uintptr_t)lua_gc;
  if (!layout && !prove(reader)) {
    reader_close(reader);
    return NULL;
  }
  if (reader->vm.walker) proved = reader->vm.puc;
  return reader;
}
