/* Lets the tool pack gzip data, and unpack it piece by piece, with zlib. */
#define ZLIB_CONST
#include <limits.h>
#include <zlib.h>

#include "tool/tool.h"

#define GUNZIP_TYPE "luaperf.Gunzip"

/* Adding this to the size of the window makes zlib use the header and checksum of gzip. */
#define GZIP_WRAPPER 16

/* Those take this much more than zlib's own, which compressBound counts at this memory level. */
#define GZIP_EXTRA_BYTES 12
#define DEFAULT_MEMORY_LEVEL 8

/* Its user value is the string that `stream` reads. */
typedef struct {
  z_stream stream;
  bool has_ended;
} Gunzip;

static int gunzip_open(lua_State *L) {
  size_t size;
  const char *packed = luaL_checklstring(L, 1, &size);
  luaL_argcheck(L, size <= UINT_MAX, 1, "too long");
  Gunzip *gunzip = bind_new(L, GUNZIP_TYPE, sizeof *gunzip, 1);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  gunzip->stream.next_in = (const Bytef *)packed;
  gunzip->stream.avail_in = (uInt)size;
  if (inflateInit2(&gunzip->stream, MAX_WBITS + GZIP_WRAPPER) != Z_OK) return bind_out_of_memory(L);
  return 1;
}

/* A file may hold several members, as `cat a.gz b.gz` does, and zeroes may pad it. */
static void start_next_member(Gunzip *gunzip) {
  z_stream *stream = &gunzip->stream;
  while (stream->avail_in > 0 && *stream->next_in == 0) {
    stream->next_in++;
    stream->avail_in--;
  }
  gunzip->has_ended = stream->avail_in == 0;
  inflateReset(stream);
}

static int gunzip_read(lua_State *L) {
  Gunzip *gunzip = luaL_checkudata(L, 1, GUNZIP_TYPE);
  if (gunzip->has_ended) return 0;
  z_stream *stream = &gunzip->stream;
  char bytes[1 << 16];
  stream->next_out = (Bytef *)bytes;
  stream->avail_out = sizeof bytes;
  int status = inflate(stream, Z_NO_FLUSH);
  stream->next_out = NULL;
  if (status == Z_MEM_ERROR) return bind_out_of_memory(L);
  if (status == Z_OK || status == Z_STREAM_END) {
    if (status == Z_STREAM_END) start_next_member(gunzip);
    lua_pushlstring(L, bytes, sizeof bytes - stream->avail_out);
    return 1;
  }
  luaL_pushfail(L);
  if (status == Z_BUF_ERROR) {
    lua_pushliteral(L, "the gzip data is cut short");
  } else {
    lua_pushfstring(L, "the gzip data is corrupt (%s)", stream->msg);
  }
  return 2;
}

static int gunzip_close(lua_State *L) {
  Gunzip *gunzip = luaL_checkudata(L, 1, GUNZIP_TYPE);
  inflateEnd(&gunzip->stream);
  gunzip->has_ended = true;
  return 0;
}

static int gzip(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  luaL_argcheck(L, size <= INT_MAX, 1, "too long");
  /* Lua may raise for lack of memory, so it is asked before zlib has any. */
  size_t room = compressBound(size) + GZIP_EXTRA_BYTES;
  luaL_Buffer packed;
  z_stream stream = {
      .next_in = (const Bytef *)bytes,
      .avail_in = (uInt)size,
      .next_out = (Bytef *)luaL_buffinitsize(L, &packed, room),
      .avail_out = (uInt)room,
  };
  int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                            DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
  if (status == Z_OK) status = deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) return bind_out_of_memory(L);
  luaL_pushresultsize(&packed, stream.total_out);
  return 1;
}

void bind_gzip(lua_State *L) {
  static const luaL_Reg methods[] = {{"read", gunzip_read}, {NULL, NULL}};
  bind_class(L, GUNZIP_TYPE, methods, gunzip_close);
  bind_set_function(L, "gunzip", gunzip_open);
  bind_set_function(L, "gzip", gzip);
}
