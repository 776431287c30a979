/* Says where each Lua keeps what a walker reads: a row of offsets for each layout of its private
 * structures, on a processor with 64 bits. heap_layouts.h adds to them.
 *
 * Each group of fields is one of Lua's structures, whose name is beside it.
 * spec/hosts/layouts_test.lua compares the rows with the headers of each Lua. */
#ifndef LUAPERF_STACK_LAYOUTS_H
#define LUAPERF_STACK_LAYOUTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In every PUC Lua, an object's tag and a value's tag are at this offset, and a value has this
 * size. */
#define PUC_TAG 8
#define PUC_VALUE_BYTES 16

#define PUC_INSTRUCTION_BYTES 4

/* The tags of objects. Those of values may have PUC_COLLECTABLE too. */
enum {
  PUC_SHORT_STRING = 4,
  PUC_LONG_STRING = 20,
  PUC_TABLE = 5,
  PUC_CLOSURE = 6,
  PUC_LIGHT_C_FUNCTION = 22,
  PUC_C_CLOSURE = 38,
  PUC_COROUTINE = 8,
  PUC_COLLECTABLE = 64,
};

/* An operation that can jump. Its operand is the bits from `shift` up. It goes to the instruction
 * that is `sign * operand + bias` after the next. */
typedef struct {
  uint32_t operation;
  int shift, sign, bias;
} PucJump;

typedef struct {
  uint32_t operation_mask;
  PucJump jumps[6]; /* They end with one whose operation is 0. */
  /* Unless it is 0, this operation starts a numeric loop by a jump to the loop's end. */
  uint32_t loop_start;
} PucCode;

/* That operation has the slot of the loop's index in the 8 bits from this one up. */
#define PUC_LOOP_SHIFT 6

typedef struct {
  const char *name; /* The first release that has the layout. */

  struct { /* lua_State */
    int status, top, global, call, stack, stack_end, catch;
    int base_call; /* The call that stands for the host, or a pointer to an array of all calls. */
    int counter;   /* Unless it is 0, the innermost call's counter is here. */
    bool has_offsets; /* Whether its calls may have offsets for addresses while its stack moves. */
  } coroutine;

  struct { /* global_State */
    int registry;
    int main; /* The main coroutine lies this far away. */
  } global;

  struct {          /* CallInfo */
    int array_size; /* If calls are an array, it is the size of one, and they have no links. */
    int function, caller, callee, counter;
    int base;   /* It points to the first local. Only a row with a `loop_start` has it. */
    int status; /* The next three are bits of the 32 at this offset. */
    uint32_t is_c, is_lua, runs_finalizer;
    bool saves_counter; /* Whether the counter is saved at every instruction. */
  } call;

  struct { /* LClosure and CClosure */
    int body, upvalue;
    int is_c; /* Unless it is 0, both kinds have one tag, and this byte tells them apart. */
  } closure;

  struct { /* Proto */
    int tag;
    int code, code_count, constants, constant_count, children, child_count;
    int upvalues, upvalue_count, upvalue_size; /* Each of these starts with its name. */
    int lines, line_count, line, last_line, chunk;
    /* Unless these are 0, `lines` has steps of one byte between some absolute lines. */
    int absolute_lines, absolute_line_count;
  } prototype;

  struct { /* TString */
    int size, bytes;
    int short_size;         /* Unless it is 0, the size of a short string is in this byte. */
    bool long_is_elsewhere; /* Whether a long string has the address of its bytes. */
  } string;

  struct { /* Table and Node */
    int log_node_count, nodes, node_size, key, key_tag;
  } table;

  PucCode code; /* Instruction */
} PucLayout;

/* clang-format off */
#define PUC_5_4_CALL(finalizer_bit) \
  {.caller = 16, .callee = 24, .counter = 32, .status = 60, .is_c = 1U << 17, \
   .runs_finalizer = 1U << (finalizer_bit)}
#define PUC_5_4_PROTOTYPE \
  {.tag = 10, .code = 64, .code_count = 24, .constants = 56, .constant_count = 20, \
   .children = 72, .child_count = 32, .upvalues = 80, .upvalue_count = 16, .upvalue_size = 16, \
   .lines = 88, .line_count = 28, .line = 44, .last_line = 48, .chunk = 112, \
   .absolute_lines = 96, .absolute_line_count = 40}
#define PUC_5_4_TABLE {.log_node_count = 11, .nodes = 24, .node_size = 24, .key = 16, .key_tag = 9}
#define PUC_5_4_CODE \
  {.operation_mask = 0x7F, \
   .jumps = {{56, 7, 1, -0xFFFFFF}, {73, 15, -1, 0}, {74, 15, 1, 1}, {75, 15, 1, 0}, \
             {77, 15, -1, 0}}}
#define PUC_5_3_STRING {.size = 16, .bytes = 24, .short_size = 11}
#define PUC_5_2_CLOSURE {.body = 24, .upvalue = 32}

