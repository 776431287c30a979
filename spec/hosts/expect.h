/* Compares what a row of layouts.h says with what a Lua's headers say. */
#include <stdio.h>
#include <string.h>

#include "stack/heap_layouts.h"
#include "stack/layouts.c"

#define EXPECT(ours, theirs) expect(#ours, (long)(ours), (long)(theirs))

static void expect(const char *name, long ours, long theirs) {
  if (ours != theirs) printf("%s is %ld, but the headers say %ld\n", name, ours, theirs);
}
