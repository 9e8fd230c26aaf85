# SPDX-License-Identifier: GPL-2.0
"""The kernel's own users of RDMA, each with one release taken out, under real traffic."""

import json
from dataclasses import dataclass

import pytest

from harness.rig import Rig
from harness.sources import in_build_root
from vmlib.cache import cached, key
from vmlib.kernels import SERIES, kernel
from vmlib.root import inner

pytestmark = pytest.mark.soak


@dataclass(frozen=True)
class Edit:
    file: str
    function: str
    release: str
    """The call in `function` that is taken out."""
    keeper: str
    """The function that takes the reference or object, or has a helper take it, and keeps it."""
    workload: str
    before: str = "true"
    """What makes way for the edited module."""


CORE = "drivers/infiniband/core"
RPING = "modprobe rdma_ucm; rping_briefly"

# In the first, the fourth and the fifth it is a helper that takes the reference.
EDITS = {
    "nvme-rdma": Edit(
        "drivers/nvme/host/rdma.c",
        "nvme_rdma_free_cq",
        "ib_cq_pool_put",
        "nvme_rdma_create_queue_ib",
        "nvme_session",
    ),
    "nvmet-rdma": Edit(
        "drivers/nvme/target/rdma.c",
        "nvmet_rdma_free_dev",
        "ib_dealloc_pd",
        "nvmet_rdma_find_get_device",
        "nvme_session",
    ),
    "rds_rdma": Edit(
        "net/rds/ib_cm.c",
        "rds_ib_conn_path_shutdown",
        "ib_destroy_cq(ic->i_recv_cq",
        "rds_ib_setup_qp",
        "rds_session",
    ),
    "ib_cm": Edit(
        f"{CORE}/cm.c",
        "cm_destroy_av",
        "rdma_destroy_ah_attr",
        "cm_init_av_by_path",
        RPING,
        "rmmod rdma_ucm rdma_cm ib_cm",
    ),
    "rdma_cm": Edit(
        f"{CORE}/cma.c",
        "cma_release_dev",
        "rdma_put_gid_attr",
        "cma_acquire_dev_by_src_ip",
        RPING,
        "rmmod rdma_ucm rdma_cm",
    ),
    "rpcrdma": Edit(
        "net/sunrpc/xprtrdma/verbs.c",
        "rpcrdma_ep_destroy",
        "ib_free_cq(ep->re_attr.send_cq",
        "rpcrdma_ep_create",
        "nfs_session",
    ),
}

BUILD = r"""
    cd "$1"
    tar -xf /usr/src/linux-source-"$2".tar.xz --strip-components=1 --wildcards \
        '*/drivers/infiniband/core' '*/drivers/nvme' '*/net/rds' '*/net/sunrpc' '*/include/rdma'
    shift 2
    for edit; do
        IFS='|' read -r module file function release <<END
$edit
END
        cp "$file" unedited
        sed -i "/^[a-z].*[ *]$function(.*)$/,/^}/s/$release.*;/;/" "$file"
        [ "$(diff unedited "$file" | grep -c '^>')" = 1 ]
        folder=$(dirname "$file")
        { echo "obj-m := $module.o"; echo "ccflags-y := -I$PWD/include/rdma -I$PWD/$folder"; } >own
        sed 's/^obj-/unused-/' "$folder/Makefile" | cat - own >"$folder/Kbuild"
        make -C "$KDIR" M="$PWD/$folder" -j"$(nproc)" CONFIG_DEBUG_INFO_BTF_MODULES= KCFLAGS=-w
        cp "$folder/$module.ko" .
    done
"""


def edited_modules():
    target = kernel("stock")
    edits = [f"{name}|{it.file}|{it.function}|{it.release}" for name, it in EDITS.items()]

    def build(folder):
        in_build_root(BUILD, str(inner(folder)), SERIES["stock"], *edits)

    return inner(cached(f"edited-{key(target.release, BUILD, *edits)}", build))


def start(boot):
    rig = Rig(boot())
    rig.add_link()
    rig.record()
    return rig


def first_functions(finding):
    """The blamed function, and those that the compiler has inlined into it at the blamed call."""
    lines = finding["lines"]
    while holders := [it for it in lines[0]["lines"] if it["kind"].startswith("held-")]:
        lines = holders
    blamed = finding.get("blame_function")
    frames = [it for it in lines[0]["frames"] if it["function"].partition(".")[0] == blamed]
    return {blamed, *(it["function"] for frame in frames[:1] for it in frame["inlined"])}


def test_the_keeper_comes_first_in_each_and_nothing_innocent_is_blamed(boot, record_property):
    folder = edited_modules()
    named, innocent = [], []
    for name, edit in EDITS.items():
        rig = start(boot)
        rig.sh(f"""
            {edit.before}
            modprobe --all $(modinfo -F depends {folder}/{name}.ko | tr , ' ')
            insmod {folder}/{name}.ko
            {edit.workload}
        """)
        rig.remove_device()
        rig.await_findings()
        findings = json.loads(rig.tool(f"findings --json --debug-info {folder}/{name}.ko").stdout)
        findings = findings["findings"]
        found = first_functions(findings[0])
        record_property(name, [(it["type"], it["blame"], first_functions(it)) for it in findings])
        named += [name] * (edit.keeper in found)
        innocent += [it for it in findings if it["blame"] != name.replace("-", "_")]
        rig.guest.close()
    assert innocent == []
    assert named == list(EDITS)


@pytest.mark.parametrize("workload", sorted({it.workload for it in EDITS.values()}))
def test_the_unedited_modules_give_no_finding(rig, workload):
    rig.add_link()
    rig.record()
    rig.sh(workload)
    rig.assert_clean_removal()
