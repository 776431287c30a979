/* Lets a worker fork a sibling, and run a command to measure it. */
#include "agent/bind.h"
#include "base/clock.h"
#include "base/command.h"
#include "base/self.h"
#include "base/sibling.h"

static int fork_sibling(lua_State *L) {
  const char *directory = bind_optional_text(L, 2);
  sibling_fork(bind_channel_fd(L, 1), directory);
  return 0;
}

static int run_command(lua_State *L) {
  const char *program = bind_check_text(L, 1);
  const char **argv = bind_push_strings(L, 2);
  CommandRun run;
  int error = command_run(&run, program, argv);
  if (error) return bind_result(L, error, program);
  const CommandReport *report = &run.report;
  const struct rusage *usage = &report->usage;
  lua_newtable(L);
  bind_set_integer(L, "wall_ns", report->ended_ns - report->started_ns);
  bind_set_integer(L, "task-clock", self_cpu_ns(usage));
  bind_set_integer(L, "system_ns",
                   usage->ru_stime.tv_sec * NS_PER_SECOND + usage->ru_stime.tv_usec * 1000);
  bind_set_integer(L, "page-faults", usage->ru_minflt + usage->ru_majflt);
  bind_set_integer(L, "context-switches", usage->ru_nvcsw + usage->ru_nivcsw);
  bind_set_integer(L, "voluntary_switches", usage->ru_nvcsw);
  bind_set_integer(L, "peak_bytes", usage->ru_maxrss * 1024);
  bind_set_integer(L, "floor_bytes", report->floor_kb * 1024);
  bind_set_string(L, "output", run.output, run.output_size);
  lua_pushboolean(L, report->left_running);
  lua_setfield(L, -2, "left_running");
  return 1 + bind_push_ending(L, &report->process);
}

void bind_children(lua_State *L) {
  bind_set_function(L, "fork_sibling", fork_sibling);
  bind_set_function(L, "run_command", run_command);
}
