/* Implements the sampler's handle and its rounds. lua/types/profiling.lua describes what Lua
 * sees. */
#include "agent/profile/sampler.h"

#include <errno.h>
#include <sched.h>

#include "agent/vm/state.h"
#include "base/clock.h"
#include "base/self.h"
#include "base/task.h"
#include "stack/guard.h"
#include "stack/random.h"

/* A round that `call` started is ended by closing one of these. It holds the sampler's address. */
#define ROUND_TYPE "luaperf.SamplerRound"

#define BYTES_PER_MIB (1 << 20)

/* The user values of a sampler. */
enum { KEPT_STARTER = 1, KEPT_CALLEE, KEPT_ROUND, KEPT_COUNT = KEPT_ROUND };

/* The one that is shared, while it is open. */
static Sampler *script_sampler;

static bool samples_time(const Sampler *sampler) {
  return sampler->mode == MODE_CPU || sampler->mode == MODE_WALL;
}

static Sampler *sampler_check(lua_State *L) {
  Sampler *sampler = bind_check_self(L, SAMPLER_TYPE);
  if (!sampler->is_open) luaL_error(L, "the profiler is closed");
  return sampler;
}

static int sampler_refuse_child(lua_State *L) {
  return bind_result(L, EPERM, "the profiler belongs to the process that forked this one");
}

