# SPDX-License-Identifier: GPL-2.0
"""The ledger and the history, under real programs."""

import re
import shlex

import pytest

from harness.features import LISTED_SRQS, RXE_WINDOWS, needs
from harness.guest import DEBUGFS
from harness.lines import one, parse, select
from harness.resources import assert_agrees
from harness.rig import functions

pytestmark = pytest.mark.parallel


@pytest.mark.parametrize("loaded", ["before", pytest.param("after", marks=pytest.mark.soak)])
def test_objects_agree_with_rdma_resource_under_nvme(rig, loaded):
    rig.add_link()
    if loaded == "before":
        rig.record()
    rig.sh("nvme_serve; nvme_connect; nvme_io")
    rig.afterwards("nvme_disconnect; nvme_unserve")
    if loaded == "after":
        rig.record()

    connected = assert_agrees(rig)
    assert all(connected[kind] for kind in ("pd", "cq", "qp", "mr", "cm"))
    queues = [line for line in rig.objects("qp") if line["id"] != "1"]
    assert {"found" in line for line in queues} == {loaded == "after"}
    assert {line["owner"] for line in queues} == {"nvme_rdma", "nvmet_rdma"}

    rig.sh("nvme_disconnect")
    rig.guest.wait_for(lambda: len(rig.objects("qp")) == 1)
    assert assert_agrees(rig)["mr"] == []
    rig.assert_no_finding()


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_a_process_owns_its_objects_until_it_is_killed(rig, loaded):
    if loaded == "before":
        rig.record()
    pid = rig.hold("healthy hold")
    if loaded == "after":
        rig.record()

    assert all(assert_agrees(rig).values())
    mine = rig.objects(owner="healthy", pid=pid)
    cq, qp, mr = (one(mine, kind) for kind in ("cq", "qp", "mr"))
    srqs = select(mine, "srq")
    assert len(srqs) == (loaded == "before" or rig.guest.has(LISTED_SRQS))
    # librdmacm has a context and a PD of its own.
    pd = one(mine, "pd", parents=cq["parents"])
    assert {it["serial"] for it in (pd, cq, *srqs)} <= set(qp["parents"].split(","))
    assert pd["serial"] in mr["parents"].split(",")

    rig.kill(pid)
    rig.guest.wait_for(lambda: not rig.objects(pid=pid))
    assert_agrees(rig)
    assert "died" in one(rig.guest.read("graveyard"), "qp", serial=qp["serial"])
    rig.assert_no_finding()


@needs(RXE_WINDOWS)
def test_edges_lead_from_an_address_handle_to_the_netdev(rig):
    rig.record()
    pid = rig.hold("healthy hold")
    objects = rig.guest.read("objects")

    def parents(line):
        return [one(objects, serial=serial) for serial in line["parents"].split(",")]

    ah, mw, qp, cm = (one(objects, kind, pid=pid) for kind in ("ah", "mw", "qp", "cm"))
    gid = one(parents(ah), "gid", dev="rxe0", id=1)
    assert one(parents(gid), "netdev")["name"] == "d0"
    assert one(parents(qp), "gid") == gid
    assert one(parents(ah), "pd") == one(parents(mw), "pd")
    assert one(parents(cm), "device")["dev"] == "rxe0"


def test_an_owner_has_its_cgroup_and_network_namespace(rig):
    rig.record()
    rig.sh("mkdir -p '/sys/fs/cgroup/a job'")
    script = "echo $$ >'/sys/fs/cgroup/a job/cgroup.procs'; exec healthy hoard mr 1"
    pid = rig.hold(f"unshare --net sh -c {shlex.quote(script)}")
    [mr] = rig.objects("mr", pid=pid)
    assert mr.raw("cgroup") == b"/a job"
    assert mr["netns"] == rig.sh(f"stat -L -c %i /proc/{pid}/ns/net").stdout.strip()


def test_history_is_in_time_order_and_reading_consumes_nothing(rig):
    rig.record()
    rig.sh("taskset 1 healthy churn all 3 & taskset 2 healthy churn all 3; wait $!")
    history = rig.guest.read("history/all")
    times = [float(line.words[0]) for line in history]
    assert times == sorted(times)
    for kind in ("qp", "srq", "mr", "ah", "cm", *["mw"] * rig.guest.has(RXE_WINDOWS)):
        born = select(history, kind, "create", task="healthy")
        # librdmacm makes one id of its own, to see what the kernel supports.
        each = 4 if kind == "cm" else 3
        assert sorted(line["cpu"] for line in born) == ["0"] * each + ["1"] * each, kind
        assert all(one(history, kind, "destroy", serial=line["serial"]) for line in born)
        assert len({line["serial"] for line in born}) == 2 * each
    assert select(history, "mr") == rig.guest.read("history/mr")
    assert rig.sh(f"dd if={DEBUGFS}/history/mr bs=7").stdout == rig.guest.text("history/mr")


