# SPDX-License-Identifier: GPL-2.0
"""What a guest's kernel may lack. That is the only reason for which a test may be skipped."""

from functools import cache

import pytest

from vmlib.kernels import kernel

RUST = "Rust"
FPROBE = "fprobe on the function graph tracer"
THUNKS = "a way to call through ftrace that BPF can share"
TRAPS = "traps on the counts of modules"
LIVE_PATCHES = "live patches"
MODULE_BTF = "BTF for modules"
LISTED_SRQS = "SRQs in restrack"
GET_NETDEV = "ib_device_get_netdev for modules"
RXE_POOLS = "functions for Soft-RoCE's gets and puts"
RXE_WINDOWS = "memory windows in Soft-RoCE"
RXE_REREG = "re-registration of MRs in Soft-RoCE"
RXE_DISASSOCIATES = "removal of a Soft-RoCE device that processes have open"
RXE_ROOM = "room for thousands of AHs in Soft-RoCE"
RXE_BYTES = "byte counters in Soft-RoCE"
XRC_TARGETS = "XRC targets in restrack"
GID_WINDOW = "a switch for the updates of a GID table"
NEIGHBOUR_EVENTS = "neighbour updates in rdma_cm"
MLX5 = "what the model adapter needs"
NAMED_COUNTERS = "descriptions of hardware counters"
NAMES_PER_NETNS = "a device name of its own in each network namespace"
RXE_NETNS = "Soft-RoCE in other network namespaces"
# Without it, each of Soft-RoCE's objects holds the device. And restrack prints the name of a leaked
# object's owner, which crashes the kernel if that module has gone.
REMOVAL_WITH_LEAKS = "removal of a device that has leaked objects"

CORE = "kernel/drivers/infiniband/core/ib_core.ko"
RXE = "kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko"

# Each is a header or a module, and text that it has if the kernel has the feature.
EVIDENCE = {
    RUST: (".config", b"CONFIG_RUST=y"),
    FPROBE: ("include/linux/fprobe.h", b"MAX_FPROBE_DATA_SIZE"),
    THUNKS: ("include/linux/ftrace.h", b"SHARE_IPMODIFY_PEER"),
    LIVE_PATCHES: (".config", b"CONFIG_LIVEPATCH=y"),
    MODULE_BTF: (".config", b"CONFIG_DEBUG_INFO_BTF_MODULES=y"),
    LISTED_SRQS: ("include/rdma/restrack.h", b"RDMA_RESTRACK_SRQ"),
    GET_NETDEV: ("include/rdma/ib_verbs.h", b"ib_device_get_netdev(struct"),
    # An older mlx5_ib fails to start if the model takes over 100 ms to answer one of its tests.
    MLX5: ("include/linux/mlx5/driver.h", b"mlx5_wc_support_get"),
    # Both came in Linux 5.11.
    XRC_TARGETS: ("include/rdma/restrack.h", b"rdma_restrack_no_track"),
    NAMED_COUNTERS: ("include/rdma/ib_verbs.h", b"struct rdma_stat_desc"),
    NAMES_PER_NETNS: (CORE, b"unique per net namespace"),
    GID_WINDOW: (CORE, b"ib_device_disable_gid_updates"),
    NEIGHBOUR_EVENTS: (CORE.replace("ib_core", "rdma_cm"), b"cma_netevent_work_handler"),
    RXE_POOLS: (RXE, b"__rxe_get"),
    RXE_WINDOWS: (RXE, b"rxe_alloc_mw"),
    RXE_REREG: (RXE, b"rxe_rereg_user_mr"),
    RXE_DISASSOCIATES: (RXE, b"rxe_disassociate_ucontext"),
    # The limit was raised in the release that gave AHs a number.
    RXE_ROOM: ("include/uapi/rdma/rdma_user_rxe.h", b"rxe_create_ah_resp"),
    RXE_BYTES: (RXE, b"sent_bytes"),
    RXE_NETNS: (RXE, b"rxe_namespace_init"),
}
# The same, with text that is there if the kernel lacks the feature.
COUNTER_EVIDENCE = {REMOVAL_WITH_LEAKS: (CORE, b"RESTRACK detected leak")}

needs = pytest.mark.needs


@cache
def has(name: str, feature: str) -> bool:
    target = kernel(name)
    if feature == THUNKS and (target.is_arm64 or "REFTRACE_NO_FPROBE" in target.make_variables):
        return False
    if feature == TRAPS:
        return not target.is_arm64
    if feature in COUNTER_EVIDENCE:
        return not contains(name, *COUNTER_EVIDENCE[feature])
    return contains(name, *EVIDENCE[feature])


def contains(name: str, path: str, text: bytes) -> bool:
    target = kernel(name)
    # Debian keeps the headers that its flavours share in a folder of their own.
    trees = [target.kdir, target.modules, *target.packages.glob("usr/src/linux-headers-*-common*")]
    return any((tree / path).exists() and text in (tree / path).read_bytes() for tree in trees)
