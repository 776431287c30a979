/* Goes down the dominators, so that each object's holder follows from its dominator's. */
#include "agent/heap/holders.h"

#include <stdlib.h>

#define MAX_DEPTH 200
#define MAX_HOLDERS (1 << 19)
#define MAX_SHARINGS (1 << 18)

/* The smallest holders are left out until this many remain. Their parents keep their sum. */
#define MAX_WRITTEN 4000

/* Holder 0 is the roots together. */
typedef uint32_t Holder;

typedef struct {
  Holder parent;
  uint32_t is_shared;
  uint64_t path;
} Place;

typedef struct {
  Holder same_as; /* The holder that objects get in place of this one, or else this one. */
  uint32_t depth;
  uint64_t size, objects;
  uint64_t total_size, total_objects; /* These are with all its descendants. */
  uint64_t small_size, small_objects; /* These are of the children that are left out. */
} Sums;

typedef struct {
  uint64_t holder, path;
} Sharing;

static const Place *place_of(const Holders *holders, Holder holder) {
  return (const Place *)holders->places.keys.bytes + holder;
}

static Sums *sums_of(const Holders *holders, Holder holder) {
  return (Sums *)holders->sums.bytes + holder;
}

static bool has_failed(const Holders *holders) {
  return holders->places.keys.failed || holders->sums.failed || holders->sharings.keys.failed ||
         holders->sharing_counts.failed || paths_have_failed(holders->paths);
}

static ObjectKind kind_of(const Holders *holders, Node node) {
  return object_kind(graph_object(holders->paths->graph, node));
}

/* Sharing */

static void place_in_order(const Holders *holders) {
  const Graph *graph = holders->paths->graph;
  uint32_t *counts = holders->of_nodes;
  for (uint32_t i = graph->held_count - 1; i > 0; i--) {
    counts[graph->dominators[graph->order[i]]] += ++counts[graph->order[i]];
  }
  holders->ends[0] = 1;
  for (uint32_t i = 1; i < graph->held_count; i++) {
    Node node = graph->order[i];
    holders->starts[node] = holders->ends[graph->dominators[node]];
    holders->ends[graph->dominators[node]] += counts[node];
    holders->ends[node] = holders->starts[node] + 1;
  }
}

static bool is_open_variable(const Holders *holders, Node node) {
  const Heap *heap = holders->paths->heap;
  return kind_of(holders, node) == OBJECT_VARIABLE &&
         heap->reader->is_open(heap, graph_object(holders->paths->graph, node));
}

/* Returns whether an edge shows that its target has another holder than the one that names it.
 * Neither the links of a chain nor what the target itself holds are such. Nor is a variable that is
 * both on a stack and an upvalue. */
static bool shares(const Holders *holders, Node from, Node to) {
  const Path *paths = holders->paths->of_nodes;
  Node parent = holders->paths->parents[to];
  if (paths[to] <= OWN_PATH || paths[from] <= OWN_PATH || parent == 0) return false;
  if (paths[from] == paths[parent] || paths[from] == paths[to]) return false;
  if (holders->starts[from] >= holders->starts[to] && holders->starts[from] < holders->ends[to])
    return false;
  return kind_of(holders, to) != OBJECT_VARIABLE && !is_open_variable(holders, from) &&
         !(kind_of(holders, from) == OBJECT_COROUTINE && is_open_variable(holders, parent));
}

/* Sets `of_nodes` to whether each node is shared. */
static void mark_shared(const Holders *holders) {
  const Graph *graph = holders->paths->graph;
  memset(holders->of_nodes, 0, graph->node_count * sizeof *holders->of_nodes);
  for (Node node = 1; node < graph->node_count; node++) {
    for (const Node *edge = graph_edges(graph, node); edge < graph_edges_end(graph, node); edge++) {
      if (shares(holders, node, *edge)) holders->of_nodes[*edge] = true;
    }
  }
}

typedef struct {
  Holders *holders;
  Node from;
} Source;

static bool is_shared_with(void *data, Node target) {
  const Source *source = data;
  return shares(source->holders, source->from, target);
}

