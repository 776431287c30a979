/* Declares the C API of the Lua whose version is LUAPERF_ABI, such as 501, so that the agent can be
 * built for it without its headers. LuaJIT has the ABI of 5.1.
 *
 * The agent is written for the API of 5.4. What an older Lua lacks of that is made here from what
 * it has. A function whose result only the newer versions have is declared without one, and a macro
 * of the same name adds it. */
#ifndef LUAPERF_AGENT_ABI_H
#define LUAPERF_AGENT_ABI_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LUA_VERSION_NUM LUAPERF_ABI

/* Types and constants */

typedef struct lua_State lua_State;
typedef double lua_Number;
typedef long long lua_Integer;
typedef intptr_t lua_KContext;
typedef int (*lua_CFunction)(lua_State *L);
typedef void *(*lua_Alloc)(void *data, void *block, size_t old_size, size_t new_size);

_Static_assert(sizeof(lua_Integer) == sizeof(ptrdiff_t), "before 5.3, lua_Integer is ptrdiff_t");

typedef struct {
  const char *name;
  lua_CFunction func;
} luaL_Reg;

#define LUA_IDSIZE 60
#define LUA_MAXINTEGER LLONG_MAX

typedef struct {
  int event;
  const char *name, *namewhat, *what, *source;
#if LUA_VERSION_NUM >= 504
  size_t srclen;
#endif
#if LUA_VERSION_NUM == 501
  int currentline, nups, linedefined, lastlinedefined;
  char short_src[LUA_IDSIZE];
  int i_ci;
#else
  int currentline, linedefined, lastlinedefined;
  char unused[LUA_VERSION_NUM >= 505 ? 16 : LUA_VERSION_NUM == 504 ? 8 : 4];
  char short_src[LUA_IDSIZE];
  struct CallInfo *i_ci;
#endif
  char spare[256]; /* Some builds have a larger LUA_IDSIZE. */
} lua_Debug;

typedef void (*lua_Hook)(lua_State *L, lua_Debug *event);

enum {
  LUA_TNIL,
  LUA_TBOOLEAN,
  LUA_TLIGHTUSERDATA,
  LUA_TNUMBER,
  LUA_TSTRING,
  LUA_TTABLE,
  LUA_TFUNCTION,
  LUA_TUSERDATA,
  LUA_TTHREAD,
};

enum { LUA_OK = 0, LUA_YIELD = 1, LUA_MULTRET = -1, LUA_MINSTACK = 20 };

/* In 5.1 a tail call is an ordinary call, and the event 4 is a return. */
enum {
  LUA_HOOKCALL = 0,
  LUA_HOOKRET = 1,
  LUA_HOOKCOUNT = 3,
  LUA_HOOKTAILCALL = LUA_VERSION_NUM == 501 ? 0 : 4
};
enum { LUA_MASKCALL = 1, LUA_MASKRET = 2, LUA_MASKCOUNT = 8 };

/* Of the Luas with the ABI of 5.1, only LuaJIT has LUA_GCISRUNNING. */
enum { LUA_GCSTOP, LUA_GCRESTART, LUA_GCCOLLECT, LUA_GCCOUNT, LUA_GCCOUNTB };
enum { LUA_GCISRUNNING = LUA_VERSION_NUM >= 505 ? 6 : 9 };

#if LUA_VERSION_NUM == 501
#define LUA_REGISTRYINDEX (-10000)
#define LUA_GLOBALSINDEX (-10002)
#define lua_upvalueindex(i) (LUA_GLOBALSINDEX - (i))
#else
#define LUA_REGISTRYINDEX (LUA_VERSION_NUM >= 505 ? -(INT_MAX / 2 + 1000) : -1001000)
#define LUA_RIDX_GLOBALS 2
#define LUA_RIDX_MAINTHREAD (LUA_VERSION_NUM >= 505 ? 3 : 1)
#define lua_upvalueindex(i) (LUA_REGISTRYINDEX - (i))
#endif

/* What every version has */

int lua_gettop(lua_State *L);
void lua_settop(lua_State *L, int index);
int lua_checkstack(lua_State *L, int slots);
void lua_xmove(lua_State *from, lua_State *to, int count);

