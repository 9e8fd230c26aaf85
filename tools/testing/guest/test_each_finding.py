# SPDX-License-Identifier: GPL-2.0
"""Plants a fault for each type of finding and each cause, and takes a snapshot of each.

The tool's tests and the manual's examples read saved copies of those snapshots. To save all of them
again, or only some:

    REWRITE_EXAMPLES=1 tools/testing/pytest tools/testing/guest/test_each_finding.py [-k leak]
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import pytest

import own_counts
from driver_faults import run
from harness import PROJECT
from harness.guest import DEBUGFS
from harness.lines import select
from harness.manual import REWRITE
from harness.rig import Rig
from planted import MEND, UNBLOCK
from sentence_check import assert_sentences_are_logged

pytestmark = [pytest.mark.mlx5, pytest.mark.soak]

FOLDER = PROJECT / "tools/rdma-reftrace/tests/data/findings"
SLURM_JOB = "system.slice/slurmstepd.scope/job_4411/step_0/user/task_0"
AS_USER = "setpriv --reuid=1000 --regid=1000 --clear-groups"
# The firmware's opcodes, from include/linux/mlx5/mlx5_ifc.h.
DESTROY_MKEY = 0x202
DEALLOC_TRANSPORT_DOMAIN = 0x817

CASES: dict[str, Callable[[Rig], AbstractContextManager[None]]] = {}


def case(plant: Callable[[Rig], Iterator[None]]) -> None:
    """Each case yields at the moment for its snapshot, which is named after it."""
    CASES[plant.__name__.replace("_", "-")] = contextmanager(plant)


def record(rig: Rig, parameters: str = "") -> None:
    """Small rings keep the history, and so the snapshot, short."""
    rig.record(f"ring_kb=4 {parameters}")


def classes(snapshot: str) -> list[tuple[str, str]]:
    """The type and the category of each finding in a snapshot."""
    return re.findall(r"^finding \d+: (\S+) (\S+)", snapshot, re.MULTILINE)


def compare_with_saved(rig: Rig, name: str) -> None:
    rig.sh(f"rdma-reftrace snapshot {name}.snap; chmod a+r {name}.snap")
    # A module's __FILE__ can name the folder that it was built in.
    text = (rig.guest.dir / f"{name}.snap").read_text().replace(f"{PROJECT}/", "")
    saved = FOLDER / f"{name}.snap"
    if REWRITE:
        saved.write_text(text)
    assert set(classes(text)) == set(classes(saved.read_text()))


def with_faulty_client(rig: Rig) -> None:
    record(rig)
    rig.add_link()
    rig.load_faults()


def with_fake_adapter(rig: Rig, parameters: str = "") -> None:
    record(rig)
    rig.add_fake(parameters)
    rig.load_faults()


def start_job(rig: Rig, command: str) -> None:
    """Starts a program as a user's Slurm job on the model adapter, with the agent watching."""
    rig.add_mlx5()
    record(rig)
    rig.start_agent()
    rig.sh("chmod a+rw /dev/infiniband/*")
    rig.hold(f"bash -c '. $WORKLOADS; in_cgroup {SLURM_JOB} {AS_USER} {command}'")
    rig.await_stacks(f"--owner {command.split()[0]}")


@case
def healthy(rig: Rig) -> Iterator[None]:
    start_job(rig, "healthy hoard mr 2")
    yield


@case
def recording_off(rig: Rig) -> Iterator[None]:
    record(rig, "debug_mask=none")
    yield


@case
def busy(rig: Rig) -> Iterator[None]:
    start_job(rig, "leaky qp --hold")
    yield


@case
def busy_resolved(rig: Rig) -> Iterator[None]:
    record(rig)
    rig.sh("! leaky mr --thrice")
    rig.await_findings("busy", status="resolved")
    yield


@case
def busy_in_kernel(rig: Rig) -> Iterator[None]:
    with_fake_adapter(rig)
    rig.run("busy_cq")
    yield


@case
def busy_in_firmware(rig: Rig) -> Iterator[None]:
    rig.add_mlx5()
    record(rig)
    rig.sh("mlx5_user mkey --pd-first", check=False)
    yield


@case
def freed_in_use(rig: Rig) -> Iterator[None]:
    with_fake_adapter(rig)
    rig.run("free_pd_in_use")
    yield


@case
def leak_at_destroy(rig: Rig) -> Iterator[None]:
    """Its type and its tag also try to forge lines and to steer the terminal."""
    record(rig)
    rig.load("driver_faults")
    run(rig.guest, odd_names=1)
    yield


