// SPDX-License-Identifier: GPL-2.0
/*
 * What differs between kernels. Enterprise kernels backport freely, so a version
 * number says nothing. Kbuild compiles this file once with each TRY_X, and defines
 * HAVE_X in features_generated.h if that works. Nothing here is linked.
 */

#ifdef TRY_FPROBE_ON_FGRAPH
#include <linux/fprobe.h>
static_assert(IS_ENABLED(CONFIG_FPROBE) && MAX_FPROBE_DATA_SIZE);
#endif

#ifdef TRY_FTRACE_REGS
#include <linux/ftrace.h>
static_assert(sizeof(ftrace_get_regs(NULL)));
#endif

#ifdef TRY_FTRACE_ARGS
#include <linux/ftrace.h>
static_assert(IS_ENABLED(CONFIG_DYNAMIC_FTRACE_WITH_ARGS));
static_assert(sizeof(ftrace_regs_get_argument((struct ftrace_regs *)NULL, 0)));
#endif

/* Before Linux 6.0, BPF cannot attach to a function whose calls another tracer redirects. */
#ifdef TRY_SHARED_IPMODIFY
#include <linux/ftrace.h>
static_assert(IS_ENABLED(CONFIG_DYNAMIC_FTRACE_WITH_ARGS));
static_assert(IS_ENABLED(CONFIG_DYNAMIC_FTRACE_WITH_REGS));
static_assert(FTRACE_OPS_CMD_ENABLE_SHARE_IPMODIFY_PEER);
#endif

/* Whether the longest of the hot functions that cannot sleep take no argument on the stack. */
#ifdef TRY_SHORT_PROTOTYPES
#include <rdma/ib_cache.h>
static_assert(sizeof(rdma_get_gid_attr(NULL, 0, 0)));
static_assert(sizeof(rdma_find_gid(NULL, NULL, 0, NULL)));
static_assert(sizeof(rdma_find_gid_by_port(NULL, NULL, 0, 0, NULL)));
static_assert(sizeof(rdma_find_gid_by_filter(NULL, NULL, 0, NULL, NULL)));
#endif

#ifdef TRY_FTRACE_RECURSION_SAFE
#include <linux/ftrace.h>
static_assert(FTRACE_OPS_FL_RECURSION_SAFE);
#endif

#ifdef TRY_GET_KRETPROBE
#include <linux/kprobes.h>
static_assert(sizeof(get_kretprobe(NULL)));
#endif

#ifdef TRY_KRETPROBE_RET_ADDR
#include <linux/kprobes.h>
static_assert(sizeof_field(struct kretprobe_instance, ret_addr));
#endif

#ifdef TRY_KRETPROBE_UNWIND
#include <linux/kprobes.h>
static_assert(sizeof(kretprobe_trampoline_addr()));
#endif

#ifdef TRY_MODULE_MEMORY
#include <linux/module.h>
static_assert(sizeof(struct module_memory));
#endif

#ifdef TRY_PANIC_NOTIFIER_H
#include <linux/panic_notifier.h>
#endif

#ifdef TRY_SYSTEM_DFL_WQ
#include <linux/workqueue.h>
static_assert(sizeof(system_dfl_wq));
#endif

/* A netdev has counted itself since its count could be a refcount_t, which cannot start at zero. */
#ifdef TRY_NETDEV_COUNTS_ITSELF
#include <linux/netdevice.h>
#ifndef CONFIG_PCPU_DEV_REFCNT
static_assert(sizeof_field(struct net_device, dev_refcnt));
#endif
#endif

#ifdef TRY_RESTRACK_SRQ
#include <rdma/restrack.h>
static_assert(RDMA_RESTRACK_SRQ);
#endif

#ifdef TRY_RESTRACK_NO_TRACK
#include <rdma/restrack.h>
static_assert(sizeof(((struct rdma_restrack_entry *)NULL)->no_track + 0));
#endif

/* Whether the private structures that were found in RDMA_DIR are all there, and compile. */
#ifdef TRY_STACK_SOURCE
#include <rdma/ib_verbs.h>
#include "private_generated.h"
static_assert(sizeof(struct rdma_restrack_root) && sizeof(struct ib_gid_table));
static_assert(sizeof(struct ib_gid_table_entry));
#endif

#ifdef TRY_UMEM_GET_VA
#include <rdma/ib_umem.h>
typedef typeof(ib_umem_get_attr_or_va) wanted_function;
#endif

/* MLNX_OFED, DOCA and Ubuntu let a GPU's driver supply the memory of an MR. */
#ifdef TRY_PEER_MEMORY
#include <rdma/ib_umem.h>
typedef typeof(ib_umem_get_peer) wanted_function;
static_assert(sizeof(((struct ib_umem *)NULL)->is_peer + 0));
#endif
