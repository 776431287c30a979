/* Gives Lua a session. Its tables are copied under their mutex before any Lua value is made, since
 * making one can raise. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/profile/samples.h"
#include "base/clock.h"
#include "tool/attach/session.h"
#include "tool/tool.h"

#define MAX_RATE 10000

typedef struct {
  Session session;
  rlim_t descriptor_limit; /* What it was before it was raised, or 0. */
  int64_t cpu_ns;          /* This and the next are totals over the rounds that have ended. */
  int64_t system_ns;
  int64_t round_cpu_ns; /* This and the next are the session's at the start of the round. */
  int64_t round_system_ns;
} Handle;

static Handle *check_handle(lua_State *L) {
  Handle *handle = luaL_checkudata(L, 1, SESSION_TYPE);
  if (!handle->session.store) luaL_error(L, "the session is closed");
  return handle;
}

static void set_flag(lua_State *L, const char *key, bool flag) {
  lua_pushboolean(L, flag);
  lua_setfield(L, -2, key);
}

static void set_text(lua_State *L, const char *key, const char *text) {
  if (text) bind_set_string(L, key, text, strlen(text));
}

/* Says why a process or a thread could not be followed. */
static void set_refusal(lua_State *L, int error) {
  if (error == E2BIG) {
    lua_pushfstring(L, "the limit is %d threads and %d programs", SESSION_MAX_THREADS,
                    SESSION_MAX_ORIGINS);
  } else if (error == EMFILE) {
    lua_pushliteral(L, "luaperf may open too few files; raise `ulimit -Hn`");
  } else {
    lua_pushstring(L, bind_reason(error));
  }
  lua_setfield(L, -2, "refusal");
  set_flag(L, "is_forbidden", error == EPERM || error == EACCES);
}

/* A session has several descriptors for each thread. Returns the limit as it was. */
static rlim_t set_descriptor_limit(rlim_t wanted) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  rlim_t before = limit.rlim_cur;
  limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return before;
}

/* Brings the totals up to date. */
static void count_round(Handle *handle) {
  Session *session = &handle->session;
  if (!session->is_closing) census_take(session, NULL);
  pthread_mutex_lock(&session->mutex);
  if (session->is_running) {
    handle->cpu_ns += session->cpu_ns - handle->round_cpu_ns;
    handle->system_ns += session->system_ns - handle->round_system_ns;
  }
  handle->round_cpu_ns = session->cpu_ns;
  handle->round_system_ns = session->system_ns;
  pthread_mutex_unlock(&session->mutex);
}

static int start(lua_State *L) {
  Handle *handle = check_handle(L);
  count_round(handle);
  handle->session.is_running = !handle->session.is_closing;
  return 0;
}

static int stop(lua_State *L) {
  Handle *handle = check_handle(L);
  count_round(handle);
  handle->session.is_running = false;
  return 0;
}

static int finish(lua_State *L) {
  stop(L);
  session_end(&check_handle(L)->session);
  return 0;
}

/* session:allow_many_threads() */
static int allow_many_threads(lua_State *L) {
  Handle *handle = check_handle(L);
  if (!handle->descriptor_limit) handle->descriptor_limit = set_descriptor_limit(RLIM_INFINITY);
  return 0;
}

typedef struct {
  pid_t pid;
  uint32_t origin;
  int state_count;
  uintptr_t states[SESSION_MAX_STATES];
} TargetCopy;

