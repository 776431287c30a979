/* Numbers distinct keys from 1, in memory that was set aside, so a signal handler can add one. */
#ifndef LUAPERF_STACK_TABLE_H
#define LUAPERF_STACK_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t first;
  uint64_t second;
} Key;

static inline bool table_same_keys(Key a, Key b) {
  return a.first == b.first && a.second == b.second;
}

typedef struct {
  Key key;
  uint32_t next; /* The next key in the same bucket, or 0. */
} TableEntry;

typedef struct {
  TableEntry *entries; /* By number. */
  uint32_t *buckets;
  uint32_t bucket_count; /* It doubles as keys are added, so unused pages are never touched. */
  uint32_t count;
  uint32_t capacity;
} Table;

/* Returns the bytes that a table needs, which is a multiple of 8. */
size_t table_bytes(uint32_t capacity);

/* Makes an empty table in `memory`, which must be zeroes. */
void table_init(Table *table, void *memory, uint32_t capacity);

/* Returns the number of a key, or 0 if it was never added. */
uint32_t table_find(const Table *table, Key key);

/* Returns the number of a key, and adds it if it is new. Returns 0 if there is no room for it. */
uint32_t table_add(Table *table, Key key);

/* Gives the number of one key to another, which must be new. */
void table_replace(Table *table, uint32_t number, Key key);

#endif
