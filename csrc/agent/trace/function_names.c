/* A Lua function has no name of its own. Lua names a call after the variable that it went through,
 * and has no name for a tail call or a call from C. This file then looks for a variable or a field
 * that holds the function. What it learns is cached outside the Lua heap.
 *
 * function_names.h documents the exported function. */
#include "agent/trace/function_names.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define NAME_BYTES 101
#define CACHE_BITS 12
#define GOLDEN_RATIO 0x9E3779B97F4A7C15U /* This is the multiplier of Fibonacci hashing. */

/* These bound the cost of a search. */
#define MAX_LEVELS 12
#define MAX_FIELDS 1000

/* Identifies the code of a function, which all its closures share. */
typedef struct {
  uintptr_t address; /* That of a C function, or of the name of a Lua function's source. */
  int first_line;
  int last_line;
} Code;

/* What is known of one closure, or of all the closures of some code. */
typedef struct {
  const void *closure; /* It is NULL in an entry about code. */
  Code code;
  bool examined; /* Whether a closure's upvalues were read, or tables were searched for code. */
  bool is_own;   /* Whether it is part of luaperf. */
  char name[NAME_BYTES];
} Entry;

/* The function that is being looked for, and the best name so far. */
typedef struct {
  int function;   /* Its index on the stack. */
  bool in_tables; /* Whether to look in the tables that variables hold, not at the variables. */
  char *name;
} Search;

static Entry closures[1 << CACHE_BITS];
static Entry codes[1 << CACHE_BITS];

/* Returns an entry, which is blank if the cache had another in its place. */
static Entry *entry_in(Entry *cache, const void *closure, Code code) {
  uint64_t key = (uintptr_t)closure + code.address + (uint64_t)code.first_line;
  Entry *entry = &cache[(key * GOLDEN_RATIO) >> (64 - CACHE_BITS)];
  bool matches = entry->closure == closure && entry->code.address == code.address &&
                 entry->code.first_line == code.first_line &&
                 entry->code.last_line == code.last_line;
  if (!matches) *entry = (Entry){.closure = closure, .code = code};
  return entry;
}

/* `info` must have the "S" fields of the function at `index`. */
static Code code_of(lua_State *L, int index, const lua_Debug *info) {
  lua_CFunction c_function = lua_tocfunction(L, index);
  uintptr_t address = c_function ? (uintptr_t)c_function : (uintptr_t)info->source;
  return (Code){address, info->linedefined, info->lastlinedefined};
}

/* Lua puts the names of its temporary and stripped variables in parentheses. */
static bool is_name(const char *name) {
  return name && name[0] != '\0' && name[0] != '(' && name[0] != '?';
}

/* `table` is the name of the module that has the key, or NULL. A global has no prefix. */
static void set_name(char *name, const char *table, const char *key) {
  bool is_field = table && strcmp(table, LUA_GNAME) != 0;
  (void)snprintf(name, NAME_BYTES, "%s%s%s", is_field ? table : "", is_field ? "." : "", key);
}

static bool is_in_luaperf(lua_CFunction function) {
  Dl_info ours;
  Dl_info theirs;
  if (!function || !dladdr(codes, &ours) || !dladdr((void *)function, &theirs)) return false;
  return ours.dli_fbase == theirs.dli_fbase;
}

/* Returns whether the function at `index` is a C function of luaperf, is the part of `require` that
 * finds luaperf's modules, or is made by agent/zone_wrappers.lua. A wrapper is stripped, and has
 * such a C function as an upvalue. */
static bool is_own_function(lua_State *L, int index, const lua_Debug *info) {
  if (lua_iscfunction(L, index)) return is_in_luaperf(lua_tocfunction(L, index));
  if (strstr(info->source, "/luaperf/agent/boot.lua")) return true;
  /* This is the source of a function that was stripped of its debug information. */
  if (strcmp(info->source, "=?") != 0) return false;
  bool is_own = false;
  for (int i = 1; !is_own && lua_getupvalue(L, index, i); i++) {
    is_own = is_in_luaperf(lua_tocfunction(L, -1));
    lua_pop(L, 1);
  }
  return is_own;
}

/* Notes the names of the Lua functions among a function's upvalues. That must be done ahead of
 * time, because a tail call removes the calling function from the stack. */
static void note_upvalues(lua_State *L, int function) {
  for (int i = 1;; i++) {
    const char *name = lua_getupvalue(L, function, i);
    if (!name) return;
    if (is_name(name) && lua_isfunction(L, -1) && !lua_iscfunction(L, -1)) {
      lua_Debug info;
      lua_pushvalue(L, -1);
      lua_getinfo(L, ">S", &info);
      Entry *entry = entry_in(closures, lua_topointer(L, -1), code_of(L, -1, &info));
      if (!entry->name[0]) set_name(entry->name, NULL, name);
    }
    lua_pop(L, 1);
  }
}

/* Looks among the fields of the value on top, if that is a table. Of several names, it keeps the
 * shortest and then the first in order, because the order of a table differs from run to run. */
