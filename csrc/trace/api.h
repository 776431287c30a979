/* The table of functions that luaperf.h hands to C code. */
#ifndef LUAPERF_TRACE_API_H
#define LUAPERF_TRACE_API_H

#include "include/luaperf.h"

extern const luaperf_Trace trace_api;

#endif
