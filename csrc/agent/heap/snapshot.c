/* Takes a snapshot of who holds the memory of a Lua state. lua/types/agent.lua describes what Lua
 * sees. Nothing is allocated in that state until the whole heap has been read. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "agent/heap/holders.h"
#include "agent/profile/proof.h"
#include "agent/vm/state.h"

#define MAX_ROOTS 16

/* A holder that has less than this share of the heap is not written. */
#define LEAST_SHARE 1e-4

typedef struct {
  Heap heap;
  Root roots[MAX_ROOTS];
  int root_count;
  Graph graph;
  Paths paths;
  Holders holders;
  size_t heap_size;
  Buffer *out;
  bool has_ended; /* Whether the reading came to its end, with or without enough memory. */
} Snapshot;

/* Roots */

static void add_root(Snapshot *snapshot, Root root) {
  if (root.object) snapshot->roots[snapshot->root_count++] = root;
}

/* Pops a value, and adds its metatable, which all values of its type share. */
static void add_metatable(Snapshot *snapshot, const char *name) {
  lua_State *L = snapshot->heap.L;
  if (lua_getmetatable(L, -1))
    add_root(snapshot, (Root){heap_pop(&snapshot->heap), name, .rank = 2});
  lua_pop(L, 1);
}

/* A way through a global or a module names an object best, and one through the registry worst. */
static void add_roots(Snapshot *snapshot) {
  Heap *heap = &snapshot->heap;
  lua_State *L = heap->L;
#if LUA_VERSION_NUM == 501
  lua_pushvalue(L, LUA_GLOBALSINDEX);
#else
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
#endif
  add_root(snapshot, (Root){heap_pop(heap), "_G", .is_namespace = true});
  lua_pushliteral(L, "_LOADED");
  lua_rawget(L, LUA_REGISTRYINDEX);
  add_root(snapshot, (Root){heap_pop(heap), "package.loaded", .is_namespace = true});
  add_root(snapshot, (Root){heap->reader->main(heap), "(main coroutine)", .rank = 1});
  lua_pushvalue(L, LUA_REGISTRYINDEX);
  add_root(snapshot,
           (Root){heap_pop(heap), "debug.getregistry()", .rank = 2, .is_namespace = true});
  lua_pushnil(L);
  add_metatable(snapshot, "getmetatable(nil)");
  lua_pushboolean(L, true);
  add_metatable(snapshot, "getmetatable(true)");
  lua_pushinteger(L, 0);
  add_metatable(snapshot, "getmetatable(0)");
  lua_pushliteral(L, "");
  add_metatable(snapshot, "getmetatable(\"\")");
  lua_pushlightuserdata(L, NULL);
  add_metatable(snapshot, "getmetatable(light userdata)");
  lua_pushcfunction(L, lua_gettop);
  add_metatable(snapshot, "getmetatable(function)");
  lua_pushthread(L);
  add_metatable(snapshot, "getmetatable(coroutine)");
}

static void snapshot_free(Snapshot *snapshot) {
  holders_free(&snapshot->holders);
  paths_free(&snapshot->paths);
  graph_free(&snapshot->graph);
}

/* The proof */

/* It makes some of each kind of object, apart from those that only C can make. */
static const char PROOF_CODE[] =
    "local all = {}\n"
    "for i = 1, 100 do\n"
    "  local text = 'a string that is too long to be a short one: ' .. i\n"
    "  all[i] = { 'item' .. i, 2, 3, [text] = {}, first = function() return i, text end }\n"
    "end\n"
    "return all";

/* The sizes may differ from Lua's own count by this share. */
#define PROOF_TOLERANCE 0.02

static bool read_graph(void *data) {
  Snapshot *snapshot = data;
  if (!graph_read(&snapshot->graph, &snapshot->heap, snapshot->roots, snapshot->root_count))
    return false;
  const Heap *heap = &snapshot->heap;
  snapshot->heap_size = heap->reader->string_table_size(heap);
  for (Node node = 1; node < snapshot->graph.node_count; node++) {
    snapshot->heap_size += heap->reader->size(heap, graph_object(&snapshot->graph, node));
  }
  return true;
}

/* Returns how much of Lua's count the objects do not account for. Raises if they cannot be read. */
static double unaccounted(lua_State *L, const Vm *vm) {
  Snapshot snapshot = {0};
  lua_gc(L, LUA_GCCOLLECT);
  lua_gc(L, LUA_GCSTOP);
  heap_open(&snapshot.heap, L, vm);
  add_roots(&snapshot);
  bool is_read = guard_run(read_graph, &snapshot);
  snapshot_free(&snapshot);
  if (!is_read) luaL_error(L, "unread");
  return (double)state_heap_bytes(L) - (double)snapshot.heap_size;
}

