/* Makes, maps, divides and reads the arena. */
#include "base/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/io.h"
#include "base/self.h"

/* The least has room for one profile, and the most for those of some 9,000 forked children. */
#define MIN_BYTES ((size_t)64 << 20)
#define MAX_BYTES ((size_t)1 << (sizeof(size_t) > 4 ? 40 : 29))

#define MAX_PARTS 65000

/* The header and the tool's message come first, and the pieces follow. */
#define MESSAGE_OFFSET ((size_t)2 << 20)
#define PIECES_OFFSET ((size_t)3 << 20)

typedef struct {
  _Atomic uint32_t kind; /* It is set last. */
  uint32_t process;
  int64_t pid;
  uint64_t offset;
  uint64_t size;
} Entry;

typedef struct {
  uint64_t message_size;
  uint64_t address; /* Where the script has the arena. */
  _Atomic uint64_t taken_bytes;
  _Atomic uint64_t part_count;
  _Atomic uint32_t process_count;
  _Atomic uint32_t has_overflowed;
} Totals;

typedef struct {
  Totals totals;
  Entry entries[MAX_PARTS];
} Header;

_Static_assert(sizeof(Header) <= MESSAGE_OFFSET, "the header must end before the message");

static Header *joined;
static size_t joined_size;

/* Maps as much as there is address space for, and lowers `size` to that. Returns NULL if none. */
static void *map_most(int fd, size_t *size, int protection, int flags) {
  while (true) {
    void *bytes = mmap(NULL, *size, protection, flags | MAP_NORESERVE, fd, 0);
    if (bytes != MAP_FAILED) {
      madvise(bytes, *size, MADV_DONTDUMP);
      return bytes;
    }
    if (*size / 2 < MIN_BYTES) return NULL;
    *size /= 2;
  }
}

/* What has not been taken is closed to access, so that mlockall does not fill it. */
int arena_join(int fd, const char **message, size_t *size) {
  joined_size = (size_t)lseek(fd, 0, SEEK_END);
  joined = map_most(fd, &joined_size, PROT_NONE, MAP_SHARED);
  if (!joined || mprotect(joined, PIECES_OFFSET, PROT_READ | PROT_WRITE) != 0) return errno;
  close(fd);
  joined->totals.address = (uintptr_t)joined;
  *message = (const char *)joined + MESSAGE_OFFSET;
  *size = joined->totals.message_size;
  return 0;
}

size_t arena_size(void) {
  return joined ? joined_size : 0;
}

void *arena_take(size_t size) {
  if (!joined) return NULL;
  size_t page = (size_t)getpagesize();
  size = (size + page - 1) / page * page;
  uint64_t taken = joined->totals.taken_bytes;
  while (PIECES_OFFSET + taken + size <= joined_size) {
    if (!atomic_compare_exchange_weak(&joined->totals.taken_bytes, &taken, taken + size)) continue;
    char *piece = (char *)joined + PIECES_OFFSET + taken;
    if (mprotect(piece, size, PROT_READ | PROT_WRITE) == 0) return piece;
    break;
  }
  joined->totals.has_overflowed = true;
  return NULL;
}

static uint32_t own_process(void) {
  static pid_t numbered;
  static uint32_t number;
  if (numbered != self_pid()) {
    number = ++joined->totals.process_count;
    numbered = self_pid();
  }
  return number;
}

void arena_list(PartKind kind, const void *piece, size_t size) {
  if (!joined) return;
  uint64_t index = joined->totals.part_count++;
  if (index >= MAX_PARTS) {
    joined->totals.has_overflowed = true;
    return;
  }
  Entry *entry = &joined->entries[index];
  entry->process = own_process();
  entry->pid = self_pid();
  entry->offset = (uintptr_t)piece - (uintptr_t)joined;
  entry->size = size;
  entry->kind = kind;
}

/* The arena counts against the script's limits, so it leaves most of the address space to it. */
static size_t size_within_limits(size_t wanted) {
  size_t size = MAX_BYTES;
  struct rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur / 8 < size) size = limit.rlim_cur / 8;
  if (size < MIN_BYTES) size = MIN_BYTES;
  if (wanted > 0) size = wanted;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) size = limit.rlim_cur;
  return size;
}

/* The tool's mapping is private, so that it does not count as a use. It is never written, and so it
 * shows all that the script writes. */
static int fill(Arena *arena, const char *message, size_t size) {
  if (arena->size <= PIECES_OFFSET || size > PIECES_OFFSET - MESSAGE_OFFSET) return EFBIG;
  arena->bytes = map_most(arena->fd, &arena->size, PROT_READ, MAP_PRIVATE);
  if (!arena->bytes || ftruncate(arena->fd, (off_t)arena->size) != 0) return errno;
  Totals totals = {.message_size = size};
  if (pwrite(arena->fd, &totals, sizeof totals, 0) < 0) return errno;
  if (pwrite(arena->fd, message, size, MESSAGE_OFFSET) < 0) return errno;
  return fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 ? 0 : errno;
}

int arena_create(Arena *arena, const char *name, size_t wanted, const char *message, size_t size) {
  *arena = (Arena){.fd = memfd_create(name, MFD_ALLOW_SEALING), .size = size_within_limits(wanted)};
  if (arena->fd < 0) return errno;
  int error = fill(arena, message, size);
  if (error) arena_close(arena);
  return error;
}

void arena_close(Arena *arena) {
  if (arena->bytes) munmap((void *)arena->bytes, arena->size);
  arena->bytes = NULL;
  io_close(&arena->fd);
}

/* The kernel refuses this seal for as long as there is a shared mapping. A process loses its own
 * when it ends or executes another program, whoever its parent is by then. */
bool arena_is_in_use(const Arena *arena) {
  return fcntl(arena->fd, F_ADD_SEALS, F_SEAL_WRITE) != 0 && errno == EBUSY;
}

static const Header *header_of(const Arena *arena) {
  return (const Header *)arena->bytes;
}

bool arena_has_overflowed(const Arena *arena) {
  return header_of(arena)->totals.has_overflowed != 0;
}

bool arena_has_full_size(const Arena *arena) {
  return arena->size == MAX_BYTES;
}

size_t arena_part_count(const Arena *arena) {
  uint64_t count = header_of(arena)->totals.part_count;
  return count < MAX_PARTS ? count : MAX_PARTS;
}

static const void *piece_at(const Arena *arena, uint64_t offset, uint64_t size) {
  bool fits = offset <= arena->size && size <= arena->size - offset;
  return fits && offset % (uint64_t)getpagesize() == 0 ? arena->bytes + offset : NULL;
}

Part arena_part(const Arena *arena, size_t index) {
  const volatile Entry *entry = &header_of(arena)->entries[index];
  uint32_t kind = entry->kind;
  Part part = {.process = entry->process, .pid = (int)entry->pid, .size = entry->size};
  part.bytes = piece_at(arena, entry->offset, part.size);
  if (part.bytes && kind <= PART_LANE && part.pid > 0) part.kind = kind;
  return part;
}

const void *arena_find(const Arena *arena, const void *address, size_t size) {
  return piece_at(arena, (uintptr_t)address - header_of(arena)->totals.address, size);
}
