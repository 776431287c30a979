/* Runs libFuzzer on the stack reader. It reads real Luas that it has started and stopped, and the
 * input says which words to damage in what it is given of their memory and their files. The
 * environment variable LUA names the interpreter. It is linked with --wrap for the two reads. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/task.h"
#include "stack/random.h"
#include "stack/reader.h"
#include "stack/watcher.h"

#define TARGETS 4

/* Each target has more calls than the one before, and the last too many to keep. */
static const char PROGRAM[] =
    "local function spin(x) for i = 1, 1e15 do x = (x + i) % 7 + #tostring(i % 100) end end\n"
    "local function descend(n, ...) if n > 0 then descend(n - 1, ...) else spin(0) end end\n"
    "local object = setmetatable({}, { __index = function(_, n) descend(n, 'a') end })\n"
    "package.preload.work = function() coroutine.wrap(function()\n"
    "  pcall(string.gsub, 'a', '.', function() return object[DEPTH] end)\n"
    "end)() end\n"
    "require 'work'";
static const char *const DEPTHS[TARGETS] = {"DEPTH = 0", "DEPTH = 3", "DEPTH = 30", "DEPTH = 400"};

typedef struct {
  uint8_t read; /* It applies to each read whose hash has these low bits. */
  uint8_t kind;
  uint16_t word;
  uint32_t value;
} Damage;

static Process targets[TARGETS];
static const uint8_t *damages;
static size_t damage_count;

static void damage(char *bytes, size_t size, uint64_t place) {
  size_t words = size / sizeof(uint64_t);
  for (size_t i = 0; words > 0 && i < damage_count; i++) {
    Damage one;
    memcpy(&one, damages + i * sizeof one, sizeof one);
    if (one.read % 32 != random_mix(place) % 32) continue;
    char *at = bytes + one.word % words * sizeof(uint64_t);
    uint64_t word;
    memcpy(&word, one.kind % 6 == 0 ? bytes + one.value % words * sizeof word : at, sizeof word);
    if (one.kind % 6 == 1) word += (uint64_t)(int8_t)one.value;
    if (one.kind % 6 == 2) word = place + one.value % size;
    if (one.kind % 6 == 3) word = (uint64_t)(int32_t)one.value;
    if (one.kind % 6 == 4) word ^= (uint64_t)one.value << 32;
    if (one.kind % 6 == 5) word ^= (uint64_t)(one.value & 0xFF) << (one.value >> 8) % 8 * 8;
    memcpy(at, &word, sizeof word);
  }
}

/* The assembler's names are the linker's, which C reserves. */
ssize_t real_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                   const struct iovec *remote, unsigned long count,
                   unsigned long flags) __asm__("__real_process_vm_readv");
ssize_t damaged_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                      const struct iovec *remote, unsigned long count,
                      unsigned long flags) __asm__("__wrap_process_vm_readv");
ssize_t real_pread(int fd, void *bytes, size_t size, off_t offset) __asm__("__real_pread");
ssize_t damaged_pread(int fd, void *bytes, size_t size, off_t offset) __asm__("__wrap_pread");

ssize_t damaged_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                      const struct iovec *remote, unsigned long count, unsigned long flags) {
  ssize_t size = real_readv(pid, local, local_count, remote, count, flags);
  for (ssize_t page = 0; page < size / VIEW_PAGE_BYTES; page++) {
    char *copy = (char *)local->iov_base + page * VIEW_PAGE_BYTES;
    damage(copy, VIEW_PAGE_BYTES, (uintptr_t)remote[page].iov_base);
  }
  return size;
}

ssize_t damaged_pread(int fd, void *bytes, size_t size, off_t offset) {
  ssize_t taken = real_pread(fd, bytes, size, offset);
  if (taken > 0) damage(bytes, (size_t)taken, (uint64_t)offset);
  return taken;
}

static void require(bool condition) {
  if (!condition) abort();
}

static Moment moment_of(pid_t pid) {
  Moment moment = {0};
  int fd = task_open(pid, pid, "syscall");
  require(watcher_read_wait(fd, &moment.registers));
  close(fd);
  return moment;
}

/* The kernel tells only two registers of a stopped thread. So this stops it until those are enough,
 * which proves that the damage is done to a stack that can be read. */
static void start_target(Process *target, const char *depth, Store *store) {
  const char *argv[] = {getenv("LUA"), "-e", depth, "-e", PROGRAM, NULL};
  ProcessOptions options = {argv, .fds = {-1, -1, -1, -1}, .die_with_parent = true};
  require(argv[0] && process_spawn(target, &options) == 0);
  for (int attempt = 0;; attempt++) {
    require(attempt < 1000);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    process_signal(target, SIGSTOP);
    waitpid(target->pid, NULL, WUNTRACED);
    Reader *reader = reader_open(target->pid);
    reader_set_store(reader, store);
    Moment moment = moment_of(target->pid);
    bool is_ready = reader_read(reader, &moment) && reader->stack.depth >= 10;
    reader_close(reader);
    if (is_ready) return;
    process_signal(target, SIGCONT);
  }
}

/* Reads two levels of tables, as naming does. */
static void read_table(Reader *reader, uintptr_t table, int depth) {
  Vm *vm = &reader->vm;
  size_t size;
  Range nodes = vm->walker->nodes(vm, table, &size);
  for (size_t i = 0; i < 32 && range_has(nodes, nodes.low + i * size); i++) {
    Value value = vm->walker->node_value(vm, nodes.low + i * size);
    vm_is_text(vm, vm->walker->node_key(vm, nodes.low + i * size), "name");
    if (value.type == VALUE_TABLE && depth > 0) read_table(reader, value.object, depth - 1);
    if (value.type == VALUE_LUA || value.type == VALUE_C) reader_key_of(reader, value);
    if (value.type == VALUE_C) vm->walker->first_upvalue(vm, value);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  enum { NATIVE = 4, ALL_REGISTERS = 8, NO_REGISTERS = 16 };
  Store *store = store_open(16);
  for (int i = 0; i < TARGETS && !targets[i].pid; i++) start_target(&targets[i], DEPTHS[i], store);
  uint8_t choice = size > 0 ? data[0] : 0;
  pid_t pid = targets[choice % TARGETS].pid;
  Reader *reader = reader_open(pid);
  reader_set_store(reader, store);
  reader->wants_native = choice & NATIVE;
  Moment moment = moment_of(pid);
  uintptr_t stack_pointer = registers_get(&moment.registers, NATIVE_STACK_POINTER);
  for (unsigned i = 0; (choice & ALL_REGISTERS) && i < NATIVE_REGISTER_COUNT; i++) {
    uintptr_t word = view_word(&reader->view, stack_pointer + (size + i) % 128 * sizeof word);
    if (i != NATIVE_STACK_POINTER) registers_set(&moment.registers, i, word);
  }
  if (choice & NO_REGISTERS) moment = (Moment){.stack_address = stack_pointer};
  damages = data + 1;
  damage_count = size > 0 ? (size - 1) / sizeof(Damage) : 0;
  /* The second read uses what the first has learned. */
  for (int i = 0; i < 2; i++) {
    if (!reader_read(reader, &moment)) continue;
    require(reader->stack.depth > 0 && reader->stack.depth <= STORE_FRAME_ROOM);
    store_sum_of_stack(store, &reader->stack);
  }
  if (reader->walk.coroutine_count > 0) {
    Value registry = reader->vm.walker->registry(&reader->vm, reader->walk.coroutines[0].main);
    read_table(reader, registry.object, 2);
  }
  damage_count = 0;
  reader_close(reader);
  store_close(store);
  return 0;
}
