// A C++ program that runs the Lua script named by its argument. It has registered an unwind table,
// as a JIT compiler does, so libgcc takes a lock for each frame that a throw passes.
#include <cstdint>
#include <cstdio>
#include <lua.hpp>
#include <stdexcept>

extern "C" void __register_frame(void *table);

namespace {

// This table has one entry with what functions have in common, and describes no function.
struct {
  uint32_t length = 12;
  uint32_t id = 0;
  uint8_t version = 1;
  char augmentation[1] = "";
  uint8_t code_alignment = 1;
  uint8_t data_alignment = 0x78;
  uint8_t return_register = 16;
  uint8_t padding[3] = {};
  uint32_t end = 0;
} unwind_table;

// throw_and_catch(times)
int throw_and_catch(lua_State *L) {
  for (lua_Integer left = luaL_checkinteger(L, 1); left > 0; left--) {
    try {
      throw std::runtime_error("caught at once");
    } catch (const std::runtime_error &) {
      continue;
    }
  }
  return 0;
}

}  // namespace

int main(int, char **argv) {
  __register_frame(&unwind_table);
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_register(L, "throw_and_catch", throw_and_catch);
  bool has_failed = luaL_dofile(L, argv[1]);
  if (has_failed) std::fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return has_failed;
}
