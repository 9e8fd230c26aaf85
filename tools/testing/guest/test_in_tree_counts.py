# SPDX-License-Identifier: GPL-2.0
"""The kernel's own modules, each with one get or put of a private count dropped or doubled."""

import pytest

from harness.lines import one
from in_tree import CORE, RPING, Edit, doubled, dropped, first_functions

pytestmark = pytest.mark.soak

SIW = "drivers/infiniband/sw/siw"

EDITS = [
    Edit(
        "rdma_cm",
        f"{CORE}/cma.c",
        "cma_work_handler",
        "s/^\\tcma_id_put(id_priv);/;/",
        "enqueue_resolve_addr_work rdma_resolve_route",
        RPING,
        "rmmod rdma_ucm rdma_cm",
    ),
    Edit(
        "rdma_cm",
        f"{CORE}/cma.c",
        "_cma_attach_to_dev",
        doubled("cma_dev_get"),
        "_cma_attach_to_dev",
        RPING,
        "rmmod rdma_ucm rdma_cm",
    ),
    Edit(
        "nvme-rdma",
        "drivers/nvme/host/rdma.c",
        "nvme_rdma_destroy_queue_ib",
        dropped("nvme_rdma_dev_put"),
        "nvme_rdma_create_queue_ib nvme_rdma_find_get_device",
        "nvme_session",
    ),
    Edit(
        "nvmet-rdma",
        "drivers/nvme/target/rdma.c",
        "nvmet_rdma_release_queue_work",
        doubled("kref_put"),
        "nvmet_rdma_release_queue_work",
        "nvme_session",
    ),
    Edit(
        "rpcrdma",
        "net/sunrpc/xprtrdma/verbs.c",
        "rpcrdma_xprt_connect",
        doubled("rpcrdma_ep_get"),
        "rpcrdma_xprt_connect",
        "nfs_session",
    ),
    Edit(
        "rds_rdma",
        "net/rds/ib_cm.c",
        "rds_ib_setup_qp",
        dropped("rds_ib_dev_put"),
        "rds_ib_setup_qp",
        "rds_session",
    ),
    Edit(
        "siw",
        f"{SIW}/siw_verbs.c",
        "siw_qp_get_ref",
        doubled("siw_qp_get"),
        "siw_qp_get_ref",
        RPING,
        driver="siw",
    ),
]

MISSED = Edit(
    "siw",
    f"{SIW}/siw_cm.c",
    "siw_connect",
    doubled("siw_cep_get"),
    "siw_connect",
    RPING,
    driver="siw",
)


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.function)
def test_the_guilty_function_leads_and_nothing_innocent_is_blamed(boot, edit):
    rig = edit.start(boot)
    rig.guest.set_parameter("stuck_secs", 10)
    # Any of the three steps may hang for good.
    steps = f"{edit.workload}; remove_device; await rmmod {edit.module}"
    rig.sh(f"({steps}) >/dev/null 2>&1 &")
    rig.await_findings()
    findings = edit.findings(rig)
    assert edit.is_named_by(findings[0]), first_functions(findings[0])
    blamed = [finding for finding in findings if "blame_function" in finding]
    assert [first_functions(each) for each in blamed if not edit.is_named_by(each)] == []


def test_a_leak_that_looks_like_a_lost_first_reference_is_missed_and_blames_nobody(boot):
    """Every endpoint that connects has this bug, so no healthy one shows how its puts pair up.

    The puts are matched to the gets that were seen, which leaves only the first reference. That is
    not reported, since it also remains in a structure that is freed without a last put.
    """
    rig = MISSED.start(boot)
    rig.sh(f"{MISSED.workload}; remove_device")
    serial = one(rig.guest.read("objects"), "driver", owner="siw")["serial"]
    holder = one(rig.guest.read("holders"), serial=serial)
    assert (holder["count"], holder.fields.get("kept_by")) == ("1", None)
    rig.sh("await rmmod siw")
    assert MISSED.findings(rig) == []
