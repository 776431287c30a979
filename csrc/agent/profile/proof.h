/* Checks that this build of Lua can be read without calling it. */
#ifndef LUAPERF_AGENT_PROFILE_PROOF_H
#define LUAPERF_AGENT_PROFILE_PROOF_H

#include "stack/reader.h"

/* Returns a reader of this process, or NULL if memory ran out. Its `vm.walker` is NULL unless what
 * it reads has been found to agree with Lua's API. The guard must have been acquired. */
Reader *proof_open_reader(void);

#endif
