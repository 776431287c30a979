/* Reads stacks through the public API, for a build of Lua whose layout is not known. A sample
 * sets a hook, which reads the stack at the next instruction or return of one coroutine. */
#include "agent/profile/sampler.h"
#include "agent/vm/hook.h"
#include "agent/vm/puc/coroutines.h"

/* The address of this is the registry's key for a weak table, whose item 1 is the sampler. */
static const char CLAIM_KEY = 0;

static Sampler *claimant(lua_State *L) {
  int top = lua_gettop(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &CLAIM_KEY);
  if (lua_istable(L, -1)) lua_rawgeti(L, -1, 1);
  Sampler *sampler = lua_touserdata(L, -1);
  lua_settop(L, top);
  return sampler;
}

bool hooked_claim(lua_State *L) {
  const Sampler *other = claimant(L);
  if (other == lua_touserdata(L, 1)) return true;
  if (other && other->is_running) return false;
  bind_push_weak_table(L, "v");
  lua_pushvalue(L, 1);
  lua_rawseti(L, -2, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &CLAIM_KEY);
  return true;
}

static void push(Sampler *sampler, const Function *function) {
  Stack *stack = &sampler->reader->stack;
  stack->lines[stack->depth] = 0;
  stack->frames[stack->depth++] = (uint16_t)store_add_function(sampler->store, function);
}

/* Puts the call at a level on the stack. Returns false if it starts or stops a round. */
static bool push_level(lua_State *L, Sampler *sampler, int level, bool is_root) {
  lua_Debug info;
#if LUA_VERSION_NUM == 501
  /* lua_getstack would count the calls that tail calls have replaced. */
  lua_getstack(L, 0, &info);
  info.i_ci -= level;
#else
  lua_getstack(L, level, &info);
#endif
  lua_getinfo(L, "f", &info);
  Function function = samples_describe(L, -1);
  lua_pop(L, 1);
  bool is_hidden = is_root && sampler->reader->hides_root && function.kind == FUNCTION_C;
  if (!is_hidden) push(sampler, &function);
  return !sampler_is_own_function(function.address);
}

/* Returns the sum for the stack from `innermost` outwards. It has no line, because the hook runs
 * only where the interpreter looks for one, which is not where the time went. */
static uint32_t read_stack(lua_State *L, Sampler *sampler, int innermost) {
  uint32_t outside = store_sum_of_kind(SUM_OUTSIDE, false);
  int outermost = sampler_count_calls(L) - 1;
  if (sampler->reader->left_out != READER_WHOLE_STACKS) {
    if (L != sampler->starter) return outside;
    outermost -= sampler->reader->left_out;
  }
  Stack *stack = &sampler->reader->stack;
  stack->depth = 0;
  bool is_too_deep = outermost - innermost >= STORE_MAX_FRAMES;
  for (int level = outermost; level >= innermost; level--) {
    if (is_too_deep && stack->depth == STORE_OUTER_FRAMES) {
      push(sampler, &(Function){.kind = FUNCTION_TRUNCATED});
      level = innermost + STORE_INNER_FRAMES - 1;
    }
    if (!push_level(L, sampler, level, level == outermost)) return outside;
  }
  return stack->depth > 0 ? store_sum_of_stack(sampler->store, stack) : outside;
}

static void settle_pending(Sampler *sampler, uint32_t sum) {
  Pending *pending = &sampler->pending;
  sampler->store->sums[sum].weight += atomic_exchange(&pending->weight, 0);
  sampler->store->sums[sum].samples += atomic_exchange(&pending->samples, 0);
  for (int i = 0; i < pending->block_count; i++) {
    const Block *sampled = &pending->blocks[i];
    Block *block = blocks_find(&sampler->memory.blocks, sampled->address, sampled->start);
    if (!block) continue;
    store_refund(sampler->store, block->sum, block->weight);
    store_charge(sampler->store, sum, block->weight);
    block->sum = sum;
  }
  pending->block_count = 0;
}

static void take_sample(lua_State *L, lua_Debug *event) {
  Sampler *sampler = claimant(L);
  if (sampler && sampler->is_running) {
    /* A function that is only now being called has cost nothing yet. */
    int innermost = event->event == LUA_HOOKCALL ? 1 : 0;
    settle_pending(sampler, read_stack(L, sampler, innermost));
  }
  hook_clear(L);
}

void hooked_request(Sampler *sampler, int64_t weight, const Block *block) {
  lua_Debug frame;
  lua_State *starter = sampler->starter;
  lua_State *coroutine = coroutine_is_active(starter) ? starter : sampler->main;
  bool will_run = lua_getstack(coroutine, 0, &frame) && hook_borrow(coroutine, take_sample);
  Pending *pending = &sampler->pending;
  if (block) {
    if (will_run && pending->block_count < SAMPLER_MAX_PENDING_BLOCKS) {
      pending->blocks[pending->block_count++] = *block;
    }
  } else if (will_run) {
    pending->weight += weight;
    pending->samples++;
  } else {
    store_charge(sampler->store, store_sum_of_kind(SUM_UNKNOWN, false), weight);
  }
}

void hooked_cancel(Sampler *sampler) {
  hook_give_back(sampler->starter, take_sample);
  hook_give_back(sampler->main, take_sample);
  settle_pending(sampler, store_sum_of_kind(SUM_UNKNOWN, false));
}
