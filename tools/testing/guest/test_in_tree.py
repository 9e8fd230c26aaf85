# SPDX-License-Identifier: GPL-2.0
"""The kernel's own users of RDMA, each with one release taken out, under real traffic."""

import pytest

from in_tree import CORE, RPING, Edit, dropped, first_functions

pytestmark = pytest.mark.soak

# In the first, the fourth and the fifth it is a helper that takes the reference.
EDITS = [
    Edit(
        "nvme-rdma",
        "drivers/nvme/host/rdma.c",
        "nvme_rdma_free_cq",
        dropped("ib_cq_pool_put"),
        "nvme_rdma_create_queue_ib",
        "nvme_session",
    ),
    Edit(
        "nvmet-rdma",
        "drivers/nvme/target/rdma.c",
        "nvmet_rdma_free_dev",
        dropped("ib_dealloc_pd"),
        "nvmet_rdma_find_get_device",
        "nvme_session",
    ),
    Edit(
        "rds_rdma",
        "net/rds/ib_cm.c",
        "rds_ib_conn_path_shutdown",
        dropped("ib_destroy_cq(ic->i_recv_cq"),
        "rds_ib_setup_qp",
        "rds_session",
    ),
    Edit(
        "ib_cm",
        f"{CORE}/cm.c",
        "cm_destroy_av",
        dropped("rdma_destroy_ah_attr"),
        "cm_init_av_by_path",
        RPING,
        "rmmod rdma_ucm rdma_cm ib_cm",
    ),
    Edit(
        "rdma_cm",
        f"{CORE}/cma.c",
        "cma_release_dev",
        dropped("rdma_put_gid_attr"),
        "cma_acquire_dev_by_src_ip",
        RPING,
        "rmmod rdma_ucm rdma_cm",
    ),
    Edit(
        "rpcrdma",
        "net/sunrpc/xprtrdma/verbs.c",
        "rpcrdma_ep_destroy",
        dropped("ib_free_cq(ep->re_attr.send_cq"),
        "rpcrdma_ep_create",
        "nfs_session",
    ),
]


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.module)
def test_the_keeper_comes_first_and_nothing_innocent_is_blamed(boot, edit):
    rig = edit.start(boot)
    rig.sh(edit.workload)
    rig.remove_device()
    rig.await_findings()
    findings = edit.findings(rig)
    assert {finding["blame"] for finding in findings} == {edit.module.replace("-", "_")}
    assert edit.is_named_by(findings[0]), first_functions(findings[0])


@pytest.mark.parametrize("workload", sorted({edit.workload for edit in EDITS}))
def test_the_unedited_modules_give_no_finding(rig, workload):
    rig.add_link()
    rig.record()
    rig.sh(workload)
    rig.assert_clean_removal()
