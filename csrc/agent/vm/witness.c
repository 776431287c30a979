/* Makes the weak table of a witness, and finds its slot. */
#include "agent/vm/witness.h"

#if LUA_VERSION_NUM == 501

#include "agent/vm/luajit/running.h"
#include "agent/vm/state.h"
#include "stack/layouts.h"

#define WITNESS_TYPE "luaperf.Witness"

/* Where a table has the address of its array, and how a slot there refers to a coroutine. */
typedef struct {
  int array;
  size_t pointer_size;
  uintptr_t address_mask;
  int tag;
} TableLayout;

static const TableLayout IN_PUC = {24, 8, UINTPTR_MAX, PUC_TAG};
static const TableLayout WITH_GC64 = {16, 8, ((uintptr_t)1 << 47) - 1, 4};
static const TableLayout WITHOUT_GC64 = {8, 4, UINT32_MAX, 4};

static const TableLayout *table_layout(lua_State *L) {
  static const TableLayout *_Atomic known;
  if (!known && !state_is_luajit()) known = &IN_PUC;
  if (!known) known = running_has_gc64(L) ? &WITH_GC64 : &WITHOUT_GC64;
  return known;
}

void witness_push(lua_State *L, Witness *witness) {
  const TableLayout *layout = table_layout(L);
  lua_createtable(L, 1, 0);
  lua_pushthread(L);
  lua_rawseti(L, -2, 1);
  if (luaL_newmetatable(L, WITNESS_TYPE)) {
    lua_pushstring(L, "v");
    lua_setfield(L, -2, "__mode");
  }
  lua_setmetatable(L, -2);

  const char *slot = NULL;
  memcpy(&slot, (const char *)lua_topointer(L, -1) + layout->array, layout->pointer_size);
  uintptr_t value;
  if (state_is_luajit()) slot += sizeof value; /* LuaJIT's array starts with the key 0. */
  memcpy(&value, slot, sizeof value);
  if ((value & layout->address_mask) != (uintptr_t)L) {
    luaL_error(L, "luaperf cannot trace on this Lua, because it does not know its tables");
  }
  witness->tag = slot + layout->tag;
  memcpy(&witness->live_tag, witness->tag, sizeof witness->live_tag);
}

#endif
