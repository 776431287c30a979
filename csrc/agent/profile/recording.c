/* Hands a sampler's functions and stacks to Lua. lua/types/profiling.lua describes the two methods.
 */
#include "agent/profile/sampler.h"
#include "base/self.h"

static const char *const KIND_NAMES[] = {
    [FUNCTION_LUA] = "lua",
    [FUNCTION_C] = "c",
    [FUNCTION_COLLECTOR] = "collector",
    [FUNCTION_UNKNOWN] = "unknown",
    [FUNCTION_TRUNCATED] = "truncated",
    [FUNCTION_HOST] = "host",
};

static const char *const SUM_NAMES[SUM_KINDS] = {
    [SUM_LOST] = "lost",
    [SUM_UNKNOWN] = "unknown",
    [SUM_OUTSIDE] = "outside",
};

/* An object with a finalizer is freed one collection later, and so is all that only it reaches. */
#define HEAP_COLLECTIONS 2

static void set_text(lua_State *L, const char *key, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, key);
}

/* Sets the field `chunk`. The table at index `chunks` has the strings so far, by the address of the
 * store's copy, because a whole source is too large to copy for each of its functions. */
static void set_chunk(lua_State *L, int chunks, const Function *function) {
  if (function->chunk_size == 0) {
    lua_pushliteral(L, "");
  } else if (lua_rawgetp(L, chunks, function->chunk) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_pushlstring(L, function->chunk, function->chunk_size);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, chunks, function->chunk);
  }
  lua_setfield(L, -2, "chunk");
}

static void push_functions(lua_State *L, const Store *store) {
  lua_newtable(L);
  int chunks = lua_gettop(L);
  lua_createtable(L, (int)store->functions.count, 0);
  for (uint32_t number = 1; number <= store->functions.count; number++) {
    Function function = store_function(store, number);
    lua_newtable(L);
    set_text(L, "kind", KIND_NAMES[function.kind]);
    if (function.kind == FUNCTION_LUA) {
      set_chunk(L, chunks, &function);
      bind_set_integer(L, "line", function.line);
      bind_set_integer(L, "last_line", function.last_line);
    }
    lua_rawseti(L, -2, number);
  }
  lua_remove(L, chunks);
}

static void push_sum(lua_State *L, Sum sum, bool is_waiting) {
  lua_newtable(L);
  bind_set_integer(L, "weight", sum.weight);
  bind_set_integer(L, "samples", sum.samples);
  lua_pushboolean(L, is_waiting);
  lua_setfield(L, -2, "waiting");
}

static void push_sums(lua_State *L, Sampler *sampler) {
  const Store *store = &sampler->store;
  Stack *stack = &sampler->stack;
  lua_Integer count = 0;
  lua_newtable(L);
  for (uint32_t number = 1; number <= store->stacks.count; number++) {
    Sum sum = store_stack(store, number, stack);
    if (sum.samples == 0) continue;
    push_sum(L, sum, stack->is_waiting);
    if (stack->line > 0) bind_set_integer(L, "line", stack->line);
    lua_createtable(L, stack->depth, 0);
    for (int i = 0; i < stack->depth; i++) {
      lua_pushinteger(L, stack->frames[i]);
      lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "frames");
    lua_rawseti(L, -2, ++count);
  }
  for (int kind = 0; kind < SUM_KINDS; kind++) {
    for (int is_waiting = 0; is_waiting <= 1; is_waiting++) {
      Sum sum = store->sums[store_sum_of_kind(kind, is_waiting)];
      if (sum.samples == 0) continue;
      push_sum(L, sum, is_waiting);
      set_text(L, "kind", SUM_NAMES[kind]);
      lua_rawseti(L, -2, ++count);
    }
  }
}

/* Sets the fields `functions` and `sums` of argument 2, from the sampler that is argument 1. */
static int set_samples(lua_State *L) {
  Sampler *sampler = lua_touserdata(L, 1);
  push_functions(L, &sampler->store);
  lua_setfield(L, 2, "functions");
  push_sums(L, sampler);
  lua_setfield(L, 2, "sums");
  return 0;
}

/* Ends the sampling for good, and leaves the store to be read. */
static void end_sampling(lua_State *L, Sampler *sampler) {
  sampler_stop(sampler);
  times_close(sampler);
  if (sampler->mode == MODE_HEAP) {
    for (int i = 0; i < HEAP_COLLECTIONS; i++) {
      if (lua_gc(L, LUA_GCCOLLECT) < 0) luaL_error(L, "a finalizer cannot finish a heap profile");
    }
    sampler_check(L); /* A finalizer may have closed it. */
    memory_charge_blocks(sampler);
  }
  memory_close(L, sampler);
  sampler->has_ended = true;
}

/* sampler:collect() -> samples, the registry */
int recording_collect(lua_State *L) {
  Sampler *sampler = sampler_check(L);
  if (sampler->process != self_pid()) return sampler_refuse_child(L);
  end_sampling(L, sampler);
  const Times *times = &sampler->times;
  lua_newtable(L);
  set_text(L, "method", sampler->proof.holds ? "signal" : "hook");
  if (sampler->mode == MODE_CPU || sampler->mode == MODE_WALL) {
    set_text(L, "clock", times->ticker.uses_perf ? "perf" : "timer");
    bind_set_integer(L, "tick_ns", times->ticker.tick_ns);
    bind_set_integer(L, "cpu_ns", times->cpu_ns);
    bind_set_integer(L, "wall_ns", times->wall_ns);
  }
  /* Making these tables can run a finalizer, which must not free the store under them. */
  lua_pushcfunction(L, set_samples);
  lua_pushvalue(L, 1);
  lua_pushvalue(L, -3);
  sampler->is_being_read = true;
  int status = lua_pcall(L, 2, 0, 0);
  sampler->is_being_read = false;
  if (status != LUA_OK) return lua_error(L);
  lua_pushvalue(L, LUA_REGISTRYINDEX);
  return 2;
}

/* sampler:place_of(fn) -> its index in the functions that collect gave or nil, whether it is C */
int recording_place_of(lua_State *L) {
  const Sampler *sampler = sampler_check(L);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  Function function = hooked_describe(L, 2);
  bool is_c = function.kind == FUNCTION_C;
  if (!is_c && sampler->proof.holds) layout_read_closure(lua_topointer(L, 2), &function);
  uint32_t number = store_find_function(&sampler->store, &function);
  if (number) {
    lua_pushinteger(L, number);
  } else {
    lua_pushnil(L);
  }
  lua_pushboolean(L, is_c);
  return 2;
}
