/* Prints the name of the row for the PUC Lua whose headers it is built with, and what is wrong in
 * it. */
#define LUA_CORE
#include "expect.h"
#include "lfunc.h"
#include "lobject.h"
#include "lopcodes.h"
#include "lstate.h"
#include "lstring.h"

#define AT(type, field) ((long)offsetof(type, field))
#define RELEASE (&LUA_RELEASE[sizeof "Lua"])

/* Returns the last row that is not newer than this release. A name with a space is a fork's. */
static const PucLayout *find_row(void) {
  const PucLayout *found = NULL;
  for (const PucLayout *const *row = PUC_LAYOUTS; *row; row++) {
    if (strchr((*row)->name, ' ')) continue;
    bool is_later = !found || strverscmp((*row)->name, found->name) > 0;
    if (is_later && strverscmp((*row)->name, RELEASE) <= 0) found = *row;
  }
  return found;
}

static void check_constants(const PucLayout *row) {
  EXPECT(PUC_TAG, AT(lua_State, tt));
  EXPECT(PUC_VALUE_BYTES, sizeof(TValue));
  EXPECT(PUC_SHORT_STRING, LUA_TSTRING);
  EXPECT(PUC_TABLE, LUA_TTABLE);
  EXPECT(PUC_CLOSURE, LUA_TFUNCTION);
  EXPECT(PUC_COROUTINE, LUA_TTHREAD);
  EXPECT(row->prototype.tag, LUA_TPROTO);
#if LUA_VERSION_NUM == 501
  EXPECT(PUC_TAG, AT(TValue, tt));
#else
  EXPECT(PUC_TAG, AT(TValue, tt_));
  EXPECT(PUC_COLLECTABLE, BIT_ISCOLLECTABLE);
#endif
#if LUA_VERSION_NUM >= 504
  EXPECT(PUC_VALUE_BYTES, sizeof(StackValue));
  EXPECT(PUC_LONG_STRING, LUA_VLNGSTR);
  EXPECT(PUC_LIGHT_C_FUNCTION, LUA_VLCF);
  EXPECT(PUC_C_CLOSURE, LUA_VCCL);
#elif LUA_VERSION_NUM > 501
  EXPECT(PUC_LIGHT_C_FUNCTION, LUA_TLCF);
  EXPECT(PUC_C_CLOSURE, LUA_TCCL);
#endif
#ifdef LUA_TLNGSTR
  EXPECT(PUC_LONG_STRING, LUA_TLNGSTR);
#endif
}

static void check_coroutine(const PucLayout *row) {
  EXPECT(row->coroutine.status, AT(lua_State, status));
  EXPECT(row->coroutine.top, AT(lua_State, top));
  EXPECT(row->coroutine.global, AT(lua_State, l_G));
  EXPECT(row->coroutine.call, AT(lua_State, ci));
  EXPECT(row->coroutine.stack, AT(lua_State, stack));
  EXPECT(row->coroutine.stack_end, AT(lua_State, stack_last));
  EXPECT(row->coroutine.catch, AT(lua_State, errorJmp));
  EXPECT(row->coroutine.base_call, AT(lua_State, base_ci));
  EXPECT(row->global.registry, AT(global_State, l_registry));
#if LUA_VERSION_NUM == 501
  EXPECT(row->coroutine.counter, AT(lua_State, savedpc));
#else
  EXPECT(row->coroutine.counter, 0);
#endif
#if LUA_VERSION_NUM >= 505
  EXPECT(row->global.main, AT(global_State, mainth.l));
#else
  /* lstate.c puts the two side by side in one block. */
  EXPECT(row->global.main, -(long)sizeof(lua_State));
#endif
}

#if LUA_VERSION_NUM > 501
/* Returns the 32 bits that a walker reads of a call with some flags. */
static uint32_t status_of(const PucLayout *row, unsigned flags) {
  CallInfo call;
  memset(&call, 0, sizeof call);
  call.callstatus = flags;
  uint32_t status;
  memcpy(&status, (char *)&call + row->call.status, sizeof status);
  return status;
}
#endif

static void check_call(const PucLayout *row) {
  EXPECT(row->call.function, AT(CallInfo, func));
  EXPECT(row->call.saves_counter, LUA_VERSION_NUM == 502 || LUA_VERSION_NUM == 503);
#if LUA_VERSION_NUM == 501
  EXPECT(row->call.array_size, sizeof(CallInfo));
  EXPECT(row->call.counter, AT(CallInfo, savedpc));
  EXPECT(row->call.base, AT(CallInfo, base));
#else
  EXPECT(row->call.array_size, 0);
  EXPECT(row->call.caller, AT(CallInfo, previous));
  EXPECT(row->call.callee, AT(CallInfo, next));
  EXPECT(row->call.counter, AT(CallInfo, u.l.savedpc));
#endif
#if LUA_VERSION_NUM == 502 || LUA_VERSION_NUM == 503
  EXPECT(row->call.base, AT(CallInfo, u.l.base));
#endif
#ifdef CIST_C
  EXPECT(row->call.is_c, status_of(row, CIST_C));
#else
  EXPECT(row->call.is_c, 0);
#endif
#ifdef CIST_LUA
  EXPECT(row->call.is_lua, status_of(row, CIST_LUA));
#else
  EXPECT(row->call.is_lua, 0);
#endif
#if LUA_VERSION_NUM >= 504
  /* The row of 5.4.1 has the bit of 5.4.2. */
  unsigned finalizer_flag = strcmp(RELEASE, "5.4.1") == 0 ? CIST_FIN << 1 : CIST_FIN;
  EXPECT(row->call.runs_finalizer, status_of(row, finalizer_flag));
#else
  EXPECT(row->call.runs_finalizer, 0);
#endif
}

