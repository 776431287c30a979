/* Reads /proc/PID/maps, also for this process, because the loader's own list is behind a lock that
 * the sampled code may hold. */
#include "stack/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "stack/elf.h"
#include "stack/random.h"

#define LINE_BYTES 1024
#define MAX_SEGMENTS 64

/* Reading the lists takes at most one part in this many of the time: after a miss, and otherwise.
 */
#define MISS_PAUSE_FACTOR 20
#define PAUSE_FACTOR 2000

/* The pause after a miss doubles each time that the lists had nothing new, up to this many times.
 */
#define MAX_DOUBLINGS 6

/* snprintf is not safe in a signal handler. */
void maps_proc_path(char *path, size_t room, pid_t pid, const char *name, const char *rest) {
  char digits[16];
  char *number = digits + sizeof digits - 1;
  *number = '\0';
  for (pid_t left = pid; left > 0; left /= 10) *--number = (char)('0' + left % 10);
  const char *parts[] = {"/proc/", pid ? number : "self", "/", name, rest};
  size_t size = 0;
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    for (const char *at = parts[i]; *at && size < room - 1; at++) path[size++] = *at;
  }
  path[size] = '\0';
}

/* Reads a number, and steps over the character after it. */
static uint64_t take_number(const char **at, unsigned base) {
  uint64_t number = 0;
  for (; (**at >= '0' && **at <= '9') || (**at >= 'a' && **at <= 'f'); (*at)++) {
    number = number * base + (unsigned)(**at <= '9' ? **at - '0' : **at - 'a' + 10);
  }
  if (**at) (*at)++;
  return number;
}

static Mapping parse_line(const char *at) {
  Mapping mapping = {.path = ""};
  mapping.range.low = take_number(&at, 16);
  mapping.range.high = take_number(&at, 16);
  if (strlen(at) < sizeof "rwxp") return mapping;
  mapping.is_readable = at[0] == 'r';
  mapping.is_writable = at[1] == 'w';
  mapping.is_executable = at[2] == 'x';
  mapping.is_private = at[3] == 'p';
  at += sizeof "rwxp";
  mapping.offset = take_number(&at, 16);
  take_number(&at, 16); /* The device has two parts. */
  take_number(&at, 16);
  mapping.inode = take_number(&at, 10);
  while (*at == ' ') at++;
  mapping.path = at;
  return mapping;
}

int maps_each(pid_t pid, bool (*visit)(void *data, const Mapping *mapping), void *data) {
  char line[LINE_BYTES];
  maps_proc_path(line, sizeof line, pid, "maps", "");
  int fd = open(line, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return errno;
  char bytes[LINE_BYTES];
  size_t line_size = 0;
  bool goes_on = true;
  for (ssize_t size; goes_on && (size = read(fd, bytes, sizeof bytes)) > 0;) {
    for (ssize_t i = 0; goes_on && i < size; i++) {
      if (bytes[i] != '\n') {
        if (line_size < sizeof line - 1) line[line_size++] = bytes[i];
        continue;
      }
      line[line_size] = '\0';
      line_size = 0;
      Mapping mapping = parse_line(line);
      goes_on = visit(data, &mapping);
    }
  }
  close(fd);
  return 0;
}

typedef struct {
  Maps *maps;
  uint64_t version;
  uint64_t inode; /* This and `header` are those of the last mapping of a file's start. */
  uintptr_t header;
} Listing;

static void add_module(Listing *listing, const Mapping *mapping) {
  Maps *maps = listing->maps;
  size_t size = strlen(mapping->path) + 1;
  if (maps->module_count == MAPS_MAX_MODULES || size > MAPS_PATH_BYTES - maps->path_bytes) return;
  bool has_file = mapping->path[0] && mapping->inode == listing->inode;
  maps->modules[maps->module_count++] = (Module){
      .code = mapping->range,
      .header = has_file ? listing->header : 0,
      .path = memcpy(maps->paths + maps->path_bytes, mapping->path, size),
  };
  maps->path_bytes += size;
  if (has_file)
    listing->version = random_hash(listing->version, mapping->range.low ^ mapping->inode);
}

static bool add_mapping(void *data, const Mapping *mapping) {
  Listing *listing = data;
  Maps *maps = listing->maps;
  if (!maps->lowest) maps->lowest = mapping->range.low;
  bool is_file_start = mapping->inode ? mapping->offset == 0 : !strcmp(mapping->path, "[vdso]");
  if (is_file_start) {
    listing->inode = mapping->inode;
    listing->header = mapping->range.low;
  }
  if (mapping->is_executable) add_module(listing, mapping);
  if (mapping->is_writable && mapping->is_private && maps->area_count < MAPS_MAX_AREAS) {
    maps->areas[maps->area_count++] = mapping->range;
  }
  if (strcmp(mapping->path, "[stack]") == 0) maps->main_stack = mapping->range;
  return true;
}

bool maps_refresh(Maps *maps, int64_t now_ns) {
  int64_t factor = maps->has_missed ? MISS_PAUSE_FACTOR << maps->doublings : PAUSE_FACTOR;
  if (now_ns - maps->read_ns < maps->cost_ns * factor) return false;
  Listing listing = {.maps = maps};
  int count_before = maps->module_count + maps->area_count;
  maps->lowest = 0;
  maps->module_count = 0;
  maps->area_count = 0;
  maps->path_bytes = 0;
  int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  maps_each(maps->view->pid, add_mapping, &listing);
  maps->cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
  maps->read_ns = now_ns;
  bool was_in_vain = maps->has_missed && count_before == maps->module_count + maps->area_count;
  maps->doublings = was_in_vain ? maps->doublings + (maps->doublings < MAX_DOUBLINGS) : 0;
  maps->has_missed = false;
  if (listing.version != maps->version) view_forget(maps->view);
  maps->version = listing.version;
  return true;
}

/* Returns the last of some items whose range starts at or before an address, or else the first.
 * Each item starts with its range, and they are in order. */
static const void *search(const void *items, int count, size_t size, uintptr_t address) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    int middle = low + (high - low) / 2;
    const Range *range = (const Range *)((const char *)items + (size_t)middle * size);
    if (range->low <= address) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return (const char *)items + (size_t)low * size;
}