static int run_proof(lua_State *L) {
  const Vm *vm = lua_touserdata(L, 1);
  double before = unaccounted(L, vm);
  double size_before = (double)state_heap_bytes(L);
  if (luaL_loadstring(L, PROOF_CODE) != LUA_OK) return lua_error(L);
  lua_pushvalue(L, -1);
  lua_call(L, 0, 1);
  lua_newthread(L);
  lua_newuserdatauv(L, 1000, 1);
  double error = unaccounted(L, vm) - before;
  double limit = PROOF_TOLERANCE * ((double)state_heap_bytes(L) - size_before);
  lua_pushboolean(L, error > -limit && error < limit);
  return 1;
}

/* Returns whether the objects of a new state add up to what Lua counts there. */
static bool is_proved(const Vm *vm) {
  static _Atomic bool has_held;
  lua_State *L = has_held || !vm->walker ? NULL : luaL_newstate();
  if (!L) return has_held;
  lua_pushcfunction(L, run_proof);
  lua_pushlightuserdata(L, (void *)vm);
  if (lua_pcall(L, 1, 1, 0) == LUA_OK && lua_toboolean(L, -1)) has_held = true;
  lua_close(L);
  return has_held;
}

/* The snapshot */

static size_t uncounted_size(const Snapshot *snapshot) {
  const HeapReader *reader = snapshot->heap.reader;
  size_t size = 0;
  for (Node node = 1; reader->uncounted_size && node < snapshot->graph.node_count; node++) {
    size += reader->uncounted_size(&snapshot->heap, graph_object(&snapshot->graph, node));
  }
  return size;
}

static bool read_holders(void *data) {
  Snapshot *snapshot = data;
  const Root *roots = snapshot->roots;
  bool has_memory = graph_read(&snapshot->graph, &snapshot->heap, roots, snapshot->root_count) &&
                    graph_dominate(&snapshot->graph) &&
                    paths_find(&snapshot->paths, roots, snapshot->root_count) &&
                    holders_find(&snapshot->holders);
  if (has_memory) {
    snapshot->heap_size += uncounted_size(snapshot);
    uint64_t sizes[] = {snapshot->heap_size,
                        snapshot->heap.reader->string_table_size(&snapshot->heap)};
    buffer_add(snapshot->out, sizes, sizeof sizes);
    holders_write(&snapshot->holders, 1 + (size_t)(LEAST_SHARE * (double)snapshot->heap_size),
                  snapshot->out);
  }
  snapshot->has_ended = true;
  return has_memory && !snapshot->out->failed;
}

enum { OWN_CHUNKS = 1, ROOT_NAME, ROOT_VALUE, VM };

/* It runs protected, with the collector stopped and the guard acquired. */
static int take_snapshot(lua_State *L) {
  Snapshot snapshot = {.out = bind_push_buffer(L)};
  snapshot.paths = (Paths){.graph = &snapshot.graph, .heap = &snapshot.heap};
  snapshot.paths.own_chunks.bytes =
      luaL_checklstring(L, OWN_CHUNKS, &snapshot.paths.own_chunks.size);
  snapshot.holders.paths = &snapshot.paths;
  heap_open(&snapshot.heap, L, lua_touserdata(L, VM));
  lua_pushvalue(L, ROOT_VALUE);
  add_root(&snapshot, (Root){heap_pop(&snapshot.heap), lua_tostring(L, ROOT_NAME), .rank = 0});
  add_roots(&snapshot);
  /* A host may hold the running coroutine from C alone. */
  add_root(&snapshot,
           (Root){object_at((uintptr_t)L, OBJECT_COROUTINE), "coroutine.running()", .rank = 2});
  snapshot.heap_size = state_heap_bytes(L);
  bool is_read = guard_run(read_holders, &snapshot);
  snapshot_free(&snapshot);
  if (is_read) return bind_buffer_result(L, snapshot.out);
  if (snapshot.has_ended) return bind_out_of_memory(L);
  return luaL_error(L, "an object is not as luaperf knows it");
}

/* core.heap(own_chunks, root_name, root_value) -> snapshot | nil, message */
static int heap(lua_State *L) {
  lua_settop(L, ROOT_VALUE);
  lua_pushcfunction(L, take_snapshot);
  lua_insert(L, 1);
  bool was_running = state_collects(L);
  guard_acquire();
  Reader *reader = proof_open_reader();
  bool is_known = reader && is_proved(&reader->vm);
  int status = LUA_OK;
  if (is_known) {
    lua_pushlightuserdata(L, &reader->vm);
    lua_gc(L, LUA_GCSTOP);
    status = lua_pcall(L, VM, 1, 0);
    if (was_running) lua_gc(L, LUA_GCRESTART);
  }
  if (reader) reader_close(reader);
  guard_release();
  if (!reader) return bind_result(L, ENOMEM, NULL);
  if (is_known && status == LUA_OK) return 1;
  if (!is_known)
    lua_pushliteral(L,
                    "this build of Lua lays its objects out in a way that luaperf does not know");
  luaL_pushfail(L);
  lua_insert(L, -2);
  return 2;
}

void bind_heap(lua_State *L) {
  bind_set_function(L, "heap", heap);
}
