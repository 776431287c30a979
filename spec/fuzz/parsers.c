/* Runs libFuzzer on each parser that is written in C, and on the encoders that take any bytes. The
 * environment variable PARSER says which one. It is linked with --wrap for open. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/bind.h"
#include "base/io.h"
#include "base/number.h"
#include "base/task.h"
#include "base/text.h"
#include "stack/elf.h"
#include "stack/unwind.h"
#include "tool/zone_parser.h"
#include "trace/wire.h"

int luaopen_luaperf_agent_core(lua_State *L);

static void require(bool condition) {
  if (!condition) abort();
}

static bool is_inside(const char *part, size_t size, Text whole) {
  return size == 0 || (part >= whole.bytes && part + size <= whole.bytes + whole.size);
}

static void simple_zones(Text input) {
  SimpleZone zone;
  size_t size = parse_simple_zone(input, &zone);
  require(size <= input.size);
  if (size == 0) return;
  require(is_inside(zone.name.bytes, zone.name.size, input));
  require(input.bytes[size - 1] == '}');
  require(zone.start_ns >= 0);
  require(zone.start_ns + zone.duration_ns >= zone.start_ns);
}

static void text(Text input) {
  Buffer once = {0};
  Buffer twice = {0};
  text_add_utf8(&once, input.bytes, input.size);
  text_add_utf8(&twice, once.size ? once.bytes : "", once.size);
  require(once.size == twice.size);
  require(text_width(input.bytes, input.size) <= 2 * input.size);
  once.size = 0;
  text_add_json(&once, input.bytes, input.size);
  for (size_t i = 0; i < once.size; i++) require((uint8_t)once.bytes[i] >= ' ');
  text_add_csv(&twice, input.bytes, input.size);
  buffer_free(&once);
  buffer_free(&twice);
  WireName name;
  wire_name(&name, input);
  require(name.size > 0);
  require(!memchr(name.bytes, 0, name.size));
}

static void numbers(Text input) {
  double value = 0;
  memcpy(&value, input.bytes, input.size < sizeof value ? input.size : sizeof value);
  if (!isfinite(value)) return;
  Buffer out = {0};
  number_add_float(&out, value);
  buffer_add_char(&out, '\0');
  require(strtod(out.bytes, NULL) == value);
  buffer_free(&out);
}

/* The measured code can corrupt what a worker sends. Receiving that may raise, but not crash. */
static void messages(Text input) {
  lua_State *L = luaL_newstate();
  luaL_requiref(L, "luaperf.agent.core", luaopen_luaperf_agent_core, 0);
  lua_getfield(L, 1, "channel_pair");
  lua_call(L, 0, 2);
  int fd = bind_channel_fd(L, 3);
  uint32_t header = (uint32_t)input.size;
  io_write(fd, &header, sizeof header);
  io_write(fd, input.bytes, input.size);
  lua_getfield(L, 2, "receive");
  lua_pushvalue(L, 2);
  (void)lua_pcall(L, 1, LUA_MULTRET, 0);
  lua_close(L);
}

/* Returns a descriptor of a file that holds the input. */
static int file_of(Text input) {
  int fd = memfd_create("input", MFD_CLOEXEC);
  require(fd >= 0 && pwrite(fd, input.bytes, input.size, 0) == (ssize_t)input.size);
  return fd;
}

static bool check_function(void *data, const ElfFunction *function) {
  (void)data;
  require(strlen(function->name) < 512);
  return true;
}

static void elf_files(Text input) {
  int fd = file_of(input);
  Elf64_Shdr section;
  elf_digest(fd);
  elf_section(fd, ".eh_frame", &section);
  elf_each_function(fd, NULL, check_function, NULL);
  close(fd);
}

/* The input is read as a table without an index, and then as an index. A table's addresses count
 * from where it lies, so the code is said to lie there too, and each word of the stack returns
 * into it. */
static void unwind_tables(Text input) {
  enum { TABLE_BYTES = 4096, FIRST_FUNCTION = 32, STACK_WORDS = 64 };
  static char table[TABLE_BYTES];
  static uintptr_t words[STACK_WORDS];
  static Maps maps;
  static Unwinder unwinder = {.maps = &maps};
  static NativeStack stack;
  memset(table, 0, sizeof table);
  memcpy(table, input.bytes, input.size < sizeof table ? input.size : sizeof table);
  Range place = {(uintptr_t)table, (uintptr_t)table + sizeof table};
  for (size_t i = 0; i < STACK_WORDS; i++) words[i] = place.low + FIRST_FUNCTION + i;
  View view;
  require(view_open(&view, getpid()));
  maps.view = &view;
  maps.module_count = 1;
  for (int has_index = 0; has_index < 2; has_index++) {
    maps.version++;
    maps.modules[0] = (Module){.code = place, .is_described = true, .unwind_table = place};
    if (has_index) maps.modules[0].unwind_index = place.low;
    Registers registers = {.address = place.low + FIRST_FUNCTION + input.size % STACK_WORDS};
    for (unsigned i = 0; i < NATIVE_REGISTER_COUNT; i++) {
      registers_set(&registers, i, (uintptr_t)words);
    }
    stack.count = 0;
    unwind(&unwinder, &view, registers, false, &stack);
    require(stack.count <= UNWIND_MAX_FRAMES);
  }
  view_close(&view);
}

/* While this is set, each file that is opened holds it. */
static const Text *opened_text;

/* The assembler's names are the linker's, which C reserves. */
int real_open(const char *path, int flags, mode_t mode) __asm__("__real_open");
int replaced_open(const char *path, int flags, mode_t mode) __asm__("__wrap_open");

int replaced_open(const char *path, int flags, mode_t mode) {
  return opened_text ? file_of(*opened_text) : real_open(path, flags, mode);
}

/* A process chooses its own name, and the names of the files that it maps. */
static void proc_files(Text input) {
  static View view;
  static Maps maps = {.view = &view};
  maps.cost_ns = 0;
  opened_text = &input;
  require(maps_refresh(&maps, 0));
  opened_text = NULL;
  require(maps.path_bytes <= sizeof maps.paths);
  maps_area(&maps, maps.lowest);
  int fd = file_of(input);
  TaskStatus status;
  if (task_read_status(fd, &status)) require(strlen(status.name) < sizeof status.name);
  TaskTimes times;
  task_read_times(fd, &times);
  close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const struct {
    const char *name;
    void (*parse)(Text input);
  } parsers[] = {
      {"simple_zones", simple_zones}, {"text", text},           {"numbers", numbers},
      {"messages", messages},         {"elf_files", elf_files}, {"unwind_tables", unwind_tables},
      {"proc_files", proc_files},
  };
  const char *wanted = getenv("PARSER");
  if (!wanted) abort();
  for (size_t i = 0; i < sizeof parsers / sizeof *parsers; i++) {
    if (strcmp(wanted, parsers[i].name) != 0) continue;
    parsers[i].parse((Text){(const char *)data, size});
    return 0;
  }
  abort();
}
