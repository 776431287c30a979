/* Tells which instruction a counter of PUC Lua stands for.
 *
 * A counter is mostly just past the instruction that runs. But from a jump to the next fetch it is
 * at the jump's target, and the instruction before that may never run. */
#ifndef LUAPERF_STACK_JUMPS_H
#define LUAPERF_STACK_JUMPS_H

#include "stack/vm.h"

/* Returns whether a register has the instruction before a call's counter. */
bool jumps_holds_previous(Vm *vm, const Call *call, const Registers *registers);

/* Returns a counter that has the line on which the innermost call is, or 0 if that is in doubt.
 * `registers` are the interpreter's, and none of them need be known. */
uintptr_t jumps_settle(Vm *vm, const Call *call, const Registers *registers);

#endif
