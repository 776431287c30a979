/* Gives the tool the arena of a script, and the signals that come while the script runs. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "agent/os/message.h"
#include "agent/profile/samples.h"
#include "agent/trace/trace.h"
#include "base/arena.h"
#include "base/clock.h"
#include "tool/tool.h"
#include "trace/import.h"
#include "trace/save.h"

#define ARENA_TYPE "luaperf.Arena"

#define MAX_MESSAGE_BYTES ((size_t)64 << 20)

/* core.arena(name, task) -> arena, descriptor | nil, message, errno */
static int new_arena(lua_State *L) {
  const char *name = bind_check_text(L, 1);
  size_t wanted = (size_t)luaL_optinteger(L, 3, 0);
  lua_settop(L, 2);
  Arena *arena = bind_new(L, ARENA_TYPE, sizeof *arena, 0);
  arena->fd = -1;
  Buffer *task = bind_push_buffer(L);
  lua_pushvalue(L, 2);
  message_encode(L, lua_gettop(L), task);
  int error = task->failed ? ENOMEM : arena_create(arena, name, wanted, task->bytes, task->size);
  if (error)
    return bind_result(L, error,
                       "cannot make memory to share with the script; see `ulimit -f` and `-v`");
  lua_pushvalue(L, 3);
  lua_pushinteger(L, arena->fd);
  return 2;
}

static const Arena *check_arena(lua_State *L) {
  const Arena *arena = luaL_checkudata(L, 1, ARENA_TYPE);
  if (!arena->bytes) luaL_error(L, "the arena is closed");
  return arena;
}

/* arena:withhold() keeps the descriptor from the children that start from now on. */
static int withhold(lua_State *L) {
  fcntl(check_arena(L)->fd, F_SETFD, FD_CLOEXEC);
  return 0;
}

/* arena:is_in_use() -> boolean */
static int is_in_use(lua_State *L) {
  lua_pushboolean(L, arena_is_in_use(check_arena(L)));
  return 1;
}

