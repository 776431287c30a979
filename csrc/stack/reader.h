/* Reads the stack of a thread at one moment, without calling Lua, and gives it as the functions of
 * a store. The thread may be in this process or in another. Only opening and closing are unsafe in
 * a signal handler. */
#ifndef LUAPERF_STACK_READER_H
#define LUAPERF_STACK_READER_H

#include <pthread.h>

#include "stack/chain.h"

/* A chunk's name is kept up to this size. A longer source is too large to be shown anyway. */
#define READER_MAX_NAME_BYTES ((4 << 20) + 1)

#define READER_CACHE_SIZE 4096

/* For `left_out`: whole stacks are read. */
#define READER_WHOLE_STACKS (-1)

/* Holds the last value for each place that a key can have. */
typedef struct {
  struct {
    uint64_t key;
    uint32_t value;
  } entries[READER_CACHE_SIZE];
} Cache;

/* What is known of the thread. */
typedef struct {
  Registers registers;
  /* An address in its C stack. It is only needed if the stack pointer is not known. */
  uintptr_t stack_address;
  bool is_waiting;
  bool is_allocating;
} Moment;

typedef struct {
  /* These may be set after opening. */
  Store *store;
  pthread_mutex_t *store_lock; /* Unless it is NULL, it is held while a function is added. */
  uint32_t origin;
  bool wants_native;
  bool hides_root; /* Leaves out the C function through which a host runs all its Lua. */
  /* How many of the starter's outer calls are left out, with its resumers. */
  int left_out;
  uintptr_t callee;   /* As that of a Walk. */
  ChainSearch search; /* Only `main` and `starter`. */
  Range own_stack;    /* That of the thread, in an own view. */

  /* These are the result of a read. */
  Stack stack;
  Walk walk;

  View view;
  View code_view;
  Maps maps;
  Unwinder unwinder;
  Vm vm;
  Interpreter interpreter;
  uint64_t trace_cache[VM_TRACE_CACHE_SIZE];
  uintptr_t loaded_node; /* Where a registry was last seen to hold the loaded modules. */
  Cache numbers;         /* Those of functions, by what is quick to read of them. */
  Cache call_lines;      /* By that and a counter. */
  char directory[4096];
  char name[READER_MAX_NAME_BYTES];
} Reader;

/* Returns a reader of another process, or for 0 of this one. Returns NULL if there is no memory. */
Reader *reader_open(pid_t pid);

/* It takes NULL. */
void reader_close(Reader *reader);

/* Gives the reader another store, or the same after a fork. */
void reader_set_store(Reader *reader, Store *store);

/* Fills in `walk`. Returns false if the stack cannot be read. In this process, it may fault. */
bool reader_walk(Reader *reader, const Moment *moment);

/* Does the same, and fills in `stack` too. That is empty if it has only what is left out. */
bool reader_read(Reader *reader, const Moment *moment);

/* Returns the key under which a function's name is wanted, or 0 if it is not. */
uint64_t reader_key_of(Reader *reader, Value function);

#endif
