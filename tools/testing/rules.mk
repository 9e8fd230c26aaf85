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
	@REFTRACE_VM_SMALL=1 tools/vm/run --kernel 6.12 -- tools/testing/demo </dev/null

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

demo-files: $(STAGE)/bin/leaky

guest-files: guest-test-modules $(TEST_PROGRAMS)

$(TEST_PROGRAMS): $(STAGE)/bin/%: tools/testing/programs/%.c \
		$(wildcard tools/testing/programs/*.h) | guest-dirs
	$(GUEST_CC) -O2 -Wall -Werror -o $@ $< -libverbs -lrdmacm

guest-test-modules: guest-module
	+@$(call stage-modules,tools/testing/modules)
