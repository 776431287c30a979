/* A minimal Lua binding of PAPI, whose start, stop and read are compared with luaperf's. */
#include <dlfcn.h>
#include <lauxlib.h>
#include <lua.h>
#include <papi.h>
#include <perfmon/pfmlib.h>

static int set = PAPI_NULL;

/* PAPI gives up on a CPU that libpfm4 does not know or that has no PMU, though software events need
 * none. So while it starts, the kernel's generic events stand in for the CPU's own. Nothing that is
 * timed comes here. */
int pfm_get_pmu_info(pfm_pmu_t pmu, pfm_pmu_info_t *info) {
  int (*real)(pfm_pmu_t, pfm_pmu_info_t *) = dlsym(RTLD_NEXT, "pfm_get_pmu_info");
  int status = real(pmu, info);
  if (status == PFM_SUCCESS && pmu == PFM_PMU_PERF_EVENT) {
    info->type = PFM_PMU_TYPE_CORE;
    info->num_cntrs = 8;
  } else if (status == PFM_SUCCESS && info->type == PFM_PMU_TYPE_CORE) {
    info->is_present = 0;
  }
  return status;
}

/* Opens the events that the arguments name. Returns whether that worked, and PAPI's message. */
static int open_events(lua_State *L) {
  int status = PAPI_EMISC;
  int version = PAPI_library_init(PAPI_VER_CURRENT);
  if (version == PAPI_VER_CURRENT) status = PAPI_create_eventset(&set);
  for (int i = 1; status == PAPI_OK && i <= lua_gettop(L); i++) {
    status = PAPI_add_named_event(set, luaL_checkstring(L, i));
  }
  lua_pushboolean(L, status == PAPI_OK);
  lua_pushstring(L, PAPI_strerror(status));
  return 2;
}

static int start(lua_State *L) {
  return PAPI_start(set) == PAPI_OK ? 0 : luaL_error(L, "PAPI_start failed");
}

/* PAPI_stop also reads the counts, so a round needs no separate read. */
static int stop(lua_State *L) {
  long long values[16];
  if (PAPI_stop(set, values) != PAPI_OK) return luaL_error(L, "PAPI_stop failed");
  lua_pushinteger(L, values[0]);
  return 1;
}

int luaopen_papi(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"open", open_events}, {"start", start}, {"stop", stop}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
