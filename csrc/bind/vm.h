/* The former name of bind/vm/meter.h, which the tracer still includes. */
#include "bind/vm/meter.h"
