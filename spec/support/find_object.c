/* Lets Debian's unwinder run on musl. It was built for glibc, and asks glibc's _dl_find_object for
 * the unwind tables of an address. A system that is built on musl has an unwinder that does not. */
#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* The start of glibc's struct dl_find_object on x86-64. */
typedef struct {
  unsigned long long flags;
  uintptr_t start, end, link_map, unwind_tables;
} FoundObject;

typedef struct {
  uintptr_t address;
  FoundObject *result;
} Search;

static int visit_object(struct dl_phdr_info *object, size_t size, void *data) {
  (void)size;
  const Search *search = data;
  bool has_address = false;
  *search->result = (FoundObject){0};
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_EH_FRAME) search->result->unwind_tables = start;
    if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz)
      has_address = true;
  }
  return has_address;
}

/* The assembler's name is glibc's, which C reserves. */
int find_object(uintptr_t address, FoundObject *result) __asm__("_dl_find_object");

int find_object(uintptr_t address, FoundObject *result) {
  Search search = {address, result};
  return dl_iterate_phdr(visit_object, &search) ? 0 : -1;
}
