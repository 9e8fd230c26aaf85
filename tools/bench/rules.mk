# SPDX-License-Identifier: GPL-2.0

BENCH := tools/bench
BENCH_PROGRAMS := $(addprefix $(OUT)/$(BENCH)/,refusal workload)

.PHONY: bench bench-files profile

bench profile:
	@PYTHONPATH=$(BENCH):tools/vm python3 -B -m benchlib --only '$(ONLY)' \
		$(if $(filter profile,$@),--profile) \
		$(if $(KERNEL),--kernel '$(KERNEL)') \
		$(if $(COMMIT),--commit '$(COMMIT)') \
		$(if $(BASELINE),--baseline '$(BASELINE)') \
		$(if $(BENCH_JSON),--json '$(BENCH_JSON)')

# In the build root, once the guest's files are built. MEASURED is the source of the module in OUT.
bench-files: $(BENCH_PROGRAMS) $(OUT)/$(BENCH)/counter.so
	+@$(call kbuild,$(BENCH)/modules,$(OUT)/$(BENCH)/modules) REFTRACE_DIR=$(MEASURED) \
		KBUILD_EXTRA_SYMBOLS=$(OUT)/Module.symvers modules

$(OUT)/$(BENCH)/refusal: $(BENCH)/refusal.c
$(OUT)/$(BENCH)/workload: $(wildcard $(BENCH)/workload/*)
$(BENCH_PROGRAMS): $(BENCH)/modules/marks.h tools/testing/programs/verbs.h
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Werror -Itools/testing/programs -o $@ $(filter %.c,$^) -libverbs -lrdmacm

$(OUT)/$(BENCH)/counter.so: $(BENCH)/counter.c $(BENCH)/modules/marks.h
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Werror -shared -fPIC -o $@ $<
