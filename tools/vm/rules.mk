# SPDX-License-Identifier: GPL-2.0
#
# What tools/vm/run puts in a guest. It runs `make O=... guest-files` in the build root.
# Other rules.mk files add to it: programs go in $(STAGE)/bin, modules in $(STAGE)/modules.

STAGE = $(OUT)/stage

# The compiler for a guest's programs. GUEST_SYSROOT is the root of a guest that is not x86.
ifdef GUEST_SYSROOT
GUEST_CC = $(CROSS_COMPILE)gcc --sysroot=$(GUEST_SYSROOT)
else
GUEST_CC = $(CC)
endif

# $(call stage-modules,DIR) builds the modules in DIR against ours, and stages them.
stage-modules = $(call kbuild,$(1),$(OUT)/$(1)) REFTRACE_DIR=$(CURDIR) \
	KBUILD_EXTRA_SYMBOLS=$(OUT)/Module.symvers modules && \
	cp -u $(OUT)/$(1)/*.ko $(STAGE)/modules/

.PHONY: guest-files demo-files guest-module guest-adapter guest-dirs

guest-files demo-files: guest-module guest-adapter

guest-dirs:
	@mkdir -p $(STAGE)/bin $(STAGE)/modules

guest-module: modules guest-dirs
	@cp -u $(OUT)/rdma_reftrace.ko $(STAGE)/modules/

# The model of a ConnectX adapter is for x86, and needs a function that Linux 5.10 lacks.
guest-adapter: guest-module
	+@if grep -q '^CONFIG_MLX5_INFINIBAND=' $(KDIR)/.config && grep -q '^CONFIG_X86_64=' $(KDIR)/.config && \
		grep -qE 'msi_(domain_)?get_virq' $(KDIR)/Module.symvers; then \
		$(call stage-modules,tools/vm/connectx); fi
