/* Defines the versions of what luaperf stores. */
#ifndef LUAPERF_BASE_FORMAT_VERSION_H
#define LUAPERF_BASE_FORMAT_VERSION_H

/* That of run files, stores, profiles and the data of reports. Lua reads it as
 * core.FORMAT_VERSION. */
#define FORMAT_VERSION 2

/* The last FORMAT_VERSION that changed what a trace means. Every luaperf that knows it can read
 * today's traces. */
#define TRACE_FORMAT_VERSION 1

#endif
