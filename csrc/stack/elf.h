/* Reads the parts of a program's or a library's file that are not loaded into memory. The file may
 * hold anything. All of this is safe in a signal handler. */
#ifndef LUAPERF_STACK_ELF_H
#define LUAPERF_STACK_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A file is known by a hash of this many bytes at its start, which hold its build id. */
#define ELF_DIGEST_BYTES 1024

/* Returns the hash of a file's start, or 0 if it is too short. */
uint64_t elf_digest(int fd);

/* Gives the header of the section that has a name. Returns false if there is none. */
bool elf_section(int fd, const char *name, Elf64_Shdr *section);

/* A function that a file defines. Its name is valid until the visit returns. */
typedef struct {
  const char *name;
  uint64_t address; /* As the file has it, before it is moved to where it is loaded. */
  uint64_t size;
  bool is_global;
  bool is_weak;
  bool is_chooser; /* It is an IFUNC, which returns the function that has the name on this CPU. */
} ElfFunction;

typedef bool ElfVisit(void *data, const ElfFunction *function);

/* Visits the functions of both tables of symbols, until `visit` returns false. A name is cut at
 * 511 bytes. Unless `wants` is NULL, it picks the functions, before their names have been read. */
void elf_each_function(int fd, ElfVisit *wants, ElfVisit *visit, void *data);

#endif
