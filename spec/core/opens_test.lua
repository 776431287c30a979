-- The log of the files that a process and its descendants open.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Runs code under the log. Returns its status, and the records of the test's own files without their inodes.
local function logged(code)
  local result = support.script(([[
    local core = require "luaperf.core"
    local log = assert(core.log_opens())
    %s
    io.write(core.read_file(log, 1 << 30))]]):format(code))
  local records = {}
  for kind, path in result.stdout:gmatch("(..) %S+ ([^\0]*)\0") do
    if path:find(support.path(), 1, true) == 1 then
      table.insert(records, kind .. " " .. path:sub(#support.path() + 2))
    end
  end
  return result.status, records
end

function T.each_file_is_logged_by_its_real_path_with_who_opened_it_and_how()
  support.write("data/a\nb", "")
  support.write("data/c", "")
  support.output("ln -s data/c link && cp /bin/true program")
  local status, records = logged([[
    io.open("data/a\nb")
    io.open("absent")
    io.open("data")
    io.open("out", "w")
    os.execute("cd data && cat ../link && ../program")]])
  lu.assertEquals({ status, records }, { 0, { "sr data/a\nb", "sw out", "cr data/c", "cr program" } })
end

function T.no_record_is_lost_among_many()
  support.write("a", "")
  support.write("b", "")
  local _, records = logged("for _ = 1, 1000 do io.open('a'):close(); io.open('b'):close() end")
  lu.assertEquals(#records, 2000)
end

function T.signals_and_the_exit_status_pass_through()
  lu.assertEquals(logged("assert(select(3, os.execute('kill -TERM $$')) == 15); os.execute('exit 1')"), 0)
  lu.assertEquals(logged("os.execute('kill -KILL $PPID')"), 128 + 9)
end

function T.no_file_is_opened_unseen_through_an_io_uring()
  support.write(
    "ring.c",
    "#include <errno.h>\n#include <unistd.h>\nint main(void) { syscall(425, 1, 0); return errno != ENOSYS; }"
  )
  support.output("cc ring.c -o ring")
  lu.assertEquals(logged("assert(os.execute('./ring'))"), 0)
end

function T.a_32_bit_program_ends_the_log_with_a_failure()
  support.write("exit.s", ".globl _start\n_start: mov $1, %eax; xor %ebx, %ebx; int $0x80\n")
  local built = support.shell("as --32 exit.s -o exit.o && ld -m elf_i386 exit.o -o program && ./program")
  lu.skipIf(built.status ~= 0, "this machine cannot build and run a program for i386")
  lu.assertEquals(logged("os.execute('./program')"), 1)
end

function T.a_daemon_does_not_outlive_the_log()
  logged("os.execute('setsid sleep 60 & echo $! >pid')")
  support.eventually("the daemon's end", function()
    return not support.alive(support.read("pid"):match("%d+"))
  end)
end

return T
