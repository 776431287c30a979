/* Prints the name of the row for the LuaJIT whose headers it is built with, and what is wrong in
 * it. */
#include "expect.h"
#include "lj_bc.h"
#include "lj_ctype.h"
#include "lj_dispatch.h"
#include "lj_frame.h"
#include "lj_jit.h"
#include "lj_obj.h"

#define AT(type, field) ((long)offsetof(type, field))

/* Returns the row by the two things that tell rows apart in every build. */
static const LuajitLayout *find_row(void) {
  for (const LuajitLayout *const *row = LUAJIT_LAYOUTS; *row; row++) {
    if ((*row)->reference_size == sizeof(GCRef) && (*row)->string.size == AT(GCstr, len))
      return *row;
  }
  return NULL;
}

static void check_constants(const LuajitLayout *row) {
  EXPECT(row->type, AT(GChead, gct));
  EXPECT(LJ_GC64 ? LUAJIT_GC64_TYPE : LUAJIT_GC32_TYPE, AT(GChead, gct));
  EXPECT(LUAJIT_STRING, ~LJ_TSTR);
  EXPECT(LUAJIT_COROUTINE, ~LJ_TTHREAD);
  EXPECT(LUAJIT_PROTOTYPE, ~LJ_TPROTO);
  EXPECT(LUAJIT_FUNCTION, ~LJ_TFUNC);
  EXPECT(LUAJIT_TRACE, ~LJ_TTRACE);
  EXPECT(LUAJIT_TABLE, ~LJ_TTAB);
  EXPECT(LUAJIT_IN_INTERPRETER, LJ_VMST_INTERP);
  EXPECT(LUAJIT_IN_C, LJ_VMST_C);
  EXPECT(LUAJIT_IN_COLLECTOR, LJ_VMST_GC);
  EXPECT(LUAJIT_RUNS_FINALIZER, HOOK_GC);
  EXPECT(LUAJIT_OBJECT_CONSTANT, IR_KGC);
  EXPECT(LUAJIT_OBJECT_CONSTANT + 2, IR_KKPTR);
  EXPECT(LUAJIT_NUMBER_CONSTANT, IR_KNUM);
  EXPECT(LUAJIT_INT64_CONSTANT, IR_KINT64);
}

static void check_state(const LuajitLayout *row) {
  EXPECT(row->coroutine.status, AT(lua_State, status));
  EXPECT(row->coroutine.global, AT(lua_State, glref));
  EXPECT(row->coroutine.base, AT(lua_State, base));
  EXPECT(row->coroutine.top, AT(lua_State, top));
  EXPECT(row->coroutine.stack_end, AT(lua_State, maxstack));
  EXPECT(row->coroutine.stack, AT(lua_State, stack));
  EXPECT(row->coroutine.c_frame, AT(lua_State, cframe));
  long main = AT(global_State, mainthref);
  EXPECT(row->global.state, AT(global_State, vmstate) - main);
  long empty_string = main + row->global.empty_string;
  EXPECT(empty_string, AT(global_State, strempty));
  EXPECT(empty_string + row->string.bytes + LUAJIT_HOOK_MASK, AT(global_State, hookmask));
  EXPECT(empty_string + row->string.bytes + LUAJIT_DISPATCH_MODE, AT(global_State, dispatchmode));
  long registry = main + row->global.registry;
  EXPECT(registry + registry % sizeof(TValue), AT(global_State, registrytv));
  /* The walker finds these two by the fields before them. */
  EXPECT(AT(global_State, bc_cfunc_int) + 2 * sizeof(BCIns), AT(global_State, cur_L));
  EXPECT(AT(global_State, cur_L) + row->reference_size, AT(global_State, jit_base));
  EXPECT(row->c_frame.outer, CFRAME_OFS_PREV);
  EXPECT(row->c_frame.coroutine, CFRAME_OFS_L);
  EXPECT(row->c_frame.size, CFRAME_SIZE);
}

