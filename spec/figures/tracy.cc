// A Lua module of Tracy's zone functions. Tracy's client listens on the network, so load this only
// in a network namespace of its own.
#include <lua.hpp>
#include <tracy/Tracy.hpp>

// Tracy.hpp defines this as 0, which TracyLua.hpp takes as a request for call stacks.
#undef TRACY_CALLSTACK
#include <tracy/TracyLua.hpp>

extern "C" int luaopen_tracy(lua_State *L) {
  tracy::LuaRegister(L);
  lua_getglobal(L, "tracy");
  return 1;
}
