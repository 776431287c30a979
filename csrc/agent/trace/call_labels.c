/* The labeler is slow next to a call, so its answers are cached. call_labels.h documents the
 * exported functions. */
#include "agent/trace/call_labels.h"

#include <stdio.h>
#include <string.h>

#define NAME_BYTES 101
#define CACHE_SIZE 8192
#define HASH_MULTIPLIER 31

/* A question to the labeler, and its answer. */
typedef struct {
  const char *chunk; /* It is only compared, since the chunk may have been freed. */
  char place[LUA_IDSIZE];
  int line;
  char name[NAME_BYTES];
  char label[FUNCTION_LABEL_BYTES];
  size_t size; /* It is 0 until there is an answer. */
} Answer;

static Answer cache[CACHE_SIZE];
static lua_State *labeling_host;
static int labeler_index;

void call_labels_use(lua_State *host, int labeler) {
  labeling_host = host;
  labeler_index = labeler;
}

/* Calls the labeler, which is argument 1. Argument 2 is the Answer to fill in, and argument 3 is
 * the lua_Debug of a Lua function, or NULL. */
static int call_labeler(lua_State *host) {
  Answer *answer = lua_touserdata(host, 2);
  const lua_Debug *source = lua_touserdata(host, 3);
  lua_settop(host, 1);
  lua_pushstring(host, answer->name);
  if (source) {
    lua_pushlstring(host, source->source, source->srclen);
    lua_pushstring(host, source->short_src);
    lua_pushinteger(host, source->linedefined);
  }
  lua_call(host, lua_gettop(host) - 1, 1);
  (void)snprintf(answer->label, sizeof answer->label, "%s", luaL_checkstring(host, -1));
  return 0;
}

/* If the labeler fails, the label says nothing of the function. */
static void ask(Answer *answer, const lua_Debug *source) {
  lua_State *host = labeling_host;
  lua_pushcfunction(host, call_labeler);
  lua_pushvalue(host, labeler_index);
  lua_pushlightuserdata(host, answer);
  lua_pushlightuserdata(host, (void *)source);
  if (lua_pcall(host, 3, 0, 0) != LUA_OK) {
    lua_pop(host, 1);
    (void)snprintf(answer->label, sizeof answer->label, "function");
  }
  answer->size = strlen(answer->label);
}

static Answer *place_in_cache(const char *name, const char *chunk, int line) {
  uintptr_t hash = (uintptr_t)chunk * HASH_MULTIPLIER + (uintptr_t)line;
  for (const char *next = name; *next; next++) hash = hash * HASH_MULTIPLIER + (unsigned char)*next;
  return &cache[hash % CACHE_SIZE];
}

size_t call_label(const char *name, const lua_Debug *source, char label[FUNCTION_LABEL_BYTES]) {
  const char *chunk = source ? source->source : NULL;
  const char *place = source ? source->short_src : "";
  int line = source ? source->linedefined : -1;
  Answer *answer = place_in_cache(name, chunk, line);
  bool is_same_place = answer->chunk == chunk && strcmp(answer->place, place) == 0;
  bool is_same_function = answer->line == line && strncmp(answer->name, name, NAME_BYTES - 1) == 0;
  /* A new chunk may have the address of an old one, so the labeler sees every main chunk. */
  if (answer->size == 0 || !is_same_place || !is_same_function || line == 0) {
    *answer = (Answer){.chunk = chunk, .line = line};
    (void)snprintf(answer->place, sizeof answer->place, "%s", place);
    (void)snprintf(answer->name, sizeof answer->name, "%s", name);
    ask(answer, source);
  }
  memcpy(label, answer->label, answer->size + 1);
  return answer->size;
}
