/* Owns the Lua debug hook: no other file calls lua_sethook.
 *
 * A coroutine has one hook, and a new coroutine starts with the hook of its creator. There are
 * four ways to use it, which differ in what happens to a hook that is already there:
 *
 *   hook_set         replaces it, in the process of a script;
 *   hook_interrupt   replaces it from a signal handler;
 *   hook_borrow      leaves it alone, and is refused;
 *   a HookChain      runs in front of it in every coroutine, and later puts it back. */
#ifndef LUAPERF_AGENT_VM_HOOK_H
#define LUAPERF_AGENT_VM_HOOK_H

#include "agent/bind.h"

/* Removes whatever hook the coroutine has. */
void hook_clear(lua_State *L);

/* Makes `hook` receive the events in `mask`. */
void hook_set(lua_State *L, lua_Hook hook, int mask);

/* Makes the coroutine call `hook` at its next instruction, call or return. This is the one thing
 * that Lua allows in a signal handler. It goes on being called until it calls hook_clear. */
void hook_interrupt(lua_State *L, lua_Hook hook);

/* Does the same if the coroutine has no other hook, and returns whether it did. */
bool hook_borrow(lua_State *L, lua_Hook hook);

/* Removes `hook`, if the coroutine still has it. */
void hook_give_back(lua_State *L, lua_Hook hook);

/* The hook that a coroutine had before it was replaced, or a chain was put in front of it. */
typedef struct {
  lua_State *coroutine;
  lua_Hook hook;
  int mask;
  int count;
  int countdown; /* The instructions that are left until its next count event. */
} SavedHook;

SavedHook hook_save(lua_State *coroutine);
void hook_restore(lua_State *coroutine, const SavedHook *saved);

/* A hook that runs at every instruction of every coroutine, and the hooks that it displaced.
 * All zeroes is a chain that is not installed. */
typedef struct {
  lua_Hook front;
  Buffer saved;          /* SavedHook items, sorted by coroutine. */
  SavedHook inherited;   /* What a coroutine made after the installation would have started with. */
  lua_CFunction sethook; /* Lua's own debug.sethook, or NULL if the host has no such function. */
  lua_State *latest;     /* The coroutine of the last event. The registry keeps it alive. */
  bool displaced;        /* Since the installation, some coroutine has been given another hook. */
} HookChain;

/* Sets `front` as the hook of every coroutine. It must pass each event to hook_chain_forward.
 * This allocates, so it can raise. */
void hook_chain_install(lua_State *L, HookChain *chain, lua_Hook front);

/* Calls the coroutine's displaced hook, if that would have received the event. It also watches for
 * code that sets another hook, because that coroutine may be collected before anyone asks. */
void hook_chain_forward(HookChain *chain, lua_State *L, lua_Debug *event);

/* Returns whether the coroutine still has the chain's hook. Lua code may have set another. */
bool hook_chain_is_active(const HookChain *chain, lua_State *L);

/* Returns whether the chain may be missing events, because `L` or another coroutine was given
 * another hook. That stays so until the chain is uninstalled. The chain must be installed. */
bool hook_chain_has_gap(const HookChain *chain, lua_State *L);

/* Gives one coroutine its displaced hook back. */
void hook_chain_restore(HookChain *chain, lua_State *L);

/* Gives every coroutine its displaced hook back, except those that have set a hook of their own
 * since. Returns false if there was such a coroutine, or if some could not be found: the chain has
 * then missed events. This allocates, so it can raise. */
bool hook_chain_uninstall(lua_State *L, HookChain *chain);

/* Frees the saved hooks. It changes no coroutine's hook. */
void hook_chain_free(HookChain *chain);

#endif
