/* Names objects breadth first, and decides which of them are similar.
 *
 * A key is the name of a field if some code uses it as one, as in `t.name`. Any other key is data,
 * and its text is never read out. */
#include "agent/heap/paths.h"

#include <stdlib.h>

#define MAX_PATHS (1 << 18)
#define MAX_DEPTH 100
#define MAX_VARIANTS 256
#define MAX_NAME_BYTES 64

/* A table with more keys of data than this, and than of names, is a map. All its keys are data. */
#define MAX_DATA_KEYS 32
#define MAX_NAMESPACE_KEYS 4096

/* One link of a chain can take this many steps, such as two for `.children[*]`. */
#define MAX_LINK_STEPS 4

static const char OWN_NAME[] = "luaperf";

static ObjectKind kind_of(const Paths *paths, Node node) {
  return object_kind(graph_object(paths->graph, node));
}

static Text text_of(const Paths *paths, Object string) {
  return paths->heap->reader->text(paths->heap, string);
}

static bool is_table(Object object) {
  return object_kind(object) == OBJECT_TABLE;
}

const char *paths_name(const Paths *paths, const Step *step) {
  return step->link == LINK_FIELD ? text_of(paths, step->name).bytes : chars_at(step->name);
}

bool paths_have_failed(const Paths *paths) {
  return paths->steps.keys.failed || paths->facts.failed || paths->classes.keys.failed ||
         paths->class_names.failed;
}

/* Names and data */

static bool is_identifier(Text text) {
  static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  return text.size > 0 && strspn(text.bytes, LETTERS) == text.size && text.bytes[0] > '9';
}

static bool has_name_as_key(const Paths *paths, const Edge *edge) {
  if (edge->link.kind != LINK_FIELD) return false;
  bool is_in_namespace = graph_marks(paths->graph, edge->from) & IS_NAMESPACE;
  Text key = text_of(paths, edge->link.key);
  if (key.size > MAX_NAME_BYTES) return false;
  bool is_known =
      graph_marks(paths->graph, edge->key) & IS_NAME || strncmp(key.bytes, "__", 2) == 0;
  return is_in_namespace || (is_known && is_identifier(key));
}

typedef struct {
  const Paths *paths;
  size_t names, data;
} KeyCounts;

/* The names of a module's functions may have been used only in its main chunk, which is gone. */
static void count_key(void *data, const Edge *edge) {
  KeyCounts *counts = data;
  if (edge->link.kind != LINK_FIELD || object_kind(edge->link.target) == OBJECT_FUNCTION) return;
  bool is_name = graph_marks(counts->paths->graph, edge->key) & IS_NAME;
  counts->names += is_name;
  counts->data += !is_name;
}

static bool is_map(const Paths *paths, Node node) {
  const Graph *graph = paths->graph;
  size_t limit = graph_marks(graph, node) & IS_NAMESPACE ? MAX_NAMESPACE_KEYS : MAX_DATA_KEYS;
  size_t edge_count = (size_t)(graph_edges_end(graph, node) - graph_edges(graph, node));
  if (edge_count <= 2 * limit || kind_of(paths, node) != OBJECT_TABLE) return false;
  KeyCounts counts = {.paths = paths};
  graph_each_edge(graph, paths->heap, node, count_key, &counts);
  return counts.data > limit && counts.data > counts.names;
}

/* Classes */

static void name_class(Paths *paths, Node metatable, const char *name) {
  paths->graph->marks.bytes[metatable] &= ~LACKS_CLASS_NAME;
  numbering_of(&paths->classes, &(uint64_t){metatable}, sizeof(uint64_t), true);
  buffer_add(&paths->class_names, (const void *)&name, sizeof name);
}

static void examine_metatable(Paths *paths, Node node) {
  const Heap *heap = paths->heap;
  Object metatable = graph_object(paths->graph, node);
  Object name = heap_field(heap, metatable, heap->keys[KEY_NAME]);
  if (!name) name = heap_field(heap, metatable, heap->keys[KEY_TYPE]);
  if (name && object_kind(name) == OBJECT_STRING && text_of(paths, name).size <= MAX_NAME_BYTES) {
    name_class(paths, node, text_of(paths, name).bytes);
  } else if (heap_field(heap, metatable, heap->keys[KEY_INDEX]) == metatable) {
    paths->graph->marks.bytes[node] |= LACKS_CLASS_NAME;
  }
}

/* Returns the class without a name that a node is or that it has as its value, or 0. */
static Node unnamed_class_at(const Paths *paths, Node node) {
  const Graph *graph = paths->graph;
  bool has_value = kind_of(paths, node) == OBJECT_VARIABLE &&
                   graph_edges(graph, node) < graph_edges_end(graph, node);
  if (has_value) node = *graph_edges(graph, node);
  return graph_marks(graph, node) & LACKS_CLASS_NAME ? node : 0;
}

