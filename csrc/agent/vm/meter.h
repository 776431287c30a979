/* Counts the lua.* events. A Lua state has one meter, which all its counters share. The meter
 * keeps a hook, an allocator or a finalizer in place only while someone uses it. */
#ifndef LUAPERF_AGENT_VM_METER_H
#define LUAPERF_AGENT_VM_METER_H

#include "agent/bind.h"
#include "counter/count.h"

/* VM_PEAK has no running total. Its users read a watch instead. */
typedef enum {
  VM_INSTRUCTIONS,
  VM_ALLOCATIONS,
  VM_BYTES,
  VM_COLLECTIONS,
  VM_PEAK,
  VM_KINDS
} VmKind;

typedef struct VmMeter VmMeter;

/* Returns the state's meter, which is valid for as long as the state. */
VmMeter *vm_meter(lua_State *L);

/* Adds or removes one user of each kind whose bit is set in `kinds`. When out of memory,
 * vm_acquire raises and has acquired nothing. */
void vm_acquire(lua_State *L, VmMeter *meter, unsigned kinds);
void vm_release(lua_State *L, VmMeter *meter, unsigned kinds);

/* Returns the running total. Whenever part of the count is known to be lost, its enabled_ns grows
 * and its running_ns does not, so a difference of totals across the loss has no coverage. */
Count vm_total(lua_State *L, VmMeter *meter, VmKind kind);

/* Returns the bytes that were freed while allocations were being counted. */
int64_t vm_freed(const VmMeter *meter);

/* A watch records how far the heap rises above its level at some moment. It sees the heap only
 * while VM_PEAK is acquired. Returns the number of a new watch, or raises if all are in use. */
int vm_watch_open(lua_State *L, VmMeter *meter);
void vm_watch_close(VmMeter *meter, int watch);

/* Makes a watch measure from the heap's present level. */
void vm_watch_restart(VmMeter *meter, int watch);

/* Returns the most that the heap has risen since the watch was restarted, in bytes. */
int64_t vm_watch_rise(const VmMeter *meter, int watch);

/* Calls a function like lua_call, and leaves what it does out of all counts. */
void vm_call_unmetered(lua_State *L, VmMeter *meter, int arguments, int results);

#endif
