# `make demo` and `make test` install what they lack. Everything built goes under $(BUILD).

LUA ?= lua5.4
BUILD ?= build
CFLAGS ?= -O2 -g
# Before set-up has installed Lua, the version is that of the default.
LUA_VERSION := $(or $(shell $(LUA) -e 'print((_VERSION:sub(5)))' 2>/dev/null),5.4)
LUA_INCDIR ?= $(shell LUA_VERSION=$(LUA_VERSION) sh rockspec/setup.sh --include-dir)
ZLIB_CFLAGS ?=
ZLIB_LIBS ?= -lz

SOURCES := $(shell find csrc -name "*.c")
OBJECTS := $(SOURCES:csrc/%.c=$(BUILD)/obj/%.o)
objects_of = $(filter $(addprefix $(BUILD)/obj/,$(1)),$(OBJECTS))
# The agent's module goes into measured programs. The tool's shares its helpers for bindings.
AGENT_MODULE := $(BUILD)/luaperf/agent/core.so
TOOL_MODULE := $(BUILD)/luaperf/core.so
MODULES := $(AGENT_MODULE) $(TOOL_MODULE)
# The agent is also built for every other Lua, from csrc/agent/abi.h. LuaJIT takes the module of 5.1.
OTHER_ABIS := $(filter-out $(LUA_VERSION),5.1 5.2 5.3 5.4 5.5)
ABI_MODULES := $(OTHER_ABIS:%=$(BUILD)/luaperf/abi/%/luaperf/agent/core.so)
ABI_SOURCES := $(filter csrc/agent/%,$(SOURCES))
C_OPTIONS = -std=c11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -Icsrc -isystem $(LUA_INCDIR) $(ZLIB_CFLAGS)
# Where it links. After a system call each return is mispredicted, so inlining speeds up a read.
LTO := $(shell out=$$(mktemp); echo 'int x;' | $(CC) -flto=auto -shared -x c - -o $$out 2>/dev/null \
	&& echo -flto=auto; rm -f $$out)
COMPILE = $(CC) $(C_OPTIONS) -fPIC $(LTO) $(CFLAGS)

# Where there is no apt, set-up puts the Lua packages in $(BUILD)/rocks.
ROCKS := $(abspath $(BUILD))/rocks
WITH_PATHS := LUA_PATH_$(subst .,_,$(LUA_VERSION))='$(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;$(CURDIR)/?.lua;$(CURDIR)/?/init.lua;$(ROCKS)/share/lua/$(LUA_VERSION)/?.lua;$(LUA_PATH);;' \
	LUA_CPATH_$(subst .,_,$(LUA_VERSION))='$(abspath $(BUILD))/?.so;$(ROCKS)/lib/lua/$(LUA_VERSION)/?.so;$(LUA_CPATH);;'
SUBMAKE = $(MAKE) --no-print-directory

.PHONY: all setup module test-modules demo test test-long run-tests test-sanitized test-pmu test-lua test-musl \
	test-threads test-leaks fuzz test-hosts test-runtimes test-remote test-browser test-readers test-devtools test-unprivileged test-install test-examples lint format bench bench-accuracy rock install-rock clean

all: setup
	+@$(SUBMAKE) module

setup:
	@$(WITH_PATHS) LUA='$(LUA)' LUA_VERSION=$(LUA_VERSION) CC='$(CC)' sh rockspec/setup.sh '$(ROCKS)'

module: $(MODULES) $(ABI_MODULES)
	@:

$(BUILD)/obj/%.o: csrc/%.c
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -fvisibility=hidden -fno-plt -ffunction-sections -MMD -MP -c $< -o $@

$(AGENT_MODULE): $(call objects_of,agent/% base/% counter/% stack/% trace/%)
$(TOOL_MODULE): $(call objects_of,tool/% base/% counter/% agent/bind.o agent/os/channel.o agent/os/message.o)
$(TOOL_MODULE): $(call objects_of,agent/os/process.o)
$(TOOL_MODULE): $(call objects_of,trace/% stack/% agent/profile/samples.o)
$(TOOL_MODULE): private LIBRARIES = $(ZLIB_LIBS)

# nodelete: Lua unloads C modules before its last calls to the allocator, which may be ours.
# gc-sections: each module keeps only the functions that it calls.
$(MODULES): $(MORE_SOURCES)
	@mkdir -p $(@D)
	@$(COMPILE) -shared -Wl,-z,nodelete,--gc-sections $(LDFLAGS) $^ -o $@ $(LIBRARIES) -pthread -ldl -lm

