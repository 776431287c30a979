/* Copies the memory of another process by whole pages. A system call costs as much as several
 * pages, so each look begins with one call for all the pages that it is likely to need. */
#include "stack/view.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "stack/random.h"

#define MAX_PAGES 256
#define INDEX_SIZE (4 * MAX_PAGES)

/* This bounds the time of one look to some milliseconds. */
#define MAX_FETCHES 2048

typedef struct {
  uintptr_t address;
  bool is_readable;
  bool was_used;
} Page;

typedef struct ViewCopies {
  char bytes[MAX_PAGES][VIEW_PAGE_BYTES];
  Page pages[MAX_PAGES];
  int count;
  int fetches;
  uint16_t index[INDEX_SIZE]; /* Places in `pages` plus 1, by their addresses' hashes. */
  struct iovec wanted[MAX_PAGES];
} ViewCopies;

bool view_open(View *view, pid_t pid) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *copies = mmap(NULL, sizeof(ViewCopies), PROT_READ | PROT_WRITE, flags, -1, 0);
  *view = (View){.pid = pid, .copies = copies == MAP_FAILED ? NULL : copies};
  return view->copies != NULL;
}

void view_close(View *view) {
  if (view->copies) munmap(view->copies, sizeof(ViewCopies));
  view->copies = NULL;
}

void view_forget(View *view) {
  if (!view->copies) return;
  view->page = 0;
  view->copies->count = 0;
  memset(view->copies->index, 0, sizeof view->copies->index);
}

void view_continue(View *view) {
  view->error = 0;
  if (view->copies) view->copies->fetches = 0;
}

/* Returns the item of the index that has a page, or else the free one where it belongs. */
static uint16_t *index_item(ViewCopies *copies, uintptr_t address) {
  for (size_t at = (address / VIEW_PAGE_BYTES * 0x9E3779B1U) >> 8;; at++) {
    uint16_t *item = &copies->index[at % INDEX_SIZE];
    if (!*item || copies->pages[*item - 1].address == address) return item;
  }
}

static void add_page(ViewCopies *copies, uintptr_t address, bool is_readable) {
  copies->pages[copies->count++] = (Page){address, is_readable, false};
  *index_item(copies, address) = (uint16_t)copies->count;
}

/* Copies the first `count` wanted pages to the free places. Returns how many could be read. */
static int fetch(View *view, int count) {
  ViewCopies *copies = view->copies;
  struct iovec local = {copies->bytes[copies->count], (size_t)count * VIEW_PAGE_BYTES};
  ssize_t size = process_vm_readv(view->pid, &local, 1, copies->wanted, (unsigned long)count, 0);
  if (size < 0 && errno != EFAULT) view->error = errno;
  return size < 0 ? 0 : (int)(size / VIEW_PAGE_BYTES);
}

static struct iovec page_at(uintptr_t address) {
  return (struct iovec){(void *)address, VIEW_PAGE_BYTES}; /* NOLINT(performance-no-int-to-ptr) */
}

void view_begin(View *view) {
  ViewCopies *copies = view->copies;
  view_continue(view);
  if (!copies) return;
  int count = 0;
  for (const Page *page = copies->pages; page < copies->pages + copies->count; page++) {
    if (page->was_used && page->is_readable) copies->wanted[count++] = page_at(page->address);
  }
  view_forget(view);
  int fetched = count > 0 ? fetch(view, count) : 0;
  for (int i = 0; i < fetched; i++) add_page(copies, (uintptr_t)copies->wanted[i].iov_base, true);
}

/* Returns the copy of a page, or NULL. */
static const char *copy_of(View *view, uintptr_t address) {
  ViewCopies *copies = view->copies;
  int place = *index_item(copies, address) - 1;
  if (place < 0) {
    if (++copies->fetches > MAX_FETCHES && !view->error) view->error = E2BIG;
    if (view->error) return NULL;
    if (copies->count == MAX_PAGES) view_forget(view);
    place = copies->count;
    copies->wanted[0] = page_at(address);
    add_page(copies, address, fetch(view, 1) == 1);
  }
  copies->pages[place].was_used = true;
  if (!copies->pages[place].is_readable) return NULL;
  view->page = address;
  view->page_copy = copies->bytes[place];
  return view->page_copy;
}

/* This does not use the C library, whose functions a sanitizer would check. */
GUARDED static void copy_own(char *to, uintptr_t address, size_t size) {
  typedef uint64_t __attribute__((aligned(1), may_alias)) UnalignedWord;
  const volatile char *from = (const char *)address; /* NOLINT(performance-no-int-to-ptr) */
  size_t at = 0;
  for (; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
    *(UnalignedWord *)(to + at) = *(const volatile UnalignedWord *)(from + at);
  }
  for (; at < size; at++) to[at] = from[at];
}

bool view_read(View *view, uintptr_t address, void *bytes, size_t size) {
  char *to = bytes;
  if (!view->pid && address >= VIEW_LOWEST_ADDRESS) {
    copy_own(to, address, size);
    return true;
  }
  while (size > 0) {
    size_t offset = address % VIEW_PAGE_BYTES;
    size_t part = size < VIEW_PAGE_BYTES - offset ? size : VIEW_PAGE_BYTES - offset;
    const char *copy = address >= VIEW_LOWEST_ADDRESS ? copy_of(view, address - offset) : NULL;
    if (!copy) {
      memset(to, 0, size);
      return false;
    }
    memcpy(to, copy + offset, part);
    to += part;
    address += part;
    size -= part;
  }
  return true;
}

uint64_t view_hash(View *view, uint64_t hash, uintptr_t address, size_t size) {
  char part[128];
  while (size > 0) {
    size_t part_size = size < sizeof part ? size : sizeof part;
    if (!view_read(view, address, part, part_size)) break;
    hash = random_hash_bytes(hash, part, part_size);
    address += part_size;
    size -= part_size;
  }
  return hash;
}
