/* The four lua.* counts. A Lua state has one meter, shared by all its counters, which keeps a
 * hook, an allocator or a finalizer in place only while someone uses it. */
#ifndef LUAPERF_BIND_VM_H
#define LUAPERF_BIND_VM_H

#include "bind/bind.h"
#include "counter/count.h"

typedef enum { VM_INSTRUCTIONS, VM_ALLOCATIONS, VM_BYTES, VM_COLLECTIONS, VM_KINDS } VmKind;

typedef struct VmMeter VmMeter;

/* Valid for as long as the state. */
VmMeter *vm_meter(lua_State *L);

/* Starts or stops using the kinds whose bits are set in `kinds`. vm_acquire raises, having
 * acquired nothing, when out of memory. */
void vm_acquire(lua_State *L, VmMeter *meter, unsigned kinds);
void vm_release(lua_State *L, VmMeter *meter, unsigned kinds);

/* The running total. Its enabled_ns, with no running_ns to match, grows whenever part of the count
 * is known to be lost. */
Count vm_total(lua_State *L, VmMeter *meter, VmKind kind);

/* Bytes given back while allocations were being counted. */
int64_t vm_freed(const VmMeter *meter);

/* Calls like lua_call, leaving what the function does out of all counts. */
void vm_call_unmetered(lua_State *L, VmMeter *meter, int arguments, int results);

#endif
