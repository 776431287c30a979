/* Turns a store into Lua tables, and Lua's functions into those of a store. */
#include "agent/profile/samples.h"

const char *const SAMPLES_MODES[] = {"cpu", "wall", "alloc", "heap", NULL};

static const char *const KIND_NAMES[] = {
    [FUNCTION_LUA] = "lua",
    [FUNCTION_C] = "c",
    [FUNCTION_REQUIRE] = "require",
    [FUNCTION_NATIVE] = "native",
    [FUNCTION_COLLECTOR] = "collector",
    [FUNCTION_COMPILER] = "compiler",
    [FUNCTION_INLINED] = "inlined",
    [FUNCTION_UNKNOWN] = "unknown",
    [FUNCTION_TRUNCATED] = "truncated",
    [FUNCTION_HOST] = "host",
};

static const char *const TIER_NAMES[] = {
    [TIER_INTERPRETED] = "interpreted",
    [TIER_COMPILED] = "compiled",
    [TIER_COMPILER_OFF] = "compiler off",
};

static const char *const METHOD_NAMES[METHOD_COUNT] = {"signal", "hook", "outside"};

static const char *const SUM_NAMES[SUM_KINDS] = {
    [SUM_LOST] = "lost",
    [SUM_UNKNOWN] = "unknown",
    [SUM_OUTSIDE] = "outside",
};

static void set_text(lua_State *L, const char *key, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, key);
}

static void set_flag(lua_State *L, const char *key, bool flag) {
  lua_pushboolean(L, flag);
  lua_setfield(L, -2, key);
}

Function samples_describe(lua_State *L, int index) {
  lua_CFunction c_function = lua_tocfunction(L, index);
  if (c_function) return (Function){.kind = FUNCTION_C, .address = (uintptr_t)c_function};
  lua_Debug info;
  lua_pushvalue(L, index);
  lua_getinfo(L, ">S", &info);
  return (Function){
      .kind = FUNCTION_LUA,
      .name = samples_source_of(&info),
      .line = info.linedefined,
      .last_line = info.lastlinedefined,
  };
}

/* No function has an address as low as a number in the store. */
uint64_t samples_key_of(lua_State *L, int index, const Store *store) {
  Function function = samples_describe(L, index);
  return function.kind == FUNCTION_C ? function.address : store_find_function(store, &function);
}

int samples_push_key(lua_State *L, int index, uint64_t key) {
  bool is_c = lua_iscfunction(L, index);
  if (key) {
    lua_pushinteger(L, (lua_Integer)key);
  } else {
    lua_pushnil(L);
  }
  lua_pushboolean(L, is_c);
  return 2;
}

/* Sets a field to a text of the store. The table at index `texts` has the strings so far, by their
 * addresses, because a whole source is too large to copy for each of its functions. */
static void set_stored_text(lua_State *L, int texts, const char *key, Text text) {
  if (text.size == 0) {
    lua_pushliteral(L, "");
  } else {
    lua_rawgetp(L, texts, text.bytes);
  }
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    lua_pushlstring(L, text.bytes, text.size);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, texts, text.bytes);
  }
  lua_setfield(L, -2, key);
}

static void push_function(lua_State *L, int texts, const Function *function, uint32_t number) {
  lua_newtable(L);
  set_text(L, "kind", KIND_NAMES[function->kind]);
  bind_set_integer(L, "key",
                   function->kind == FUNCTION_C ? (lua_Integer)function->address : number);
  if (function->origin) bind_set_integer(L, "origin", function->origin);
  if (function->digest) bind_set_integer(L, "digest", samples_number_of(function->digest));
  if (function->kind == FUNCTION_LUA) {
    set_stored_text(L, texts, "chunk", function->name);
    set_stored_text(L, texts, "words", function->words);
    if (function->directory.size > 0) set_stored_text(L, texts, "directory", function->directory);
    bind_set_integer(L, "line", function->line);
    bind_set_integer(L, "last_line", function->last_line);
  } else if (function->kind == FUNCTION_REQUIRE) {
    set_stored_text(L, texts, "module", function->name);
  } else if (function->kind == FUNCTION_NATIVE) {
    set_stored_text(L, texts, "file", function->name);
    bind_set_integer(L, "address", (lua_Integer)function->address);
  }
}

