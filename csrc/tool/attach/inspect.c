/* Lets Lua look into a target while it runs: at the tables that give its functions their names, and
 * for a Lua that no sample has shown. What it reads may be torn, so it is used for nothing else. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "tool/attach/session.h"

#define INSPECTOR_TYPE "luaperf.Inspector"

#define MAX_NAME_BYTES 200
#define MAX_NODES 65536

/* A search reads this much at a time. */
#define SEARCH_PAGES 64

/* The bit of an entry of /proc/PID/pagemap that says that its page is in memory. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)

/* Every Lua has this among the texts of its errors. */
static const char LUA_TEXT[] = "attempt to %s a %s value";

enum { KEPT_SESSION = 1, KEPT_FUNCTIONS, KEPT_COUNT = KEPT_FUNCTIONS };

typedef struct {
  Reader *reader;
  const Session *session;
} Inspector;

static Reader *check_reader(lua_State *L) {
  const Inspector *inspector = luaL_checkudata(L, 1, INSPECTOR_TYPE);
  if (!inspector->reader || !inspector->session->store) {
    luaL_error(L, "the inspector is closed");
    __builtin_unreachable();
  }
  view_continue(&inspector->reader->view);
  return inspector->reader;
}

static Reader *check_reader_with_lua(lua_State *L) {
  Reader *reader = check_reader(L);
  if (!reader->vm.walker) luaL_error(L, "no registry has been asked for");
  return reader;
}

/* inspector:registry(state) -> table's address | nothing */
static int registry(lua_State *L) {
  Vm *vm = &check_reader(L)->vm;
  uintptr_t main = (uintptr_t)luaL_checkinteger(L, 2);
  if (!vm_recognize(vm, main)) return 0;
  lua_pushinteger(L, (lua_Integer)vm->walker->registry(vm, main).object);
  return 1;
}

/* Pushes a luaperf.ForeignFunction, which is the same table each time for one function. */
static void push_function(lua_State *L, Reader *reader, Value function) {
  lua_Integer identity = (lua_Integer)(function.object ? function.object : function.body);
  lua_getiuservalue(L, 1, KEPT_FUNCTIONS);
  if (lua_rawgeti(L, -1, identity) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_createtable(L, 0, 4);
    uint64_t key = reader_key_of(reader, function);
    if (key) bind_set_integer(L, "key", (lua_Integer)key);
    if (function.type == VALUE_C) bind_set_integer(L, "object", (lua_Integer)function.object);
    if (function.type == VALUE_C) bind_set_integer(L, "code", (lua_Integer)function.body);
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, identity);
  }
  lua_remove(L, -2);
}

static bool push_name(lua_State *L, Vm *vm, Value key) {
  Range bytes;
  char name[MAX_NAME_BYTES];
  if (key.type != VALUE_STRING || !vm->walker->read_string(vm, key.object, &bytes)) return false;
  size_t size = bytes.high - bytes.low;
  if (size > sizeof name || !view_read(vm->view, bytes.low, name, size)) return false;
  lua_pushlstring(L, name, size);
  return true;
}

/* inspector:fields(table's address, limit) -> fields, how many were looked at */
static int fields(lua_State *L) {
  Reader *reader = check_reader_with_lua(L);
  Vm *vm = &reader->vm;
  lua_Integer limit = luaL_checkinteger(L, 3);
  size_t size;
  Range nodes = vm->walker->nodes(vm, (uintptr_t)luaL_checkinteger(L, 2), &size);
  lua_Integer count = 0;
  lua_newtable(L);
  for (size_t i = 0; i < MAX_NODES && count < limit && range_has(nodes, nodes.low + i * size);
       i++) {
    view_continue(vm->view);
    Value value = vm->walker->node_value(vm, nodes.low + i * size);
    count += value.type != VALUE_OTHER;
    bool is_wanted = value.type != VALUE_OTHER && value.type != VALUE_STRING;
    if (!is_wanted || !push_name(L, vm, vm->walker->node_key(vm, nodes.low + i * size))) continue;
    if (value.type == VALUE_TABLE) {
      lua_pushinteger(L, (lua_Integer)value.object);
    } else {
      push_function(L, reader, value);
    }
    lua_rawset(L, -3);
  }
  lua_pushinteger(L, count);
  return 2;
}

