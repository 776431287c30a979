/* Gives the calls that `luaperf trace --calls` records their labels. A label may hold source text,
 * so a Lua function in the host's state makes it. Only one thread may use this. */
#ifndef LUAPERF_AGENT_TRACE_CALL_LABELS_H
#define LUAPERF_AGENT_TRACE_CALL_LABELS_H

#include "agent/bind.h"

#define FUNCTION_LABEL_BYTES 200

/* Takes the luaperf.CallLabeler at an absolute index of the host's stack. It must stay there, with
 * the host waiting in the same C function, for as long as labels are asked for. */
void call_labels_use(lua_State *host, int labeler);

/* Writes the label of a function into `label`, and returns its size, which is above 0. `source` has
 * the "S" fields of a Lua function, and is NULL for a C function. */
size_t call_label(const char *name, const lua_Debug *source, char label[FUNCTION_LABEL_BYTES]);

#endif