def test_the_clock_carries_on_across_a_suspend(rig):
    """It gives up the TSC then. The guest stops short of sleeping, which 9p cannot survive."""

    def check_against_the_log():
        mark = "echo mark >/dev/kmsg; dmesg | tail -n 1"
        text = rig.sh(f"{mark}; grep ^clock {DEBUGFS}/status; {mark}").stdout
        before, now, _loaded, after = map(float, re.findall(r"\d+\.\d+", text))
        assert before - 0.2 < now < after + 0.2

    rig.record()
    rig.sh("""
        echo freezer >/sys/power/pm_test
        echo 0 >/sys/module/suspend/parameters/pm_test_delay
        echo freeze >/sys/power/state
    """)
    check_against_the_log()
    rig.sh("sleep 1")
    check_against_the_log()


def test_a_flood_loses_only_its_own_events_and_counts_them(rig):
    rig.record("debug_mask=pd,mr ring_kb=16")
    rig.sh("healthy churn mr 5")
    quiet = rig.guest.text("history/mr")
    before = len(rig.guest.read("history/pd"))
    rig.sh("taskset 1 healthy churn pd 2000 & taskset 2 healthy churn pd 3000; wait $!")

    assert len(quiet.splitlines()) == 10
    assert rig.guest.text("history/mr") == quiet
    history = rig.guest.read("history/pd")
    gaps = select(history, "lost")
    assert sorted(gap["cpu"] for gap in gaps) == ["0", "1"]
    lost = sum(int(gap["events"]) for gap in gaps)
    assert lost + len(history) - len(gaps) == before + 2 * (2001 + 3001)
    for gap in gaps:
        kept = [int(line["seq"]) for line in select(history, cpu=gap["cpu"]) if line is not gap]
        assert kept == list(range(int(gap["events"]), kept[-1] + 1))


def test_stack_mask_adds_stacks_to_gets(rig):
    rig.record("callers=0")
    rig.load_faults()

    rig.run("open_session")
    rig.guest.set_parameter("stack_mask", "gid")
    rig.run("cancel_request")
    holders = {line.function: line for line in select(rig.guest.read("holders"), "gid")}
    assert "stack" not in holders["open_session"]
    stack = one(rig.guest.read("stacks"), id=holders["request_start"]["stack"])
    assert {"request_start", "run_scenario"} <= set(functions(stack))


@pytest.mark.parametrize("name", [b"a\nfinding 9: x", b'%s pid=1 "\\x41', b"\x1b[2J\xff\xc3 at b"])
def test_a_task_name_cannot_forge_a_field_or_a_line(rig, name):
    rig.record()
    path = "$'/tmp/" + "".join(f"\\x{byte:02x}" for byte in name) + "'"
    rig.sh(f"ln -s $(which leaky) {path}; dmesg --clear")
    pid = rig.hold(f"{path} mr --hold")

    [finding] = rig.findings()
    assert finding.raw("blame") == name
    assert one(rig.objects("mr"), pid=pid).raw("owner") == name
    assert one(rig.guest.read("history/pd"), "busy").raw("task") == name
    fields, sentence, process = rig.sh("dmesg --notime | grep rdma_reftrace:").stdout.splitlines()
    assert f"blame={finding['blame']}" in fields
    assert f" {finding['blame']}[{pid}] could not destroy PD" in sentence
    assert f" Process: {finding['blame']}[{pid}], " in process


def test_a_device_name_cannot_forge_a_field(rig):
    name = 'x id=7 "\\\x1b'
    rig.add_link()
    rig.record()
    rig.sh(f"rdma dev set {rig.dev} name {shlex.quote(name)}")
    rig.afterwards(f"rdma dev set {shlex.quote(name)} name {rig.dev}")
    pid = rig.hold(f"env RDMA_DEV={shlex.quote(name)} leaky mr --hold")
    assert one(rig.guest.read("objects"), "mr", pid=pid).raw("dev") == name.encode()
    assert one(rig.findings(), "busy").raw("dev") == name.encode()
    accounts = select(rig.guest.read("counters"), "stack")
    assert name.encode() in {line.raw("dev") for line in accounts}


def test_tracepoints_carry_events_messages_and_findings(rig):
    rig.record()
    rig.sh("cd /sys/kernel/tracing; echo >trace; echo 1 >events/rdma_reftrace/enable")
    rig.afterwards("echo 0 >/sys/kernel/tracing/events/rdma_reftrace/enable")
    rig.hold("leaky mr --hold")
    rig.guest.set_parameter("debug_mask", "nonesuch", check=False)

    def traced(name):
        trace = rig.sh("cat /sys/kernel/tracing/trace").stdout
        return parse("\n".join(re.findall(rf" reftrace_{name}: (.*)", trace)))

    [mr] = rig.objects("mr", owner="leaky")
    assert one(traced("event"), "mr", "create", serial=mr["serial"])["id"] == mr["id"]
    assert "nonesuch" in one(traced("message"), "error")["msg"]
    finding = one(rig.guest.wait_for(lambda: traced("finding")), "busy", "pd", blame="leaky")
    assert finding["serial"] == mr["parents"]