static void check_functions(const PucLayout *row) {
  EXPECT(row->closure.body, AT(LClosure, p));
  EXPECT(row->closure.body, AT(CClosure, f));
  EXPECT(row->closure.upvalue, AT(CClosure, upvalue));
#if LUA_VERSION_NUM == 501 || !defined(LUA_TLNGSTR) && LUA_VERSION_NUM == 502
  EXPECT(row->closure.is_c, AT(CClosure, isC));
  EXPECT(row->closure.is_c + 1, AT(CClosure, nupvalues));
#else
  EXPECT(row->closure.is_c, 0);
#endif
  EXPECT(row->prototype.code, AT(Proto, code));
  EXPECT(row->prototype.code_count, AT(Proto, sizecode));
  EXPECT(row->prototype.constants, AT(Proto, k));
  EXPECT(row->prototype.constant_count, AT(Proto, sizek));
  EXPECT(row->prototype.children, AT(Proto, p));
  EXPECT(row->prototype.child_count, AT(Proto, sizep));
  EXPECT(row->prototype.upvalues, AT(Proto, upvalues));
  EXPECT(row->prototype.upvalue_count, AT(Proto, sizeupvalues));
  EXPECT(row->prototype.upvalue_size, sizeof *((Proto *)NULL)->upvalues);
#if LUA_VERSION_NUM > 501
  EXPECT(0, AT(Upvaldesc, name));
#endif
  EXPECT(row->prototype.lines, AT(Proto, lineinfo));
  EXPECT(row->prototype.line_count, AT(Proto, sizelineinfo));
  EXPECT(row->prototype.line, AT(Proto, linedefined));
  EXPECT(row->prototype.last_line, AT(Proto, lastlinedefined));
  EXPECT(row->prototype.chunk, AT(Proto, source));
#if LUA_VERSION_NUM >= 504
  EXPECT(row->prototype.absolute_lines, AT(Proto, abslineinfo));
  EXPECT(row->prototype.absolute_line_count, AT(Proto, sizeabslineinfo));
#else
  EXPECT(row->prototype.absolute_lines, 0);
  EXPECT(row->prototype.absolute_line_count, 0);
#endif
}

static void check_string(const PucLayout *row) {
#if LUA_VERSION_NUM < 503
  EXPECT(row->string.size, AT(TString, tsv.len));
  EXPECT(row->string.short_size, 0);
#elif defined(tsslen) || LUA_VERSION_NUM > 503
  EXPECT(row->string.size, AT(TString, u.lnglen));
  EXPECT(row->string.short_size, AT(TString, shrlen));
#else
  EXPECT(row->string.size, AT(TString, len));
  EXPECT(row->string.short_size, 0);
#endif
#if LUA_VERSION_NUM >= 504
  EXPECT(row->string.bytes, AT(TString, contents));
#else
  TString strings[2];
  EXPECT(row->string.bytes, getstr(strings) - (char *)strings);
#endif
  EXPECT(row->string.long_is_elsewhere, LUA_VERSION_NUM >= 505);
}

static void check_table(const PucLayout *row) {
  EXPECT(row->table.log_node_count, AT(Table, lsizenode));
  EXPECT(row->table.nodes, AT(Table, node));
  EXPECT(row->table.node_size, sizeof(Node));
  EXPECT(0, AT(Node, i_val));
#if LUA_VERSION_NUM >= 504
  EXPECT(row->table.key, AT(Node, u.key_val));
  EXPECT(row->table.key_tag, AT(Node, u.key_tt));
#else
  EXPECT(row->table.key, AT(Node, i_key.tvk));
  EXPECT(row->table.key_tag, AT(Node, i_key.tvk) + PUC_TAG);
#endif
}

static void check_jump(const PucJump *jump, PucJump expected) {
  EXPECT(jump->operation, expected.operation);
  EXPECT(jump->shift, expected.shift);
  EXPECT(jump->sign, expected.sign);
  EXPECT(jump->bias, expected.bias);
}

