/* Finds dominators by the simple method of Lengauer and Tarjan, with no recursion.
 *
 * A vertex is a node's place in a search that goes depth first. The roots are vertex 0. */
#include <stdlib.h>

#include "agent/heap/graph.h"

typedef uint32_t Vertex;

#define NONE UINT32_MAX

/* Each array has an item for each vertex. */
typedef struct {
  Vertex *ancestors; /* At first the parent in the search. Compressing a way moves it up. */
  Vertex *semis;     /* The semidominator. */
  Vertex *labels;    /* The vertex with the lowest semidominator on the way to the ancestor. */

  /* Until a vertex is processed, this starts the list of those whose semidominator it is. Then it
   * goes on with the list that the vertex is in, and at last it is the dominator. */
  Vertex *links;

  uint32_t *first_sources;
  Vertex *sources; /* Where the edges into each vertex come from. */
} Search;

/* Sets `order` and `ancestors`. Meanwhile `labels` has the vertex of each node, and `semis` counts
 * the edges that have been followed. */
static void number_vertices(Graph *graph, const Search *search) {
  Vertex *vertices = search->labels;
  memset(vertices, 0xFF, graph->node_count * sizeof *vertices);
  vertices[0] = 0;
  search->ancestors[0] = NONE;
  graph->held_count = 1;
  for (Vertex vertex = 0; vertex != NONE;) {
    Node node = graph->order[vertex];
    const Node *edge = graph_edges(graph, node) + search->semis[vertex]++;
    if (edge == graph_edges_end(graph, node)) {
      vertex = search->ancestors[vertex];
    } else if (vertices[*edge] == NONE) {
      Vertex child = graph->held_count++;
      vertices[*edge] = child;
      graph->order[child] = *edge;
      search->ancestors[child] = vertex;
      vertex = child;
    }
  }
}

/* Sets `first_sources` and `sources`, while `labels` has the vertex of each node. */
static void reverse_edges(const Graph *graph, const Search *search) {
  const Vertex *vertices = search->labels;
  uint32_t *ends = search->first_sources;
  for (Vertex vertex = 0; vertex < graph->held_count; vertex++) {
    Node node = graph->order[vertex];
    for (const Node *edge = graph_edges(graph, node); edge < graph_edges_end(graph, node); edge++) {
      ends[vertices[*edge]]++;
    }
  }
  for (Vertex vertex = 1; vertex <= graph->held_count; vertex++) ends[vertex] += ends[vertex - 1];
  /* Each end moves down to the start as the sources are filled in. */
  for (Vertex vertex = 0; vertex < graph->held_count; vertex++) {
    Node node = graph->order[vertex];
    for (const Node *edge = graph_edges(graph, node); edge < graph_edges_end(graph, node); edge++) {
      search->sources[--ends[vertices[*edge]]] = vertex;
    }
  }
}

/* Returns the vertex with the lowest semidominator on the way up from one, among those after
 * `limit`. It turns the way round as it goes up, and compresses it as it comes back. */
static Vertex evaluate(const Search *search, Vertex vertex, Vertex limit) {
  Vertex *ancestors = search->ancestors;
  Vertex *labels = search->labels;
  if (vertex <= limit) return vertex;
  Vertex below = NONE;
  while (ancestors[vertex] > limit) {
    Vertex above = ancestors[vertex];
    ancestors[vertex] = below;
    below = vertex;
    vertex = above;
  }
  while (below != NONE) {
    Vertex next = ancestors[below];
    if (search->semis[labels[vertex]] < search->semis[labels[below]])
      labels[below] = labels[vertex];
    ancestors[below] = ancestors[vertex];
    vertex = below;
    below = next;
  }
  return labels[vertex];
}

/* Gives each vertex whose semidominator this is its dominator, or a vertex that has the same one.
 */
static void empty_list(const Search *search, Vertex semi) {
  for (Vertex vertex = search->links[semi]; vertex != NONE;) {
    Vertex next = search->links[vertex];
    Vertex lowest = evaluate(search, vertex, semi);
    search->links[vertex] = search->semis[lowest] < semi ? lowest : semi;
    vertex = next;
  }
}

static void find_dominators(const Search *search, uint32_t count) {
  Vertex *semis = search->semis;
  Vertex *links = search->links;
  for (Vertex vertex = 0; vertex < count; vertex++) {
    semis[vertex] = vertex;
    search->labels[vertex] = vertex;
    links[vertex] = NONE;
  }
  for (Vertex vertex = count - 1; vertex > 0; vertex--) {
    empty_list(search, vertex);
    for (uint32_t i = search->first_sources[vertex]; i < search->first_sources[vertex + 1]; i++) {
      Vertex semi = semis[evaluate(search, search->sources[i], vertex)];
      if (semi < semis[vertex]) semis[vertex] = semi;
    }
    links[vertex] = links[semis[vertex]];
    links[semis[vertex]] = vertex;
  }
  empty_list(search, 0);
  links[0] = 0;
  for (Vertex vertex = 1; vertex < count; vertex++) {
    if (links[vertex] != semis[vertex]) links[vertex] = links[links[vertex]];
  }
}

bool graph_dominate(Graph *graph) {
  size_t count = (size_t)graph->node_count + 1;
  Search search = {
      .ancestors = calloc(count, sizeof(Vertex)),
      .semis = calloc(count, sizeof(Vertex)),
      .labels = calloc(count, sizeof(Vertex)),
      .links = calloc(count, sizeof(Vertex)),
      .first_sources = calloc(count, sizeof(uint32_t)),
      .sources = calloc(graph->edges.size / sizeof(Node), sizeof(Vertex)),
  };
  graph->order = calloc(count, sizeof(Node));
  bool has_memory = search.ancestors && search.semis && search.labels && search.links &&
                    search.first_sources && search.sources && graph->order;
  if (has_memory) {
    number_vertices(graph, &search);
    reverse_edges(graph, &search);
    find_dominators(&search, graph->held_count);
    for (Vertex vertex = 0; vertex < graph->held_count; vertex++) {
      search.labels[graph->order[vertex]] = graph->order[search.links[vertex]];
    }
  }
  graph->dominators = search.labels;
  free(search.ancestors);
  free(search.semis);
  free(search.links);
  free(search.first_sources);
  free(search.sources);
  return has_memory;
}
