# SPDX-License-Identifier: GPL-2.0

obj-m := rdma_reftrace.o
rdma_reftrace-y := rust/rdma_reftrace.o
