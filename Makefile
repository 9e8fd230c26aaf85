# SPDX-License-Identifier: GPL-2.0
#
# The entry points. Kbuild says how the module itself is built.

KDIR ?= /lib/modules/$(shell uname -r)/build
OUT := $(abspath $(or $(O),.))

# O names our output folder. To Kbuild it would name the kernel's.
MAKEOVERRIDES := $(filter-out O=%,$(MAKEOVERRIDES))
unexport O
MAKEFLAGS += --no-print-directory

# $(call kbuild,SOURCE,OUTPUT) is Kbuild, in a tree that has the Rust metadata for KDIR.
kbuild = tree=$$(scripts/rust-kdir '$(KDIR)') && rustc=$$(scripts/rust-kdir --rustc '$(KDIR)') && \
	$(MAKE) -C "$$tree" RUSTC="$$rustc" M=$(abspath $(1)) \
	$(if $(filter-out $(abspath $(1)),$(2)),MO=$(2))

.PHONY: modules modules_install rust-analyzer clean help

modules modules_install rust-analyzer:
	+@$(call kbuild,.,$(OUT)) $@

clean:
	find $(OUT) \( -name .git -o -name target \) -prune -o -type f \( -name '*.o' \
		-o -name '*.ko' -o -name '*.mod' -o -name '*.mod.c' -o -name '*.rmeta' \
		-o -name '*_generated.*' -o -name '.*.cmd' -o -name '.*.d' \
		-o -name Module.symvers -o -name modules.order \) -exec rm -f {} +

help:
	@echo 'modules          build rdma_reftrace.ko (the default)'
	@echo 'modules_install  install it'
	@echo 'rust-analyzer    write rust-project.json'
	@echo 'clean            remove what was built'
	@echo 'demo             boot a guest, find a leak, print the report'
	@echo 'test             lint, then run the host, KUnit and guest tests'
	@echo 'soak             run the long tests'
	@echo 'bench            run the benchmarks; BENCH_JSON=FILE keeps the figures'
	@echo
	@echo 'KDIR is the kernel build tree and O the output folder.'
	@echo 'LLVM, ARCH, CROSS_COMPILE, V, W and INSTALL_MOD_PATH go to Kbuild.'

include tools/vm/rules.mk $(filter-out tools/vm/%,$(wildcard tools/*/rules.mk))
