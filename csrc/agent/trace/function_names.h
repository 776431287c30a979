/* Names the functions whose calls `luaperf trace --calls` records. Only one thread may use it. */
#ifndef LUAPERF_AGENT_TRACE_FUNCTION_NAMES_H
#define LUAPERF_AGENT_TRACE_FUNCTION_NAMES_H

#include "agent/trace/call_labels.h"

/* Writes the name of the zone for a call event into `label`, and returns its size. Returns 0 for
 * one of luaperf's own functions, which gets no zone. It runs no code and makes no object in L. */
size_t function_label(lua_State *L, lua_Debug *event, char label[FUNCTION_LABEL_BYTES]);

#endif
