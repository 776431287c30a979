/* Declares the parts of the tool's module. Each adds the functions of one file to the table on top
 * of the stack. lua/types/tool.lua documents what Lua sees. */
#ifndef LUAPERF_TOOL_TOOL_H
#define LUAPERF_TOOL_TOOL_H

#include "agent/bind.h"

void bind_attach(lua_State *L);
void bind_descriptor(lua_State *L);
void bind_files(lua_State *L);
void bind_fork(lua_State *L);
void bind_gzip(lua_State *L);
void bind_tool_process(lua_State *L);
void bind_script_run(lua_State *L);
void bind_symbols(lua_State *L);
void bind_terminal(lua_State *L);

void bind_json(lua_State *L);
void bind_text(lua_State *L);
void bind_vendor(lua_State *L);

/* These do the steps of loading a file that take seconds in Lua with a million items. */
void bind_rows(lua_State *L);
void bind_sort(lua_State *L);
void bind_zones(lua_State *L);
void bind_packed_zones(lua_State *L);

/* Pushes a handle that owns no descriptor yet, and returns where it keeps one. */
int *bind_push_descriptor(lua_State *L);

/* Returns the descriptor of the handle that is argument 1. Raises if it is closed. */
int bind_check_descriptor(lua_State *L);

#endif
