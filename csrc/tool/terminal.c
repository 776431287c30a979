/* Lets Lua ask for the terminal's size, read single keys, and undo what readline did to its modes.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"
#include "tool/tool.h"

#define KEYBOARD_TYPE "luaperf.Keyboard"

/* The size of a terminal that does not report one. */
#define DEFAULT_COLUMNS 80
#define DEFAULT_ROWS 24

typedef struct {
  int fd; /* It is -1 unless the terminal's modes are changed. */
  struct termios modes_before;
} Keyboard;

static int terminal_columns(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  struct winsize size;
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return 0;
  lua_pushinteger(L, size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS);
  lua_pushinteger(L, size.ws_row > 0 ? size.ws_row : DEFAULT_ROWS);
  return 2;
}

/* While these are blocked, the process does not stop with the terminal's modes changed, and it
 * learns that it has been continued. */
static void mask_job_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTSTP);
  sigaddset(&signals, SIGTTIN);
  sigaddset(&signals, SIGCONT);
  pthread_sigmask(how, &signals, NULL);
}

/* Otherwise the terminal and its modes are another job's. */
static bool is_in_foreground(int fd) {
  return tcgetpgrp(fd) == getpgrp();
}

/* core.keyboard() -> keyboard | nothing */
static int keyboard_open(lua_State *L) {
  Keyboard *keyboard = bind_new(L, KEYBOARD_TYPE, sizeof *keyboard, 0);
  keyboard->fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (!is_in_foreground(keyboard->fd) || tcgetattr(keyboard->fd, &keyboard->modes_before) != 0) {
    io_close(&keyboard->fd);
    return 0;
  }
  mask_job_signals(SIG_BLOCK);
  struct termios modes = keyboard->modes_before;
  modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  tcsetattr(keyboard->fd, TCSANOW, &modes);
  return 1;
}

/* keyboard:read() -> keys | nothing */
static int keyboard_read(lua_State *L) {
  const Keyboard *keyboard = luaL_checkudata(L, 1, KEYBOARD_TYPE);
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGCONT)) return 0;
  char keys[64];
  ssize_t size = read(keyboard->fd, keys, sizeof keys);
  lua_pushlstring(L, keys, size > 0 ? (size_t)size : 0);
  return 1;
}

static int keyboard_close(lua_State *L) {
  Keyboard *keyboard = luaL_checkudata(L, 1, KEYBOARD_TYPE);
  if (keyboard->fd < 0) return 0;
  if (is_in_foreground(keyboard->fd)) tcsetattr(keyboard->fd, TCSANOW, &keyboard->modes_before);
  io_close(&keyboard->fd);
  mask_job_signals(SIG_UNBLOCK);
  return 0;
}

static int suspend_job(lua_State *L) {
  (void)L;
  kill(0, SIGTSTP);
  return 0;
}

static int restore_terminal(lua_State *L) {
  void *module = dlopen(luaL_checkstring(L, 1), RTLD_LAZY | RTLD_NOLOAD);
  if (!module) return 0;
  void (*restore)(void) = (void (*)(void))dlsym(module, "rl_deprep_terminal");
  if (restore) restore();
  dlclose(module);
  return 0;
}

void bind_terminal(lua_State *L) {
  static const luaL_Reg methods[] = {{"read", keyboard_read}, {NULL, NULL}};
  bind_class(L, KEYBOARD_TYPE, methods, keyboard_close);
  bind_set_function(L, "keyboard", keyboard_open);
  bind_set_function(L, "suspend_job", suspend_job);
  bind_set_function(L, "terminal_columns", terminal_columns);
  bind_set_function(L, "restore_terminal", restore_terminal);
}