$(ABI_MODULES): $(BUILD)/luaperf/abi/%/luaperf/agent/core.so: $(ABI_SOURCES) $(shell find csrc -name "*.h") \
		$(call objects_of,base/% counter/% stack/% trace/%)
	@mkdir -p $(@D)
	@echo "cc the agent for Lua $*"
	@$(COMPILE) -DLUAPERF_ABI=$(subst .,0,$*) -fvisibility=hidden -fno-plt -ffunction-sections -shared \
		-Wl,-z,nodelete,--gc-sections $(LDFLAGS) $(filter-out %.h,$^) $(MORE_SOURCES) -o $@ -pthread -ldl -lm

TEST_MODULES := $(BUILD)/probe.so $(BUILD)/threads.so $(BUILD)/embedding.so
test-modules: $(MODULES) $(TEST_MODULES)
	@:

# nodelete: their signal handlers and hooks stay installed after Lua unloads them.
$(TEST_MODULES): $(BUILD)/%.so: spec/support/%.c
	@mkdir -p $(@D)
	@$(COMPILE) -shared -Wl,-z,nodelete $(LDFLAGS) $< -o $@ -pthread

demo: all
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf run examples/json.lua examples/strings.lua examples/sort.lua
	@echo
	@echo "An edit has made the example in examples/regression slower. This finds out where:"
	@cd examples/regression && $(WITH_PATHS) $(LUA) ../../lua/bin/luaperf compare --base before --head after --profile render.lua

# ONLY=text runs the tests whose name contains it.
test: setup
	+@$(SUBMAKE) run-tests

# The long tests, which `make test` leaves out unless ONLY picks them.
test-long: setup
	+@$(SUBMAKE) run-tests ONLY=LONG_

# The tests are split into this many parts, which run at the same time.
JOBS ?= $(shell nproc)
# A source that others may not read has no text in an output, so the tests' own files must be readable.
run-tests: test-modules
	@umask 022; JOBS=$(JOBS) $(WITH_PATHS) $(LUA) spec/run.lua $(ONLY)

