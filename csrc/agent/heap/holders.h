/* Adds up a heap's objects in a tree of holders. A holder is the objects of one path whose
 * dominators are in one other holder, its parent. */
#ifndef LUAPERF_AGENT_HEAP_HOLDERS_H
#define LUAPERF_AGENT_HEAP_HOLDERS_H

#include "agent/heap/paths.h"

typedef struct {
  Paths *paths;
  Numbering places; /* Where each holder is in the tree. */
  Buffer sums;
  Numbering sharings; /* The pairs of a holder and another path to its objects. */
  Buffer sharing_counts;

  /* Each of these has an item for each node. */
  uint32_t *of_nodes;
  uint32_t
      *starts; /* The nodes that one dominates have the starts from its own to before its end. */
  uint32_t *ends;
} Holders;

/* `paths` must be set, and the rest zeroes. Returns false if memory ran out. */
bool holders_find(Holders *holders);

/* Appends the holders that are at least a size, and their paths. profile/retained.lua has the form.
 */
void holders_write(Holders *holders, size_t least_size, Buffer *out);

void holders_free(Holders *holders);

#endif
