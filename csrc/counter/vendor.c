/* Loads libpfm4 with dlopen, and calls it. The constants and structures here follow its ABI 0.
 * They are declared in this file so that luaperf builds without the library's headers. */
#include "counter/vendor.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

/* The first four are libpfm4's PFM_PLM0, PFM_PLM3, PFM_OS_PERF_EVENT and PFM_PMU_TYPE_CORE. A PMU
 * is a piece of counting hardware, and MAX_PMUS bounds the ids that are tried. */
enum { LEVEL_KERNEL = 1, LEVEL_USER = 8, OS_PERF_EVENT = 1, PMU_CORE = 1, MAX_PMUS = 4096 };

/* These three are pfm_perf_encode_arg_t, pfm_pmu_info_t and pfm_event_info_t. */
typedef struct {
  struct perf_event_attr *attr;
  char **full_name;
  size_t size;
  int unused[4];
} Encoding;

typedef struct {
  const char *name;
  const char *description;
  size_t size;
  int id;
  int type;
  int events;
  int first_event;
  int unused[3];
  unsigned present : 1;
} PmuInfo;

typedef struct {
  const char *name;
  const char *description;
  const char *equivalent;
  size_t size;
  uint64_t code;
  int unused[6];
} EventInfo;

/* The library's functions. They may be called only if `ready` is set. */
static struct {
  int (*initialize)(void);
  int (*encode)(const char *name, int levels, int os, Encoding *encoding);
  const char *(*explain)(int error);
  int (*pmu_info)(int pmu, PmuInfo *info);
  int (*event_info)(int event, int os, EventInfo *info);
  int (*next_event)(int event);
  bool ready;
} pfm;

static void load(void) {
  void *library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);
  if (!library) return;
  pfm.initialize = dlsym(library, "pfm_initialize");
  pfm.encode = dlsym(library, "pfm_get_os_event_encoding");
  pfm.explain = dlsym(library, "pfm_strerror");
  pfm.pmu_info = dlsym(library, "pfm_get_pmu_info");
  pfm.event_info = dlsym(library, "pfm_get_event_info");
  pfm.next_event = dlsym(library, "pfm_get_event_next");
  bool can_encode = pfm.initialize && pfm.encode && pfm.explain;
  bool can_list = pfm.pmu_info && pfm.event_info && pfm.next_event;
  if (can_encode && can_list) pfm.ready = pfm.initialize() == 0;
}

bool vendor_available(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  return pfm.ready;
}

const char *vendor_encode(const char *name, struct perf_event_attr *attr) {
  if (!vendor_available()) return "libpfm4 is not installed";
  /* The library may have been built for a longer attr than ours. */
  union {
    struct perf_event_attr attr;
    char room[512];
  } result = {.room = {0}};
  Encoding encoding = {.attr = &result.attr, .size = sizeof encoding};
  int error = pfm.encode(name, LEVEL_KERNEL | LEVEL_USER, OS_PERF_EVENT, &encoding);
  *attr = result.attr;
  return error ? pfm.explain(error) : NULL;
}

void vendor_list(void (*visit)(const char *name, const char *description, void *data), void *data) {
  if (!vendor_available()) return;
  for (int id = 0; id < MAX_PMUS; id++) {
    PmuInfo pmu = {.size = sizeof pmu};
    if (pfm.pmu_info(id, &pmu) != 0) continue;
    if (!pmu.present || pmu.type != PMU_CORE) continue;
    for (int event = pmu.first_event; event != -1; event = pfm.next_event(event)) {
      EventInfo info = {.size = sizeof info};
      int error = pfm.event_info(event, OS_PERF_EVENT, &info);
      if (!error) visit(info.name, info.description, data);
    }
  }
}
