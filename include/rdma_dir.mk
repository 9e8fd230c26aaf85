# SPDX-License-Identifier: GPL-2.0
#
# RDMA_DIR names an RDMA stack that replaces the kernel's, such as a vendor's in
# /usr/src/ofa_kernel. It has that stack's include/ and Module.symvers.

ifneq ($(RDMA_DIR),)
ifneq ($(words $(wildcard $(RDMA_DIR)/Module.symvers $(RDMA_DIR)/include/rdma/ib_verbs.h)),2)
$(error RDMA_DIR=$(RDMA_DIR) must have Module.symvers and include/rdma/ib_verbs.h)
endif

# These flags come before the kernel's own include path. A vendor's stack wraps the kernel's
# headers in C, so assembly files do without. Its headers expect the layer that adapts them
# to this kernel to be included first.
NOSTDINC_FLAGS += $(if $(filter %.S,$<),,-I$(RDMA_DIR)/include -I$(RDMA_DIR)/include/uapi)
ccflags-y += $(addprefix -include ,$(wildcard $(RDMA_DIR)/include/linux/compat-2.6.h))
ccflags-y += -DREFTRACE_OTHER_STACK
override KBUILD_EXTRA_SYMBOLS += $(RDMA_DIR)/Module.symvers
endif