static void check_code(const PucLayout *row) {
  const PucJump *jump = row->code.jumps;
  EXPECT(row->code.operation_mask, MASK1(SIZE_OP, POS_OP));
  EXPECT(PUC_INSTRUCTION_BYTES, sizeof(Instruction));
#if LUA_VERSION_NUM >= 504
  check_jump(jump++, (PucJump){OP_JMP, POS_sJ, 1, -OFFSET_sJ});
  check_jump(jump++, (PucJump){OP_FORLOOP, POS_Bx, -1, 0});
  check_jump(jump++, (PucJump){OP_FORPREP, POS_Bx, 1, 1});
  check_jump(jump++, (PucJump){OP_TFORPREP, POS_Bx, 1, 0});
  check_jump(jump++, (PucJump){OP_TFORLOOP, POS_Bx, -1, 0});
  EXPECT(row->code.loop_start, 0);
#else
  EXPECT(row->code.loop_start, OP_FORPREP);
  EXPECT(PUC_LOOP_SHIFT, POS_A);
  check_jump(jump++, (PucJump){OP_JMP, POS_Bx, 1, -MAXARG_sBx});
  check_jump(jump++, (PucJump){OP_FORLOOP, POS_Bx, 1, -MAXARG_sBx});
  check_jump(jump++, (PucJump){OP_FORPREP, POS_Bx, 1, -MAXARG_sBx});
#if LUA_VERSION_NUM > 501
  check_jump(jump++, (PucJump){OP_TFORLOOP, POS_Bx, 1, -MAXARG_sBx});
#endif
#endif
  EXPECT(jump->operation, 0);
}

static void check_heap(const PucLayout *row) {
  PucHeapLayout heap = puc_heap_layout(row, LUA_VERSION_NUM);
  EXPECT(heap.table.size, sizeof(Table));
  EXPECT(heap.table.array, AT(Table, array));
  EXPECT(heap.table.metatable, AT(Table, metatable));
  EXPECT(heap.closure.upvalue_count, AT(LClosure, nupvalues));
  EXPECT(row->closure.upvalue, AT(LClosure, upvals));
  EXPECT(heap.upvalue.size, sizeof(UpVal));
  EXPECT(heap.upvalue.value, AT(UpVal, v));
  EXPECT(heap.prototype.size, sizeof(Proto));
  EXPECT(heap.prototype.locals, AT(Proto, locvars));
  EXPECT(heap.prototype.local_count, AT(Proto, sizelocvars));
  EXPECT(heap.prototype.local_size, sizeof(LocVar));
  EXPECT(heap.coroutine.size, sizeof(lua_State));
  EXPECT(heap.coroutine.call_size, sizeof(CallInfo));
  EXPECT(heap.string_table_count, AT(global_State, strt.size));
  EXPECT(PUC_SPARE_SLOTS, EXTRA_STACK);
#if LUA_VERSION_NUM == 501
  EXPECT(heap.closure.environment, AT(LClosure, env));
  EXPECT(heap.coroutine.call_count, AT(lua_State, size_ci));
  EXPECT(heap.coroutine.environment, AT(lua_State, l_gt));
#endif
#if LUA_VERSION_NUM <= 502
  EXPECT(heap.userdata.length, AT(Udata, uv.len));
  EXPECT(heap.userdata.metatable, AT(Udata, uv.metatable));
  EXPECT(heap.userdata.value, AT(Udata, uv.env));
#else
  EXPECT(heap.userdata.length, AT(Udata, len));
  EXPECT(heap.userdata.metatable, AT(Udata, metatable));
#endif
#if LUA_VERSION_NUM <= 503
  EXPECT(heap.table.array_count, AT(Table, sizearray));
  EXPECT(heap.userdata.size, sizeof(Udata));
#endif
}

static void check_field_accesses(void) {
  const PucFieldAccess *accesses = puc_field_accesses(LUA_VERSION_NUM);
#if LUA_VERSION_NUM >= 504
  EXPECT(accesses[0].operation, OP_GETFIELD);
  EXPECT(accesses[1].operation, OP_SETFIELD);
#else
  EXPECT(accesses[0].operation, OP_GETTABLE);
  EXPECT(accesses[1].operation, OP_SETTABLE);
  EXPECT(accesses[0].flag, BITRK << POS_C);
  EXPECT(accesses[1].flag, (uint32_t)BITRK << POS_B);
#endif
  EXPECT(accesses[0].shift, POS_C);
  EXPECT(accesses[1].shift, POS_B);
  EXPECT(accesses[2].operation, OP_SELF);
#if LUA_VERSION_NUM > 501
  EXPECT(accesses[3].operation, OP_GETTABUP);
  EXPECT(accesses[4].operation, OP_SETTABUP);
#endif
}

int main(void) {
  const PucLayout *row = find_row();
  printf("%s\n", row->name);
  check_constants(row);
  check_coroutine(row);
  check_call(row);
  check_functions(row);
  check_string(row);
  check_table(row);
  check_code(row);
  check_heap(row);
  check_field_accesses();
  return 0;
}