static void push_functions(lua_State *L, const Store *store) {
  lua_newtable(L);
  int texts = lua_gettop(L);
  lua_createtable(L, (int)store->functions.count, 0);
  for (uint32_t number = 1; number <= store->functions.count; number++) {
    Function function = store_function(store, number);
    push_function(L, texts, &function, number);
    lua_rawseti(L, -2, number);
  }
  lua_remove(L, texts);
}

static void push_sum(lua_State *L, Sum sum, bool is_waiting) {
  lua_newtable(L);
  bind_set_integer(L, "weight", sum.weight);
  bind_set_integer(L, "samples", sum.samples);
  set_flag(L, "waiting", is_waiting);
}

/* Pushes the line of each Lua function of a stack but the innermost. */
static void push_call_lines(lua_State *L, const Store *store, const Stack *stack) {
  lua_newtable(L);
  lua_Integer count = 0;
  int outer = -1;
  for (int i = 0; i < stack->depth; i++) {
    if (store_function(store, stack->frames[i]).kind != FUNCTION_LUA) continue;
    if (outer >= 0) {
      lua_pushinteger(L, stack->lines[outer]);
      lua_rawseti(L, -2, ++count);
    }
    outer = i;
  }
}

static void push_sums(lua_State *L, const Store *store) {
  Stack stack;
  lua_Integer count = 0;
  lua_newtable(L);
  for (uint32_t number = 1; number <= store->stacks.count; number++) {
    Sum sum = store_stack(store, number, &stack);
    if (sum.samples <= 0 || sum.weight < 0) continue;
    push_sum(L, sum, stack.is_waiting);
    if (stack.line > 0) bind_set_integer(L, "line", stack.line);
    if (stack.tier != TIER_UNKNOWN) set_text(L, "vm", TIER_NAMES[stack.tier]);
    lua_createtable(L, stack.depth, 0);
    for (int i = 0; i < stack.depth; i++) {
      lua_pushinteger(L, stack.frames[i]);
      lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "frames");
    push_call_lines(L, store, &stack);
    lua_setfield(L, -2, "call_lines");
    lua_rawseti(L, -2, ++count);
  }
  for (int kind = 0; kind < SUM_KINDS; kind++) {
    for (int is_waiting = 0; is_waiting <= 1; is_waiting++) {
      Sum sum = store->sums[store_sum_of_kind(kind, is_waiting)];
      if (sum.samples <= 0 || sum.weight < 0) continue;
      push_sum(L, sum, is_waiting);
      set_text(L, "kind", SUM_NAMES[kind]);
      lua_rawseti(L, -2, ++count);
    }
  }
}

void samples_push(lua_State *L, const Store *store) {
  const Sampling *sampling = &store->sampling;
  Mode mode = (uint64_t)sampling->mode <= MODE_HEAP ? (Mode)sampling->mode : MODE_CPU;
  lua_newtable(L);
  set_text(L, "mode", SAMPLES_MODES[mode]);
  bind_set_integer(L, "rate", sampling->rate);
  set_text(L, "method", METHOD_NAMES[(uint64_t)sampling->method % METHOD_COUNT]);
  if (sampling->release) bind_set_integer(L, "release", sampling->release);
  if (sampling->started_ns) bind_set_integer(L, "started_ns", sampling->started_ns);
  if (sampling->is_luajit) set_flag(L, "is_luajit", true);
  if (mode == MODE_CPU || mode == MODE_WALL) {
    set_text(L, "clock", sampling->uses_perf ? "perf" : "timer");
  }
  bind_set_integer(L, "tick_ns", sampling->tick_ns);
  bind_set_integer(L, "cpu_ns", sampling->cpu_ns);
  bind_set_integer(L, "wall_ns", sampling->wall_ns);
  set_flag(L, "has_ended", sampling->has_ended);
  set_flag(L, "was_collected", sampling->was_collected);
  push_functions(L, store);
  lua_setfield(L, -2, "functions");
  push_sums(L, store);
  lua_setfield(L, -2, "sums");
}
