/* Finds the symbols that a program's or a library's file has for some addresses. The file may hold
 * anything. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/profile/samples.h"
#include "stack/elf.h"
#include "tool/tool.h"

#define MAX_BUILD_ID_BYTES 64

/* A real function has a few aliases. The limit is on the mean over the addresses. */
#define MAX_SYMBOLS_PER_ADDRESS 256

static int file_identity(lua_State *L) {
  int fd = bind_check_descriptor(L);
  lua_pushinteger(L, samples_number_of(elf_digest(fd)));
  Elf64_Shdr section;
  if (!elf_section(fd, ".note.gnu.build-id", &section)) return 1;
  const size_t header_bytes = sizeof(Elf64_Nhdr) + sizeof "GNU";
  char id[MAX_BUILD_ID_BYTES];
  size_t size = section.sh_size - header_bytes;
  off_t offset = (off_t)(section.sh_offset + header_bytes);
  if (size == 0 || size > sizeof id || pread(fd, id, size, offset) != (ssize_t)size) return 1;
  lua_pushlstring(L, id, size);
  return 2;
}

static int file_section(lua_State *L) {
  Elf64_Shdr section;
  if (!elf_section(bind_check_descriptor(L), bind_check_text(L, 2), &section)) return 0;
  lua_pushinteger(L, (lua_Integer)section.sh_addr);
  lua_pushinteger(L, (lua_Integer)section.sh_size);
  return 2;
}

/* The library of this process that starts with the same bytes as a file. */
typedef struct {
  char start[ELF_DIGEST_BYTES];
  const char *path; /* It is NULL if there is none. */
  uintptr_t bias;
} Twin;

static int keep_if_twin(struct dl_phdr_info *library, size_t size, void *data) {
  (void)size;
  Twin *twin = data;
  for (const ElfW(Phdr) *segment = library->dlpi_phdr;
       segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
    if (segment->p_type != PT_LOAD || segment->p_offset != 0) continue;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives the address as a number. */
    const void *start = (const void *)(library->dlpi_addr + segment->p_vaddr);
    if (segment->p_filesz < sizeof twin->start) continue;
    if (memcmp(start, twin->start, sizeof twin->start) != 0) continue;
    twin->path = library->dlpi_name;
    twin->bias = library->dlpi_addr;
  }
  return twin->path != NULL;
}

/* Returns the address in the file of the function that an IFUNC chooses in this process, or 0. */
static uint64_t chosen_by(const Twin *twin, const char *name) {
  void *library = dlopen(twin->path, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return 0;
  uintptr_t chosen = (uintptr_t)dlsym(library, name);
  dlclose(library);
  return chosen ? chosen - twin->bias : 0;
}

typedef struct {
  lua_State *L; /* The list of symbols is on top of its stack. */
  const uint64_t *addresses;
  size_t address_count;
  size_t found_count;
  Twin twin;
} Search;

/* Returns the place of the first address that is not below another. */
static size_t first_from(const Search *search, uint64_t address) {
  size_t low = 0;
  for (size_t high = search->address_count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (search->addresses[middle] < address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/* A function without a size has only the address at which it starts. */
static bool has_address(const Search *search, const ElfFunction *function, size_t place) {
  if (place == search->address_count) return false;
  uint64_t offset = search->addresses[place] - function->address;
  return offset == 0 || offset < function->size;
}

static bool is_wanted(void *data, const ElfFunction *function) {
  const Search *search = data;
  if (function->is_chooser) return search->twin.path != NULL;
  return has_address(search, function, first_from(search, function->address));
}

static const char *binding_of(const ElfFunction *function) {
  if (function->is_weak) return "weak";
  return function->is_global ? "global" : "local";
}

static bool add_symbol(void *data, const ElfFunction *symbol) {
  Search *search = data;
  lua_State *L = search->L;
  ElfFunction function = *symbol;
  if (function.is_chooser) {
    function.address = chosen_by(&search->twin, function.name);
    function.size = 0;
  }
  for (size_t place = first_from(search, function.address); has_address(search, &function, place);
       place++) {
    if (search->found_count == search->address_count * MAX_SYMBOLS_PER_ADDRESS) return false;
    lua_createtable(L, 0, 3);
    bind_set_integer(L, "address", (lua_Integer)search->addresses[place]);
    bind_set_string(L, "name", function.name, strlen(function.name));
    lua_pushstring(L, binding_of(&function));
    lua_setfield(L, -2, "binding");
    lua_rawseti(L, -2, (lua_Integer)++search->found_count);
  }
  return true;
}

static int file_symbols(lua_State *L) {
  int fd = bind_check_descriptor(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  size_t count = lua_rawlen(L, 2);
  uint64_t *addresses = lua_newuserdatauv(L, count * sizeof *addresses, 0);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, 2, (lua_Integer)i + 1);
    addresses[i] = (uint64_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  Search search = {.L = L, .addresses = addresses, .address_count = count};
  Twin *twin = &search.twin;
  if (pread(fd, twin->start, sizeof twin->start, 0) == (ssize_t)sizeof twin->start) {
    dl_iterate_phdr(keep_if_twin, twin);
  }
  lua_newtable(L);
  elf_each_function(fd, is_wanted, add_symbol, &search);
  return 1;
}

typedef char *Demangle(const char *symbol, char *room, size_t *size, int *status);

static int demangle(lua_State *L) {
  const char *symbol = bind_check_text(L, 1);
  Buffer *buffer = bind_push_buffer(L);
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NODELETE);
  if (!library) return 0;
  Demangle *function = (Demangle *)dlsym(library, "__cxa_demangle");
  int status;
  char *name = function ? function(symbol, NULL, NULL, &status) : NULL;
  dlclose(library);
  if (!name) return 0;
  buffer_add(buffer, name, strlen(name));
  free(name);
  return bind_buffer_result(L, buffer);
}

void bind_symbols(lua_State *L) {
  bind_set_function(L, "elf_identity", file_identity);
  bind_set_function(L, "elf_section", file_section);
  bind_set_function(L, "elf_symbols", file_symbols);
  bind_set_function(L, "demangle", demangle);
}
