/* Copies the links of a heap into a graph, and finds each object's dominator. That is the nearest
 * object through which every way from the roots to it goes, and so with which it would be freed.
 *
 * A node is an object's number. Node 0 stands for the roots together. */
#ifndef LUAPERF_AGENT_HEAP_GRAPH_H
#define LUAPERF_AGENT_HEAP_GRAPH_H

#include "agent/heap/objects.h"
#include "base/numbering.h"

typedef uint32_t Node;

/* The marks of a node. */
enum {
  IS_CONSTANT = 1, /* The code holds it. */
  IS_METATABLE = 2,
  HAS_METATABLE = 4, /* Its first edge leads there. */
  IS_NAME = 8,       /* The code uses it as the name of a field. */
  IS_NAMESPACE = 16,
  LACKS_CLASS_NAME = 32, /* It is a class whose name paths.c has yet to find. */
};

typedef struct {
  Node key, value, table;
} Ephemeron;

typedef struct {
  Object object;
  const char *name;
  int rank;          /* Objects are named from the roots of the lowest rank that reach them. */
  bool is_namespace; /* It is a table whose keys are names, such as that of the globals. */
} Root;

typedef struct {
  uint32_t node_count;
  Numbering objects;
  Buffer marks; /* A byte for each node. */

  /* A node has an edge for each link in heap_each_link's order, apart from ephemerons. After them
   * it has one for each ephemeron whose key it is. Node 0 has one for each root. */
  Buffer first_edges;
  Buffer edges;
  Buffer ephemerons; /* In the order of their keys. */

  /* graph_dominate sets these. `order` has the nodes that are held, each after its dominator. */
  Node *dominators;
  Node *order;
  uint32_t held_count;
} Graph;

static inline Object graph_object(const Graph *graph, Node node) {
  return ((const Object *)graph->objects.keys.bytes)[node];
}

static inline uint8_t graph_marks(const Graph *graph, Node node) {
  return (uint8_t)graph->marks.bytes[node];
}

static inline const Node *graph_edges(const Graph *graph, Node node) {
  return (const Node *)graph->edges.bytes + ((const uint32_t *)graph->first_edges.bytes)[node];
}

static inline const Node *graph_edges_end(const Graph *graph, Node node) {
  return graph_edges(graph, node + 1);
}

/* Each of these returns false if memory ran out. The graph must be all zeroes at first. */
bool graph_read(Graph *graph, Heap *heap, const Root *roots, int root_count);
bool graph_dominate(Graph *graph);

void graph_free(Graph *graph);

/* An edge with its link. */
typedef struct {
  Link link;
  Node from, to;
  Node key;   /* That of a field. */
  Node table; /* That of an ephemeron. */
} Edge;

typedef void EdgeVisitor(void *data, const Edge *edge);

/* Visits the edges of any node but 0. */
void graph_each_edge(const Graph *graph, Heap *heap, Node node, EdgeVisitor *visit, void *data);

#endif
