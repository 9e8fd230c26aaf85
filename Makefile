# SPDX-License-Identifier: GPL-2.0
#
# The entry points. Kbuild says how the module itself is built.

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL_RELEASE = $(shell cut -sd'"' -f2 '$(KDIR)/include/generated/utsrelease.h')
OUT := $(abspath $(or $(O),.))

# O names our output folder. To Kbuild it would name the kernel's.
MAKEOVERRIDES := $(filter-out O=%,$(MAKEOVERRIDES))
unexport O
MAKEFLAGS += --no-print-directory

ifeq ($(origin RDMA_DIR),undefined)
# The search runs when a rule first needs the answer, so goals that build no module skip it.
RDMA_DIR = $(eval RDMA_DIR := $$(shell scripts/find-stack '$(KERNEL_RELEASE)'))$(RDMA_DIR)
else
# Kbuild runs in the kernel's tree, so it needs a whole path.
override RDMA_DIR := $(abspath $(RDMA_DIR))
MAKEOVERRIDES := $(filter-out RDMA_DIR=%,$(MAKEOVERRIDES))
export RDMA_DIR
endif

KBUILD = RDMA_DIR='$(RDMA_DIR)' MAKE='$(MAKE)' scripts/kbuild

# $(call kbuild,SOURCE,OUTPUT) is Kbuild for the modules in a folder.
kbuild = $(KBUILD) '$(KDIR)' $(abspath $(1)) $(2)

.PHONY: modules modules_install rust-analyzer clean help

modules:
	@scripts/check-kernel '$(KDIR)' '$(RDMA_DIR)'
	+@$(call kbuild,.,$(OUT)) $@

rust-analyzer:
	+@tree=$$(scripts/rust-kdir '$(KDIR)') && $(KBUILD) "$$tree" $(CURDIR) $(OUT) $@
	@sed -i 's|"RUST_MODFILE"|"REFTRACE_BINDINGS": "$(OUT)/bindings_generated.rs", &|' \
		$(OUT)/rust-project.json

# A distribution's configuration asks for signing with a key that it does not ship.
# Debian's headers have no System.map, without which Kbuild skips depmod.
modules_install:
	+@key=$$(sed -n 's/^CONFIG_MODULE_SIG_KEY="\(.*\)"$$/\1/p' '$(KDIR)/.config'); \
	case $$key in /* | pkcs11:*) ;; *) [ -f '$(KDIR)'/"$$key" ] || unsigned=1 ;; esac; \
	$(call kbuild,.,$(OUT)) $${unsigned:+CONFIG_MODULE_SIG_ALL=} $@
	$(if $(INSTALL_MOD_PATH),,depmod $(KERNEL_RELEASE))

clean:
	find $(OUT) \( -name .git -o -name target \) -prune -o -type f \( -name '*.o' \
		-o -name '*.ko' -o -name '*.mod' -o -name '*.mod.c' -o -name '*.rmeta' \
		-o -name '*.rlib' -o -name '*_generated.*' -o -name '.*.cmd' -o -name '.*.d' \
		-o -name Module.symvers -o -name modules.order \) -exec rm -f {} +

help:
	@echo 'modules          build rdma_reftrace.ko (the default)'
	@echo 'modules_install  install it'
	@echo 'tool             build the rdma-reftrace program'
	@echo 'tool_install     install it, with its man pages, completions and timer'
	@echo 'install          install the module, the tool, the driver API and the boot files'
	@echo 'uninstall        remove them'
	@echo 'deb              build the Debian packages, in dist/'
	@echo 'rpm              build the RPM packages, in dist/'
	@echo 'dist             build the DKMS archive and the static tool, in dist/'
	@echo 'samples          build the sample drivers'
	@echo 'rust-analyzer    write rust-project.json'
	@echo 'clean            remove what was built'
	@echo 'demo             boot a guest, find a leak, print the report'
	@echo 'lint             check the style of the code and the manual'
	@echo 'test             lint, then run the host, KUnit and guest tests'
	@echo 'soak             run the long tests'
	@echo 'bench            run the benchmarks; KERNEL picks the guest, BENCH_JSON=FILE keeps the figures'
	@echo 'profile          like bench, and show where the instructions go; ONLY picks the groups'
	@echo 'bench-tool       time the tool on a large snapshot'
	@echo
	@echo 'KDIR is the kernel build tree and O the output folder.'
	@echo 'RDMA_DIR is an RDMA stack that replaces the one in the kernel; by default, the one that the kernel loads.'
	@echo 'PREFIX (/usr/local) and DESTDIR say where to install.'
	@echo 'LLVM, ARCH, CROSS_COMPILE, V, W and INSTALL_MOD_PATH go to Kbuild.'

# DKMS's copy of the source has no tools.
include $(wildcard tools/vm/rules.mk) $(filter-out tools/vm/%,$(wildcard tools/*/rules.mk))