int lua_type(lua_State *L, int index);
const char *lua_typename(lua_State *L, int type);
int lua_isstring(lua_State *L, int index);
int lua_iscfunction(lua_State *L, int index);
int lua_rawequal(lua_State *L, int first, int second);
int lua_toboolean(lua_State *L, int index);
const char *lua_tolstring(lua_State *L, int index, size_t *size);
lua_CFunction lua_tocfunction(lua_State *L, int index);
void *lua_touserdata(lua_State *L, int index);
lua_State *lua_tothread(lua_State *L, int index);
const void *lua_topointer(lua_State *L, int index);

void lua_pushvalue(lua_State *L, int index);
void lua_pushnil(lua_State *L);
void lua_pushboolean(lua_State *L, int flag);
void lua_pushnumber(lua_State *L, lua_Number number);
void lua_pushinteger(lua_State *L, lua_Integer number);
void lua_pushstring(lua_State *L, const char *text);
void lua_pushlstring(lua_State *L, const char *bytes, size_t size);
const char *lua_pushfstring(lua_State *L, const char *format, ...);
void lua_pushcclosure(lua_State *L, lua_CFunction function, int upvalues);
void lua_pushlightuserdata(lua_State *L, void *pointer);
int lua_pushthread(lua_State *L);
lua_State *lua_newthread(lua_State *L);

void lua_createtable(lua_State *L, int items, int fields);
void lua_getfield(lua_State *L, int index, const char *key);
void lua_setfield(lua_State *L, int index, const char *key);
void lua_rawget(lua_State *L, int index);
void lua_rawset(lua_State *L, int index);
int lua_next(lua_State *L, int index);
int lua_getmetatable(lua_State *L, int index);
int lua_setmetatable(lua_State *L, int index);

int lua_error(lua_State *L);
int lua_status(lua_State *L);
lua_Alloc lua_getallocf(lua_State *L, void **data);
void lua_setallocf(lua_State *L, lua_Alloc function, void *data);

const char *lua_getupvalue(lua_State *L, int index, int place);
int lua_getstack(lua_State *L, int level, lua_Debug *frame);
int lua_getinfo(lua_State *L, const char *what, lua_Debug *frame);
const char *lua_getlocal(lua_State *L, const lua_Debug *frame, int place);
const char *lua_setlocal(lua_State *L, const lua_Debug *frame, int place);
void lua_sethook(lua_State *L, lua_Hook hook, int mask, int count);
lua_Hook lua_gethook(lua_State *L);
int lua_gethookmask(lua_State *L);
int lua_gethookcount(lua_State *L);

int luaL_error(lua_State *L, const char *format, ...);
int luaL_argerror(lua_State *L, int index, const char *message);
void luaL_checkany(lua_State *L, int index);
void luaL_checktype(lua_State *L, int index, int type);
void luaL_checkstack(lua_State *L, int slots, const char *message);
lua_Number luaL_checknumber(lua_State *L, int index);
lua_Integer luaL_checkinteger(lua_State *L, int index);
lua_Integer luaL_optinteger(lua_State *L, int index, lua_Integer otherwise);
const char *luaL_checklstring(lua_State *L, int index, size_t *size);
int luaL_checkoption(lua_State *L, int index, const char *otherwise, const char *const names[]);
void *luaL_checkudata(lua_State *L, int index, const char *name);
int luaL_newmetatable(lua_State *L, const char *name);
int luaL_loadstring(lua_State *L, const char *code);

lua_State *luaL_newstate(void);
void lua_close(lua_State *L);
extern const char lua_ident[];

#if LUA_VERSION_NUM == 501
int luaL_loadbuffer(lua_State *L, const char *code, size_t size, const char *name);
int lua_resume(lua_State *L, int arguments);
#define lua_resume(L, from, arguments, results) lua_resume(L, arguments)
#else
int luaL_loadbufferx(lua_State *L, const char *code, size_t size, const char *name,
                     const char *mode);
#define luaL_loadbuffer(L, code, size, name) luaL_loadbufferx(L, code, size, name, NULL)
/* The older versions ignore the last argument. */
int lua_resume(lua_State *L, lua_State *from, int arguments, int *results);
#endif

#if LUA_VERSION_NUM >= 503
void lua_rawgeti(lua_State *L, int index, lua_Integer key);
void lua_rawseti(lua_State *L, int index, lua_Integer key);
#else
void lua_rawgeti(lua_State *L, int index, int key);
void lua_rawseti(lua_State *L, int index, int key);
#endif

