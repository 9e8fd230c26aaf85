# SPDX-License-Identifier: GPL-2.0
#
# For the Kbuild file of test modules. It tells older_kernels.h what the kernel lacks.

# $(call lacks,NAME,TEXT,HEADER) defines LACKS_NAME unless the header has the text.
lacks = $(shell grep -qs '$(2)' $(firstword $(wildcard $(RDMA_DIR:%=%/include/$(3))) \
	$(srctree)/include/$(3)) || echo -DLACKS_$(1))

ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11) \
	$(call lacks,HRTIMER_SETUP,hrtimer_setup_on_stack,linux/hrtimer.h) \
	$(call lacks,CM_LISTEN_WITHOUT_MASK,ib_cm_listen.*service_id.;,rdma/ib_cm.h) \
	$(call lacks,GET_NETDEV,ib_device_get_netdev.struct,rdma/ib_verbs.h) \
	$(call lacks,KERNEL_CAP_FLAGS,kernel_cap_flags,rdma/ib_verbs.h) \
	$(call lacks,COUNTER_DESCRIPTIONS,struct rdma_stat_desc,rdma/ib_verbs.h) \
	$(call lacks,UMEM_GET_VA,ib_umem_get_va,rdma/ib_umem.h) \
	$(call lacks,PEER_MEMORY,ib_umem_get_peer,rdma/ib_umem.h) \
	$(call lacks,QP_ALLOCATED_BY_CORE,RDMA_OBJ_SIZE.ib_qp,rdma/ib_verbs.h) \
	$(shell ! grep -qs uverbs_ex_cmd_mask $(srctree)/include/rdma/ib_verbs.h || \
		echo -DLACKS_UVERBS_DEFAULT_MASK) \
	-include $(REFTRACE_DIR)/tools/testing/older_kernels.h