static void offer_class_name(void *data, const Edge *edge) {
  Paths *paths = data;
  Node metatable = unnamed_class_at(paths, edge->to);
  if (!metatable) return;
  const char *name =
      has_name_as_key(paths, edge) ? text_of(paths, edge->link.key).bytes : edge->link.name;
  if (name && name[0] && name[0] != '_' && strcmp(name, "self") != 0)
    name_class(paths, metatable, name);
}

/* A metatable names its class in __name or __type. One that is its own __index is a class too, and
 * has the name of the first field or variable that holds it. */
static void find_classes(Paths *paths) {
  const Graph *graph = paths->graph;
  bool lacks_names = false;
  for (Node node = 1; node < graph->node_count; node++) {
    if (graph_marks(graph, node) & IS_METATABLE) examine_metatable(paths, node);
    lacks_names = lacks_names || graph_marks(graph, node) & LACKS_CLASS_NAME;
  }
  for (Node node = 1; lacks_names && node < graph->node_count; node++) {
    const Node *edge = graph_edges(graph, node) + ((graph_marks(graph, node) & HAS_METATABLE) != 0);
    while (edge < graph_edges_end(graph, node) && !unnamed_class_at(paths, *edge)) edge++;
    if (edge < graph_edges_end(graph, node))
      graph_each_edge(graph, paths->heap, node, offer_class_name, paths);
  }
}

static const char *class_of(Paths *paths, Node node) {
  if (!(graph_marks(paths->graph, node) & HAS_METATABLE) || paths->class_names.failed) return NULL;
  uint64_t metatable = *graph_edges(paths->graph, node);
  uint32_t number = numbering_of(&paths->classes, &metatable, sizeof metatable, false);
  return number == NO_NUMBER ? NULL : ((const char **)paths->class_names.bytes)[number];
}

/* Chains */

static void keep_first_table(void *data, Object key, Object value) {
  (void)key;
  Object *first = data;
  if (!*first && is_table(value)) *first = value;
}

/* Returns the table that a step leads to from a table, or 0. */
static Object follow(const Paths *paths, Object table, const Step *step) {
  Object found = 0;
  if (table && step->link == LINK_FIELD) {
    found = heap_field(paths->heap, table, step->name);
  } else if (table && step->link == LINK_ITEM) {
    paths->heap->reader->each_entry(paths->heap, table, true, keep_first_table, &found);
  }
  return is_table(found) && found != table ? found : 0;
}

/* Returns the path of an earlier link of the chain that a table is in, or NO_PATH. The steps from
 * there must start with a field, and must lead on from the table to another that has that field
 * too. */
static Path earlier_link(const Paths *paths, const Step *last, Object table) {
  const Step *steps[MAX_LINK_STEPS] = {last};
  for (int count = 1; count <= MAX_LINK_STEPS; count++) {
    const Step *first = steps[count - 1];
    const Step *start = paths_step(paths, first->parent);
    if (start->kind != OBJECT_TABLE || start->link == LINK_ROOT) break;
    Object next = first->link == LINK_FIELD && start->class_name == last->class_name ? table : 0;
    for (int i = count - 1; i >= 0; i--) next = follow(paths, next, steps[i]);
    if (next != table && follow(paths, next, first)) return first->parent;
    if (count < MAX_LINK_STEPS) steps[count] = start;
  }
  return NO_PATH;
}

/* A step without a name is the same as another only after the same step. */
static bool is_same_step(const Paths *paths, const Step *a, const Step *b) {
  const Step *before_a = paths_step(paths, a->parent);
  const Step *before_b = paths_step(paths, b->parent);
  return a->link == b->link && a->kind == b->kind && a->name == b->name && a->chunk == b->chunk &&
         a->line == b->line &&
         (a->name || (before_a->link == before_b->link && before_a->name == before_b->name));
}

/* Returns the earlier path that a new one repeats, or NO_PATH. That is a closure of the same
 * function, a link of the same chain, or the same step for the third time. */
static Path repeated_path(const Paths *paths, const Step *step, Object target) {
  Path nearest = is_table(target) ? earlier_link(paths, step, target) : NO_PATH;
  if (nearest) return nearest;
  for (Path path = step->parent; path > OWN_PATH; path = paths_step(paths, path)->parent) {
    const Step *earlier = paths_step(paths, path);
    if (step->line >= 0 && earlier->line == step->line && earlier->chunk == step->chunk)
      return path;
    if (is_same_step(paths, step, earlier) && nearest) return nearest;
    if (is_same_step(paths, step, earlier)) nearest = path;
  }
  return NO_PATH;
}