@case
def leak_at_removal(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.run("cancel_request")
    rig.remove_device()
    rig.await_findings("leak", "gid")
    yield


@case
def leak_at_unload(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.run("leak_mr")
    rig.sh("rmmod faulty_ulp")
    yield


@case
def leak_in_own_count(rig: Rig) -> Iterator[None]:
    record(rig)
    rig.add_link()
    own_counts.load(rig)
    own_counts.run(rig, good_life=2, leaky_life=1)
    rig.sh("rmmod counting_ulp")
    yield


@case
def leak_through_helpers(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.set_option("faulty_ulp", "helpers", 2)
    rig.run("helpers_gid")
    rig.sh("rmmod faulty_ulp")
    yield


@case
def leak_by_provider(rig: Rig) -> Iterator[None]:
    rig.add_mlx5()
    record(rig)
    rig.load_faults()
    with rig.firmware("fails", DESTROY_MKEY):
        rig.run("use_mr")
    rig.remove_device()
    yield


@case
def over_put(rig: Rig) -> Iterator[None]:
    record(rig)
    rig.load("driver_faults")
    run(rig.guest, create_qp=0)
    yield


@case
def use_after_destroy(rig: Rig) -> Iterator[None]:
    record(rig)
    rig.load("driver_faults")
    run(rig.guest, late_receive=1)
    yield


@case
def miscount(rig: Rig) -> Iterator[None]:
    with_fake_adapter(rig)
    rig.run("miscount_pd")
    yield


@case
def stuck_on_holders(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.run("configure_badly")
    with rig.hanging(rig.removal, "disable_device"):
        rig.await_findings("stuck")
        yield


@case
def stuck_netdev(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.run("read_port_mtu")
    rig.remove_device()
    with rig.hanging(f"ip link del {rig.netdev}", "msleep"):
        rig.await_findings("stuck")
        yield


@case
def stuck_in_provider(rig: Rig) -> Iterator[None]:
    with_fake_adapter(rig, "blocks=destroy_qp")
    with rig.hanging(rig.scenario("use_qp"), "msleep", UNBLOCK):
        rig.await_findings("stuck")
        yield


@case
def stuck_behind_provider(rig: Rig) -> Iterator[None]:
    rig.add_mlx5()
    record(rig)
    user = rig.hold("mlx5_user domain --hold")
    with rig.firmware("hangs", DEALLOC_TRANSPORT_DOMAIN):
        rig.sh(f"kill -USR1 {user}")
        rig.await_sleep(user, "cmd_exec|wait_func")
        remover = rig.start(rig.removal)
        rig.guest.wait_until(f"grep ib_uverbs_remove_one /proc/{remover}/stack")
        rig.guest.set_parameter("stuck_secs", 1)
        rig.guest.wait_for(lambda: len(select(rig.findings(), "stuck")) == 2)
        yield
    rig.join(remover)


@case
def stuck_in_client(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.run("block_own_remove")
    with rig.hanging("rmmod faulty_ulp", "msleep", MEND):
        rig.await_findings("stuck")
        yield


@case
def stuck_on_events(rig: Rig) -> Iterator[None]:
    record(rig)
    rig.start_agent()
    rig.hold("unacked cq")
    rig.guest.set_parameter("stuck_secs", 1)
    rig.await_findings("stuck")
    yield


@contextmanager
def hung_before_loading(rig: Rig) -> Iterator[None]:
    rig.add_link()
    rig.load_faults()
    rig.run("configure_badly", "leak_qp")
    remover = rig.start(rig.removal)
    rig.await_sleep(remover, "disable_device")
    record(rig)
    yield
    rig.run("rescue")
    rig.join(remover)


@case
def stuck_before_loading(rig: Rig) -> Iterator[None]:
    with hung_before_loading(rig):
        rig.guest.set_parameter("stuck_secs", 1)
        rig.await_findings("stuck")
        yield


@case
def just_loaded_on_hung_host(rig: Rig) -> Iterator[None]:
    with hung_before_loading(rig):
        yield


@case
def growth(rig: Rig) -> Iterator[None]:
    with_faulty_client(rig)
    rig.guest.set_parameter("growth_secs", 2)
    rig.sh(f"until grep -q . {DEBUGFS}/findings; do {rig.scenario('grow_gid')}; done")
    yield
    rig.run("rescue")


@case
def growth_in_program(rig: Rig) -> Iterator[None]:
    record(rig, "growth_secs=2")
    rig.start_agent()
    rig.hold("services drip 10000")
    rig.await_findings("growth")
    yield


@case
def pinned_after(rig: Rig) -> Iterator[None]:
    """A program and a module that hold more than they did in pinned-before.snap. No finding."""
    record(rig)
    rig.start_agent()
    rig.load_faults()
    compare_with_saved(rig, "pinned-before")
    rig.hold("hoarder staging")
    rig.run("cancel_request", times=3)
    rig.await_stacks("--owner hoarder")
    yield
    rig.run("rescue")


@pytest.mark.parametrize("name", CASES)
def test_the_saved_snapshot_is_current_and_the_log_has_the_tools_sentence(
    rig: Rig, name: str
) -> None:
    # Only the cases that ask for the model adapter have its devices and counters.
    rig.sh("hostname node1; [ ! -e /sys/module/mlx5_ib ] || rmmod mlx5_ib")
    with CASES[name](rig):
        compare_with_saved(rig, name)
        # The log escapes a name's spaces, and the tool does not.
        if rig.findings() and name != "leak-at-destroy":
            assert_sentences_are_logged(rig.guest)