#define lua_getfield(L, index, key) abi_top_type((lua_getfield(L, index, key), L))
#define lua_rawget(L, index) abi_top_type((lua_rawget(L, index), L))
#define lua_rawgeti(L, index, key) abi_top_type((lua_rawgeti(L, index, key), L))

static inline int abi_top_type(lua_State *L) {
  return lua_type(L, -1);
}

#define lua_pop(L, count) lua_settop(L, -(count)-1)
#define lua_newtable(L) lua_createtable(L, 0, 0)
#define lua_pushcfunction(L, function) lua_pushcclosure(L, function, 0)
#define lua_pushliteral(L, text) lua_pushfstring(L, "%s", text)
#define lua_tostring(L, index) lua_tolstring(L, index, NULL)
#define lua_isnil(L, index) (lua_type(L, index) == LUA_TNIL)
#define lua_isnoneornil(L, index) (lua_type(L, index) <= LUA_TNIL)
#define lua_isboolean(L, index) (lua_type(L, index) == LUA_TBOOLEAN)
#define lua_istable(L, index) (lua_type(L, index) == LUA_TTABLE)
#define lua_isfunction(L, index) (lua_type(L, index) == LUA_TFUNCTION)
#define luaL_getmetatable(L, name) lua_getfield(L, LUA_REGISTRYINDEX, name)
#define luaL_pushfail lua_pushnil
#define luaL_argcheck(L, holds, index, message) \
  ((void)((holds) || luaL_argerror(L, index, message)))

/* The tool picks the module by the version that the Lua reports. */
#define luaL_checkversion(L) ((void)(L))

/* What came with 5.2 */

#if LUA_VERSION_NUM >= 502

int lua_absindex(lua_State *L, int index);
size_t lua_rawlen(lua_State *L, int index);
lua_Number lua_tonumberx(lua_State *L, int index, int *is_number);
void lua_getglobal(lua_State *L, const char *name);
void lua_rawgetp(lua_State *L, int index, const void *key);
void lua_rawsetp(lua_State *L, int index, const void *key);
void lua_callk(lua_State *L, int arguments, int results, intptr_t context, void *continuation);
int lua_pcallk(lua_State *L, int arguments, int results, int handler, intptr_t context,
               void *continuation);
void luaL_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues);
void luaL_setmetatable(lua_State *L, const char *name);
int luaopen_coroutine(lua_State *L);
int luaopen_debug(lua_State *L);

#define lua_tonumber(L, index) lua_tonumberx(L, index, NULL)
#define lua_getglobal(L, name) abi_top_type((lua_getglobal(L, name), L))
#define lua_call(L, arguments, results) lua_callk(L, arguments, results, 0, NULL)
#define lua_pcall(L, arguments, results, handler) \
  lua_pcallk(L, arguments, results, handler, 0, NULL)

#else

size_t lua_objlen(lua_State *L, int index);
lua_Number lua_tonumber(lua_State *L, int index);
void lua_call(lua_State *L, int arguments, int results);
int lua_pcall(lua_State *L, int arguments, int results, int handler);
void lua_insert(lua_State *L, int index);

#define lua_rawlen lua_objlen
#define lua_getglobal(L, name) lua_getfield(L, LUA_GLOBALSINDEX, name)

static inline int lua_absindex(lua_State *L, int index) {
  return index > 0 || index <= LUA_REGISTRYINDEX ? index : lua_gettop(L) + 1 + index;
}

static inline void lua_rawgetp(lua_State *L, int index, const void *key) {
  int table = lua_absindex(L, index);
  lua_pushlightuserdata(L, (void *)key);
  lua_rawget(L, table);
}

static inline void lua_rawsetp(lua_State *L, int index, const void *key) {
  int table = lua_absindex(L, index);
  lua_pushlightuserdata(L, (void *)key);
  lua_insert(L, -2);
  lua_rawset(L, table);
}

/* LuaJIT has these two under their own names, but Lua 5.1 does not. */
#define luaL_setfuncs abi_setfuncs
#define luaL_setmetatable abi_setmetatable

