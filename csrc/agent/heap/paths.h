/* Gives each object a path, which is the shortest way to it from a root. Similar objects share one:
 * the items of a list, the values of a map, and the links of a chain or the levels of a tree. */
#ifndef LUAPERF_AGENT_HEAP_PATHS_H
#define LUAPERF_AGENT_HEAP_PATHS_H

#include "agent/heap/graph.h"

typedef uint32_t Path;

/* Every path starts from the first. The others stand for all code, and for luaperf's own objects.
 */
enum { NO_PATH, CODE_PATH, OWN_PATH };

/* The last step of a path. A function has its definition, and another object may have a class. */
typedef struct {
  uint64_t name; /* A field's key, or else the address of the name of a root or a variable. */
  const char *class_name;
  Object chunk;
  int32_t line; /* It is -1 if there is no definition. */
  Node table;   /* That of an ephemeron. */
  Path parent;
  uint16_t link; /* A LinkKind. */
  uint16_t kind; /* An ObjectKind. */
} Step;

typedef struct {
  Path same_as; /* The path that objects get in place of this one, or else this one. */
  uint16_t depth;
  uint16_t variants; /* How many of its children differ only by what they lead to. */
  bool is_chain;     /* Objects that its objects lead to have it too. */
  bool is_cut;       /* There was no room for more paths, so it has other objects too. */
  bool is_wanted;    /* It is to be written. */
} PathFacts;

typedef struct {
  Graph *graph;
  Heap *heap;
  Text own_chunks; /* The chunks of luaperf's functions start with this. */

  Numbering steps;
  Buffer facts;
  Numbering classes; /* The metatables that name a class, as nodes of 8 bytes. */
  Buffer class_names;

  Path *of_nodes;
  Node *parents; /* The node from which each got its path. */
  Node *queue;
} Paths;

/* The first three fields must be set, and the others zeroes. Returns false if memory ran out. */
bool paths_find(Paths *paths, const Root *roots, int root_count);

bool paths_have_failed(const Paths *paths);

typedef void PathVisitor(void *data, Node target, Path path);

/* Visits each target of a node that `is_wanted` accepts, with the path that leads there from it. */
void paths_each_from(Paths *paths, Node node, bool (*is_wanted)(void *data, Node target),
                     PathVisitor *visit, void *data);

static inline const Step *paths_step(const Paths *paths, Path path) {
  return (const Step *)paths->steps.keys.bytes + path;
}

static inline PathFacts *paths_facts(const Paths *paths, Path path) {
  return (PathFacts *)paths->facts.bytes + path;
}

/* Returns the name in a step, or NULL. */
const char *paths_name(const Paths *paths, const Step *step);

void paths_free(Paths *paths);

#endif
