# SPDX-License-Identifier: GPL-2.0
"""The module is loaded on a host that is already in trouble, and its evidence outlasts it."""

import subprocess
from contextlib import contextmanager

import pytest

from harness import PROJECT
from harness.features import GET_NETDEV, needs
from harness.guest import DEBUGFS
from harness.lines import one, select
from harness.rig import NOBODY, Rig

FTRACE = "/proc/sys/kernel/ftrace_enabled"
SAVED = "/var/lib/rdma-reftrace"


@contextmanager
def hung_before_loading(rig, command, waits_in, rescue=""):
    """Gives the process that hangs, and the findings once it has one."""
    pid = rig.start(command)
    try:
        rig.await_sleep(pid, waits_in)
        rig.record()
        undecided = rig.tool("findings")
        assert (undecided.returncode, "under way" in undecided.stderr) == (2, True)
        assert rig.check() == (2, {"stuck": "unknown"})
        rig.guest.set_parameter("stuck_secs", 1)
        findings = rig.await_findings("stuck")
        assert rig.check() == (1, {"stuck": "fault"})
        yield pid, findings
    finally:
        rig.sh(rescue or rig.scenario("rescue"))
        rig.join(pid)


def test_a_removal_that_already_hangs_is_stuck_with_what_is_on_the_device(rig):
    rig.add_link()
    rig.load_faults()
    rig.run("configure_badly", "leak_qp")
    removal = f"rdma link del {rig.dev}"
    with hung_before_loading(rig, removal, "disable_device") as (pid, [finding]):
        assert (finding.words[3], finding["dev"], finding["older"]) == ("device", rig.dev, "1")
        assert one(finding.children, "noticed")["pid"] == str(pid)
        assert select(finding.children, "held-by", owner="faulty_ulp")
        assert any(
            "older than the recording" in line["msg"]
            for line in select(finding.children, "warning")
        )
        assert "faulty_ulp" in rig.sh(f"rdma-reftrace why {rig.dev}").stdout
    rig.await_findings("stuck", state="ended")
    assert rig.check() == (0, {})


def test_check_follows_a_host_from_no_module_to_a_fault(rig):
    def says(command):
        ran = rig.sh(command, check=False)
        return ran.returncode, ran.stdout.splitlines()[-1].strip()

    assert says("rdma-reftrace check") == (2, "Next: modprobe rdma_reftrace")
    rig.record("debug_mask=none")
    assert says(f"{NOBODY} rdma-reftrace check") == (2, "Next: sudo rdma-reftrace check")
    unmounted = "unshare --mount sh -c 'umount -l /sys/kernel/debug; rdma-reftrace check'"
    assert says(unmounted) == (2, "Next: mount -t debugfs none /sys/kernel/debug")
    assert rig.check()[0] == 2
    # The command that it offers does switch the recording on.
    rig.sh(rig.json("check")["answers"][1]["next"])
    assert rig.check() == (0, {})
    pid = rig.hold("leaky mr --hold")
    assert rig.check() == (1, {"other_faults": "fault"})
    assert f"leaky[{pid}] could not destroy PD" in rig.tool("check").stdout


def test_a_providers_destroy_that_already_hangs_is_stuck(rig):
    rig.add_fake("blocks=dereg_mr")
    ends = "bash -c '. $WORKLOADS; exec fake_user $(uverbs_node) ranks 1'"
    rescue = "echo none >/sys/module/fake_hca/parameters/blocks"
    parent = rig.start(ends)
    try:
        rig.guest.wait_until(f"grep -l 'fake_hca' /proc/$(pgrep -P {parent})/stack")
        rig.record("stuck_secs=1")
        [finding] = rig.await_findings("stuck", "mr", older=1)
        assert one(finding.children, "noticed")["task"] == "fake_user"
    finally:
        rig.sh(rescue)
        rig.join(parent)


@needs(GET_NETDEV)
def test_a_netdev_that_already_waits_is_stuck(rig):
    rig.add_link()
    rig.load_faults()
    rig.run("read_port_mtu")
    pid = rig.start(f"ip link del {rig.netdev}")
    try:
        rig.await_sleep(pid, "msleep")
        rig.record("stuck_secs=1")
        finding = one(rig.await_findings("stuck", "netdev"), "netdev", name=rig.netdev)
        assert one(finding.children, "noticed")["pid"] == str(pid)
    finally:
        rig.run("rescue")
        rig.join(pid)


def test_loading_does_not_wait_for_rtnl(rig):
    rig.add_link()
    rig.load_faults()
    holder = rig.start(rig.scenario("hold_rtnl"))
    try:
        rig.guest.wait_until(f"grep hold_rtnl /proc/{holder}/stack")
        rig.record()
        assert rig.objects("device")
    finally:
        rig.run("rescue")
        rig.join(holder)


def test_an_object_that_is_found_late_has_its_process_its_length_and_its_keys(rig):
    with rig.guest.loaded():
        pid = rig.hold("services thread")
        seen = one(rig.objects("mr"))
        events = rig.json(f"history --pid {pid} --category mr")["events"]
        assert [event["event"] for event in events] == ["create", "fail"]
    rig.record()
    found = one(rig.objects("mr"), found=1)
    assert "exited" not in found
    assert (found["owner"], found["pid"]) == ("services", str(pid))
    assert all(found[key] == seen[key] for key in ("length", "lkey", "rkey", "cgroup"))


def saved(rig):
    return rig.json("saved")["saved"]


