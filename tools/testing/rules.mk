# SPDX-License-Identifier: GPL-2.0

TEST_PROGRAMS := $(patsubst tools/testing/programs/%.c,$(STAGE)/bin/%, \
	$(wildcard tools/testing/programs/*.c))

# How many test files run at once. A guest has two CPUs, but mostly uses one.
TEST_JOBS ?= auto

# The guests' files come first, so that a long set-up shows its progress.
suite = $(MAKE) -j2 ready-stock ready-debug && \
	tools/testing/pytest --census --verbose --durations=10 -n $(TEST_JOBS) -m '$(1)' tools/testing

.PHONY: demo test soak lint guest-test-modules

ready-%:
	@tools/vm/run --kernel $* -- true </dev/null

demo:
	@tools/vm/run -- tools/testing/demo </dev/null

test:
	@$(call suite,not soak)

soak:
	@$(call suite,soak)

lint:
	@tools/testing/pytest --verbose tools/testing/lint

guest-files: guest-test-modules $(TEST_PROGRAMS)

$(TEST_PROGRAMS): $(STAGE)/bin/%: tools/testing/programs/%.c tools/testing/programs/verbs.h \
		| guest-dirs
	$(CC) -O2 -Wall -Werror -o $@ $< -libverbs -lrdmacm

guest-test-modules: guest-module
	+@$(call stage-modules,tools/testing/modules)
