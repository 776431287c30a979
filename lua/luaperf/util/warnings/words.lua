--- The words of every warning, by its code. Each says what is doubtful, and what would help.
---
--- {NAME} stands for the warning's value of that name, and {NAME:FORM} for that value in one of the forms of
--- init.lua. Where the words depend on the values, a function chooses them.

---@type table<string, string|fun(values: table): string>
local M = {}

-- Measuring

---@param count number
---@return string
local function processes(count)
  return count == 1 and "1 process" or "{processes:whole} processes"
end

M.too_fast =
  "too fast to resolve: even an empty function takes {empty_call_ns:time}; repeat the work inside run"

M.optimised_away = "too fast to resolve: even an empty function takes {empty_call_ns:time}, so LuaJIT may have "
  .. "optimised the work away; take its input from run's argument, and return its result"

M.still_compiling = "LuaJIT's compiler took {share:percent} of the time, which is included; if the code does not "
  .. "make new code as it runs, raise --time or --warmup"

function M.slower_than_budget(values)
  local words = "one call is slower than the whole budget of {budget_ns:time}: "
  if values.processes == 1 then
    return words .. "that call is the only sample; raise --time, or set --processes for an interval"
  end
  return words .. "raise --time"
end

function M.few_processes(values)
  local flag = values.processes_given and "--processes" or "--time"
  return ("measured in only %s, so it is uncertain; raise %s"):format(processes(values.processes), flag)
end

function M.slow_case_limit(values)
  local words = "the calls are so slow that only %s fitted in the limit of {limit_ns:time} for a case, "
    .. "so it is uncertain; set --processes 5 to wait for more"
  return words:format(processes(values.processes))
end

M.collector_changed =
  "'gc' is {asked}, but the code left the collector {found}; remove its call of collectgarbage"

M.varying_time = "the time varies widely; raise --time, or stop other work on this machine"

M.preempted = "other work had the CPU for over {share:tenths} of the time; that time is left out, "
  .. "but the work also slows this code by emptying the CPU's caches, so stop it if you can"

M.preemption_charged = "other threads or processes had the CPU for {share:percent} of the time; that time is "
  .. "included, because they may work for this code; if they do not, stop them and measure again"

--- In a report, these two stand for the two above, and for all entries at once. They have the largest share.
M.any_preempted =
  "other work had the CPU (up to {share:percent}); that time is left out, but stop it if you can"

M.any_charged = "other threads or processes had the CPU (up to {share:percent}), and that time is included; "
  .. "stop them unless they work for this code"

function M.left_running(values)
  local words = "the command left processes running, which were killed, so the time leaves out their work; "
  if values.has_bash_redirect then
    return words .. "sh reads `&>` as `&` and then `>`, so write `>FILE 2>&1`"
  end
  return words .. "end the command with `wait`, or start a server in setup"
end

M.slow_first_call = "the first call took {first_ns:time} but later ones {later_ns:time}, and the time is "
  .. "that of the later ones; if run uses up its input, make a fresh one for each call in prepare"

M.prepare_allocates = "prepare allocates {prepare_bytes:bytes} and run {run_bytes:bytes}, so part of run's "
  .. "garbage is collected during prepare, which is not timed; reuse a table in prepare"

M.other_threads = "the code works in other threads or processes, which the counts leave out; rely on the time"

M.growing_heap = "the heap kept growing (by {growth_bytes:bytes}), so the time leaves out the cost of "
  .. "collecting it later; raise --time, or keep less data alive"

M.single_spike = "near call {call:whole} the code took {excess_ns:time} longer than usual, but only once; "
  .. "if that cost comes again later, raise --time to include it"

M.cost_depends_on_age = "a call took {long_lived_ns:time} in a long-lived process but {fresh_ns:time} in "
  .. "fresh ones; set --warmup, or reset state in prepare"

M.shared_heap =
  "in one process rivals share a heap, and pay for each other's garbage; use perf.run for a verdict"

M.mixed_cores = "this process may move between fast and slow cores, so its times may come from both; "
  .. "use perf.run, or start it with taskset on one kind of core"

-- Versions

local MODULE_REMEDY = "`require` looks in ., lua and src: name other directories with --path, "
  .. "and build C modules with --build"

local PROGRAM_REMEDY = "Name the program by a relative path such as ./bin/tool, and build it with --build"

local WAY_THROUGH = ". If the case really measures only an installed command or a data file, "
  .. "set allow_no_modules (--allow-no-modules)"

