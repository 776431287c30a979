/* Defines the version of everything that luaperf stores: run files, stores, the data of reports,
 * and traces. Lua reads it as core.FORMAT_VERSION. */
#ifndef LUAPERF_EMIT_FORMAT_VERSION_H
#define LUAPERF_EMIT_FORMAT_VERSION_H

#define FORMAT_VERSION 1

#endif