static int processes(lua_State *L) {
  Session *session = &check_handle(L)->session;
  Buffer *copies = bind_push_buffer(L);
  pthread_mutex_lock(&session->mutex);
  for (const Target *target = session->targets; target; target = target->next) {
    TargetCopy copy = {target->pid, target->origin, target->state_count, {0}};
    memcpy(copy.states, target->states, sizeof copy.states);
    if (!target->has_ended) buffer_add(copies, &copy, sizeof copy);
  }
  pthread_mutex_unlock(&session->mutex);
  lua_newtable(L);
  for (size_t i = 0; i < copies->size / sizeof(TargetCopy); i++) {
    const TargetCopy *copy = (const TargetCopy *)copies->bytes + i;
    lua_newtable(L);
    bind_set_integer(L, "pid", copy->pid);
    if (copy->origin) bind_set_integer(L, "origin", copy->origin);
    lua_newtable(L);
    for (int place = 0; place < copy->state_count; place++) {
      lua_pushinteger(L, (lua_Integer)copy->states[place]);
      lua_rawseti(L, -2, place + 1);
    }
    lua_setfield(L, -2, "states");
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

static int origins(lua_State *L) {
  Session *session = &check_handle(L)->session;
  lua_newtable(L);
  for (uint32_t number = 1;; number++) {
    pthread_mutex_lock(&session->mutex);
    Origin origin = number <= session->origin_count ? session->origins[number] : (Origin){0};
    pthread_mutex_unlock(&session->mutex);
    if (!origin.program) return 1;
    lua_newtable(L);
    set_text(L, "program", origin.program);
    set_text(L, "lua", origin.lua);
    if (origin.root_fd >= 0) bind_set_integer(L, "root", origin.root_fd);
    bind_set_integer(L, "start_ticks", origin.start_ticks);
    bind_set_integer(L, "started_ns", task_unix_ns_of_ticks(origin.start_ticks));
    set_flag(L, "has_run_traces", origin.has_run_traces);
    set_flag(L, "lacks_collector", origin.lacks_collector);
    lua_rawseti(L, -2, number);
  }
}

/* Pushes a copy of a view's sums as a string, and then memory with what they have gained since an
 * earlier such copy. The view gets the latter as its sums. */
static void push_gains(lua_State *L, Session *session, Store *view, Text earlier) {
  size_t size = ((size_t)store_sum_of_kind(SUM_KINDS, false) + view->stacks.count) * sizeof(Sum);
  Sum *sums = lua_newuserdatauv(L, size, 0);
  pthread_mutex_lock(&session->mutex);
  memcpy(sums, view->sums, size);
  pthread_mutex_unlock(&session->mutex);
  lua_pushlstring(L, (const char *)sums, size);
  lua_insert(L, -2);
  for (size_t i = 0; i < size / sizeof(Sum) && i < earlier.size / sizeof(Sum); i++) {
    Sum before;
    memcpy(&before, earlier.bytes + i * sizeof before, sizeof before);
    sums[i].weight -= before.weight;
    sums[i].samples -= before.samples;
  }
  view->sums = sums;
}

/* session:samples(earlier sums) -> samples, facts */
static int samples(lua_State *L) {
  Handle *handle = check_handle(L);
  Session *session = &handle->session;
  Text earlier;
  earlier.bytes = luaL_optlstring(L, 2, "", &earlier.size);
  count_round(handle);
  Store view;
  store_view(&view, session->store, session->store->private_bytes);
  push_gains(L, session, &view, earlier);
  int sums = lua_gettop(L) - 1;
  samples_push(L, &view);
  pthread_mutex_lock(&session->mutex);
  Session copy = {
      .error = session->error,
      .unproven_ns = session->unproven_ns,
      .unregistered = session->unregistered,
      .delay_ns = session->delay_ns,
  };
  pthread_mutex_unlock(&session->mutex);
  lua_newtable(L);
  lua_pushvalue(L, sums);
  lua_setfield(L, -2, "sums");
  bind_set_integer(L, "cpu_ns", handle->cpu_ns);
  bind_set_integer(L, "system_ns", handle->system_ns);
  bind_set_integer(L, "delay_ns", copy.delay_ns);
  bind_set_integer(L, "unproven_ns", copy.unproven_ns);
  bind_set_integer(L, "unregistered", copy.unregistered);
  set_flag(L, "sees_kernel", session->sees_kernel || !session->store->sampling.uses_perf);
  if (copy.error) set_refusal(L, copy.error);
  if (session->events_error) set_text(L, "perf_refusal", bind_reason(session->events_error));
  return 2;
}

typedef struct {
  pid_t pid;
  pid_t tid;
  TaskStatus status;
  bool has_stack;
  bool has_missed;
  Stack last;
} ThreadCopy;

static void push_last_stack(lua_State *L, const Stack *last) {
  lua_newtable(L);
  for (int i = 0; i < last->depth; i++) {
    lua_newtable(L);
    bind_set_integer(L, "place", last->frames[i]);
    if (last->lines[i] > 0) bind_set_integer(L, "line", last->lines[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

static int threads(lua_State *L) {
  Session *session = &check_handle(L)->session;
  Buffer *copies = bind_push_buffer(L);
  pthread_mutex_lock(&session->mutex);
  for (const Thread *thread = session->threads; thread; thread = thread->next) {
    ThreadCopy copy = {.pid = thread->target->pid, .tid = thread->tid, .has_stack = thread->last};
    copy.has_missed = thread->has_missed;
    if (thread->last) copy.last = *thread->last;
    bool is_there = !thread->has_ended && task_read_status(thread->status_fd, &copy.status);
    if (is_there) buffer_add(copies, &copy, sizeof copy);
  }
  pthread_mutex_unlock(&session->mutex);
  lua_newtable(L);
  for (size_t i = 0; i < copies->size / sizeof(ThreadCopy); i++) {
    const ThreadCopy *copy = (const ThreadCopy *)copies->bytes + i;
    lua_newtable(L);
    bind_set_integer(L, "pid", copy->pid);
    bind_set_integer(L, "tid", copy->tid);
    set_text(L, "name", copy->status.name);
    set_flag(L, "waiting", copy->has_stack ? copy->last.is_waiting : copy->status.state != 'R');
    set_flag(L, "stopped", copy->status.state == 'T' || copy->status.state == 't');
    set_flag(L, "has_missed", copy->has_missed);
    if (copy->has_stack) push_last_stack(L, &copy->last);
    if (copy->has_stack) lua_setfield(L, -2, "frames");
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

static int close_session(lua_State *L) {
  Handle *handle = luaL_checkudata(L, 1, SESSION_TYPE);
  if (!handle->session.period_ns) return 0;
  session_close(&handle->session);
  if (handle->descriptor_limit) set_descriptor_limit(handle->descriptor_limit);
  *handle = (Handle){0};
  return 0;
}

/* Returns 0 if this process may read another's memory, and otherwise an errno. */
static int check_access(pid_t pid) {
  char byte;
  struct iovec local = {&byte, 1};
  struct iovec remote = {NULL, 1};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) >= 0 || errno == EFAULT ? 0 : errno;
}

/* core.attach(settings) -> session | nil, message, errno */
static int attach(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_Integer pid = bind_integer_field(L, 1, "pid", 0);
  lua_Integer rate = bind_integer_field(L, 1, "rate", 0);
  luaL_argcheck(L, pid > 0 && pid <= INT32_MAX, 1, "'pid' is not a process");
  luaL_argcheck(L, rate >= 1 && rate <= MAX_RATE, 1, "'rate' is out of range");
  Session settings = {
      .root = (pid_t)pid,
      .follows_children = bind_flag_field(L, 1, "children"),
      .spares_root = bind_flag_field(L, 1, "spares_root"),
      .only_commands = bind_flag_field(L, 1, "only_commands"),
      .wants_native = bind_flag_field(L, 1, "native"),
      .keeps_last = bind_flag_field(L, 1, "keeps_last"),
      .mode = bind_flag_field(L, 1, "waits") ? MODE_WALL : MODE_CPU,
      .period_ns = NS_PER_SECOND / rate,
  };
  int error = NATIVE_IS_SUPPORTED ? check_access(settings.root) : ENOTSUP;
  if (error) return bind_result(L, error, NULL);
  Handle *handle = bind_new(L, SESSION_TYPE, sizeof *handle, 0);
  handle->session = settings;
  /* A command that this process starts must get the limit as it is. */
  if (settings.root != getpid()) handle->descriptor_limit = set_descriptor_limit(RLIM_INFINITY);
  if (settings.root == getpid()) prctl(PR_SET_CHILD_SUBREAPER, 1);
  error = session_open(&handle->session);
  if (!error) return 1;
  lua_replace(L, 1);
  close_session(L);
  return bind_result(L, error, NULL);
}

/* core.reap_orphans(pid) -> whether there are children left */
static int reap_orphans(lua_State *L) {
  pid_t spared = (pid_t)luaL_checkinteger(L, 1);
  while (true) {
    siginfo_t info = {0};
    bool has_children = waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
    if (!has_children || info.si_pid == 0 || info.si_pid == spared) {
      lua_pushboolean(L, has_children);
      return 1;
    }
    waitpid(info.si_pid, NULL, 0);
  }
}

void bind_attach(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"start", start},
      {"stop", stop},
      {"finish", finish},
      {"processes", processes},
      {"origins", origins},
      {"samples", samples},
      {"threads", threads},
      {"inspect", inspect_open},
      {"allow_many_threads", allow_many_threads},
      {NULL, NULL},
  };
  bind_class(L, SESSION_TYPE, methods, close_session);
  inspect_register(L);
  bind_set_function(L, "attach", attach);
  bind_set_function(L, "reap_orphans", reap_orphans);
}
