/* Converts between plain Lua values and the bytes that a channel carries.
 *
 * Encoding allocates nothing in the Lua heap. Nor does decoding numbers, or short strings that the
 * state already has. A worker, the process that runs a benchmark, can therefore receive requests
 * without advancing its garbage collector. */
#ifndef LUAPERF_AGENT_OS_MESSAGE_H
#define LUAPERF_AGENT_OS_MESSAGE_H

#include "agent/bind.h"

/* Appends the values from index `first` to the top of the stack. Raises for a value that is not
 * nil, a boolean, a number, a string, core.null or a table of those. */
void message_encode(lua_State *L, int first, Buffer *out);

/* Pushes the values in a message, and returns their number. Raises if the message is corrupt. */
int message_decode(lua_State *L, const char *bytes, size_t size);

#endif