static void check_functions(const LuajitLayout *row) {
  EXPECT(row->function.builtin, AT(GCfuncC, ffid));
  EXPECT(row->function.upvalue_count, AT(GCfuncC, nupvalues));
  EXPECT(row->function.code, AT(GCfuncL, pc));
  EXPECT(row->function.c_function, AT(GCfuncC, f));
  EXPECT(row->function.upvalue, AT(GCfuncC, upvalue));
  EXPECT(row->prototype.size, sizeof(GCproto));
  EXPECT(row->prototype.code_count, AT(GCproto, sizebc));
  EXPECT(row->prototype.constants, AT(GCproto, k));
  EXPECT(row->prototype.object_count, AT(GCproto, sizekgc));
  EXPECT(row->prototype.number_count, AT(GCproto, sizekn));
  EXPECT(row->prototype.chunk, AT(GCproto, chunkname));
  EXPECT(row->prototype.line, AT(GCproto, firstline));
  EXPECT(row->prototype.line_span, AT(GCproto, numline));
  EXPECT(row->prototype.lines, AT(GCproto, lineinfo));
  EXPECT(row->trace.instructions, AT(GCtrace, ir));
  EXPECT(row->trace.first_constant, AT(GCtrace, nk));
  EXPECT(row->trace.start, AT(GCtrace, startpc));
  EXPECT(row->trace.number, AT(GCtrace, traceno));
}

static void check_data(const LuajitLayout *row) {
  EXPECT(row->string.bytes, sizeof(GCstr));
  EXPECT(row->table.nodes, AT(GCtab, node));
  EXPECT(row->table.node_mask, AT(GCtab, hmask));
  EXPECT(row->table.node_size, sizeof(Node));
  EXPECT(row->table.key, AT(Node, key));
  EXPECT(0, AT(Node, val));
}

static void check_heap(const LuajitLayout *row) {
  LuajitHeapLayout heap = luajit_heap_layout(row);
  EXPECT(LUAJIT_UPVALUE, ~LJ_TUPVAL);
  EXPECT(LUAJIT_CDATA, ~LJ_TCDATA);
  EXPECT(LUAJIT_USERDATA, ~LJ_TUDATA);
  EXPECT(LUAJIT_GET_FIELD, BC_TGETS);
  EXPECT(LUAJIT_SET_FIELD, BC_TSETS);
  EXPECT(LUAJIT_LAST_SIZED_CTYPE, CT_HASSIZE);
  EXPECT(LUAJIT_ATTRIBUTE_CTYPE, CT_ATTRIB);
  EXPECT(heap.table.size, sizeof(GCtab));
  EXPECT(heap.table.own_slots, AT(GCtab, colo));
  EXPECT(heap.table.array, AT(GCtab, array));
  EXPECT(heap.table.array_count, AT(GCtab, asize));
  EXPECT(heap.table.metatable, AT(GCtab, metatable));
  EXPECT(heap.function.environment, AT(GCfuncL, env));
  EXPECT(heap.function.upvalues, AT(GCfuncL, uvptr));
  EXPECT(heap.upvalue.size, sizeof(GCupval));
  EXPECT(heap.upvalue.value, AT(GCupval, v));
  EXPECT(heap.prototype.bytes, AT(GCproto, sizept));
  EXPECT(heap.prototype.upvalue_names, AT(GCproto, uvinfo));
  EXPECT(heap.userdata.size, sizeof(GCudata));
  EXPECT(heap.userdata.environment, AT(GCudata, env));
  EXPECT(heap.userdata.length, AT(GCudata, len));
  EXPECT(heap.userdata.metatable, AT(GCudata, metatable));
  /* OpenResty's has two more pointers at its end, which count as not reached. */
  EXPECT(heap.coroutine.size, AT(lua_State, stacksize) + 8);
  EXPECT(heap.coroutine.environment, AT(lua_State, env));
  EXPECT(heap.coroutine.slot_count, AT(lua_State, stacksize));
  EXPECT(heap.cdata_size, sizeof(GCcdata));
  EXPECT(heap.ctype_size, sizeof(CType));
  EXPECT(heap.ctypes, AT(global_State, ctype_state) - AT(global_State, cur_L));
}

int main(void) {
  const LuajitLayout *row = find_row();
  printf("%s\n", row ? row->name : "no row");
  if (!row) return 0;
  check_constants(row);
  check_state(row);
  check_functions(row);
  check_data(row);
  check_heap(row);
  return 0;
}