# The same tests under AddressSanitizer and UndefinedBehaviorSanitizer, workers included.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-lto
FAULTS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=strdup,--wrap=mmap
test-sanitized: setup
	+@$(SUBMAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' LDFLAGS='$(FAULTS)' MORE_SOURCES=spec/support/faults.c module
	+@$(SUBMAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' test-modules $(BUILD)/asan/lua5.4
	+@$(SUBMAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' LUA=$(BUILD)/asan/lua5.4 run-tests

$(BUILD)/lua5.4: spec/support/host.c
	@$(COMPILE) $< -o $@ -llua5.4

test-leaks: setup
	+@ROUNDS=10000 $(SUBMAKE) run-tests ONLY=opening_and_closing

SECONDS ?= 60
SEED ?= 1
fuzz: all
	+@$(SUBMAKE) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' \
		$(BUILD)/fuzz/parsers $(BUILD)/fuzz/stacks
	@sh spec/fuzz/libfuzzer.sh $(BUILD)/fuzz $(SECONDS) $(SEED)
	@$(WITH_PATHS) $(LUA) spec/fuzz/mutate.lua $(SECONDS) $(SEED)

$(BUILD)/parsers: spec/fuzz/parsers.c $(OBJECTS)
	@$(COMPILE) -fsanitize=fuzzer -Wl,--wrap=open $^ -o $@ $(ZLIB_LIBS) -llua5.4

$(BUILD)/stacks: spec/fuzz/stacks.c $(call objects_of,base/% stack/%)
	@$(COMPILE) -fsanitize=fuzzer -Wl,--wrap=process_vm_readv,--wrap=pread $^ -o $@

# Threads that record, export and uninstall at once, under ThreadSanitizer. Without a random
# layout, which some kernels make too wide for it.
test-threads: setup
	+@$(SUBMAKE) BUILD=$(BUILD)/tsan CFLAGS='-O1 -g -fsanitize=thread -fno-lto' test-modules $(BUILD)/tsan/lua5.4
	+@TSAN_OPTIONS=halt_on_error=1 setarch -R $(SUBMAKE) BUILD=$(BUILD)/tsan LUA=$(BUILD)/tsan/lua5.4 \
		run-tests JOBS=1 ONLY="trace/threads threads_may_record"

# What comes from npm. conda-forge's stylua cannot parse Lua 5.4.
# From 1.65 on, playwright-core sends a command that Firefox 153 lacks.
WEB := $(BUILD)/web
export WEB_TOOLS := $(abspath $(WEB))
$(WEB)/installed:
	npm install --silent --no-package-lock --prefix $(WEB) @paulirish/trace_engine@0.0.71 \
		playwright-core@1.64.1 typescript@7.1.2 eslint@10.17.0 @eslint/js@10.0.1 \
		globals@17.15.1 prettier@3.10.3 @johnnymorganz/stylua-bin@2.5.2 speedscope@1.25.0 ajv@6.15.1
	@touch $@

# Our traces in Chrome DevTools' own trace engine.
test-devtools: all $(WEB)/installed
	@$(WITH_PATHS) $(LUA) spec/trace/devtools_trace.lua $(WEB)
	cp spec/trace/devtools.mjs $(WEB) && cd $(WEB) && node --test devtools.mjs

# The pages in chromium and firefox-esr, which must be on PATH. WEB_BROWSER=firefox runs only that one.
# With -j, the two run at the same time.
test-browser: all $(WEB)/installed
	+@$(SUBMAKE) --output-sync $(addprefix pages-in-,$(or $(WEB_BROWSER),chromium firefox))

pages-in-%:
	@echo "the pages in $*"; WEB_BROWSER=$* $(WITH_PATHS) node --test --test-concurrency=1 spec/web/*.test.mjs

# A profile's files in pprof, flamegraph.pl and speedscope's schema. Go must be on PATH.
test-readers: all $(WEB)/installed
	@$(WITH_PATHS) node --test spec/readers/*.test.mjs

# luaperf in other programs than the interpreter. Go, g++, clang and nvim must be on PATH.
# MORE_LUA_SOURCES names more directories with a Lua's headers, to check the layouts against.
HOSTS = $(abspath $(BUILD))/hosts
test-hosts: setup
	@JOBS=$(JOBS) sh spec/hosts/prepare.sh '$(HOSTS)'
	+@WITH_HOSTS='$(HOSTS)' PATH='$(HOSTS)/root/usr/bin':"$$PATH" $(SUBMAKE) run-tests \
		LUA_INCDIR='$(LUA_INCDIR)' ONLY='$(or $(ONLY),hosts/)'

# Benchmarks on every other Lua, and in the hosts. nvim and love must be on PATH.
test-runtimes: all
	@JOBS=$(JOBS) sh spec/hosts/prepare.sh '$(HOSTS)'
	+@WITH_HOSTS='$(HOSTS)' PATH='$(HOSTS)/openresty/usr/wrapped:$(HOSTS)/root/usr/bin':"$$PATH" $(SUBMAKE) run-tests \
		LUA_INCDIR='$(LUA_INCDIR)' ONLY='$(or $(ONLY),runtimes/)'

# Stores behind rclone, with minio on PATH as the S3 server.
test-remote: setup
	+@WITH_SERVERS=1 $(SUBMAKE) run-tests ONLY=remote/

# The tests of the counters and the stack reader on an emulated arm64 machine, which has a PMU.
test-pmu:
	+@sh spec/pmu/emulate.sh '$(BUILD)/pmu'

# The tests on a release of Lua from conda-forge, and on Debian's Lua built against musl.
OTHER_RELEASE = $(or $(RELEASE),5.5.0)
test-lua:
	+@sh spec/other_lua.sh $(OTHER_RELEASE) '$(BUILD)/lua-$(OTHER_RELEASE)'

test-musl:
	+@sh spec/other_lua.sh musl '$(BUILD)/musl'

# For root: the tests again, as a user without privileges. RELEASE names a Lua from conda-forge.
test-unprivileged: setup
	@sh spec/unprivileged.sh $(RELEASE)

# It also tries the other Luas that test-hosts has unpacked.
test-install: setup
	@PATH="$$PATH":'$(HOSTS)/root/usr/bin' sh spec/install.sh

test-examples: all
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf run $(wildcard examples/*.lua) --time 100ms
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf compare --base examples/regression/before --head examples/regression/after \
		--profile examples/regression/render.lua --time 300ms
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf profile examples/profiling/words.lua
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf profile --mode retained examples/profiling/chat.lua --duration 2s
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf trace examples/tracing/game.lua -o $(BUILD)/game.json
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf frames $(BUILD)/game.json
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf trace examples/tracing/server.lua -o $(BUILD)/server.json
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf frames $(BUILD)/server.json --frame request
	@$(COMPILE) -Icsrc/include examples/tracing/host.c -o $(BUILD)/example-host -llua5.4 -pthread
	@cd $(BUILD) && $(WITH_PATHS) ./example-host
	@$(WITH_PATHS) $(LUA) lua/bin/luaperf frames $(BUILD)/host.json

C_FILES := $(shell find csrc spec examples -name "*.[ch]" -o -name "*.cc")
LUA_FILES := lua lua/bin/luaperf spec examples
PAGE_SCRIPTS := $(wildcard lua/luaperf/web/*/*.js)
SCRIPTS := $(PAGE_SCRIPTS) $(wildcard spec/*/*.mjs)
NPM := $(WEB)/node_modules/.bin
PRETTIER := $(NPM)/prettier --log-level warn --print-width 110 $(SCRIPTS) 'lua/**/*.{css,html}'

# .ci/run installs the tools that are not from npm. Only test-hosts has the headers for *_layout.c.
lint: $(WEB)/installed
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter-out %_layout.c,$(filter %.c,$(C_FILES))) | \
		xargs -P $$(nproc) -I @ clang-tidy --quiet @ -- $(C_OPTIONS) -Icsrc/include 2>/dev/null
	luacheck --quiet $(LUA_FILES) rockspec
	$(NPM)/stylua --check $(LUA_FILES)
	$(PRETTIER) --check
	$(NPM)/eslint --config spec/web/eslint.config.mjs $(SCRIPTS)
	$(NPM)/tsc --allowJs --checkJs --strict --noEmit --target es2024 $(PAGE_SCRIPTS)
	shellcheck .ci/run $(wildcard rockspec/*.sh spec/*.sh spec/*/*.sh)
	lua-language-server --check=lua --configpath=$(CURDIR)/.luarc.json --checklevel=Warning \
		--logpath=$(BUILD)/types --metapath=$(BUILD)/types/meta

format: $(WEB)/installed
	clang-format -i $(C_FILES)
	$(NPM)/stylua $(LUA_FILES)
	$(PRETTIER) --write

bench: setup
	+@$(SUBMAKE) test-modules $(BUILD)/papi.so $(BUILD)/floor.so $(BUILD)/tracy.so
	@$(WITH_PATHS) $(LUA) spec/figures/run.lua $(ONLY)

# SCALE=0.1 runs a tenth of the trials; ONLY=text picks experiments by name.
bench-accuracy: setup
	+@$(SUBMAKE) module test-modules $(BUILD)/google-benchmark
	@$(WITH_PATHS) PEER='$(abspath $(BUILD))/google-benchmark' $(LUA) spec/figures/accuracy/run.lua $(ONLY)

$(BUILD)/google-benchmark: spec/figures/accuracy/google.cc
	@$(CXX) -O2 -isystem $(LUA_INCDIR) $< -o $@ -lbenchmark -llua5.4 2>/dev/null || \
		echo "to compare with Google Benchmark, install g++ and libbenchmark-dev"

$(BUILD)/floor.so: spec/figures/floor.c
	@$(COMPILE) -fno-plt -shared $< -o $@

# TRACY names a directory with conda-forge's tracy-profiler-client.
TRACY ?= $(abspath $(BUILD))/tools/tracy
$(BUILD)/tracy.so: spec/figures/tracy.cc
	@$(CXX) -O2 -fPIC -fno-plt -shared -DTRACY_ENABLE -isystem $(LUA_INCDIR) -isystem $(TRACY)/include/tracy $< \
		-o $@ -L$(TRACY)/lib -Wl,-rpath,$(TRACY)/lib -lTracyClient 2>/dev/null || \
		echo "to compare with Tracy: micromamba create -p $(TRACY) -c conda-forge tracy-profiler-client"

$(BUILD)/papi.so: spec/figures/papi.c
	@$(COMPILE) -shared $< -o $@ -lpapi 2>/dev/null || echo "to compare with PAPI, install libpapi-dev and libpfm4-dev"

# For each rockspec, a copy that fetches from this checkout, and a source rock. Both hold the last
# commit, unless the checkout has the tag that the rockspec names.
ROCKSPECS := $(notdir $(wildcard rockspec/*.rockspec))
.PHONY: $(ROCKSPECS)
rock: $(ROCKSPECS)

$(ROCKSPECS):
	@mkdir -p $(BUILD)
	@sed 's|git+file://\.|git+file://$(CURDIR)|' rockspec/$@ >$(BUILD)/$@
	@tag=$$(sed -n 's/^  tag = "\(.*\)",$$/\1/p' rockspec/$@); \
	if [ -n "$$tag" ] && [ -z "$$(git tag --list "$$tag")" ]; then \
		echo "$@: there is no tag $$tag, so this takes the last commit"; \
		sed -i '/^  tag = /d' $(BUILD)/$@; \
	fi
	cd $(BUILD) && luarocks --lua-version $(LUA_VERSION) pack $@

# For luarocks, which names the three directories.
install-rock: $(MODULES) $(ABI_MODULES)
	mkdir -p '$(INST_LIBDIR)/luaperf/agent' '$(INST_LUADIR)'
	cp $(AGENT_MODULE) '$(INST_LIBDIR)/luaperf/agent/'
	cp $(TOOL_MODULE) '$(INST_LIBDIR)/luaperf/'
	cp -R $(BUILD)/luaperf/abi '$(INST_LIBDIR)/luaperf/'
	cp -R lua/luaperf '$(INST_LUADIR)/'

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