def test_a_finding_of_the_kernel_saves_a_snapshot_for_root_alone_and_a_refusal_none(rig):
    rig.add_fake()
    rig.sh(f"mount -t tmpfs none {SAVED.rpartition('/')[0]}")
    rig.afterwards(f"umount -l {SAVED.rpartition('/')[0]}")
    rig.record()
    rig.load_faults()
    agent = rig.start_agent()
    rig.sh("! RDMA_DEV=rxe0 leaky mr")
    rig.run("busy_cq")
    rig.guest.wait_for(lambda: saved(rig))
    rig.sh(f"kill {agent}")
    rig.join(agent)
    rig.sh("dmesg --clear; rmmod rdma_reftrace")

    [snapshot] = saved(rig)
    findings = rig.json(f"findings --from {snapshot['path']}")["findings"]
    assert [finding["blame"] for finding in findings] == ["leaky", "faulty_ulp"]
    assert rig.sh(f"stat -c %a {SAVED} {snapshot['path']}").stdout.split() == ["700", "600"]
    refused = rig.sh(f"{NOBODY} rdma-reftrace saved", check=False)
    assert (refused.returncode, "only root" in refused.stderr) == (2, True)


def test_the_packages_save_a_snapshot_before_an_upgrade_and_keep_few(rig):
    rig.sh(f"mount -t tmpfs none {SAVED.rpartition('/')[0]}")
    rig.afterwards(f"umount -l {SAVED.rpartition('/')[0]}")
    script = f"sh -e {PROJECT}/tools/packaging/save-snapshot"
    rig.sh(script)
    assert saved(rig) == []
    rig.record()
    rig.sh(f"mkdir -m 700 {SAVED}; touch {SAVED}/2020010{{1..9}}T000000Z-package-upgrade.snap")
    rig.sh(f"! leaky mr; {script}")
    *older, newest = saved(rig)
    assert (len(older), newest["occasion"]) == (3, "upgrade")
    assert rig.tool(f"findings --from {newest['path']}").returncode == 1


def test_openibd_can_unload_the_core_and_the_evidence_and_the_settings_outlast_that(rig):
    rig.sh(f"mount -t tmpfs none {SAVED.rpartition('/')[0]}")
    rig.afterwards(f"umount -l {SAVED.rpartition('/')[0]}")
    rig.sh(f"mkdir /tmp/hooks; cd /tmp/hooks; ln -s {PROJECT}/tools/packaging/openibd-hook hook")
    rig.sh("cd /tmp/hooks; ln -s hook pre-stop-hook.sh; ln -s hook post-start-hook.sh")
    rig.record("max_findings=64")
    rig.guest.set_parameter("debug_mask", "pd,mr")
    settings = one(rig.guest.read("status"), "settings").fields
    rig.sh("! leaky mr; /tmp/hooks/pre-stop-hook.sh")
    assert "rdma_reftrace" not in rig.sh("ls /sys/module/ib_core/holders").stdout
    rig.sh("/tmp/hooks/post-start-hook.sh")
    assert one(rig.guest.read("status"), "settings").fields == settings
    [snapshot] = saved(rig)
    assert rig.tool(f"findings --from {snapshot['path']}").returncode == 1
    # A module that was not loaded before the restart is not loaded by it.
    rig.sh("rmmod rdma_reftrace; /tmp/hooks/pre-stop-hook.sh; /tmp/hooks/post-start-hook.sh")
    assert "rdma_reftrace" not in rig.sh("cat /proc/modules").stdout


def test_unloading_logs_the_open_findings(rig):
    rig.record()
    rig.sh("! leaky qp")
    rig.hold("leaky mr --hold")
    log = rig.sh("dmesg --clear; rmmod rdma_reftrace; dmesg | grep 'open at unload'").stdout
    [line] = log.splitlines()
    assert "finding 2: busy pd" in line


@pytest.mark.parametrize("kernel", ["6.12", pytest.param("stock", marks=pytest.mark.soak)])
def test_a_panic_logs_the_open_findings(kernel):
    job = f"""
        modprobe rdma_reftrace
        leaky mr --hold &
        until grep -q . {DEBUGFS}/findings; do sleep 0.1; done
        echo c >/proc/sysrq-trigger
    """
    command = [PROJECT / "tools/vm/run", "--kernel", kernel, "--", "sh", "-ec", job]
    ran = subprocess.run(command, check=False, stdin=subprocess.DEVNULL, capture_output=True)
    assert b"open at panic: finding 1: busy pd" in ran.stderr, ran.stderr.decode()


@pytest.mark.soak
@pytest.mark.parametrize("kernel", ["6.12", "stock"])
def test_a_netdev_that_is_freed_while_the_probes_are_silent_is_not_read(boot, kernel):
    """Freed memory is poisoned, so a read would crash. Linux 7.3 refuses to silence ftrace."""
    rig = Rig(boot(kernel, "--append", "slub_debug=P"))
    rig.add_link()
    rig.record("stuck_secs=1")
    rig.load_faults()
    rig.run("read_port_mtu")
    pid = rig.start(f"ip link del {rig.netdev}")
    rig.await_findings("stuck", "netdev", status="open")
    # The silence ends with the netdev, which is mostly too soon for the module to notice it.
    rig.sh(f"""
        {rig.scenario("rescue")}
        echo 0 >{FTRACE} || [ {kernel} = stock ]
        while kill -0 {pid}; do :; done
        echo 1 >{FTRACE}
    """)
    rig.guest.wait_for(lambda: one(rig.guest.read("status"), "waits")["overdue"] == "0")
    rig.guest.close()