/* Steps */

static Path add_path(Paths *paths, const Step *step, PathFacts facts) {
  Path path = numbering_of(&paths->steps, step, sizeof *step, true);
  if (!facts.same_as) facts.same_as = path;
  buffer_add(&paths->facts, &facts, sizeof facts);
  return paths_have_failed(paths) ? NO_PATH : facts.same_as;
}

static Path known_path(Paths *paths, const Step *step) {
  Path path = numbering_of(&paths->steps, step, sizeof *step, false);
  return path == NO_NUMBER || paths_have_failed(paths) ? NO_PATH
                                                       : paths_facts(paths, path)->same_as;
}

static Path path_by(Paths *paths, Step step, Object target) {
  Path path = known_path(paths, &step);
  if (path || paths_have_failed(paths)) return path;
  PathFacts *parent = paths_facts(paths, step.parent);
  bool is_variant = !step.name && (step.class_name || step.line >= 0 || step.table);
  if (is_variant && parent->variants == MAX_VARIANTS) {
    step = (Step){.parent = step.parent, .link = step.link, .kind = step.kind, .line = -1};
    path = known_path(paths, &step);
    if (path) return path;
  } else if (is_variant) {
    parent->variants++;
  }
  if (parent->depth == MAX_DEPTH || (paths->steps.count >= MAX_PATHS && step.parent)) {
    parent->is_cut = true;
    return step.parent;
  }
  Path repeated = repeated_path(paths, &step, target);
  if (repeated) paths_facts(paths, repeated)->is_chain = true;
  return add_path(paths, &step, (PathFacts){.same_as = repeated, .depth = parent->depth + 1});
}

static bool starts_with(const char *text, Text start) {
  return text && strncmp(text, start.bytes, start.size) == 0;
}

static bool has_own_name(const char *name) {
  size_t size = sizeof OWN_NAME - 1;
  return starts_with(name, (Text){OWN_NAME, size}) && (name[size] == '.' || name[size] == '\0');
}

/* Returns the path that a step gives to an object. What luaperf holds is luaperf's, up to a
 * function of the program's. */
static Path path_to(Paths *paths, Step step, Object target) {
  Definition definition = {.line = -1};
  step.kind = object_kind(target);
  if (step.kind == OBJECT_FUNCTION)
    paths->heap->reader->definition(paths->heap, target, &definition);
  step.chunk = definition.chunk;
  step.line = definition.line;
  bool is_own_function =
      step.chunk && starts_with(text_of(paths, step.chunk).bytes, paths->own_chunks);
  if (is_own_function || has_own_name(step.class_name) ||
      (step.parent == OWN_PATH && step.line < 0))
    return OWN_PATH;
  if (step.parent == OWN_PATH)
    step = (Step){0, NULL, step.chunk, step.line, 0, OWN_PATH, LINK_OWN, OBJECT_FUNCTION};
  return path_by(paths, step, target);
}

static Path path_along(Paths *paths, const Edge *edge, bool is_from_map) {
  const Link *link = &edge->link;
  Step step = {.parent = paths->of_nodes[edge->from], .link = link->kind, .table = edge->table};
  if (step.parent == CODE_PATH || graph_marks(paths->graph, edge->to) & IS_CONSTANT)
    return CODE_PATH;
  step.name = (uintptr_t)link->name;
  step.class_name = class_of(paths, edge->to);
  if (link->kind == LINK_LOCAL) {
    step.parent = path_to(paths, (Step){.parent = step.parent, .link = LINK_STACK}, link->function);
  } else if (link->kind == LINK_FIELD && !is_from_map && has_name_as_key(paths, edge)) {
    step.name = link->key;
    if (graph_marks(paths->graph, edge->from) & IS_NAMESPACE &&
        has_own_name(paths_name(paths, &step)))
      return OWN_PATH;
  } else if (link->kind == LINK_FIELD) {
    step.link = LINK_ITEM;
  }
  return path_to(paths, step, link->target);
}

typedef struct {
  Paths *paths;
  bool is_from_map;
  bool (*is_wanted)(void *data, Node target);
  PathVisitor *visit;
  void *data;
} PathVisit;

static void visit_path(void *data, const Edge *edge) {
  const PathVisit *state = data;
  if (!state->is_wanted(state->data, edge->to)) return;
  Path path = path_along(state->paths, edge, state->is_from_map);
  if (path) state->visit(state->data, edge->to, path);
}