typedef struct {
  lua_State *L;
  Reader *reader;
} Making;

static void add_key(const Making *making, Value function) {
  lua_pushinteger(making->L, (lua_Integer)reader_key_of(making->reader, function));
  lua_rawseti(making->L, -2, (lua_Integer)lua_rawlen(making->L, -2) + 1);
}

static void add_if_address(void *data, ReferenceKind kind, uintptr_t function) {
  if (kind == REFERENCE_ADDRESS) add_key(data, (Value){VALUE_C, 0, function});
}

static void add_with_callees(void *data, ReferenceKind kind, uintptr_t function) {
  const Making *making = data;
  add_if_address(data, kind, function);
  if (kind != REFERENCE_CALL && kind != REFERENCE_JUMP) return;
  unwind_references(&making->reader->unwinder, function, add_if_address, data);
}

/* inspector:returned_by(function) -> keys
 * A function of the library has the one that it returns as an upvalue, or has its address in its
 * code. In LuaJIT, a built-in one comes just after it. */
static int returned_by(lua_State *L) {
  Making making = {L, check_reader_with_lua(L)};
  Vm *vm = &making.reader->vm;
  luaL_checktype(L, 2, LUA_TTABLE);
  Value maker = {VALUE_C, (uintptr_t)bind_integer_field(L, 2, "object", 0),
                 (uintptr_t)bind_integer_field(L, 2, "code", 0)};
  Value upvalue = vm->walker->first_upvalue(vm, maker);
  lua_newtable(L);
  if (upvalue.type == VALUE_C) {
    add_key(&making, upvalue);
  } else if (maker.body < VIEW_LOWEST_ADDRESS) {
    add_key(&making, (Value){VALUE_C, 0, maker.body - 1});
  }
  uintptr_t code = vm->walker->code_of(vm, maker);
  unwind_references(&making.reader->unwinder, code, add_with_callees, &making);
  return 1;
}

/* Searching */

typedef struct {
  Reader *reader;
  int pagemap_fd;
  char *bytes; /* It has room for SEARCH_PAGES and VM_MAIN_BYTES. */
  uintptr_t state;
  bool has_text;
} Search;

static size_t copy_pages(const Search *search, uintptr_t address, size_t count) {
  struct iovec local = {search->bytes, count * VIEW_PAGE_BYTES};
  struct iovec remote = {(void *)address, local.iov_len}; /* NOLINT(performance-no-int-to-ptr) */
  ssize_t size = process_vm_readv(search->reader->view.pid, &local, 1, &remote, 1, 0);
  return size > 0 ? (size_t)size : 0;
}

/* A state may reach into the next page, so the start of that is copied too. */
static void search_pages(Search *search, uintptr_t address, size_t count) {
  Vm *vm = &search->reader->vm;
  size_t size = copy_pages(search, address, count);
  view_continue(vm->view);
  view_read(vm->view, address + size, search->bytes + size, VM_MAIN_BYTES);
  size_t at = vm_next_main(search->bytes, size, address, 0);
  for (; at < size && !search->state;
       at = vm_next_main(search->bytes, size, address, at + sizeof at)) {
    view_continue(vm->view);
    if (vm_recognize(vm, address + at)) search->state = address + at;
  }
}

/* Such a mapping is not a heap. The shadow of a sanitizer has terabytes, and would take minutes. */
static bool is_far_larger_than_memory(Range range) {
  size_t pages = (range.high - range.low) / (size_t)getpagesize();
  return pages / 4 > (size_t)sysconf(_SC_PHYS_PAGES);
}

/* Only pages that are in memory are searched. */
static bool search_for_state(void *data, const Mapping *mapping) {
  Search *search = data;
  if (!mapping->is_writable || !mapping->is_private) return true;
  if (is_far_larger_than_memory(mapping->range)) return true;
  size_t system_page = (size_t)getpagesize();
  size_t step = SEARCH_PAGES * VIEW_PAGE_BYTES / system_page;
  for (uintptr_t at = mapping->range.low; at < mapping->range.high && !search->state;) {
    uint64_t entries[SEARCH_PAGES];
    size_t count = (mapping->range.high - at) / system_page;
    if (count > step) count = step;
    off_t offset = (off_t)(at / system_page * sizeof *entries);
    if (pread(search->pagemap_fd, entries, count * sizeof *entries, offset) <= 0) break;
    for (size_t first = 0, end; first < count; first = end + 1) {
      for (end = first; end < count && (entries[end] & PAGE_IS_PRESENT);) end++;
      size_t pages = (end - first) * system_page / VIEW_PAGE_BYTES;
      if (pages > 0) search_pages(search, at + first * system_page, pages);
    }
    at += count * system_page;
  }
  return !search->state;
}