/* lua_getstack walks to the level that it is given, so this searches instead of counting. */
int sampler_count_calls(lua_State *L) {
  lua_Debug frame;
#if LUA_VERSION_NUM == 501
  /* Lua 5.1 has a level for each call that a tail call has replaced, but it numbers the others. */
  if (!state_is_luajit()) return lua_getstack(L, 0, &frame) ? frame.i_ci : 0;
#endif
  int low = 0;
  int high = 1;
  while (lua_getstack(L, high, &frame)) high *= 2;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (lua_getstack(L, middle, &frame)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/* Makes the calling thread the one that is sampled. Returns 0, or an errno and what failed. */
static int attach_to_thread(Sampler *sampler, const char **what) {
  times_close(sampler);
  sampler->is_attached = false;
  *what = "cannot find the thread's stack";
  int error = native_thread_stack(&sampler->reader->own_stack);
  if (!error && samples_time(sampler)) error = times_open(sampler, what);
  sampler->thread = pthread_self();
  sampler->is_attached = !error;
  return error;
}

/* Starts a round of the sampler that is argument 1. Returns 0, or pushes a refusal and returns the
 * number of its values. `callee` is the index of a function, or 0. */
static int start_round(lua_State *L, Sampler *sampler, int left_out, int callee) {
  if (sampler->store->sampling.has_ended) return luaL_error(L, "the profiler has finished");
  if (sampler->is_running) return luaL_error(L, "the profiler is already running");
  if (sampler->process != self_pid()) return sampler_refuse_child(L);
  if (!sampler->is_attached || !pthread_equal(sampler->thread, pthread_self())) {
    const char *what;
    int error = attach_to_thread(sampler, &what);
    if (error) return bind_result(L, error, what);
  }
  if (sampler->uses_hook && !hooked_claim(L)) {
    return bind_result(L, EBUSY, "another profiler is sampling this Lua state with the debug hook");
  }
  sampler_check(L); /* Claiming the hook may have run a finalizer. */
  lua_pushthread(L);
  lua_setiuservalue(L, 1, KEPT_STARTER);
  sampler->starter = L;
  if (callee) {
    lua_pushvalue(L, callee);
    lua_setiuservalue(L, 1, KEPT_CALLEE);
  }
  /* The watcher's thread may still be reading a wait of the last round. */
  while (atomic_flag_test_and_set(&sampler->is_busy)) sched_yield();
  sampler->reader->search.starter = (uintptr_t)L;
  sampler->reader->left_out = left_out;
  sampler->reader->callee = callee ? (uintptr_t)lua_topointer(L, callee) : 0;
  atomic_flag_clear(&sampler->is_busy);
  sampler->is_running = true;
  if (samples_time(sampler)) times_start(sampler);
  return 0;
}

static void sampler_stop(Sampler *sampler) {
  if (!sampler->is_running) return;
  if (samples_time(sampler)) times_stop(sampler);
  sampler->is_running = false;
  if (sampler->uses_hook) hooked_cancel(sampler);
}

/* sampler:start(options?) -> true | nil, message, errno */
static int start(lua_State *L) {
  Sampler *sampler = sampler_check(L);
  int left_out = READER_WHOLE_STACKS;
  int callee = 0;
  if (!lua_isnoneornil(L, 2)) {
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_Integer level = bind_integer_field(L, 2, "below", LUA_MAXINTEGER);
    luaL_argcheck(L, level >= 0, 2, "'below' must be at least 0");
    int calls = sampler_count_calls(L);
    if (level < calls) left_out = calls - (int)level;
    if (lua_getfield(L, 2, "callee") == LUA_TFUNCTION) callee = lua_gettop(L);
  }
  int refusal = start_round(L, sampler, left_out, callee);
  return refusal ? refusal : bind_result(L, 0, NULL);
}

/* sampler:stop() -> true */
static int stop(lua_State *L) {
  sampler_stop(sampler_check(L));
  return bind_result(L, 0, NULL);
}

static int close_round(lua_State *L) {
  Sampler **sampler = luaL_checkudata(L, 1, ROUND_TYPE);
  sampler_stop(*sampler);
  return 0;
}

bool sampler_is_own_function(uintptr_t address) {
  return address == (uintptr_t)start || address == (uintptr_t)stop ||
         address == (uintptr_t)close_round;
}

typedef struct {
  Reader *reader;
  const Moment *moment;
} Reading;

static bool read_stack(void *data) {
  const Reading *reading = data;
  return reader_read(reading->reader, reading->moment);
}

uint32_t sampler_read(Sampler *sampler, const Moment *moment) {
  Reader *reader = sampler->reader;
  if (!guard_run(read_stack, &(Reading){reader, moment})) {
    return store_sum_of_kind(SUM_UNKNOWN, moment->is_waiting);
  }
  bool is_outside = reader->stack.depth == 0;
  const Call *call;
  for (int place = 0; !is_outside && (call = walk_call(&reader->walk, place)); place++) {
    is_outside = sampler_is_own_function(call->function.body);
  }
  if (is_outside) return store_sum_of_kind(SUM_OUTSIDE, moment->is_waiting);
  return store_sum_of_stack(sampler->store, &reader->stack);
}

/* agent/profiler.lua has `call` for the Luas that cannot close a value. */
#if LUA_VERSION_NUM >= 504

/* Below the results are the sampler and its round. */
static int end_call(lua_State *L, int status, lua_KContext context) {
  (void)status;
  (void)context;
  sampler_stop(lua_touserdata(L, 1));
  return lua_gettop(L) - 2;
}

/* sampler:call(fn, ...) -> the results of fn
 * The round is a to-be-closed value, so an error ends it and still has its own traceback. */
static int call(lua_State *L) {
  Sampler *sampler = sampler_check(L);
  luaL_checkany(L, 2);
  lua_getiuservalue(L, 1, KEPT_ROUND);
  lua_insert(L, 2);
  if (start_round(L, sampler, sampler_count_calls(L), 0)) {
    lua_pop(L, 1);
    return lua_error(L);
  }
  lua_toclose(L, 2);
  lua_callk(L, lua_gettop(L) - 3, LUA_MULTRET, 0, end_call);
  return end_call(L, LUA_OK, 0);
}

#endif

/* sampler:finish(may_collect) -> the registry | nil, message, errno */
static int finish(lua_State *L) {
  Sampler *sampler = sampler_check(L);
  if (sampler->process != self_pid()) return sampler_refuse_child(L);
  sampler_stop(sampler);
  times_close(sampler);
  bool was_collected = sampler->mode == MODE_HEAP && lua_toboolean(L, 2) && state_collect_all(L);
  sampler_check(L); /* A finalizer may have closed it, or forked. */
  if (sampler->process != self_pid()) return sampler_refuse_child(L);
  memory_close(L, sampler);
  sampler->store->sampling.was_collected = was_collected;
  sampler->store->sampling.has_ended = true;
  lua_pushvalue(L, LUA_REGISTRYINDEX);
  return 1;
}

static int push_samples(lua_State *L) {
  samples_push(L, lua_touserdata(L, 1));
  return 1;
}

/* sampler:samples() -> samples
 * Making the tables can run a finalizer, which must not free the store under them. */
static int samples(lua_State *L) {
  Sampler *sampler = sampler_check(L);
  lua_pushcfunction(L, push_samples);
  lua_pushlightuserdata(L, sampler->store);
  sampler->is_being_read = true;
  int status = lua_pcall(L, 1, 1, 0);
  sampler->is_being_read = false;
  return status == LUA_OK ? 1 : lua_error(L);
}

/* sampler:key_of(fn) -> key or nil, whether it is C */
static int key_of(lua_State *L) {
  const Sampler *sampler = sampler_check(L);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  if (sampler->uses_hook || (lua_iscfunction(L, 2) && !state_is_luajit())) {
    return samples_push_key(L, 2, samples_key_of(L, 2, sampler->store));
  }
  Reader *reader = sampler->reader;
  Value function = reader->vm.walker->closure(&reader->vm, (uintptr_t)lua_topointer(L, 2));
  return samples_push_key(L, 2, reader_key_of(reader, function));
}

/* Runs in a forked child of a script, which goes on with a store and clocks of its own. */
static void follow_fork(void) {
  static bool is_forked;
  Sampler *sampler = script_sampler;
  if (!sampler) return;
  bool goes_on = sampler->is_running && pthread_equal(sampler->thread, pthread_self());
  sampler->is_running = false;
  times_close(sampler);
  sampler->pending = (Pending){0};
  atomic_flag_clear(&sampler->is_busy);
  Store *store = goes_on ? store_open_shared() : NULL;
  if (!store) {
    memory_inherit(sampler, NULL, false);
    return;
  }
  const Store *parent = sampler->store;
  const Sampling *before = &parent->sampling;
  store->sampling = (Sampling){before->mode,
                               before->rate,
                               before->method,
                               .release = before->release,
                               .is_luajit = before->is_luajit,
                               .started_ns = before->started_ns};
  sampler->store = store;
  reader_set_store(sampler->reader, store);
  sampler->process = self_pid();
  memory_inherit(sampler, parent, !is_forked);
  is_forked = true;
  /* Nobody would hear of a refusal here, and the child's time would be missing. */
  sampler->times.watcher.may_be_blind = true;
  const char *what;
  if (samples_time(sampler) && times_open(sampler, &what) != 0) return;
  sampler->is_running = true;
  if (samples_time(sampler)) times_start(sampler);
}

static void release(lua_State *L, Sampler *sampler) {
  sampler_stop(sampler);
  sampler->is_open = false;
  times_close(sampler);
  memory_close(L, sampler);
  store_close(sampler->store);
  sampler->store = NULL;
  reader_close(sampler->reader);
  sampler->reader = NULL;
  if (sampler == script_sampler) script_sampler = NULL;
  if (sampler->has_guard) guard_release();
  sampler->has_guard = false;
}

static int close_sampler(lua_State *L) {
  Sampler *sampler = luaL_checkudata(L, 1, SAMPLER_TYPE);
  if (!sampler->is_being_read) release(L, sampler);
  return 0;
}

/* Pushes a closed sampler. */
static Sampler *push_sampler(lua_State *L) {
  Sampler *sampler = bind_new(L, SAMPLER_TYPE, sizeof *sampler, KEPT_COUNT);
  atomic_flag_clear(&sampler->is_busy);
  sampler->process = self_pid();
  sampler->main = state_main(L);

  Sampler **round = bind_new(L, ROUND_TYPE, sizeof(Sampler *), 1);
  *round = sampler;
  lua_pushvalue(L, -2);
  lua_setiuservalue(L, -2, 1);
  lua_setiuservalue(L, -2, KEPT_ROUND);
  return sampler;
}

/* LuaJIT's API does not tell the main coroutine, so `search.main` may be another until now. */
static bool find_main(void *data) {
  Reader *reader = data;
  Coroutine coroutine;
  if (!reader->vm.walker->read_coroutine(&reader->vm, reader->search.main, &coroutine))
    return false;
  reader->search.main = coroutine.main;
  return true;
}

/* Acquires all but the allocator. Returns 0, or an errno and what failed. */
static int open_sampler(Sampler *sampler, uint32_t max_stacks, bool uses_hook, const char **what) {
  *what = "cannot reserve memory for a profile";
  sampler->store = sampler->is_shared ? store_open_shared() : store_open(max_stacks);
  if (!sampler->store) return ENOMEM;
  if (!uses_hook) guard_acquire();
  sampler->has_guard = !uses_hook;
  Reader *reader = uses_hook ? reader_open(0) : proof_open_reader();
  if (!reader) return ENOMEM;
  sampler->reader = reader;
  sampler->uses_hook = !reader->vm.walker;
  reader_set_store(reader, sampler->store);
  reader->search.main = (uintptr_t)sampler->main;
  if (state_is_luajit()) {
    /* Compiled code calls no hook. */
    *what = "cannot read the stacks of this build of LuaJIT";
    if (sampler->uses_hook || !guard_run(find_main, reader)) return ENOTSUP;
  }
  reader->hides_root = sampler->is_shared;
  return attach_to_thread(sampler, what);
}

/* A host need not export this. */
#pragma weak lua_ident

/* Returns a number that two Luas share only if they compile alike, or 0. */
static lua_Integer release_of_this_lua(void) {
  const char *volatile release = lua_ident;
  return release ? samples_number_of(random_hash_bytes(0, release, strlen(release))) : 0;
}

/* Only the tool compiles sources to compare them. */
#ifndef LUAPERF_ABI

/* Adds the digests of a function and of all that it defines to the set on top of the stack. */
static void add_digests(lua_State *L, Vm *vm, uintptr_t address) {
  Prototype prototype;
  if (!vm->walker->read_prototype(vm, address, &prototype)) return;
  lua_pushboolean(L, true);
  lua_rawseti(L, -2, samples_number_of(vm->walker->digest(vm, &prototype, &(Words){.size = 0})));
  for (int place = 0; (address = puc_child(vm, &prototype, place)); place++) {
    add_digests(L, vm, address);
  }
}

/* core.code_digests(fn) -> set, release | nothing */
static int code_digests(lua_State *L) {
  luaL_argexpected(L, lua_isfunction(L, 1) && !lua_iscfunction(L, 1), 1, "Lua function");
  guard_acquire();
  Reader *reader = proof_open_reader();
  guard_release();
  if (!reader) return bind_out_of_memory(L);
  Vm vm = {.view = &(View){0}, .walker = reader->vm.walker, .puc = reader->vm.puc};
  reader_close(reader);
  if (!vm.walker) return 0;
  lua_newtable(L);
  add_digests(L, &vm, vm.walker->closure(&vm, (uintptr_t)lua_topointer(L, 1)).body);
  lua_pushinteger(L, release_of_this_lua());
  return 2;
}

#endif

/* core.sampler(settings) -> sampler | nil, message, errno */
static int new_sampler(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_getfield(L, 1, "mode");
  Mode mode = (Mode)luaL_checkoption(L, -1, NULL, SAMPLES_MODES);
  lua_Integer rate = bind_integer_field(L, 1, "rate", 0);
  lua_Integer max_stacks = bind_integer_field(L, 1, "max_stacks", STORE_MAX_STACKS);
  luaL_argcheck(L, rate >= 1 && rate <= BYTES_PER_MIB, 1, "'rate' is out of range");
  lua_Integer gap_bytes = bind_integer_field(L, 1, "gap_bytes", BYTES_PER_MIB / rate);
  bool uses_hook = bind_flag_field(L, 1, "force_hook");
  bool wants_native = bind_flag_field(L, 1, "native");
  luaL_argcheck(L, gap_bytes >= 1, 1, "'gap_bytes' must be at least 1");
  luaL_argcheck(L, max_stacks >= 1 && max_stacks <= STORE_MAX_STACKS, 1, "bad 'max_stacks'");
  /* lua_close does not finalize what its finalizers make, so this sampler would outlive its state.
   */
  bool is_in_finalizer = LUA_VERSION_NUM >= 504 && lua_gc(L, LUA_GCISRUNNING) < 0;
  if (is_in_finalizer) return luaL_error(L, "a finalizer cannot make a profiler");

  Sampler *sampler = push_sampler(L);
  sampler->mode = mode;
  sampler->is_shared = bind_flag_field(L, 1, "shared");
  sampler->times.ticker.period_ns = NS_PER_SECOND / rate;
  if (!samples_time(sampler)) memory_open(L, sampler, gap_bytes);
  const char *what;
  int error = open_sampler(sampler, (uint32_t)max_stacks, uses_hook, &what);
  if (error) {
    release(L, sampler);
    return bind_result(L, error, what);
  }
  sampler->is_open = true;
  Sampling *sampling = &sampler->store->sampling;
  sampling->mode = mode;
  sampling->rate = rate;
  sampling->method = sampler->uses_hook ? METHOD_HOOK : METHOD_SIGNAL;
  sampling->release = release_of_this_lua();
  sampling->is_luajit = state_is_luajit();
#ifdef LUAPERF_ABI
  /* The tool cannot compile a source as this Lua does, so it asks whether the file has changed. */
  TaskStatus status = {0};
  task_read_process_status(self_pid(), &status);
  sampling->started_ns = task_unix_ns_of_ticks(status.start_ticks);
#endif
  sampler->reader->wants_native = wants_native;
  if (sampler->is_shared) {
    script_sampler = sampler;
    /* This comes last, so that in a child the locks of the signal handlers are released first. */
    if (pthread_atfork(NULL, NULL, follow_fork) != 0) return bind_out_of_memory(L);
  }
  return 1;
}

void bind_sampler(lua_State *L) {
  static const luaL_Reg methods[] = {
#if LUA_VERSION_NUM >= 504
    {"call", call},
#endif
    {"start", start},
    {"stop", stop},
    {"finish", finish},
    {"samples", samples},
    {"key_of", key_of},
    {NULL, NULL},
  };
  bind_class(L, SAMPLER_TYPE, methods, close_sampler);
  luaL_newmetatable(L, ROUND_TYPE);
  bind_set_function(L, "__close", close_round);
  lua_pop(L, 1);
  bind_set_function(L, "sampler", new_sampler);
#ifndef LUAPERF_ABI
  bind_set_function(L, "code_digests", code_digests);
#endif
}