M.foreign_module = "{version} DID NOT RUN ITS OWN '{module}', but {file}; build it with --build, "
  .. "or name its directory with --path"

M.installed_module = "{version} DID NOT RUN ITS OWN '{module}' (see {source}), but {file}; build it with "
  .. "--build, or name the directory of the right one with --path"

M.foreign_program = "{version} DID NOT RUN ITS OWN '{program}', but {file}. "
  .. PROGRAM_REMEDY
  .. "; if that is not the project's, name its directory with --path"

M.no_own_module = "NEITHER SIDE LOADED A MODULE FROM ITS OWN TREE for {case}, so both may have run the same code. "
  .. MODULE_REMEDY
  .. WAY_THROUGH

M.no_own_program = "NEITHER SIDE RAN A PROGRAM FROM ITS OWN TREE for {case}, so both may have run the same code. "
  .. PROGRAM_REMEDY
  .. WAY_THROUGH

function M.revision_not_run(values)
  local words = "{version} RAN NO CODE FROM ITS OWN TREE, so the result would not be that revision's. "
  return words .. (values.is_command and PROGRAM_REMEDY or MODULE_REMEDY) .. WAY_THROUGH
end

function M.stale_build(values)
  local words = "{version} RAN A STALE BUILD: {file} is older than {source}. "
  if values.was_built then
    return words .. "The build left it as it was: remove it, or make the build depend on that file"
  end
  return words .. "Build it again, or give the command that does so with --build"
end

M.edited_file =
  "{file} CHANGED WHILE {version} WAS MEASURED. Measure again, or measure a commit, which no edit can reach"

M.not_committed = "{version} READ {file}, WHICH IS NOT AS ITS COMMIT HAS IT. Commit that file, have git "
  .. "ignore it if it is generated, or measure the commit itself with --rev HEAD"

M.other_workload = "{version} DID NOT USE THE SAME WORKLOAD: its {file} differs from that of the spec's own "
  .. "version. Name the file by a relative path, make it the same each time it is generated, and build what "
  .. "uses it with --build"

M.unclear_file = "{version} READ {file}, WHICH MAY BE WORKLOAD OR CODE and differs between the versions. "
  .. "Move the spec and its inputs to a directory such as bench/, and leave the code outside it"

M.not_recorded = "THE FILES THAT {version} READS FOR {case} COULD NOT BE RECORDED, so it may have run other "
  .. "code: {reason}. Recording needs ptrace, and cannot follow sudo. To do without it, set "
  .. "allow_no_modules (--allow-no-modules)"

M.same_version = "{base} and {head} are the same version, so no change is to be expected"

function M.base_is_ahead(values)
  local words = "{base} has %s that head lacks, so what was gained there shows as a loss here. "
    .. "To measure only head's own changes, use --base {base}...{head}"
  return words:format(values.commits == 1 and "1 commit" or "{commits:whole} commits")
end

M.base_not_listed =
  "the specs of {base} could not be listed, so a case that was removed since then goes unnoticed: {reason}"

M.changes_not_bisected = "the working tree has uncommitted changes, and only commits were measured"

-- Anchors

local DRIFTS = "so a history can only estimate the machine's drift there"

M.substitute_anchor =
  "the anchor of {cases} is {substitute:commit}, because {anchor:commit} cannot serve: {reason}"

M.no_anchor = "there is no anchor for {cases}, " .. DRIFTS .. ". {anchor:commit} cannot serve: {reason}"

M.no_anchored_ratio = "too few processes measured {cases} for a ratio to the anchor, "
  .. DRIFTS
  .. "; raise --time or --processes"

M.fails_beside_anchor = "there is no anchor for {cases}, "
  .. DRIFTS
  .. ". It ran alone, but failed beside its anchor: {error}"

M.anchors_not_joined =
  "the new results of {cases} are not joined to those whose anchor is {anchor:commit}, which cannot serve: {reason}"

-- Reading files

--- A file stored only the words of this warning.
M.stored_text = "{text}"

--- The same, where the words say that a side may not have run its own code.
M.stored_wrong_code = "{text}"

M.name_repeated = "an earlier result in the file is also named '{name}', so only their order tells them apart"

M.not_a_number = "values of {metric} that are not finite numbers are left out; the first is in {place}"

M.gap_is_ambiguous =
  "if this file joins runs, some rows' {metric} may have been that of a later run than the first"

