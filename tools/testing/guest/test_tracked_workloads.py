# SPDX-License-Identifier: GPL-2.0
"""Healthy work in the kernel's own modules, which then unload and load again while tracked."""

import pytest

from harness.features import MLX5, TRAPS, needs
from harness.lines import select
from harness.rig import Rig

pytestmark = [pytest.mark.soak, needs(TRAPS)]

CLIENTS = ["rpcrdma", "nvme_rdma", "nvmet_rdma"]


def come_and_go(rig, provider):
    rig.record("growth_secs=10")
    for _ in range(2):
        rig.sh("modprobe rdma_ucm")
        rig.add_mlx5() if provider == "mlx5_ib" else rig.add_link()
        # The last of these removes the device.
        rig.sh("rping_briefly; perftest; nfs_session; nvme_session", timeout=1800)
        families = select(rig.guest.read("status"), "family")
        assert {"rdma_cm", *CLIENTS} <= {
            line["module"] for line in families if line["lives"] != "0"
        }
        for module in [*CLIENTS, "rdma_ucm", "rdma_cm", provider]:
            rig.sh(f"rdma link del rxe0 || true; await rmmod {module}")
        rig.assert_no_finding()


@pytest.mark.parametrize("guest", ["stock", "6.12", "debug"], indirect=True)
def test_on_soft_roce(rig):
    come_and_go(rig, "rdma_rxe")


@needs(MLX5)
@pytest.mark.mlx5
@pytest.mark.parametrize("kernel", ["stock", "6.12"])
def test_on_mlx5(boot, kernel):
    come_and_go(Rig(boot(kernel)), "mlx5_ib")
