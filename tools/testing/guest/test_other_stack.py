# SPDX-License-Identifier: GPL-2.0
"""The RDMA stack rebuilt out of tree with changed structures, as a vendor's is."""

import re
from contextlib import closing

import pytest

from harness.guest import Guest
from harness.lines import one, select
from harness.resources import assert_agrees
from harness.sources import in_build_root
from vmlib.cache import cached, key
from vmlib.kernels import kernel
from vmlib.products import checkout_dir, staged
from vmlib.root import inner

KERNEL = "6.12"
pytestmark = [pytest.mark.soak, pytest.mark.parametrize("guest", [KERNEL], indirect=True)]

# Enterprise kernels hide a new field from the symbols' CRCs in this way.
HIDDEN = r"\n#ifndef __GENKSYMS__\n\tlong added[3];\n#endif"
# What MLNX_OFED and DOCA have: a header that comes first and says that the stack is built in, a
# kernel header that is wrapped in C, and memory that a GPU's driver supplies. Here any address
# that the host cannot pin is taken for a GPU's.
AS_A_VENDOR_HAS_IT = r"""
    mkdir include/linux
    cat >include/linux/compat-2.6.h <<END
#define CONFIG_INFINIBAND 1
#define CONFIG_INFINIBAND_USER_ACCESS 1
#include <linux/module.h>
END
    printf '#include_next <linux/linkage.h>\nstruct only_for_c;\n' >include/linux/linkage.h
    arguments='struct ib_device *device, unsigned long addr, size_t size, int access'
    peer="struct ib_umem *ib_umem_get_peer($arguments, unsigned long flags)"
    sed -i "s/u32 is_odp : 1;/& u32 is_peer : 1;/; \$i $peer;" include/rdma/ib_umem.h
    sed -i '/^EXPORT_SYMBOL(ib_umem_get)/d
        s/^struct ib_umem \*ib_umem_get(/static noinline struct ib_umem *pin(/
        s/^\tif (umem->is_dmabuf)/\tif (umem->is_peer) return kfree(umem);\n&/
        ' drivers/infiniband/core/umem.c
    cat >>drivers/infiniband/core/umem.c <<END
struct ib_umem *ib_umem_get($arguments) { return pin(device, addr, size, access); }
EXPORT_SYMBOL(ib_umem_get);
$peer
{
    struct ib_umem *umem = pin(device, addr, size, access);

    if (IS_ERR(umem)) {
        umem = kzalloc(sizeof(*umem), GFP_KERNEL | __GFP_NOFAIL);
        *umem = (struct ib_umem){ .ibdev = device, .length = size, .is_peer = 1 };
    }
    return umem;
}
EXPORT_SYMBOL(ib_umem_get_peer);
END
"""
EDITS = {
    "private": f"""
        sed -i '/^struct ib_gid_table_entry {{/{{n;s/$/{HIDDEN}/}}' drivers/infiniband/core/cache.c
        sed -i '/^struct rdma_id_private {{/{{n;s/$/{HIDDEN}/}}' drivers/infiniband/core/cma_priv.h
    """,
    "public": r"sed -i 's/^struct ib_\(pd\|qp\|gid_attr\) {/&\n\tlong added[3];/' include/rdma/*.h"
    + AS_A_VENDOR_HAS_IT,
}
BUILD_STACK = r"""
    cd "$1"
    options="-o Dir::State::Lists=/tmp -o Dir::Cache=/tmp -o APT::Sandbox::User=root"
    apt-get $options update --error-on=any
    apt-get $options download "linux-source-$2=$(apt-cache $options madison "linux-source-$2" |
        grep -o "$3-[0-9]*" | head -n 1)"
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*.tar.xz' --exclude='*patch*' |
        tar -xJ --strip-components=1 --wildcards --no-wildcards-match-slash \
        '*/drivers/infiniband/core' '*/drivers/infiniband/sw/rxe' '*/include/rdma'
    rm ./*.deb
    eval "$4"
    printf '%s\n' 'NOSTDINC_FLAGS += -I$(M)/include' 'export NOSTDINC_FLAGS' \
        'subdir-ccflags-y := -I$(M)/include/rdma -I$(M)/drivers/infiniband/core' \
        'obj-m := drivers/infiniband/core/ drivers/infiniband/sw/rxe/' >Kbuild
    make -C "$KDIR" M="$PWD" -j"$(nproc)" CONFIG_DEBUG_INFO_BTF_MODULES= \
        KCFLAGS='-O1 -g0 -fno-inline-functions-called-once'
"""
BUILD_OURS = """
    make -C "${REFTRACE_OUT%/*}/source" -j"$(nproc)" O="$1" RDMA_DIR="$2" KCFLAGS=-Werror \
        guest-test-modules
"""
LOAD_STACK = """
    rdma link del rxe0 || true
    rmmod rdma_ucm rdma_cm iw_cm ib_cm rdma_rxe ib_uverbs ib_core
    for name in ib_core ib_uverbs ib_cm iw_cm rdma_cm rdma_ucm ../sw/rxe/rdma_rxe; do
        insmod {}/drivers/infiniband/core/$name.ko
    done
"""


