# SPDX-License-Identifier: GPL-2.0
#
# Builds a driver against the installed rdma_reftrace:
#
#	make -C /usr/share/rdma-reftrace M=$PWD [KDIR=...] [modules | clean]

KDIR ?= /lib/modules/$(shell uname -r)/build

ifeq ($(filter /%,$(M)),)
$(error set M to the absolute path of the driver's folder)
endif

# The first is from make install, the second from DKMS.
release := $(shell cut -sd'"' -f2 '$(KDIR)/include/generated/utsrelease.h')
symvers := $(firstword $(wildcard /lib/modules/$(release)/*/rdma_reftrace.symvers \
	/var/lib/dkms/rdma-reftrace/kernel-$(release)-*/module/Module.symvers))

ifeq ($(origin RDMA_DIR),undefined)
export RDMA_DIR := $(shell scripts/find-stack '$(release)')
endif

.PHONY: modules clean

modules clean:
	+@KBUILD_EXTRA_SYMBOLS='$(symvers)' MAKE='$(MAKE)' scripts/kbuild '$(KDIR)' $(M) $(M) \
		REFTRACE_DIR=$(CURDIR) $@
