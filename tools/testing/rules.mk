# SPDX-License-Identifier: GPL-2.0

TEST_PROGRAMS := $(patsubst tools/testing/programs/%.c,$(STAGE)/bin/%, \
	$(wildcard tools/testing/programs/*.c))

.PHONY: guest-test-modules

guest-files: guest-test-modules $(TEST_PROGRAMS)

$(TEST_PROGRAMS): $(STAGE)/bin/%: tools/testing/programs/%.c tools/testing/programs/verbs.h \
		| guest-dirs
	$(CC) -O2 -Wall -Werror -o $@ $< -libverbs -lrdmacm

guest-test-modules: guest-module
	+@$(call stage-modules,tools/testing/modules)
