/* Adds to the rows of layouts.h what it takes to follow every reference of an object, and to know
 * its size. spec/hosts/layouts_test.lua compares these with the headers of each Lua too. */
#ifndef LUAPERF_STACK_HEAP_LAYOUTS_H
#define LUAPERF_STACK_HEAP_LAYOUTS_H

#include <string.h>

#include "stack/layouts.h"

/* A field called `size` is that of the structure itself. */
typedef struct {
  struct { /* Table */
    int size, array, array_count, metatable;
  } table;

  struct { /* LClosure and CClosure. Only Lua 5.1 has an environment. */
    int upvalue_count, environment;
  } closure;

  struct { /* UpVal */
    int size, value;
  } upvalue;

  struct { /* Proto and LocVar, which starts with its name */
    int size, locals, local_count, local_size;
  } prototype;

  struct { /* Udata. `value` is its environment or its first user value. From 5.4, that and `size`
              depend on the build's alignment, and are measured. */
    int size, length, metatable, value;
  } userdata;

  struct { /* lua_State and CallInfo. Only Lua 5.1 has the last two. */
    int size, call_size, call_count, environment;
  } coroutine;

  int string_table_count; /* global_State */
} PucHeapLayout;

/* An operation whose operand can be a constant that is a field's name. It is one if the instruction
 * has `flag`. Its place among the constants is the 8 bits from `shift` up. */
typedef struct {
  uint32_t operation;
  int shift;
  uint32_t flag;
} PucFieldAccess;

#define PUC_FIELD_ACCESSES 5

/* Returns those of a version of Lua. They get a field, set one and get a method, and from 5.2 they
 * get and set a field of an upvalue. */
static inline const PucFieldAccess *puc_field_accesses(int version) {
  enum { B = 23, B_FLAG = INT32_MIN, C = 14, C_FLAG = 1 << 22 };
  /* clang-format off */
  static const PucFieldAccess ACCESSES[][PUC_FIELD_ACCESSES] = {
      {{6, C, C_FLAG}, {9, B, B_FLAG}, {11, C, C_FLAG}, {6, C, C_FLAG}, {6, C, C_FLAG}},
      {{7, C, C_FLAG}, {10, B, B_FLAG}, {12, C, C_FLAG}, {6, C, C_FLAG}, {8, B, B_FLAG}},
      {{7, C, C_FLAG}, {10, B, B_FLAG}, {12, C, C_FLAG}, {6, C, C_FLAG}, {8, B, B_FLAG}},
      {{14, 24, 0}, {18, 16, 0}, {20, 24, 1 << 15}, {11, 24, 0}, {15, 16, 0}},
      {{14, 24, 0}, {18, 16, 0}, {20, 24, 0}, {11, 24, 0}, {15, 16, 0}},
  };
  /* clang-format on */
  return ACCESSES[version - 501];
}

/* A stack has this many slots after its end. */
#define PUC_SPARE_SLOTS 5

/* Returns the layout for a row of a version of Lua, such as 504. */
static inline PucHeapLayout puc_heap_layout(const PucLayout *row, int version) {
  int coroutine = -row->global.main;
  int strings = row->global.registry - 4;
  /* clang-format off */
  PucHeapLayout layouts[] = {
      {{64, 24, 56, 16}, {11, 24}, {40, 16}, {120, 48, 92, 16}, {40, 32, 16, 24}, {coroutine, 40, 92, 120}, 12},
      {{56, 16, 12, 40}, {10, 0}, {40, 16}, {128, 48, 100, 16}, {40, 32, 16, 24}, {coroutine, 80, 0, 0}, strings},
      {{56, 16, 12, 40}, {10, 0}, {32, 0}, {120, 80, 36, 16}, {40, 24, 16, 32}, {coroutine, 72, 0, 0}, strings},
      {{56, 16, 12, 40}, {10, 0}, {40, 16}, {128, 104, 36, 16}, {0, 16, 24, 0}, {coroutine, 64, 0, 0}, strings},
      {{48, 16, 12, 32}, {10, 0}, {40, 16}, {128, 104, 36, 16}, {0, 16, 24, 0}, {208, 64, 0, 0}, strings},
  };
  /* clang-format on */
  PucHeapLayout layout = layouts[version - 501];
  /* Before 5.2.4, tables were as in 5.1. */
  if (row->table.nodes == 32) layout.table = layouts[0].table;
  return layout;
}

/* The further types of LuaJIT's objects. */
enum { LUAJIT_UPVALUE = 5, LUAJIT_CDATA = 10, LUAJIT_USERDATA = 12 };

/* The operations that get and set a field whose name is a constant. Their third byte says which. */
enum { LUAJIT_GET_FIELD = 57, LUAJIT_SET_FIELD = 61 };

/* The kinds of C type, from the top 4 bits of a type's `info`. Those up to the first have a size.
 */
enum { LUAJIT_LAST_SIZED_CTYPE = 5, LUAJIT_ATTRIBUTE_CTYPE = 8 };

typedef struct {
  struct { /* GCtab. `own_slots` counts the slots that lie in the table's own block. */
    int size, own_slots, array, array_count, metatable;
  } table;

  struct { /* GCfuncL */
    int environment, upvalues;
  } function;

  struct { /* GCupval */
    int size, value;
  } upvalue;

  struct { /* GCproto */
    int bytes, upvalue_names;
  } prototype;

  struct { /* GCudata */
    int size, environment, length, metatable;
  } userdata;

  struct { /* lua_State */
    int size, environment, slot_count;
  } coroutine;

  int cdata_size, ctype_size; /* GCcdata and CType */

  /* These are in global_State. The first counts from `mainthref`, and the second from `cur_L`. */
  int string_table_mask, ctypes;
  bool pads_strings; /* Whether a string's bytes are a multiple of 4. */
} LuajitHeapLayout;

static inline LuajitHeapLayout luajit_heap_layout(const LuajitLayout *row) {
  /* clang-format off */
  LuajitHeapLayout wide =
      {{64, 11, 16, 48, 32}, {16, 40}, {48, 32}, {56, 88}, {48, 16, 24, 32}, {96, 72, 88}, 16, 24, -32, 16, true};
  LuajitHeapLayout narrow =
      {{32, 7, 8, 24, 16}, {8, 20}, {24, 16}, {32, 56}, {24, 8, 12, 16}, {64, 44, 56}, 8, 16, -28, 8, true};
  /* clang-format on */
  bool is_wide = row->reference_size == 8;
  LuajitHeapLayout layout = is_wide ? wide : narrow;
  if (strncmp(row->name, "2017", 4) == 0) {
    layout.string_table_mask = 0;
    layout.pads_strings = false;
  }
  return layout;
}

/* If `string_table_mask` is 0, the mask is at this offset from the start of global_State. */
#define LUAJIT_2017_STRING_TABLE_MASK 8

#endif
