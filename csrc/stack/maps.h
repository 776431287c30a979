/* Knows what a process has mapped: its code, with the files that it comes from, and the memory in
 * which it can have a stack. All of this is safe in a signal handler. */
#ifndef LUAPERF_STACK_MAPS_H
#define LUAPERF_STACK_MAPS_H

#include "stack/view.h"

/* Writes "/proc/PID/" and two more parts. A pid of 0 is this process. */
void maps_proc_path(char *path, size_t room, pid_t pid, const char *name, const char *rest);

/* One line of /proc/PID/maps. */
typedef struct {
  Range range;
  bool is_readable;
  bool is_writable;
  bool is_executable;
  bool is_private;
  uint64_t offset;
  uint64_t inode;
  const char *path; /* It is "" without a file, and valid until the visit returns. */
} Mapping;

/* Visits the mappings of a process, or for 0 of this one, until `visit` returns false. Returns 0 or
 * an errno. */
int maps_each(pid_t pid, bool (*visit)(void *data, const Mapping *mapping), void *data);

/* The code of one program or library. Code that was made at run time has no `header`. */
typedef struct {
  Range code;
  uintptr_t header; /* Where the start of its file is. */
  const char *path;

  /* These are filled in when it is first asked for. */
  bool is_described;
  uint64_t digest;        /* As elf_digest gives it. */
  uintptr_t bias;         /* What is added to the addresses that its file has. */
  uintptr_t unwind_index; /* Where .eh_frame_hdr is. Without it, there may be `unwind_table`. */
  Range unwind_table;     /* Where .eh_frame is. */
} Module;

#define MAPS_MAX_MODULES 2048
#define MAPS_MAX_AREAS 16384
#define MAPS_PATH_BYTES (128 * MAPS_MAX_MODULES)

/* All zeroes with a `view` is ready for use. */
typedef struct {
  View *view;       /* It is for the code, so it is continued from look to look. */
  uint64_t version; /* It changes with the list of modules. */
  uintptr_t lowest; /* No mapping is below this. */
  Range main_stack;
  int64_t read_ns; /* When the lists were read, and how long that took. */
  int64_t cost_ns;
  bool has_missed; /* Whether an address has been asked for that they lack. */
  int doublings;
  int module_count;
  int area_count;
  size_t path_bytes;
  Module modules[MAPS_MAX_MODULES];
  Range areas[MAPS_MAX_AREAS];
  char paths[MAPS_PATH_BYTES];
} Maps;

/* Reads the lists again if they are old, or sooner after a miss. Returns whether it did, which ends
 * the life of each Module. */
bool maps_refresh(Maps *maps, int64_t now_ns);

/* Returns the module that has an address in its code, or NULL. */
const Module *maps_module(Maps *maps, uintptr_t address);

/* Does the same for an address that may be made up, and so does not count a miss. */
const Module *maps_known_module(Maps *maps, uintptr_t address);

/* Returns the private writable mapping that has an address, or an empty range. */
Range maps_area(Maps *maps, uintptr_t address);

/* Opens a module's file. Returns -1 if that is gone, or has been replaced. */
int maps_open_file(const Maps *maps, const Module *module);

#endif