static void count_sharing(void *data, Node target, Path path) {
  Holders *holders = ((const Source *)data)->holders;
  Sharing sharing = {holders->of_nodes[target], path};
  if (!place_of(holders, sharing.holder)->is_shared) return;
  uint32_t number = numbering_of(&holders->sharings, &sharing, sizeof sharing,
                                 holders->sharings.count < MAX_SHARINGS);
  if (number == NO_NUMBER) return;
  if (number * sizeof(uint32_t) == holders->sharing_counts.size)
    buffer_add(&holders->sharing_counts, &(uint32_t){0}, sizeof(uint32_t));
  if (!has_failed(holders)) ((uint32_t *)holders->sharing_counts.bytes)[number]++;
}

/* The tree */

/* A path that is already among the ancestors goes to that one. So does one that there is no room
 * for. */
static Holder holder_at(Holders *holders, Place place) {
  Holder holder = numbering_of(&holders->places, &place, sizeof place, false);
  if (holder != NO_NUMBER) return sums_of(holders, holder)->same_as;
  if (has_failed(holders)) return 0;
  Sums sums = {.same_as = place.parent, .depth = sums_of(holders, place.parent)->depth + 1};
  if (sums.depth > MAX_DEPTH || (holders->places.count >= MAX_HOLDERS && place.parent)) {
    paths_facts(holders->paths, place_of(holders, place.parent)->path)->is_cut = true;
    return place.parent;
  }
  while (sums.same_as && place_of(holders, sums.same_as)->path != place.path) {
    sums.same_as = place_of(holders, sums.same_as)->parent;
  }
  holder = numbering_of(&holders->places, &place, sizeof place, true);
  if (!sums.same_as) sums.same_as = holder;
  buffer_add(&holders->sums, &sums, sizeof sums);
  return has_failed(holders) ? 0 : sums.same_as;
}

/* A variable is no object to a program, so it counts as a part of its dominator. */
static void add_objects(Holders *holders) {
  const Graph *graph = holders->paths->graph;
  const Heap *heap = holders->paths->heap;
  for (uint32_t i = 1; i < graph->held_count && !has_failed(holders); i++) {
    Node node = graph->order[i];
    Place place = {holders->of_nodes[graph->dominators[node]], holders->of_nodes[node],
                   holders->paths->of_nodes[node]};
    bool is_variable = kind_of(holders, node) == OBJECT_VARIABLE;
    if (is_variable && !place.parent) place.path = CODE_PATH;
    if (place.path == CODE_PATH && place_of(holders, place.parent)->path == OWN_PATH)
      place.path = OWN_PATH;
    Holder holder = is_variable && place.parent ? place.parent : holder_at(holders, place);
    holders->of_nodes[node] = is_variable ? place.parent : holder;
    sums_of(holders, holder)->size += heap->reader->size(heap, graph_object(graph, node));
    sums_of(holders, holder)->objects += !is_variable;
  }
}

bool holders_find(Holders *holders) {
  const Graph *graph = holders->paths->graph;
  holders->of_nodes = calloc(graph->node_count, sizeof(uint32_t));
  holders->starts = calloc(graph->node_count, sizeof(uint32_t));
  holders->ends = calloc(graph->node_count, sizeof(uint32_t));
  numbering_of(&holders->places, &(Place){0}, sizeof(Place), true);
  buffer_add(&holders->sums, &(Sums){0}, sizeof(Sums));
  if (!holders->of_nodes || !holders->starts || !holders->ends || has_failed(holders)) return false;
  place_in_order(holders);
  mark_shared(holders);
  add_objects(holders);
  for (Source source = {holders, 1}; source.from < graph->node_count && !has_failed(holders);
       source.from++) {
    paths_each_from(holders->paths, source.from, is_shared_with, count_sharing, &source);
  }
  return !has_failed(holders);
}

void holders_free(Holders *holders) {
  numbering_free(&holders->places);
  buffer_free(&holders->sums);
  numbering_free(&holders->sharings);
  buffer_free(&holders->sharing_counts);
  free(holders->of_nodes);
  free(holders->starts);
  free(holders->ends);
  *holders = (Holders){0};
}