M.setting_changed = "its lines are averaged, though the setting '{name}' changes between them; "
  .. "split the file if they are different cases"

M.unit_line_ignored =
  "line {line:whole} has an unknown value, or contradicts an earlier line, so that value is ignored: {text}"

M.comparison_damaged = "a stored comparison is damaged, so its verdict is not shown: {fault}"

M.profile_damaged = "a damaged profile or explanation is left out: {fault}"

-- Comparing stored runs

M.interrupted_file = "{file} was interrupted, and may lack cases"

function M.workloads_differ(values)
  local words =
    "the spec, a helper or a data file differs between the two runs, so a change may not be the code's"
  return values.forced and words
    or words .. "; such cases get no verdict. Use `luaperf compare`, or add --force"
end

function M.machines_differ(values)
  if values.forced then
    return "the runs differ in {differences}, so a change of time may be due to that"
  end
  return "the runs differ in {differences}, so times get no verdict; --force gives one"
end

function M.params_differ(values)
  local words = "{name} was measured with different parameters, {differences}, so "
  return words .. (values.forced and "a change may be due to that" or "it gets no verdict; --force gives one")
end

M.lua_releases_differ = "base ran on Lua {base} and head on Lua {head}, so a change may be due to that"

M.hosts_differ = "the runs are from different hosts ({base}, and {head}); nothing in the files shows "
  .. "another kind of CPU, so times are compared"

M.clocks_differ = "the CPU's clock was at {base:whole} MHz in one run and at {head:whole} MHz in the other, "
  .. "so a change of time may be due to that"

M.units_differ = "{metric} is in {base} in one run and in {head} in the other, so it gets no verdict"

M.not_exact =
  "a file says that {metric} is exact, but it varies in {name}, so it is judged like a measurement"

M.drift_unknown = "a run does not record the machine's speed, so intervals of time allow for a drift of 15%"

M.drift_between_runtimes = "the machine's speed cannot be compared between two runtimes, so intervals of time "
  .. "allow for a drift of 15%"

-- Pooling and storing

M.pooled_despite_conflict = "these runs were pooled though they differ in {difference}"

M.pooled_hosts =
  "these runs come from different hosts ({hosts}), and were pooled because their CPU is the same"

M.pooled_lua_releases = "these runs come from different releases of Lua ({releases}), and were pooled"

M.pooled_diffs = "diffs of different runs were pooled, so in the cases that they share only exact counts "
  .. "get a verdict; merge the runs of each version, and then diff the two results"

M.profiles_overlap = "its profile lacks some of the runs, because two of the files are merges that share a "
  .. "run, and a pooled profile cannot be taken apart; merge the original files"

M.profile_not_pooled =
  "its {mode} profile is left out, because it cannot be pooled with the newer {kept} profile"

M.failed_in_another_run = "it failed in another of the runs: {error}"

--- The message comes from the reader, and names the file.
M.unreadable_stored_run = "{message}"

M.not_one_benchmark = "{path} is left out, because it is not the results of one benchmark"

M.stored_but_not_pooled = "{path} is kept, but not pooled: it differs in {difference}"

-- Profiles

M.not_profiled = "it has no profile: {reason}"

function M.few_samples(values)
  local remedy = values.has_rate and "profile more work, or raise the rate" or "profile more work"
  if values.samples == 0 then
    return "no samples were taken; " .. remedy
  end
  local count = values.samples == 1 and "1 sample" or "{samples:whole} samples"
  return ("with only %s, the shares are rough and the order may be chance; %s"):format(count, remedy)
end

M.lost_samples =
  "{lost:grouped} of {samples:grouped} samples could not be kept, and are in no row and no total"

M.unknown_stacks = "for {share:percent} of the cost the stack could not be read, so other rows may be too low"

M.truncated_stacks =
  "{share:percent} of the cost has stacks that were too deep or too many to keep whole, so some totals may be too low"

M.symbols_unreadable =
  "the native functions of {files} have no names, because the file that ran has been replaced or cannot be read"

M.native_on_one_side = "only one profile has native frames, so a cost that it shows in a native function "
  .. "is the caller's own in the other"

M.sampled_by_hook = "this build of Lua could be sampled only by a debug hook, so there are no lines, and the cost of "
  .. "C functions, coroutines and the collector may be charged to the Lua code around them"

M.no_registers = "perf_event_open was refused, so the samples have no registers: most lines and all native frames "
  .. "are missing, and PUC Lua's collector counts as the code that set it off; `luaperf doctor` says how to allow it"