def stack(change):
    target = kernel(KERNEL)

    def build(folder):
        version = target.release.partition("+")[0]
        in_build_root(
            BUILD_STACK, str(inner(folder)), KERNEL, version, EDITS[change], kernel=KERNEL
        )

    return cached(f"stack-{key(target.release, BUILD_STACK, EDITS[change])}", build)


@pytest.fixture(scope="module", params=EDITS)
def change(request):
    return request.param


@pytest.fixture(scope="module")
def guest(request, change, tmp_path_factory):
    """The guest sees only those files of the cache that were there when it first looked."""
    staged(kernel(KERNEL))
    output = checkout_dir() / f"with-{stack(change).name}"
    in_build_root(BUILD_OURS, str(inner(output)), str(inner(stack(change))), kernel=KERNEL)
    with closing(Guest(request.param, tmp_path_factory.mktemp("guest"))) as running:
        running.sh(LOAD_STACK.format(inner(stack(change))))
        running.modules = inner(output) / "stage/modules"
        running.stack = inner(stack(change))
        yield running


def crcs(symvers):
    return dict(reversed(it) for it in re.findall(r"^(\S+)\t(\S+)", symvers.read_text(), re.M))


def test_only_a_public_change_shows_in_the_crcs(guest, change):
    theirs, ours = (
        crcs(kernel(KERNEL).kdir / "Module.symvers"),
        crcs(stack(change) / "Module.symvers"),
    )
    assert ours
    assert (ours.items() <= theirs.items()) == (change == "private")


def test_a_build_for_the_stack_finds_the_planted_faults(rig):
    rig.add_link()
    rig.sh(f"insmod {rig.guest.modules}/rdma_reftrace.ko stuck_secs=120")
    rig.afterwards("rmmod rdma_reftrace")
    rig.sh(f"insmod {rig.guest.modules}/faulty_ulp.ko dev={rig.dev} netdev={rig.netdev}")
    rig.run("cancel_request", "leak_cm", "leak_qp")
    assert_agrees(rig)
    rig.sh("rmmod faulty_ulp")

    assert not select(rig.guest.read("status"), state="unavailable")
    findings = rig.findings()
    assert {line["blame"] for line in findings} == {"faulty_ulp"}
    assert {line.words[3] for line in findings} >= {"cm", "qp"}
    assert "request_start" in [line.function for line in rig.guest.read("holders")]


def test_a_gpus_memory_is_not_the_hosts(rig):
    rig.sh(f"insmod {rig.guest.modules}/rdma_reftrace.ko")
    rig.afterwards("rmmod rdma_reftrace")
    rig.sh(f"insmod {rig.guest.modules}/fake_hca.ko gpu_memory=1")
    rig.afterwards("rmmod fake_hca")
    rig.dev = "fake0"
    rig.hold("fake_user $(uverbs_node) memory 1")
    assert [line["pinned"] for line in rig.objects("mr")] == [str(2**20), "0"]


def test_the_hooks_of_a_module_that_is_not_loaded_wait_for_it(rig):
    rig.sh("rmmod rdma_ucm")
    rig.afterwards(f"insmod {rig.guest.stack}/drivers/infiniband/core/rdma_ucm.ko")
    rig.sh(f"insmod {rig.guest.modules}/rdma_reftrace.ko")
    rig.afterwards("rmmod rdma_reftrace")
    hooks = select(rig.guest.read("status"), "hook", module="rdma_ucm")
    assert {line["state"] for line in hooks} == {"waiting"}


@pytest.mark.parametrize("is_first", [True, False], ids=["before-the-device", "after-it"])
def test_any_other_build_is_refused_or_says_what_it_cannot_see(rig, change, is_first):
    if change == "public":
        assert rig.sh("modprobe rdma_reftrace", check=False).returncode
        assert "rdma_reftrace: disagrees about version of symbol" in rig.sh("dmesg").stdout
        return

    for step in [rig.record, rig.add_link][:: 1 if is_first else -1]:
        step()
    rig.sh("rping_briefly")
    [gid] = select(rig.guest.read("status"), state="unavailable")
    assert (gid["name"], gid["why"]) in {("gid", "layout"), ("gid", "unconfirmed")}
    assert not select(rig.guest.read("objects"), "gid")
    assert not rig.findings()

    # The rest works. A CM id's private fields have moved too, and are found where they are.
    rig.hold("healthy hold")
    assert assert_agrees(rig)["cm"]
    rig.hold("leaky mr --hold")
    assert one(rig.findings(), "busy", "pd")["blame"] == "leaky"
