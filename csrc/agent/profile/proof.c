/* Runs known code in a Lua state of its own, and compares what layout.c reads there with what
 * the public API says. The host's state is not touched. */
#include "agent/profile/proof.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "stack/guard.h"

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

/* No other block in the trial's state is as large as the garbage that shows a collection. */
#define MARKER_BYTES ((size_t)8192)

/* Keeping this much alive makes the next generational collection a major one. */
#define BALLAST_BYTES ((size_t)65536)

typedef struct {
  Proof proof;
  bool failed;
  bool out_of_memory;
  int probes;
  int finalizer_frames;
  lua_State *main;
  lua_State *running; /* The coroutine that called the probe. */
  Range counter;      /* The one value that the program counter of the probe's caller has. */
  uintptr_t callee;   /* During a walk of the C stack, the function of the previous frame. */
} Trial;

static Trial *trial_of(lua_State *L) {
  void *trial;
  lua_getallocf(L, &trial);
  return trial;
}

bool proof_is_collector(const Proof *proof, uintptr_t function) {
  for (int i = 0; i < proof->collector_count; i++) {
    if (proof->collectors[i] == function) return true;
  }
  return false;
}

/* Notes the function that lua_gc called. */
static bool note_collector(const NativeFrame *frame, void *data) {
  Trial *trial = data;
  Proof *proof = &trial->proof;
  if (frame->function != (uintptr_t)lua_gc) {
    trial->callee = frame->function;
    return true;
  }
  if (!proof_is_collector(proof, trial->callee) && proof->collector_count < PROOF_MAX_COLLECTORS) {
    proof->collectors[proof->collector_count++] = trial->callee;
  }
  return false;
}

static void *allocate(void *data, void *block, size_t old_size, size_t new_size) {
  Trial *trial = data;
  if (new_size > 0) {
    void *result = realloc(block, new_size);
    if (!result) trial->out_of_memory = true;
    return result;
  }
  bool is_marker = block && old_size >= MARKER_BYTES && old_size < 2 * MARKER_BYTES;
  if (is_marker && trial->main) native_walk(note_collector, trial);
  free(block);
  return NULL;
}

/* Notes the outermost function that has the program counter in a register. Its callees may have
 * left the register alone. */
static bool note_interpreter(const NativeFrame *frame, void *data) {
  Trial *trial = data;
  if (frame->stack_pointer > layout_innermost_catch(trial->running)) return false;
  if (native_register_in(frame, trial->counter)) trial->proof.interpreter = frame->function;
  return true;
}

/* Returns whether a frame is as the public API describes it. */
static bool frame_agrees(lua_State *L, const Frame *frame, lua_Debug *info) {
  lua_getinfo(L, "Slf", info);
  uintptr_t address = (uintptr_t)lua_tocfunction(L, -1);
  const void *closure = lua_topointer(L, -1);
  lua_pop(L, 1);
  const Function *function = &frame->function;
  if (address) return function->kind == FUNCTION_C && function->address == address;
  Function stored;
  return function->kind == FUNCTION_LUA && function->chunk == info->source &&
         function->chunk_size == info->srclen && function->line == info->linedefined &&
         function->last_line == info->lastlinedefined &&
         layout_line(frame, frame->saved_counter) == info->currentline &&
         layout_read_closure(closure, &stored) && stored.fingerprint == function->fingerprint;
}

static bool calls_agree(Trial *trial) {
  lua_State *L = trial->running;
  const Call *callee = NULL;
  lua_Debug info;
  for (int level = 0; lua_getstack(L, level, &info); level++) {
    const Call *call = layout_caller(L, callee);
    Frame frame;
    if (!call || layout_callee(L, call) != callee) return false;
    if (!layout_read_call(L, call, &frame) || !frame_agrees(L, &frame, &info)) return false;
    if (frame.runs_finalizer) trial->finalizer_frames++;
    if (level == 1 && frame.prototype) {
      trial->counter = (Range){frame.saved_counter, frame.saved_counter + 1};
      native_walk(note_interpreter, trial);
    }
    callee = call;
  }
  return !layout_caller(L, callee) && layout_callee(L, NULL) == callee && layout_is_active(L);
}

static bool chain_agrees(Trial *trial) {
  if (!chain_learn_shape(&trial->proof.shape, trial->running)) return false;
  /* Until a second coroutine has been seen, the shape may hold by chance. */
  if (trial->running == trial->main) return true;
  Range c_stack = {(uintptr_t)__builtin_frame_address(0), layout_outermost_catch(trial->main)};
  c_stack.high += CHAIN_CATCH_BYTES;
  Chain chain;
  chain_find(&chain, &trial->proof.shape, trial->main, c_stack);
  return chain.count == 2 && chain.coroutines[0] == trial->running &&
         chain.coroutines[1] == trial->main;
}

static bool all_agree(void *data) {
  return calls_agree(data) && chain_agrees(data);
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

static void drop_marker(lua_State *L) {
  lua_newuserdatauv(L, MARKER_BYTES, 0);
  lua_pop(L, 1);
}

/* Collects in each way that Lua has, because the compiler may have given each a function of its
 * own. The three generational steps are a minor collection, a major one, and one after a poor
 * major. */
static void probe_collector(lua_State *L) {
#if LUA_VERSION_NUM >= 505
  const size_t large_step = (size_t)1 << 20; /* In bytes. */
#else
  const int large_step = 1024; /* In KiB. */
#endif
  drop_marker(L);
  lua_gc(L, LUA_GCCOLLECT);
  drop_marker(L);
  lua_gc(L, LUA_GCSTEP, large_step);
  drop_marker(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  drop_marker(L);
  lua_gc(L, LUA_GCCOLLECT);
  for (int step = 0; step < 3; step++) {
    if (step == 1) lua_newuserdatauv(L, BALLAST_BYTES, 0);
    drop_marker(L);
    lua_gc(L, LUA_GCSTEP, large_step);
  }
}

static int run_trial(lua_State *L) {
  lua_gc(L, LUA_GCSTOP);
  probe_calls(L);
  probe_collector(L);
  return 0;
}

/* Returns false if memory ran out. */
static bool prove(Proof *proof) {
  Trial trial = {0};
#if LUA_VERSION_NUM >= 505
  lua_State *L = lua_newstate(allocate, &trial, 0);
#else
  lua_State *L = lua_newstate(allocate, &trial);
#endif
  if (!L) return false;
  trial.main = L;
  lua_pushcfunction(L, run_trial);
  int status = lua_pcall(L, 0, 0, 0);
  trial.main = NULL;
  trial.proof.holds = status == LUA_OK && !trial.failed && trial.probes == EXPECTED_PROBES &&
                      trial.finalizer_frames == 1 && trial.proof.interpreter &&
                      trial.proof.collector_count > 0;
  trial.failed = true; /* A finalizer that is left must not probe. */
  lua_close(L);
  *proof = trial.proof;
  return !trial.out_of_memory;
}

bool proof_get(Proof *proof) {
  enum { UNPROVED, STORING, STORED };
  static _Atomic int state = UNPROVED;
  static Proof stored;
  if (!NATIVE_IS_SUPPORTED || state == STORED) {
    *proof = stored;
    return true;
  }
  if (!prove(proof)) return false;
  /* Threads that come at once each work it out, and the first to finish stores it. */
  int expected = UNPROVED;
  if (proof->holds && atomic_compare_exchange_strong(&state, &expected, STORING)) {
    stored = *proof;
    state = STORED;
  }
  return true;
}
