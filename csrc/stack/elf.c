/* Reads with pread, because a file that is mapped can fault when it is cut short. */
#include "stack/elf.h"

#include <string.h>
#include <unistd.h>

#include "stack/random.h"

#define MAX_SYMBOLS 4000000
#define SYMBOLS_PER_READ 16
#define MAX_NAME_BYTES 512

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset) {
  return offset <= INT64_MAX && pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

uint64_t elf_digest(int fd) {
  /* The parts are those of view_hash, which makes the same hash of a file that is loaded. */
  char part[128];
  uint64_t hash = 0;
  for (size_t at = 0; at < ELF_DIGEST_BYTES; at += sizeof part) {
    if (!read_at(fd, part, sizeof part, at)) return 0;
    hash = random_hash_bytes(hash, part, sizeof part);
  }
  return hash;
}

static bool read_header(int fd, Elf64_Ehdr *header) {
  return read_at(fd, header, sizeof *header, 0) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
         header->e_ident[EI_CLASS] == ELFCLASS64;
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t number, Elf64_Shdr *section) {
  return number < header->e_shnum &&
         read_at(fd, section, sizeof *section, header->e_shoff + number * sizeof *section);
}

/* Gives a name from a section of names, or "". */
static void read_name(int fd, const Elf64_Shdr *names, uint64_t offset, char *name, size_t room) {
  uint64_t at = names->sh_offset + offset;
  bool is_inside = offset < names->sh_size && at <= INT64_MAX;
  ssize_t size = is_inside ? pread(fd, name, room - 1, (off_t)at) : 0;
  name[size > 0 ? size : 0] = '\0';
}

bool elf_section(int fd, const char *name, Elf64_Shdr *section) {
  Elf64_Ehdr header;
  Elf64_Shdr names;
  if (!read_header(fd, &header) || !read_section(fd, &header, header.e_shstrndx, &names)) {
    return false;
  }
  for (size_t number = 1; read_section(fd, &header, number, section); number++) {
    char found[32];
    read_name(fd, &names, section->sh_name, found, sizeof found);
    if (strcmp(found, name) == 0) return true;
  }
  return false;
}

typedef struct {
  ElfVisit *wants;
  ElfVisit *visit;
  void *data;
} Visitor;

static bool visit_symbol(int fd, const Elf64_Shdr *names, const Elf64_Sym *symbol,
                         const Visitor *visitor) {
  int type = ELF64_ST_TYPE(symbol->st_info);
  if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF) return true;
  ElfFunction function = {
      .address = symbol->st_value,
      .size = symbol->st_size,
      .is_global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
      .is_weak = ELF64_ST_BIND(symbol->st_info) == STB_WEAK,
      .is_chooser = type == STT_GNU_IFUNC,
  };
  if (visitor->wants && !visitor->wants(visitor->data, &function)) return true;
  char name[MAX_NAME_BYTES];
  read_name(fd, names, symbol->st_name, name, sizeof name);
  function.name = name;
  return visitor->visit(visitor->data, &function);
}

/* Returns false if the visit has ended the search. */
static bool visit_table(int fd, const char *table_name, const Visitor *visitor) {
  Elf64_Ehdr header;
  Elf64_Shdr table;
  Elf64_Shdr names;
  if (!elf_section(fd, table_name, &table) || table.sh_type == SHT_NOBITS) return true;
  if (!read_header(fd, &header) || !read_section(fd, &header, table.sh_link, &names)) return true;
  uint64_t count = table.sh_size / sizeof(Elf64_Sym);
  for (uint64_t first = 0; first < count && first < MAX_SYMBOLS; first += SYMBOLS_PER_READ) {
    Elf64_Sym symbols[SYMBOLS_PER_READ];
    size_t taken = count - first < SYMBOLS_PER_READ ? count - first : SYMBOLS_PER_READ;
    uint64_t offset = table.sh_offset + first * sizeof *symbols;
    if (!read_at(fd, symbols, taken * sizeof *symbols, offset)) break;
    for (size_t i = 0; i < taken; i++) {
      if (!visit_symbol(fd, &names, &symbols[i], visitor)) return false;
    }
  }
  return true;
}

void elf_each_function(int fd, ElfVisit *wants, ElfVisit *visit, void *data) {
  Visitor visitor = {wants, visit, data};
  if (visit_table(fd, ".dynsym", &visitor)) visit_table(fd, ".symtab", &visitor);
}
