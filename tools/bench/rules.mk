# SPDX-License-Identifier: GPL-2.0

BENCH := tools/bench
BENCH_PROGRAMS := $(addprefix $(OUT)/$(BENCH)/,refusal workload)

.PHONY: bench bench-files

bench:
	@PYTHONPATH=$(BENCH):tools/vm python3 -B -m benchlib --only '$(ONLY)' \
		$(if $(KERNEL),--kernel '$(KERNEL)') \
		$(if $(BENCH_JSON),--json '$(BENCH_JSON)')

# In the build root, once the guest's files are built.
bench-files: $(BENCH_PROGRAMS)
	+@$(call kbuild,$(BENCH)/modules,$(OUT)/$(BENCH)/modules) REFTRACE_DIR=$(CURDIR) \
		KBUILD_EXTRA_SYMBOLS=$(OUT)/Module.symvers modules

$(BENCH_PROGRAMS): $(OUT)/$(BENCH)/%: $(BENCH)/%.c tools/testing/programs/verbs.h
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Werror -Itools/testing/programs -o $@ $< -libverbs