/* Writing */

static void add_number(Buffer *out, uint64_t number) {
  buffer_add(out, &number, sizeof number);
}

static void add_name(Buffer *out, const char *name) {
  buffer_add_text(out, name ? name : "");
  buffer_add_char(out, '\0');
}

static void write_step(const Paths *paths, Path path, Buffer *out) {
  const Step *step = paths_step(paths, path);
  const PathFacts *facts = paths_facts(paths, path);
  /* Any other name of a chunk may be its text. */
  const char *chunk = step->chunk ? paths->heap->reader->text(paths->heap, step->chunk).bytes : "";
  uint64_t numbers[] = {path,
                        step->parent,
                        step->link,
                        step->kind,
                        (uint64_t)step->line,
                        paths->of_nodes[step->table],
                        facts->is_chain,
                        facts->is_cut};
  buffer_add_char(out, 'p');
  buffer_add(out, numbers, sizeof numbers);
  add_name(out, paths_name(paths, step));
  add_name(out, step->class_name);
  add_name(out, chunk[0] == '@' || chunk[0] == '=' ? chunk : NULL);
}

static void want_path(const Paths *paths, Path path) {
  paths_facts(paths, path)->is_wanted = true;
}

/* A step needs its parent, and the path of its weak table. That one may have been found later. */
static void write_paths(const Paths *paths, Buffer *out) {
  for (int round = 0; round < 2; round++) {
    for (Path path = paths->steps.count - 1; path > NO_PATH; path--) {
      if (!paths_facts(paths, path)->is_wanted) continue;
      want_path(paths, paths_step(paths, path)->parent);
      if (round == 0) want_path(paths, paths->of_nodes[paths_step(paths, path)->table]);
    }
  }
  for (Path path = NO_PATH + 1; path < paths->steps.count; path++) {
    if (paths_facts(paths, path)->is_wanted) write_step(paths, path, out);
  }
}

static uint32_t count_from(const Holders *holders, size_t least_size) {
  uint32_t count = 0;
  for (Holder holder = 1; holder < holders->places.count; holder++) {
    count += sums_of(holders, holder)->total_size >= least_size;
  }
  return count;
}

void holders_write(Holders *holders, size_t least_size, Buffer *out) {
  for (Holder holder = holders->places.count - 1; holder > 0; holder--) {
    Sums *sums = sums_of(holders, holder);
    Sums *parent = sums_of(holders, place_of(holders, holder)->parent);
    sums->total_size += sums->size;
    sums->total_objects += sums->objects;
    parent->total_size += sums->total_size;
    parent->total_objects += sums->total_objects;
  }
  while (count_from(holders, least_size) > MAX_WRITTEN) least_size *= 2;
  for (Holder holder = holders->places.count; holder-- > 0;) {
    const Sums *sums = sums_of(holders, holder);
    const Place *place = place_of(holders, holder);
    if (holder > 0 && sums->total_size < least_size) {
      sums_of(holders, place->parent)->small_size += sums->total_size;
      sums_of(holders, place->parent)->small_objects += sums->total_objects;
      continue;
    }
    uint64_t numbers[] = {holder,     place->parent, place->path,      place->is_shared,
                          sums->size, sums->objects, sums->small_size, sums->small_objects};
    buffer_add_char(out, 'h');
    buffer_add(out, numbers, sizeof numbers);
    want_path(holders->paths, place->path);
  }
  for (uint32_t i = 0; i < holders->sharings.count; i++) {
    const Sharing *sharing = (const Sharing *)holders->sharings.keys.bytes + i;
    if (sums_of(holders, sharing->holder)->total_size < least_size) continue;
    buffer_add_char(out, 's');
    buffer_add(out, sharing, sizeof *sharing);
    add_number(out, ((const uint32_t *)holders->sharing_counts.bytes)[i]);
    want_path(holders->paths, sharing->path);
  }
  write_paths(holders->paths, out);
}