Range maps_area(Maps *maps, uintptr_t address) {
  const Range *area = search(maps->areas, maps->area_count, sizeof(Range), address);
  if (maps->area_count > 0 && range_has(*area, address)) return *area;
  maps->has_missed = true;
  return (Range){0};
}

/* Opens a file unless it is a pipe or a device, for which that could wait or have an effect. */
static int open_if_same(const char *path, uint64_t digest) {
  struct stat file;
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode)) return -1;
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd < 0 || elf_digest(fd) == digest) return fd;
  close(fd);
  return -1;
}

int maps_open_file(const Maps *maps, const Module *module) {
  char path[LINE_BYTES];
  maps_proc_path(path, sizeof path, maps->view->pid, "root", module->path);
  int fd = open_if_same(path, module->digest);
  if (fd >= 0) return fd;
  /* This leads to the program's file even after that has been removed. */
  maps_proc_path(path, sizeof path, maps->view->pid, "exe", "");
  return open_if_same(path, module->digest);
}

/* A program that is linked with -static has no index of its unwind table, and only its file says
 * where that table is. */
static void find_unwind_table(const Maps *maps, Module *module) {
  int fd = maps_open_file(maps, module);
  if (fd < 0) return;
  Elf64_Shdr section;
  if (elf_section(fd, ".eh_frame", &section)) {
    uintptr_t start = module->bias + section.sh_addr;
    module->unwind_table = (Range){start, start + section.sh_size};
  }
  close(fd);
}

static void describe(Maps *maps, Module *module) {
  View *view = maps->view;
  Elf64_Ehdr header;
  module->is_described = true;
  view_continue(view);
  if (!view_read(view, module->header, &header, sizeof header)) return;
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return;
  module->digest = view_hash(view, 0, module->header, ELF_DIGEST_BYTES);
  uintptr_t index = 0;
  for (size_t i = 0; i < header.e_phnum && i < MAX_SEGMENTS; i++) {
    Elf64_Phdr segment;
    view_read(view, module->header + header.e_phoff + i * sizeof segment, &segment, sizeof segment);
    if (segment.p_type == PT_GNU_EH_FRAME) index = segment.p_vaddr;
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) {
      module->bias = module->header - segment.p_vaddr;
    }
  }
  if (index) {
    module->unwind_index = module->bias + index;
  } else {
    find_unwind_table(maps, module);
  }
}

const Module *maps_known_module(Maps *maps, uintptr_t address) {
  Module *module = (Module *)search(maps->modules, maps->module_count, sizeof(Module), address);
  if (maps->module_count == 0 || !range_has(module->code, address)) return NULL;
  if (!module->is_described) describe(maps, module);
  return module;
}

const Module *maps_module(Maps *maps, uintptr_t address) {
  const Module *module = maps_known_module(maps, address);
  if (!module) maps->has_missed = true;
  return module;
}