/* The agent runs on these two. They are here so that the compiler can fold their offsets. */

static const PucLayout PUC_5_4_3 = {
    "5.4.3",
    {.status = 10, .top = 16, .global = 24, .call = 32, .stack = 48, .stack_end = 40, .catch = 88,
     .base_call = 96, .has_offsets = true},
    {.registry = 64, .main = -200},
    PUC_5_4_CALL(23), PUC_5_2_CLOSURE, PUC_5_4_PROTOTYPE, PUC_5_3_STRING, PUC_5_4_TABLE,
    PUC_5_4_CODE,
};

static const PucLayout PUC_5_5_0 = {
    "5.5.0",
    {.status = 11, .top = 16, .global = 24, .call = 32, .stack = 48, .stack_end = 40, .catch = 88,
     .base_call = 96, .has_offsets = true},
    {.registry = 64, .main = 1416},
    {.caller = 16, .callee = 24, .counter = 32, .status = 60, .is_c = 1U << 15,
     .runs_finalizer = 1U << 24},
    PUC_5_2_CLOSURE, PUC_5_4_PROTOTYPE,
    {.size = 16, .bytes = 24, .short_size = 11, .long_is_elsewhere = true},
    PUC_5_4_TABLE, PUC_5_4_CODE,
};
/* clang-format on */

/* All the rows in the order in which they are tried, and NULL. */
extern const PucLayout *const PUC_LAYOUTS[];

/* Where LuaJIT's objects have their type, with and without GC64. */
#define LUAJIT_GC64_TYPE 9
#define LUAJIT_GC32_TYPE 5

/* The main coroutine lies at most this far before global_State. */
#define LUAJIT_MAX_COROUTINE_BYTES 256

/* The types of LuaJIT's objects. A value has the complement of its type in its high bits. */
enum {
  LUAJIT_STRING = 4,
  LUAJIT_COROUTINE = 6,
  LUAJIT_PROTOTYPE = 7,
  LUAJIT_FUNCTION = 8,
  LUAJIT_TRACE = 9,
  LUAJIT_TABLE = 11,
};

/* The states of LuaJIT's VM. It stores their complements, or else the number of a trace, which is 0
 * on arm64. The last is for leaving a trace, and the states after it belong to the compiler. */
enum { LUAJIT_IN_INTERPRETER, LUAJIT_IN_C, LUAJIT_IN_COLLECTOR, LUAJIT_IN_EXIT };

/* global_State has `hookmask` and `dispatchmode` this far after its empty string's header. */
enum { LUAJIT_HOOK_MASK = 1, LUAJIT_DISPATCH_MODE = 2 };

/* The first is a bit of `hookmask`, and the second is a bit of `dispatchmode`. */
enum { LUAJIT_RUNS_FINALIZER = 0x40, LUAJIT_COMPILER_ON = 0x10 };

/* The range of the bytecode's operations that make a call. */
enum { LUAJIT_FIRST_CALL = 65, LUAJIT_LAST_CALL = 70 };

/* The operations of the constants in a trace that matter here. */
enum { LUAJIT_OBJECT_CONSTANT = 24, LUAJIT_NUMBER_CONSTANT = 28, LUAJIT_INT64_CONSTANT = 29 };

typedef struct {
  const char *name;
  int reference_size; /* It is 8 with GC64, where a frame has two slots, and 4 without. */
  int type;           /* Where an object has its type. */

  struct { /* lua_State */
    int status, global, base, top, stack_end, stack, c_frame;
  } coroutine;

  /* The offsets in global_State drift from build to build, so they count from `mainthref`. */
  struct {
    int state, empty_string;
    int registry; /* Without GC64, 4 bytes of padding may come before it. */
  } global;

  struct { /* GCfuncC and GCfuncL */
    int builtin, upvalue_count, code, c_function, upvalue;
  } function;

  struct { /* GCproto, which its code follows */
    int size, code_count, constants, object_count, number_count, chunk, line, line_span, lines;
  } prototype;

  struct { /* GCstr */
    int size, bytes;
  } string;

  struct { /* GCtab and Node */
    int nodes, node_mask, node_size, key;
  } table;

  struct { /* GCtrace */
    int instructions, first_constant, start, number;
  } trace;

  /* The frame that the VM has on the C stack, and the registers that the interpreter uses. */
  struct {
    int outer, coroutine, size;
    int return_address, frame_pointer;
    int base_register, spare_base_register, counter_register;
  } c_frame;

  /* The machine code with which the interpreter starts to fetch an instruction. The counter has not
   * moved on up to `reach` bytes from its start. */
  struct {
    uint64_t code;
    int size, reach;
  } fetch;
} LuajitLayout;

extern const LuajitLayout *const LUAJIT_LAYOUTS[];

#endif
