/* Holds the rows of layouts.h. */
#include "stack/layouts.h"

/* clang-format off */

/* Before 5.4, all jumps have the same operand. */
#define JUMP(operation) {(operation), 14, 1, -0x1FFFF}

#define PUC_5_1(release, log_node_count_at, nodes_at) { \
    release, \
    {.status = 10, .top = 16, .global = 32, .call = 40, .stack = 64, .stack_end = 56, \
     .catch = 168, .base_call = 80, .counter = 48}, \
    {.registry = 160, .main = -184}, \
    {.array_size = 40, .function = 8, .counter = 24, .base = 0}, \
    {.body = 32, .upvalue = 40, .is_c = 10}, \
    {.tag = 9, .code = 24, .code_count = 80, .constants = 16, .constant_count = 76, \
     .children = 32, .child_count = 88, .upvalues = 56, .upvalue_count = 72, .upvalue_size = 8, \
     .lines = 40, .line_count = 84, .line = 96, .last_line = 100, .chunk = 64}, \
    {.size = 16, .bytes = 24}, \
    {.log_node_count = (log_node_count_at), .nodes = (nodes_at), .node_size = 40, .key = 16, \
     .key_tag = 24}, \
    {.operation_mask = 0x3F, .jumps = {JUMP(22), JUMP(31), JUMP(32)}, .loop_start = 32}}

static const PucLayout PUC_5_1_0 = PUC_5_1("5.1.0", 11, 32);

/* Redis has added a field to tables, which makes them read-only. */
static const PucLayout PUC_5_1_REDIS = PUC_5_1("5.1.5 of Redis", 16, 40);

#define PUC_5_2(release, registry_at, counter_at, is_c_at, nodes_at) { \
    release, \
    {.status = 10, .top = 16, .global = 24, .call = 32, .stack = 56, .stack_end = 48, \
     .catch = 112, .base_call = 128}, \
    {.registry = (registry_at), .main = -208}, \
    {.caller = 16, .callee = 24, .counter = (counter_at), .status = 32, .is_lua = 1U << 16, \
     .base = (counter_at) - 8, .saves_counter = true}, \
    {.body = 24, .upvalue = 32, .is_c = (is_c_at)}, \
    {.tag = 9, .code = 24, .code_count = 88, .constants = 16, .constant_count = 84, \
     .children = 32, .child_count = 96, .upvalues = 56, .upvalue_count = 80, .upvalue_size = 16, \
     .lines = 40, .line_count = 92, .line = 104, .last_line = 108, .chunk = 72}, \
    {.size = 16, .bytes = 24}, \
    {.log_node_count = 11, .nodes = (nodes_at), .node_size = 40, .key = 16, .key_tag = 24}, \
    {.operation_mask = 0x3F, .jumps = {JUMP(23), JUMP(32), JUMP(33), JUMP(35)}, .loop_start = 33}}

static const PucLayout PUC_5_2_0 = PUC_5_2("5.2.0", 56, 48, 10, 32);
static const PucLayout PUC_5_2_1 = PUC_5_2("5.2.1", 64, 56, 0, 32);
static const PucLayout PUC_5_2_4 = PUC_5_2("5.2.4", 64, 56, 0, 24);

/* 5.3.4 added a bit for a finalizer. It is not read, because 5.3.3 has the same layout, with a byte
 * there that it never sets. */
#define PUC_5_3(release, status_at, ...) { \
    release, \
    {.status = (status_at), .top = 16, .global = 24, .call = 32, .stack = 56, .stack_end = 48, \
     .catch = 88, .base_call = 96}, \
    {.registry = 64, .main = -208}, \
    {.caller = 16, .callee = 24, .counter = 40, .status = 64, .is_lua = 1U << 17, \
     .base = 32, .saves_counter = true}, \
    PUC_5_2_CLOSURE, \
    {.tag = 9, .code = 56, .code_count = 24, .constants = 48, .constant_count = 20, \
     .children = 64, .child_count = 32, .upvalues = 88, .upvalue_count = 16, .upvalue_size = 16, \
     .lines = 72, .line_count = 28, .line = 40, .last_line = 44, .chunk = 104}, \
    __VA_ARGS__, \
    {.log_node_count = 11, .nodes = 24, .node_size = 32, .key = 16, .key_tag = 24}, \
    {.operation_mask = 0x3F, .jumps = {JUMP(30), JUMP(39), JUMP(40), JUMP(42)}, .loop_start = 40}}

static const PucLayout PUC_5_3_0 = PUC_5_3("5.3.0", 10, {.size = 16, .bytes = 32});
static const PucLayout PUC_5_3_1 = PUC_5_3("5.3.1", 10, PUC_5_3_STRING);
static const PucLayout PUC_5_3_2 = PUC_5_3("5.3.2", 12, PUC_5_3_STRING);

