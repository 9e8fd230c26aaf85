# SPDX-License-Identifier: GPL-2.0
#
# ../Kbuild builds this folder. The kernel's rust-analyzer target takes a file for the
# root of a crate only if a makefile beside it names its object: rdma_reftrace.o