static inline void abi_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues) {
  for (const luaL_Reg *each = functions; each->name; each++) {
    for (int i = 0; i < upvalues; i++) lua_pushvalue(L, -upvalues);
    lua_pushcclosure(L, each->func, upvalues);
    lua_setfield(L, -upvalues - 2, each->name);
  }
  lua_pop(L, upvalues);
}

static inline void abi_setmetatable(lua_State *L, const char *name) {
  lua_getfield(L, LUA_REGISTRYINDEX, name);
  lua_setmetatable(L, -2);
}

#endif

/* What came with 5.3 */

#if LUA_VERSION_NUM >= 503

int lua_isinteger(lua_State *L, int index);
lua_Integer lua_tointegerx(lua_State *L, int index, int *is_integer);
size_t lua_stringtonumber(lua_State *L, const char *text);
void lua_rotate(lua_State *L, int index, int steps);
void lua_copy(lua_State *L, int from, int to);

#define lua_insert(L, index) lua_rotate(L, index, 1)
#define lua_remove(L, index) (lua_rotate(L, index, -1), lua_pop(L, 1))
#define lua_replace(L, index) (lua_copy(L, -1, index), lua_pop(L, 1))

#else

void lua_remove(lua_State *L, int index);
void lua_replace(lua_State *L, int index);
#if LUA_VERSION_NUM == 502
void lua_insert(lua_State *L, int index);
#endif

/* Every number is a double. One counts as an integer if it is whole, and lua_Integer can hold it.
 */
static inline bool abi_is_whole(lua_Number number) {
  return number >= -0x1p63 && number < 0x1p63 && number == (lua_Number)(lua_Integer)number;
}

static inline int lua_isinteger(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TNUMBER && abi_is_whole(lua_tonumber(L, index));
}

#define lua_tointegerx abi_tointegerx

static inline lua_Integer abi_tointegerx(lua_State *L, int index, int *is_integer) {
  bool is_whole = lua_isinteger(L, index);
  if (is_integer) *is_integer = is_whole;
  return is_whole ? (lua_Integer)lua_tonumber(L, index) : 0;
}

static inline void lua_stringtonumber(lua_State *L, const char *text) {
  lua_pushstring(L, text);
  lua_pushnumber(L, lua_tonumber(L, -1));
  lua_replace(L, -2);
}

#endif

#define lua_tointeger(L, index) lua_tointegerx(L, index, NULL)

/* What came with 5.4 */

#if LUA_VERSION_NUM >= 504

int lua_gc(lua_State *L, int option, ...);
void lua_toclose(lua_State *L, int index);
void *lua_newuserdatauv(lua_State *L, size_t size, int user_values);
int lua_getiuservalue(lua_State *L, int index, int place);
int lua_setiuservalue(lua_State *L, int index, int place);
int luaL_typeerror(lua_State *L, int index, const char *expected);

#else

int lua_gc(lua_State *L, int option, int argument);
void *lua_newuserdata(lua_State *L, size_t size);

#define lua_gc(L, option) lua_gc(L, option, 0)

static inline int luaL_typeerror(lua_State *L, int index, const char *expected) {
  const char *actual = lua_typename(L, lua_type(L, index));
  return luaL_argerror(L, index, lua_pushfstring(L, "%s expected, got %s", expected, actual));
}

/* The value is closed by its finalizer instead. */
#define lua_toclose(L, index) ((void)(L))

/* A userdata has one value, which is a table of its user values. */
#if LUA_VERSION_NUM == 501
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv
#endif
void lua_getuservalue(lua_State *L, int index);
void lua_setuservalue(lua_State *L, int index);

static inline void *lua_newuserdatauv(lua_State *L, size_t size, int user_values) {
  void *memory = lua_newuserdata(L, size);
  if (user_values > 0) {
    lua_createtable(L, user_values, 0);
    lua_setuservalue(L, -2);
  }
  return memory;
}

static inline int lua_getiuservalue(lua_State *L, int index, int place) {
  lua_getuservalue(L, index);
  int type = lua_rawgeti(L, -1, place);
  lua_replace(L, -2);
  return type;
}

static inline void lua_setiuservalue(lua_State *L, int index, int place) {
  lua_getuservalue(L, index);
  lua_insert(L, -2);
  lua_rawseti(L, -2, place);
  lua_pop(L, 1);
}

#endif

#endif
