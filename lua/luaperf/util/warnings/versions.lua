--- The words of the warnings about the versions that were measured.

---@type luaperf.Wordings
local M = {}

local MODULE_REMEDY = "`require` looks in ., lua and src: name other directories with --path, "
  .. "and build C modules with --build"

local PROGRAM_REMEDY = "Name the program by a relative path such as ./bin/tool, and build it with --build"

local WAY_THROUGH = "If the case really measures only an installed command or a data file, "
  .. "set allow_no_modules (--allow-no-modules)"

function M.foreign_module(values)
  local words =
    "%s DID NOT RUN ITS OWN '%s', but %s; build it with --build, or name its directory with --path"
  return words:format(values.version, values.module, values.file)
end

function M.installed_module(values)
  local words = "%s DID NOT RUN ITS OWN '%s' (see %s), but %s; build it with --build, "
    .. "or name the directory of the right one with --path"
  return words:format(values.version, values.module, values.source, values.file)
end

function M.foreign_program(values)
  local words =
    "%s DID NOT RUN ITS OWN '%s', but %s. %s; if that is not the project's, name its directory with --path"
  return words:format(values.version, values.program, values.file, PROGRAM_REMEDY)
end

function M.no_own_module(values)
  local words =
    "NEITHER SIDE LOADED A MODULE FROM ITS OWN TREE for %s, so both may have run the same code. %s. %s"
  return words:format(values.case, MODULE_REMEDY, WAY_THROUGH)
end

function M.no_own_program(values)
  local words =
    "NEITHER SIDE RAN A PROGRAM FROM ITS OWN TREE for %s, so both may have run the same code. %s. %s"
  return words:format(values.case, PROGRAM_REMEDY, WAY_THROUGH)
end

function M.revision_not_run(values)
  local remedy = values.is_command and PROGRAM_REMEDY or MODULE_REMEDY
  local words = "%s RAN NO CODE FROM ITS OWN TREE, so the result would not be that revision's. %s. %s"
  return words:format(values.version, remedy, WAY_THROUGH)
end

function M.stale_build(values)
  local remedy = values.was_built
      and "The build left it as it was: remove it, or make the build depend on that file"
    or "Build it again, or give the command that does so with --build"
  local words = "%s RAN A STALE BUILD: %s is older than %s. %s"
  return words:format(values.version, values.file, values.source, remedy)
end

function M.edited_file(values)
  local words =
    "%s CHANGED WHILE %s WAS MEASURED. Measure again, or measure a commit, which no edit can reach"
  return words:format(values.file, values.version)
end

function M.not_committed(values)
  local words = "%s READ %s, WHICH IS NOT AS ITS COMMIT HAS IT. Commit that file, have git ignore it if it is "
    .. "generated, or measure the commit itself with --rev HEAD"
  return words:format(values.version, values.file)
end

function M.other_workload(values)
  local words = "%s DID NOT USE THE SAME WORKLOAD: its %s differs from that of the spec's own version. Name the "
    .. "file by a relative path, make it the same each time it is generated, and build what uses it with --build"
  return words:format(values.version, values.file)
end

function M.unclear_file(values)
  local words = "%s READ %s, WHICH MAY BE WORKLOAD OR CODE and differs between the versions. Move the spec and "
    .. "its inputs to a directory such as bench/, and leave the code outside it"
  return words:format(values.version, values.file)
end

function M.not_recorded(values)
  local words = "THE FILES THAT %s READS FOR %s COULD NOT BE RECORDED, so it may have run other code: %s. "
    .. "Recording needs ptrace, and cannot follow sudo. To do without it, set allow_no_modules (--allow-no-modules)"
  return words:format(values.version, values.case, values.reason)
end

function M.same_version(values)
  return ("%s and %s are the same version, so no change is to be expected"):format(values.base, values.head)
end

function M.base_is_ahead(values)
  local commits = values.commits == 1 and "1 commit" or ("%d commits"):format(values.commits)
  local words = "%s has %s that head lacks, so what was gained there shows as a loss here. "
    .. "To measure only head's own changes, use --base %s...%s"
  return words:format(values.base, commits, values.base, values.head)
end

function M.base_not_listed(values)
  local words =
    "the specs of %s could not be listed, so a case that was removed since then goes unnoticed: %s"
  return words:format(values.base, values.reason)
end

return M