M.interpreter_needs_registers = "without registers, the code that LuaJIT interprets has no stack"

M.kernel_not_sampled = "this user may not sample the kernel, so its time is one row, and is not in the functions "
  .. "that caused it; run luaperf as root to see those"

M.unproven_samples = "some samples were dropped, because luaperf did not get the thread's CPU in time; "
  .. "lower --rate, or give luaperf the program's CPUs and at least its priority"

M.process_not_followed = "some processes or threads could not be sampled: {reason}"

M.compiled_lines =
  "code that LuaJIT compiled has no lines of its own, so it counts on the line where its trace starts"

M.collector_not_found =
  "the program has no symbol lua_gc, so the collector counts as the code that set it off"

M.coarse_clock = "perf_event_open was refused, so samples came only at the kernel's tick, whatever the rate; "
  .. "`luaperf doctor` says how to allow it, and it needs Linux 5.13 and a `ulimit -i` of 256 or more"

M.source_edited = "text and names are missing where the source changed after it was loaded: {sources}"

M.source_too_large = "text and names are missing where the source is too large to keep: {sources}"

M.source_unproven = "text and names are missing where the file may not hold the code that ran, "
  .. "as when it was written after the program started: {sources}"

M.source_unreadable = "text and names are missing where the source could not be read: {sources}"

M.texts_differ = "the profiles have different texts of {source}, and each text has its own rows"

M.waits_left_out = "the code waits, and a wait is not CPU time; --profile=wall includes it"

M.command_off_cpu = "the command was off the CPU for part of every run; --profile=wall includes that time"

M.garbage_not_reached = "no collection could run, so the garbage is in the row (not reached)"
M.focused = "this has only the stacks that hold {name}, which are {share} of the whole profile"
M.focused_without = M.focused .. "; left out: {left_out}"
M.store_overwritten = "what was recorded of the functions of process {pid} is left out, because the process wrote "
  .. "over that memory; one of its C modules may have a memory error"
M.largest_heap = "this is the heap of process {pid}, the largest of the script's {count} processes"
M.heap_not_collected = "no collection could run when the heap was taken, so the profile has all that was not "
  .. "yet freed, which may include garbage"

M.sampled_differently = "the two were sampled in different ways, so cost may only seem to have moved"

M.of_side = "{side}: {text}"

-- Commands

M.periodic_scaled = "{name} is counted part of the time, and scaled up; count fewer events at once"

M.periodic_dropped = "{count:whole} lines were dropped, because nothing read them from the FIFO"

M.large_threshold = "in {file}, the threshold {given} means {share:percent}; write 0.05 for 5%"

M.arena_full =
  "the memory for recording ran out, so some of the script is missing; raise `ulimit -v` or `ulimit -f`"

M.too_many_forks = "the memory for recording ran out after about {count:whole} processes, so later ones are "
  .. "missing; record for a shorter time with --duration"

-- Traces

M.trace_cut_off = "the file is cut off, so only the events before the cut are shown"

M.unusable_events = "{count:whole} events lack a time, a duration or a beginning, and are left out"

M.threads_left_out = "chunks of threads beyond {last:whole} are left out, the first at offset {offset:whole}"

M.stream_broken = "{problem}; this is what came before"

M.dropped_events =
  "{count:whole} older or too deeply nested events were dropped; raise the tracer's capacity to keep more"

function M.fast_frames_discarded(values)
  local words = "frames within the budget were discarded, so all figures describe only the slow frames"
  return values.count and "{count:whole} " .. words or words
end

M.suspension_unknown = "it is not known when some coroutines yielded, so the self time of the zones "
  .. "marked ? may include time spent suspended, and their suspended time is an estimate"

M.zones_cut_short = "an error left {count:whole} of the zones '{name}' at an unknown time; each ends at its last "
  .. "event, and the rest of its time counts for the zone around it"

M.not_counted = "{name} was not counted: {reason}"

M.unfinished_frames = "{count:whole} frames are left out, because the trace does not have their ends"

function M.no_frames(values)
  local words = "no zone named '{frame}' makes a frame{suggestion}; name one with --frame"
  return values.candidates == "" and words or words .. ", such as {candidates}"
end

M.causes_unknown = "to find causes, record counters on frames, as `luaperf trace --frame NAME` does"

M.unattributed_time = "{percent:whole}% of the frames' time is not attributed: the coroutine or thread of a "
  .. "frame had no zone open then, or had several frames open at once"

return M
