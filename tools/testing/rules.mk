# SPDX-License-Identifier: GPL-2.0

TEST_PROGRAMS := $(patsubst tools/testing/programs/%.c,$(STAGE)/bin/%, \
	$(wildcard tools/testing/programs/*.c))

# How many test files run at once. A guest has two CPUs, but mostly uses one.
TEST_JOBS ?= auto

# $(call suite,MARKS,KERNELS) runs the tests that have MARKS, once with each of KERNELS.
suite = status=0; for kernel in $(2); do \
	tools/testing/pytest --census --verbose --durations=10 -n $(TEST_JOBS) --kernel $$kernel \
		-m '$(1)' tools/testing || status=1; done; exit $$status

OTHER_KERNELS := 6.12 5.10 6.1 6.12-rt previous stock-freestanding

.PHONY: demo test soak soak-long soak-kernels lint guest-test-modules

ready-%:
	@tools/vm/run --kernel $* -- true </dev/null

demo:
	@REFTRACE_VM_SMALL=1 tools/vm/run --kernel 6.12 --adapter mlx5 -- tools/testing/demo </dev/null

# The guests' files come first, so that a long set-up shows its progress.
test:
	@$(MAKE) -j2 ready-debug ready-stock ready-6.12 ready-5.10
	@$(call suite,not soak,stock)

soak:
	@$(MAKE) -k -j1 soak-long soak-kernels

soak-long:
	@$(call suite,soak,stock)

soak-kernels:
	@$(call suite,any_kernel and not soak,$(OTHER_KERNELS))

lint:
	@tools/testing/pytest --verbose tools/testing/lint

demo-files: guest-tool $(STAGE)/bin/hoarder $(STAGE)/bin/leaky

guest-files: guest-test-modules $(TEST_PROGRAMS)

$(TEST_PROGRAMS): $(STAGE)/bin/%: tools/testing/programs/%.c \
		$(wildcard tools/testing/programs/*.h) | guest-dirs
	$(GUEST_CC) -g -O2 -fomit-frame-pointer -ffile-prefix-map=$(CURDIR)=. -Wall -Werror \
		-pthread -o $@ $< -Wl,--as-needed -libverbs -lmlx5 -lrdmacm

# Programs of other shapes, for the agent. They are built only for the machine that builds.
SHAPES := tools/testing/programs/shapes
SHAPE_FLAGS = -g -O2 -fomit-frame-pointer -ffile-prefix-map=$(CURDIR)=. -Wall -Werror

guest-files: $(if $(CROSS_COMPILE),,$(addprefix $(STAGE)/bin/, \
	libcount_verbs.so libplugin.so plugin_host pool_cpp pool_rs))

$(STAGE)/bin/lib%.so: $(SHAPES)/%.c tools/testing/programs/verbs.h | guest-dirs
	$(CC) $(SHAPE_FLAGS) -shared -fPIC -o $@ $< -libverbs

$(STAGE)/bin/plugin_host: $(SHAPES)/plugin_host.c | guest-dirs
	$(CC) $(SHAPE_FLAGS) -o $@ $<

$(STAGE)/bin/pool_cpp: $(SHAPES)/pool.cpp | guest-dirs
	clang++ $(SHAPE_FLAGS) -o $@ $< -libverbs

$(STAGE)/bin/pool_rs: $(SHAPES)/pool.rs | guest-dirs
	rustc --edition 2021 -g -O -D warnings -o $@ $<

guest-test-modules: guest-module
	+@$(call stage-modules,tools/testing/modules)
