/* Names the layout of the Lua that the agent is built for. It may not be trusted until it has been
 * checked against the public API, which arguments.c does. */
#ifndef LUAPERF_AGENT_VM_PUC_OWN_LAYOUT_H
#define LUAPERF_AGENT_VM_PUC_OWN_LAYOUT_H

#include "agent/bind.h"
#include "stack/layouts.h"

#if LUA_VERSION_NUM >= 505
#define OWN_LAYOUT PUC_5_5_0
#else
#define OWN_LAYOUT PUC_5_4_3
#endif

#endif