void paths_each_from(Paths *paths, Node node, bool (*is_wanted)(void *data, Node target),
                     PathVisitor *visit, void *data) {
  const Graph *graph = paths->graph;
  const Node *edge = graph_edges(graph, node);
  while (edge < graph_edges_end(graph, node) && !is_wanted(data, *edge)) edge++;
  if (edge == graph_edges_end(graph, node)) return;
  PathVisit state = {paths, is_map(paths, node), is_wanted, visit, data};
  graph_each_edge(graph, paths->heap, node, visit_path, &state);
}

/* The search */

/* The nodes that have a path, and whose targets may have none yet. luaperf's own wait at the far
 * end of the array until there are no others. */
typedef struct {
  Paths *paths;
  Node *nodes;
  uint32_t first, end, first_own;
  Node current;
} Queue;

/* Returns whether a path ends in a field that comes before the end of another. The order of a
 * table's entries is a matter of chance, and must not decide between two ways of one length.
 * Otherwise a later snapshot could show the same objects as the growth of another path. */
static bool precedes(const Paths *paths, Path a, Path b) {
  const Step *first = paths_step(paths, a);
  const Step *second = paths_step(paths, b);
  if (a == b || first->link != LINK_FIELD) return false;
  return second->link != LINK_FIELD ||
         strcmp(paths_name(paths, first), paths_name(paths, second)) < 0;
}

static bool may_get_path(void *data, Node node) {
  const Queue *queue = data;
  return queue->paths->of_nodes[node] == NO_PATH || queue->paths->parents[node] == queue->current;
}

static void enqueue(void *data, Node node, Path path) {
  Queue *queue = data;
  Paths *paths = queue->paths;
  Path earlier = paths->of_nodes[node];
  if (earlier == NO_PATH) queue->nodes[path == OWN_PATH ? --queue->first_own : queue->end++] = node;
  if (earlier == NO_PATH || (earlier > OWN_PATH && precedes(paths, path, earlier)))
    paths->of_nodes[node] = path;
  paths->parents[node] = queue->current;
}

/* Gives paths to a node's targets, and queues them in the order of their fields. */
static void expand(Queue *queue, Node node) {
  Paths *paths = queue->paths;
  uint32_t start = queue->end;
  queue->current = node;
  paths_each_from(paths, node, may_get_path, enqueue, queue);
  for (uint32_t i = start + 1; i < queue->end; i++) {
    Node target = queue->nodes[i];
    uint32_t place = i;
    for (; place > start &&
           precedes(paths, paths->of_nodes[target], paths->of_nodes[queue->nodes[place - 1]]);
         place--) {
      queue->nodes[place] = queue->nodes[place - 1];
    }
    queue->nodes[place] = target;
  }
}

static void drain(Queue *queue) {
  while (queue->first < queue->end) expand(queue, queue->nodes[queue->first++]);
}

static void search(Paths *paths, Queue *queue, const Root *roots, int root_count) {
  const Graph *graph = paths->graph;
  const Node *root_nodes = graph_edges(graph, 0);
  for (int i = root_count - 1; i >= 0; i--) {
    Step step = {.name = (uintptr_t)roots[i].name,
                 .link = LINK_ROOT,
                 .kind = object_kind(roots[i].object),
                 .line = -1};
    paths->of_nodes[root_nodes[i]] = path_by(paths, step, 0);
  }
  for (int i = 0; i < root_count; i++) {
    expand(queue, root_nodes[i]);
    if (i + 1 == root_count || roots[i + 1].rank > roots[i].rank) drain(queue);
  }
  while (queue->first_own < graph->node_count) {
    expand(queue, queue->nodes[queue->first_own++]);
    drain(queue);
  }
}

bool paths_find(Paths *paths, const Root *roots, int root_count) {
  uint32_t count = paths->graph->node_count;
  paths->of_nodes = calloc(count, sizeof(Path));
  paths->parents = calloc(count, sizeof(Node));
  paths->queue = calloc(count, sizeof(Node));
  Queue queue = {.paths = paths, .nodes = paths->queue, .first_own = count};
  add_path(paths, &(Step){.link = LINK_ROOT, .line = -1}, (PathFacts){0});
  add_path(paths, &(Step){.link = LINK_CODE, .line = -1}, (PathFacts){0});
  add_path(paths, &(Step){.link = LINK_OWN, .line = -1}, (PathFacts){0});
  if (!paths->of_nodes || !paths->parents || !queue.nodes || paths_have_failed(paths)) return false;
  find_classes(paths);
  search(paths, &queue, roots, root_count);
  free(paths->queue);
  paths->queue = NULL;
  return !paths_have_failed(paths);
}

void paths_free(Paths *paths) {
  numbering_free(&paths->steps);
  buffer_free(&paths->facts);
  numbering_free(&paths->classes);
  buffer_free(&paths->class_names);
  free(paths->of_nodes);
  free(paths->parents);
  free(paths->queue);
  *paths = (Paths){0};
}
