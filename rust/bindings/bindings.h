/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. The file "parameters" says what it keeps. */

#include <linux/fprobe.h>
#include <linux/kallsyms.h>
#include <linux/stacktrace.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/uverbs_std_types.h>

#include "helpers.h"

const size_t RR_SYMBOL_LEN = KSYM_SYMBOL_LEN;
const size_t RR_PROBE_DATA_MAX = MAX_FPROBE_DATA_SIZE;
const unsigned long RR_NETDEV_UNREGISTER = NETDEV_UNREGISTER;
const unsigned long RR_NETDEV_CHANGENAME = NETDEV_CHANGENAME;
