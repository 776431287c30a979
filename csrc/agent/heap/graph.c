/* Reads a heap breadth first. The list of the objects so far is the queue. */
#include "agent/heap/graph.h"

#include <stdlib.h>

#define MAX_EDGES INT32_MAX

typedef struct {
  Graph *graph;
  Node node;
} Reading;

static Node node_of(Graph *graph, Object object) {
  Node node = numbering_of(&graph->objects, &object, sizeof object, true);
  if (node == graph->marks.size) buffer_add(&graph->marks, &(char){0}, 1);
  return node;
}

static bool has_failed(const Graph *graph) {
  return graph->objects.keys.failed || graph->marks.failed || graph->first_edges.failed ||
         graph->edges.failed || graph->ephemerons.failed ||
         (graph->edges.size + graph->ephemerons.size) / sizeof(Node) > MAX_EDGES;
}

static void add_link(void *data, const Link *link) {
  const Reading *reading = data;
  Graph *graph = reading->graph;
  Node target = node_of(graph, link->target);
  if (link->kind == LINK_EPHEMERON) {
    Ephemeron ephemeron = {node_of(graph, link->key), target, reading->node};
    buffer_add(&graph->ephemerons, &ephemeron, sizeof ephemeron);
    return;
  }
  if (target >= graph->marks.size) return;
  buffer_add(&graph->edges, &target, sizeof target);
  char *marks = graph->marks.bytes;
  /* LuaJIT keeps the constants of a table's constructor in a table. */
  bool is_in_constant = marks[reading->node] & IS_CONSTANT;
  if (link->kind == LINK_CODE || is_in_constant) marks[target] |= IS_CONSTANT;
  if (link->kind == LINK_NAME || (link->kind == LINK_KEY && is_in_constant))
    marks[target] |= IS_NAME;
  if (link->kind == LINK_METATABLE) {
    marks[target] |= IS_METATABLE;
    marks[reading->node] |= HAS_METATABLE;
  }
}

static void end_node(Graph *graph) {
  uint32_t edge_count = (uint32_t)(graph->edges.size / sizeof(Node));
  buffer_add(&graph->first_edges, &edge_count, sizeof edge_count);
}

static int by_key(const void *a, const void *b) {
  const Ephemeron *first = a;
  const Ephemeron *second = b;
  if (first->key != second->key) return first->key < second->key ? -1 : 1;
  return (first->table > second->table) - (first->table < second->table);
}

/* Gives each weak key the edges to its values. The later edges move up, from the last one on. */
static void insert_ephemerons(Graph *graph) {
  const Ephemeron *ephemerons = (const Ephemeron *)graph->ephemerons.bytes;
  size_t left = graph->ephemerons.size / sizeof(Ephemeron);
  if (left == 0 || !buffer_reserve(&graph->edges, left * sizeof(Node))) return;
  qsort(graph->ephemerons.bytes, left, sizeof(Ephemeron), by_key);
  graph->edges.size += left * sizeof(Node);
  Node *edges = (Node *)graph->edges.bytes;
  uint32_t *first = (uint32_t *)graph->first_edges.bytes;
  for (Node node = graph->node_count - 1; left > 0; node--) {
    size_t old_end = first[node + 1];
    first[node + 1] += (uint32_t)left;
    for (; left > 0 && ephemerons[left - 1].key == node; left--) {
      edges[old_end + left - 1] = ephemerons[left - 1].value;
    }
    memmove(edges + first[node] + left, edges + first[node],
            (old_end - first[node]) * sizeof(Node));
  }
}

bool graph_read(Graph *graph, Heap *heap, const Root *roots, int root_count) {
  Reading reading = {graph, node_of(graph, 0)};
  end_node(graph);
  for (int i = 0; i < root_count && !has_failed(graph); i++) {
    add_link(&reading, &(Link){.kind = LINK_ROOT, .target = roots[i].object});
    if (roots[i].is_namespace && !has_failed(graph))
      graph->marks.bytes[node_of(graph, roots[i].object)] |= IS_NAMESPACE;
  }
  end_node(graph);
  for (reading.node = 1; reading.node < graph->objects.count && !has_failed(graph);
       reading.node++) {
    heap_each_link(heap, graph_object(graph, reading.node), add_link, &reading);
    end_node(graph);
  }
  numbering_keep_keys(&graph->objects);
  graph->node_count = graph->objects.count;
  if (!has_failed(graph)) insert_ephemerons(graph);
  return !has_failed(graph);
}

void graph_free(Graph *graph) {
  numbering_free(&graph->objects);
  buffer_free(&graph->marks);
  buffer_free(&graph->first_edges);
  buffer_free(&graph->edges);
  buffer_free(&graph->ephemerons);
  free(graph->dominators);
  free(graph->order);
  *graph = (Graph){0};
}

typedef struct {
  Edge edge;
  const Node *next;
  EdgeVisitor *visit;
  void *data;
} EdgeVisit;

/* A field's key is the edge just before it. */
static void visit_edge(void *data, const Link *link) {
  EdgeVisit *visit = data;
  if (link->kind == LINK_EPHEMERON) return;
  visit->edge.link = *link;
  visit->edge.key = visit->edge.to;
  visit->edge.to = *visit->next++;
  visit->visit(visit->data, &visit->edge);
}

static const Ephemeron *first_ephemeron_of(const Graph *graph, Node key) {
  const Ephemeron *first = (const Ephemeron *)graph->ephemerons.bytes;
  for (size_t count = graph->ephemerons.size / sizeof(Ephemeron); count > 0;) {
    size_t half = count / 2;
    bool is_after = first[half].key < key;
    first += is_after ? half + 1 : 0;
    count = is_after ? count - half - 1 : half;
  }
  return first;
}

void graph_each_edge(const Graph *graph, Heap *heap, Node node, EdgeVisitor *visit, void *data) {
  EdgeVisit state = {{.from = node}, graph_edges(graph, node), visit, data};
  const Node *end = graph_edges_end(graph, node);
  if (state.next == end) return;
  heap_each_link(heap, graph_object(graph, node), visit_edge, &state);
  if (state.next == end) return;
  for (const Ephemeron *ephemeron = first_ephemeron_of(graph, node); state.next < end;
       ephemeron++) {
    Link link = {.kind = LINK_EPHEMERON, .target = graph_object(graph, *state.next++)};
    visit(data, &(Edge){link, node, ephemeron->value, .table = ephemeron->table});
  }
}