/* arena:parts() -> list, whether it has overflowed, whether it has its full size */
static int parts(lua_State *L) {
  static const char *const KINDS[] = {"none", "message", "store", "tracer", "lane"};
  const Arena *arena = check_arena(L);
  lua_newtable(L);
  for (size_t i = 0; i < arena_part_count(arena); i++) {
    Part part = arena_part(arena, i);
    lua_newtable(L);
    bind_set_string(L, "kind", KINDS[part.kind], strlen(KINDS[part.kind]));
    bind_set_integer(L, "process", part.process);
    bind_set_integer(L, "pid", part.pid);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  lua_pushboolean(L, arena_has_overflowed(arena));
  lua_pushboolean(L, arena_has_full_size(arena));
  return 3;
}

/* arena:read(place) -> the value of a message, or the samples of a store that is intact */
static int read_part(lua_State *L) {
  const Arena *arena = check_arena(L);
  size_t index = (size_t)luaL_checkinteger(L, 2) - 1;
  luaL_argcheck(L, index < arena_part_count(arena), 2, "no such part");
  Part part = arena_part(arena, index);
  if (part.kind == PART_MESSAGE && part.size <= MAX_MESSAGE_BYTES) {
    return message_decode(L, part.bytes, part.size);
  }
  Store view;
  if (part.kind != PART_STORE || !store_view(&view, part.bytes, part.size)) return 0;
  if (!store_is_intact(&view)) return 0;
  samples_push(L, &view);
  return 1;
}

/* Pushes the memory for the labels in the list at `index`, which start at 0. */
static void push_labels(lua_State *L, int index, Import *import) {
  import->label_count = lua_rawlen(L, index) + 1;
  Text *labels = lua_newuserdatauv(L, import->label_count * sizeof *labels, 0);
  for (size_t i = 0; i < import->label_count; i++) {
    lua_rawgeti(L, index, (lua_Integer)i);
    labels[i].bytes = luaL_checklstring(L, -1, &labels[i].size);
    lua_pop(L, 1);
  }
  import->labels = labels;
}

/* arena:write_trace(model, path, options) -> events, discarded frames | nil, message, errno */
static int write_trace(lua_State *L) {
  enum { MODEL = 2, PATH, OPTIONS, LABELS };
  Import import = {.arena = check_arena(L)};
  const TracerHandle *model = luaL_checkudata(L, MODEL, TRACER_TYPE);
  luaL_argcheck(L, model->tracer, MODEL, "the tracer is closed");
  const char *path = bind_check_text(L, PATH);
  lua_settop(L, OPTIONS);
  import.process = (uint32_t)bind_integer_field(L, OPTIONS, "process", 0);
  import.ran_until_now = bind_flag_field(L, OPTIONS, "ran_until_now");
  bool even_empty = bind_flag_field(L, OPTIONS, "even_empty");
  if (lua_getfield(L, OPTIONS, "labels") == LUA_TTABLE) push_labels(L, LABELS, &import);
  Tracer *tracer;
  int error = tracer_new(&tracer);
  if (error) return bind_raise(L, error, "cannot make a tracer");
  tracer->options = model->tracer->options;
  tracer->options.strings = NULL; /* They stay the model's. */
  uint64_t events;
  error = trace_import(tracer, &import, &events);
  if (!error && (events > 0 || even_empty)) error = trace_save(tracer, path);
  uint64_t discarded = tracer->status->discarded;
  tracer_release(tracer);
  if (error) return bind_result(L, error, path);
  lua_pushinteger(L, (lua_Integer)events);
  lua_pushinteger(L, (lua_Integer)discarded);
  return 2;
}

static int close_arena(lua_State *L) {
  arena_close(luaL_checkudata(L, 1, ARENA_TYPE));
  return 0;
}

/* core.take_signal(deadline_ns) -> number, whether the keyboard sent it | nothing
 * A signal that is ignored, as SIGHUP is under nohup, stays so. But an interpreter always catches
 * SIGINT. */
static int take_signal(lua_State *L) {
  static const int FOR_SCRIPT[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
  int64_t left_ns = luaL_checkinteger(L, 1) - clock_now_ns();
  struct timespec left = clock_timespec(left_ns > 0 ? left_ns : 0);
  /* If this is inherited as ignored, the kernel drops the status of a child. */
  (void)signal(SIGCHLD, SIG_DFL);
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGCHLD);
  for (size_t i = 0; i < sizeof FOR_SCRIPT / sizeof *FOR_SCRIPT; i++) {
    struct sigaction action;
    sigaction(FOR_SCRIPT[i], NULL, &action);
    if (action.sa_handler != SIG_IGN || FOR_SCRIPT[i] == SIGINT) sigaddset(&held, FOR_SCRIPT[i]);
  }
  pthread_sigmask(SIG_BLOCK, &held, NULL);
  siginfo_t info;
  int number = sigtimedwait(&held, &info, &left);
  if (number < 0 || number == SIGCHLD) return 0;
  lua_pushinteger(L, number);
  lua_pushboolean(L, info.si_code == SI_KERNEL && number != SIGHUP);
  return 2;
}

/* core.release_interrupt() lets Ctrl-C reach this process again, after core.take_signal. */
static int release_interrupt(lua_State *L) {
  (void)L;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGINT);
  sigtimedwait(&only, NULL, &(struct timespec){0}); /* One that is pending was for the script. */
  pthread_sigmask(SIG_UNBLOCK, &only, NULL);
  return 0;
}

/* core.ask_for_result(pid) sends the signal that csrc/agent/script.c takes for that request. */
static int ask_for_result(lua_State *L) {
  lua_Integer pid = luaL_checkinteger(L, 1);
  luaL_argcheck(L, pid > 0 && pid <= INT32_MAX, 1, "not a process");
  kill((pid_t)pid, SIGURG);
  return 0;
}

void bind_script_run(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"withhold", withhold}, {"is_in_use", is_in_use},     {"parts", parts},
      {"read", read_part},    {"write_trace", write_trace}, {NULL, NULL},
  };
  bind_class(L, ARENA_TYPE, methods, close_arena);
  bind_set_function(L, "arena", new_arena);
  bind_set_function(L, "take_signal", take_signal);
  bind_set_function(L, "release_interrupt", release_interrupt);
  bind_set_function(L, "ask_for_result", ask_for_result);
}