static bool search_for_text(void *data, const Mapping *mapping) {
  Search *search = data;
  if (!mapping->inode || !mapping->is_readable || mapping->is_writable) return true;
  /* Other files, such as a database, can be huge. */
  bool is_code = false;
  const Maps *maps = &search->reader->maps;
  for (int i = 0; i < maps->module_count; i++) {
    is_code = is_code || strcmp(maps->modules[i].path, mapping->path) == 0;
  }
  /* The parts overlap by a page, so that the text may lie across two. */
  const size_t step = (SEARCH_PAGES - 1) * VIEW_PAGE_BYTES;
  for (uintptr_t at = mapping->range.low; is_code && at < mapping->range.high; at += step) {
    size_t count = (mapping->range.high - at) / VIEW_PAGE_BYTES;
    size_t size = copy_pages(search, at, count < SEARCH_PAGES ? count : SEARCH_PAGES);
    search->has_text = memmem(search->bytes, size, LUA_TEXT, sizeof LUA_TEXT - 1) != NULL;
    if (search->has_text) return false;
  }
  return true;
}

static Search begin_search(lua_State *L) {
  Reader *reader = check_reader(L);
  return (Search){reader, -1,
                  lua_newuserdatauv(L, SEARCH_PAGES * VIEW_PAGE_BYTES + VM_MAIN_BYTES, 0), 0,
                  false};
}

/* inspector:find_lua() -> name | nothing */
static int find_lua(lua_State *L) {
  Search search = begin_search(L);
  char path[32];
  maps_proc_path(path, sizeof path, search.reader->view.pid, "pagemap", "");
  search.pagemap_fd = open(path, O_RDONLY | O_CLOEXEC);
  maps_each(search.reader->view.pid, search_for_state, &search);
  io_close(&search.pagemap_fd);
  if (!search.state) return 0;
  lua_pushstring(L, search.reader->vm.name);
  return 1;
}

/* inspector:has_lua_code() -> boolean */
static int has_lua_code(lua_State *L) {
  Search search = begin_search(L);
  maps_each(search.reader->view.pid, search_for_text, &search);
  lua_pushboolean(L, search.has_text);
  return 1;
}

static int close_inspector(lua_State *L) {
  Inspector *inspector = luaL_checkudata(L, 1, INSPECTOR_TYPE);
  reader_close(inspector->reader);
  inspector->reader = NULL;
  return 0;
}

/* session:inspect(pid, origin) -> inspector */
int inspect_open(lua_State *L) {
  Session *session = luaL_checkudata(L, 1, SESSION_TYPE);
  lua_Integer pid = luaL_checkinteger(L, 2);
  uint32_t origin = (uint32_t)luaL_checkinteger(L, 3);
  luaL_argcheck(L, session->store, 1, "the session is closed");
  luaL_argcheck(L, pid > 0 && pid <= INT32_MAX, 2, "not a process");
  Inspector *inspector = bind_new(L, INSPECTOR_TYPE, sizeof *inspector, KEPT_COUNT);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, KEPT_SESSION);
  lua_newtable(L);
  lua_setiuservalue(L, -2, KEPT_FUNCTIONS);
  inspector->session = session;
  inspector->reader = reader_open((pid_t)pid);
  if (!inspector->reader) return bind_out_of_memory(L);
  reader_set_store(inspector->reader, session->store);
  inspector->reader->store_lock = &session->mutex;
  inspector->reader->origin = origin;
  maps_refresh(&inspector->reader->maps, clock_now_ns());
  return 1;
}

void inspect_register(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"registry", registry},         {"fields", fields},
      {"returned_by", returned_by},   {"find_lua", find_lua},
      {"has_lua_code", has_lua_code}, {NULL, NULL},
  };
  bind_class(L, INSPECTOR_TYPE, methods, close_inspector);
}