static const PucLayout PUC_5_4_0 = {
    "5.4.0",
    {.status = 10, .top = 16, .global = 24, .call = 32, .stack = 56, .stack_end = 48, .catch = 88,
     .base_call = 96},
    {.registry = 64, .main = -200},
    PUC_5_4_CALL(22), PUC_5_2_CLOSURE, PUC_5_4_PROTOTYPE, PUC_5_3_STRING, PUC_5_4_TABLE,
    PUC_5_4_CODE,
};

/* 5.4.2 has this layout too. The bit for a finalizer is that of 5.4.2, which is in wider use. */
static const PucLayout PUC_5_4_1 = {
    "5.4.1",
    {.status = 10, .top = 16, .global = 24, .call = 32, .stack = 48, .stack_end = 40, .catch = 80,
     .base_call = 88},
    {.registry = 64, .main = -192},
    PUC_5_4_CALL(23), PUC_5_2_CLOSURE, PUC_5_4_PROTOTYPE, PUC_5_3_STRING, PUC_5_4_TABLE,
    PUC_5_4_CODE,
};

/* 5.3.2 counts its calls where 5.3.1 has its status. So 5.3.1 is tried first, and stops fitting
 * once such a state has made a call. */
const PucLayout *const PUC_LAYOUTS[] = {
    &PUC_5_4_3, &PUC_5_5_0, &PUC_5_1_0, &PUC_5_3_1, &PUC_5_3_2, &PUC_5_3_0,
    &PUC_5_2_4, &PUC_5_2_1, &PUC_5_2_0, &PUC_5_4_1, &PUC_5_4_0, &PUC_5_1_REDIS, NULL,
};

#if defined(__aarch64__)
#define C_FRAME(coroutine_at) \
  {.outer = 0, .coroutine = 16, .size = 208, .return_address = 200, .frame_pointer = 192, \
   .base_register = 19, .spare_base_register = 19, .counter_register = 21}
/* ldr w16, [x21], #4 */
#define FETCH {.code = 0xB84046B0, .size = 4, .reach = 0}
#else
#define C_FRAME(coroutine_at) \
  {.outer = 32, .coroutine = (coroutine_at), .size = 80, .return_address = 72, \
   .frame_pointer = 64, .base_register = 1, .spare_base_register = 6, .counter_register = 3}
/* mov eax, [rbx]; movzx ecx, ah; movzx ebp, al */
#define FETCH {.code = 0xE8B60FCCB60F038B, .size = 8, .reach = 8}
#endif

#define LUAJIT_GC64(release, state_at, string_at, registry_at, size_at) { \
    release, .reference_size = 8, .type = LUAJIT_GC64_TYPE, \
    {.status = 11, .global = 16, .base = 32, .top = 40, .stack_end = 48, .stack = 56, \
     .c_frame = 80}, \
    {.state = (state_at), .empty_string = (string_at), .registry = (registry_at)}, \
    {.builtin = 10, .upvalue_count = 11, .code = 32, .c_function = 40, .upvalue = 48}, \
    {.size = 104, .code_count = 12, .constants = 32, .object_count = 48, .number_count = 52, \
     .chunk = 64, .line = 72, .line_span = 76, .lines = 80}, \
    {.size = (size_at), .bytes = 24}, \
    {.nodes = 40, .node_mask = 52, .node_size = 24, .key = 8}, \
    {.instructions = 32, .first_constant = 40, .start = 72, .number = 104}, \
    C_FRAME(16), FETCH}

#define LUAJIT_GC32(release, state_at, string_at, registry_at, size_at) { \
    release, .reference_size = 4, .type = LUAJIT_GC32_TYPE, \
    {.status = 7, .global = 8, .base = 16, .top = 24, .stack_end = 32, .stack = 36, \
     .c_frame = 48}, \
    {.state = (state_at), .empty_string = (string_at), .registry = (registry_at)}, \
    {.builtin = 6, .upvalue_count = 7, .code = 16, .c_function = 24, .upvalue = 32}, \
    {.size = 64, .code_count = 8, .constants = 16, .object_count = 24, .number_count = 28, \
     .chunk = 40, .line = 44, .line_span = 48, .lines = 52}, \
    {.size = (size_at), .bytes = (size_at) + 4}, \
    {.nodes = 20, .node_mask = 28, .node_size = 24, .key = 8}, \
    {.instructions = 16, .first_constant = 24, .start = 52, .number = 80}, \
    C_FRAME(24), FETCH}

/* Strings and global_State changed in June 2020. */
static const LuajitLayout LUAJIT_2020 = LUAJIT_GC64("2020", -8, -72, 80, 20);
static const LuajitLayout LUAJIT_2020_GC32 = LUAJIT_GC32("2020 without GC64", -4, -64, 76, 16);
static const LuajitLayout LUAJIT_2017 = LUAJIT_GC64("2017", -72, -32, 8, 16);
static const LuajitLayout LUAJIT_2017_GC32 = LUAJIT_GC32("2017 without GC64", -40, -20, 4, 12);

const LuajitLayout *const LUAJIT_LAYOUTS[] = {
    &LUAJIT_2020, &LUAJIT_2020_GC32, &LUAJIT_2017, &LUAJIT_2017_GC32, NULL,
};

/* clang-format on */