static void search_table(lua_State *L, const Search *search, const char *table_name) {
  if (!lua_istable(L, -1)) return;
  int top = lua_gettop(L);
  lua_pushnil(L);
  for (int fields = 0; fields < MAX_FIELDS && lua_next(L, top); fields++) {
    if (lua_rawequal(L, -1, search->function) && lua_type(L, -2) == LUA_TSTRING) {
      char name[NAME_BYTES];
      set_name(name, table_name, lua_tostring(L, -2));
      size_t best = strlen(search->name);
      bool wins_tie = strlen(name) == best && strcmp(name, search->name) < 0;
      if (best == 0 || strlen(name) < best || wins_tie) set_name(search->name, NULL, name);
    }
    lua_pop(L, 1);
  }
  lua_settop(L, top);
}

/* Looks among the globals and the fields of the loaded modules. */
static void search_modules(lua_State *L, const Search *search) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) == LUA_TTABLE) {
    lua_pushnil(L);
    while (lua_next(L, -2)) {
      if (lua_type(L, -2) == LUA_TSTRING) search_table(L, search, lua_tostring(L, -2));
      lua_pop(L, 1);
    }
  }
  lua_pop(L, 1);
}

/* Looks at the variable whose value is on top, and pops the value. */
static void search_variable(lua_State *L, const Search *search, const char *name) {
  if (search->in_tables) {
    search_table(L, search, NULL);
  } else if (is_name(name) && lua_rawequal(L, -1, search->function)) {
    set_name(search->name, NULL, name);
  }
  lua_pop(L, 1);
}

/* Looks at the variables of the calls on the stack. An outer variable replaces an inner one, which
 * is more likely to be a parameter with a name like "callback". */
static void search_stack(lua_State *L, const Search *search) {
  lua_Debug frame;
  for (int level = 0; level <= MAX_LEVELS && lua_getstack(L, level, &frame); level++) {
    for (int i = 1;; i++) {
      const char *name = lua_getlocal(L, &frame, i);
      if (!name) break;
      search_variable(L, search, name);
    }
    lua_getinfo(L, "f", &frame);
    for (int i = 1;; i++) {
      const char *name = lua_getupvalue(L, -1, i);
      if (!name) break;
      search_variable(L, search, name);
    }
    lua_pop(L, 1);
  }
}

/* Returns the entry of a C function. Its name is the one that it has in a module, if it has one. */
static const Entry *examine_c_function(lua_State *L, int function, const lua_Debug *event) {
  Entry *entry = entry_in(codes, NULL, code_of(L, function, event));
  if (entry->examined) return entry;
  entry->examined = true;
  entry->is_own = is_own_function(L, function, event);
  /* The closures of one C function may do different things, so they cannot share a name. */
  bool has_upvalues = lua_getupvalue(L, function, 1) != NULL;
  if (!has_upvalues) search_modules(L, &(Search){function, true, entry->name});
  return entry;
}

static Entry *examine_lua_function(lua_State *L, int function, const lua_Debug *event) {
  const void *closure = lua_topointer(L, function);
  Code code = code_of(L, function, event);
  Entry *entry = entry_in(closures, closure, code);
  if (entry->examined) return entry;
  note_upvalues(L, function);
  entry = entry_in(closures, closure, code); /* An upvalue may have taken the entry's place. */
  entry->examined = true;
  entry->is_own = is_own_function(L, function, event);
  return entry;
}

/* Looks for a name for a function whose call has none, and puts it in `name`, which must be empty.
 * Searching tables is slow, so that is done once for all the closures of the same code. */
static void find_name(lua_State *L, int function, const lua_Debug *event, char *name) {
  search_stack(L, &(Search){function, false, name});
  if (name[0] || lua_iscfunction(L, function)) return;
  Entry *shared = entry_in(codes, NULL, code_of(L, function, event));
  if (shared->examined) return;
  Search search = {function, true, name};
  search_stack(L, &search);
  search_modules(L, &search);
  shared->examined = name[0] == '\0';
}

/* This and label_lua_function do what function_label does, each for one kind of function. */
static size_t label_c_function(lua_State *L, int function, const lua_Debug *event, char *label) {
  const Entry *entry = examine_c_function(L, function, event);
  if (entry->is_own) return 0;
  char found[NAME_BYTES] = "";
  const char *name = entry->name[0] ? entry->name : event->name;
  if (!is_name(name)) {
    find_name(L, function, event, found);
    name = found[0] ? found : "function";
  }
  return call_label(name, NULL, label);
}

static size_t label_lua_function(lua_State *L, int function, const lua_Debug *event, char *label) {
  Entry *entry = examine_lua_function(L, function, event);
  if (entry->is_own) return 0;
  const char *name = event->name;
  if (event->what[0] == 'm') {
    name = "main chunk";
  } else if (!is_name(name)) {
    if (!entry->name[0]) find_name(L, function, event, entry->name);
    name = entry->name[0] ? entry->name : "function";
  }
  return call_label(name, event, label);
}

size_t function_label(lua_State *L, lua_Debug *event, char label[FUNCTION_LABEL_BYTES]) {
  lua_getinfo(L, "Snf", event);
  int function = lua_gettop(L);
  size_t size = lua_iscfunction(L, function) ? label_c_function(L, function, event, label)
                                             : label_lua_function(L, function, event, label);
  lua_settop(L, function - 1);
  return size;
}
