/* Sets and restores the Lua debug hook on behalf of all its users. */
#include "agent/vm/hook.h"

#include <stdlib.h>

#include "agent/vm/puc/coroutines.h"
#include "agent/vm/standard.h"

void hook_clear(lua_State *L) {
  lua_sethook(L, NULL, 0, 0);
}

void hook_set(lua_State *L, lua_Hook hook, int mask) {
  lua_sethook(L, hook, mask, 0);
}

void hook_interrupt(lua_State *L, lua_Hook hook) {
  lua_sethook(L, hook, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

bool hook_borrow(lua_State *L, lua_Hook hook) {
  if (!lua_gethook(L)) hook_interrupt(L, hook);
  return lua_gethook(L) == hook;
}

void hook_give_back(lua_State *L, lua_Hook hook) {
  if (lua_gethook(L) == hook) hook_clear(L);
}

SavedHook hook_save(lua_State *coroutine) {
  int count = lua_gethookcount(coroutine);
  return (SavedHook){
      .coroutine = coroutine,
      .hook = lua_gethook(coroutine),
      .mask = lua_gethookmask(coroutine),
      .count = count,
      .countdown = count,
  };
}

void hook_restore(lua_State *coroutine, const SavedHook *saved) {
  lua_sethook(coroutine, saved->hook, saved->mask, saved->count);
}

static int compare_coroutines(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)((const SavedHook *)left)->coroutine;
  uintptr_t b = (uintptr_t)((const SavedHook *)right)->coroutine;
  return (a > b) - (a < b);
}

static size_t saved_count(const HookChain *chain) {
  return chain->saved.size / sizeof(SavedHook);
}

/* Returns the hook that the chain displaced in a coroutine, or else the inherited one. */
static SavedHook *find_saved(HookChain *chain, lua_State *coroutine) {
  if (chain->saved.size == 0) return &chain->inherited;
  SavedHook key = {.coroutine = coroutine};
  SavedHook *found =
      bsearch(&key, chain->saved.bytes, saved_count(chain), sizeof key, compare_coroutines);
  return found ? found : &chain->inherited;
}

bool hook_chain_is_active(const HookChain *chain, lua_State *L) {
  return lua_gethook(L) == chain->front;
}

/* Saves a coroutine's hook, and sets the chain's in its place. `data` is the chain. */
static void install_in_coroutine(lua_State *coroutine, void *data) {
  HookChain *chain = data;
  if (hook_chain_is_active(chain, coroutine)) return;
  SavedHook saved = hook_save(coroutine);
  /* A coroutine without an entry is taken to have had the inherited hook. */
  bool needs_entry = saved.hook || chain->inherited.hook;
  if (needs_entry) buffer_add(&chain->saved, &saved, sizeof saved);
  if (chain->saved.failed) return;
  lua_sethook(coroutine, chain->front, saved.mask | LUA_MASKCOUNT | LUA_MASKCALL, 1);
}

/* Makes `L` the chain's latest coroutine. Only the first call allocates. */
static void set_latest(HookChain *chain, lua_State *L) {
  lua_pushthread(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &chain->latest);
  chain->latest = L;
}

void hook_chain_install(lua_State *L, HookChain *chain, lua_Hook front) {
  chain->front = front;
  chain->displaced = false;
  if (!chain->sethook) chain->sethook = standard_sethook(L);
  set_latest(chain, L);
  buffer_free(&chain->saved);
  if (!hook_chain_is_active(chain, L)) chain->inherited = hook_save(L);
  coroutines_visit(L, install_in_coroutine, chain);
  if (chain->saved.size > 0) {
    qsort(chain->saved.bytes, saved_count(chain), sizeof(SavedHook), compare_coroutines);
  }
}

/* Returns whether a hook event is a call of debug.sethook. */
static bool calls_sethook(const HookChain *chain, lua_State *L, lua_Debug *event) {
  if (event->event != LUA_HOOKCALL || !chain->sethook) return false;
  lua_getinfo(L, "f", event);
  lua_CFunction called = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  return called == chain->sethook;
}

/* Sets `displaced` if a coroutine is given another hook. Lua code is seen as it calls
 * debug.sethook, for whichever coroutine. C code that sets the hook of its own
 * coroutine is seen as soon as another coroutine runs. */
static void watch_for_other_hooks(HookChain *chain, lua_State *L, lua_Debug *event) {
  if (L != chain->latest) {
    if (!hook_chain_is_active(chain, chain->latest)) chain->displaced = true;
    set_latest(chain, L);
  }
  if (calls_sethook(chain, L, event)) chain->displaced = true;
}

bool hook_chain_has_gap(const HookChain *chain, lua_State *L) {
  return chain->displaced || !hook_chain_is_active(chain, L) ||
         !hook_chain_is_active(chain, chain->latest);
}

void hook_chain_forward(HookChain *chain, lua_State *L, lua_Debug *event) {
  bool is_installed = chain->latest != NULL;
  if (is_installed) watch_for_other_hooks(chain, L, event);
  SavedHook *saved = find_saved(chain, L);
  if (!saved->hook) return;
  bool is_call = event->event == LUA_HOOKCALL || event->event == LUA_HOOKTAILCALL;
  if (is_call && !(saved->mask & LUA_MASKCALL)) return;
  if (event->event == LUA_HOOKCOUNT) {
    if (!(saved->mask & LUA_MASKCOUNT)) return;
    saved->countdown--;
    if (saved->countdown > 0) return;
    saved->countdown = saved->count;
  }
  saved->hook(L, event);
}

void hook_chain_restore(HookChain *chain, lua_State *L) {
  hook_restore(L, find_saved(chain, L));
}

typedef struct {
  HookChain *chain;
  bool all_active;
} Removal;

static void uninstall_from_coroutine(lua_State *coroutine, void *data) {
  Removal *removal = data;
  if (hook_chain_is_active(removal->chain, coroutine)) {
    hook_chain_restore(removal->chain, coroutine);
  } else {
    removal->all_active = false;
  }
}

bool hook_chain_uninstall(lua_State *L, HookChain *chain) {
  chain->latest = NULL;
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &chain->latest);
  Removal removal = {.chain = chain, .all_active = true};
  bool all_found = coroutines_visit(L, uninstall_from_coroutine, &removal);
  return all_found && removal.all_active && !chain->displaced;
}

void hook_chain_free(HookChain *chain) {
  buffer_free(&chain->saved);
}

/* core.clear_hook()
 * Removes the hook of the calling coroutine. */
static int clear_hook(lua_State *L) {
  hook_clear(L);
  return 0;
}

void bind_hook(lua_State *L) {
  bind_set_function(L, "clear_hook", clear_hook);
}
