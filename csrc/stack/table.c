/* Implements a hash table with chains. */
#include "stack/table.h"

#include <string.h>

#include "stack/random.h"

#define FIRST_BUCKET_COUNT 256

static size_t entry_bytes(uint32_t capacity) {
  return ((size_t)capacity + 1) * sizeof(TableEntry);
}

size_t table_bytes(uint32_t capacity) {
  size_t most_buckets = FIRST_BUCKET_COUNT;
  while (most_buckets < capacity) most_buckets *= 2;
  return entry_bytes(capacity) + most_buckets * sizeof(uint32_t);
}

void table_init(Table *table, void *memory, uint32_t capacity) {
  *table = (Table){
      .entries = memory,
      .buckets = (uint32_t *)((char *)memory + entry_bytes(capacity)),
      .bucket_count = FIRST_BUCKET_COUNT,
      .capacity = capacity,
  };
}

static uint32_t *bucket_of(const Table *table, Key key) {
  uint64_t hash = random_mix(random_mix(key.first) + key.second);
  return &table->buckets[hash & (table->bucket_count - 1)];
}

uint32_t table_find(const Table *table, Key key) {
  uint32_t number = *bucket_of(table, key);
  while (number) {
    const TableEntry *entry = &table->entries[number];
    if (table_same_keys(entry->key, key)) break;
    number = entry->next;
  }
  return number;
}

static void link_entry(Table *table, uint32_t number) {
  uint32_t *bucket = bucket_of(table, table->entries[number].key);
  table->entries[number].next = *bucket;
  *bucket = number;
}

static void double_buckets(Table *table) {
  memset(table->buckets, 0, table->bucket_count * sizeof *table->buckets);
  table->bucket_count *= 2;
  for (uint32_t number = 1; number <= table->count; number++) link_entry(table, number);
}

uint32_t table_add(Table *table, Key key) {
  uint32_t number = table_find(table, key);
  if (number || table->count == table->capacity) return number;
  if (table->count == table->bucket_count) double_buckets(table);
  number = table->count + 1;
  table->entries[number].key = key;
  /* Another process may read the keys up to the count at any moment. */
  __atomic_store_n(&table->count, number, __ATOMIC_RELEASE);
  link_entry(table, number);
  return number;
}

void table_replace(Table *table, uint32_t number, Key key) {
  uint32_t *link = bucket_of(table, table->entries[number].key);
  while (*link != number) link = &table->entries[*link].next;
  *link = table->entries[number].next;
  table->entries[number].key = key;
  link_entry(table, number);
}
