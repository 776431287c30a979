# `make demo` and `make test` install what they lack. Everything built goes under $(BUILD).

LUA ?= lua5.4
BUILD ?= build
CFLAGS ?= -O2 -g
LUA_INCDIR ?= $(shell sh rockspec/setup.sh --include-dir)

SOURCES := $(wildcard csrc/*/*.c)
OBJECTS := $(SOURCES:csrc/%.c=$(BUILD)/obj/%.o)
MODULE := $(BUILD)/luaperf/core.so
C_OPTIONS = -std=c11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -Icsrc -isystem $(LUA_INCDIR)
COMPILE = $(CC) $(C_OPTIONS) -fPIC $(CFLAGS)

# Where there is no apt, set-up puts the Lua packages in $(BUILD)/rocks.
ROCKS := $(abspath $(BUILD))/rocks
WITH_PATHS := LUA_PATH_5_4='$(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;$(CURDIR)/?.lua;$(ROCKS)/share/lua/5.4/?.lua;$(LUA_PATH);;' \
	LUA_CPATH_5_4='$(abspath $(BUILD))/?.so;$(ROCKS)/lib/lua/5.4/?.so;$(LUA_CPATH);;'
SUBMAKE = $(MAKE) --no-print-directory

.PHONY: all setup module test-modules demo test bench install-rock clean

all: setup
	@$(SUBMAKE) module

setup:
	@$(WITH_PATHS) LUA='$(LUA)' CC='$(CC)' sh rockspec/setup.sh '$(ROCKS)'

module: $(MODULE)
	@:

$(BUILD)/obj/%.o: csrc/%.c
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -fvisibility=hidden -fno-plt -MMD -MP -c $< -o $@

# nodelete: Lua unloads C modules before its last calls to the allocator, which may be ours.
$(MODULE): $(OBJECTS)
	@mkdir -p $(@D)
	@$(COMPILE) -shared -Wl,-z,nodelete $(LDFLAGS) $^ -o $@ -pthread -ldl -lm

test-modules: $(MODULE) $(BUILD)/probe.so
	@:

$(BUILD)/probe.so: spec/support/probe.c
	@mkdir -p $(@D)
	@$(COMPILE) -shared $(LDFLAGS) $< -o $@ -pthread

demo: all
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf run examples/json.lua examples/strings.lua examples/sort.lua

# ONLY=text runs the tests whose name contains it.
test: setup
	@$(SUBMAKE) test-modules
	@$(WITH_PATHS) $(LUA) spec/run.lua $(ONLY)

bench: setup
	@$(SUBMAKE) test-modules
	@$(WITH_PATHS) $(LUA) spec/bench/run.lua $(ONLY)

# For luarocks, which names the three directories.
install-rock: $(MODULE)
	mkdir -p '$(INST_LIBDIR)/luaperf' '$(INST_LUADIR)'
	cp $(MODULE) '$(INST_LIBDIR)/luaperf/'
	cp -R lua/luaperf '$(INST_LUADIR)/'

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
