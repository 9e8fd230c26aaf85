# SPDX-License-Identifier: GPL-2.0
"""rdma-reftrace against the real module and real traffic."""

import json
import re
from contextlib import contextmanager

import pytest

from harness.features import RXE_BYTES, needs
from why_check import assert_why

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
FAULTY = "/sys/kernel/debug/faulty_ulp"


@pytest.fixture
def recording(guest):
    with guest.loaded():
        yield guest


def tool(guest, words, status=0):
    result = guest.sh(f"rdma-reftrace {words}", check=False)
    assert result.returncode == status, result
    return result.stdout


@contextmanager
def running(guest, command):
    pid = guest.sh(f"rm -f /tmp/out; {command} >/tmp/out 2>&1 & echo $!").stdout.strip()
    try:
        guest.wait_until("grep -q ready /tmp/out")
        yield int(pid)
    finally:
        guest.sh(f"kill {pid}")
        guest.wait_until(f"! test -e /proc/{pid}/fd/3")


@contextmanager
def faulty_ulp(guest, fixed=0):
    guest.sh(f"modprobe faulty_ulp fixed={fixed}")
    try:
        yield
    finally:
        guest.sh(f"echo 1 >{FAULTY}/rescue; rmmod faulty_ulp")


def test_each_obstacle_has_its_remedy(guest):
    def complaint(script):
        result = guest.sh(script, check=False)
        assert (result.returncode, result.stdout) == (2, "")
        return result.stderr

    assert "modprobe rdma_reftrace" in complaint("rdma-reftrace status")
    unmounted = "unshare --mount sh -c 'umount -l /sys/kernel/debug; rdma-reftrace findings'"
    with guest.loaded():
        assert "mount -t debugfs" in complaint(unmounted)
        assert "run as root" in complaint(f"{NOBODY} rdma-reftrace why rxe0")
        tool(guest, "snapshot /tmp/private.snap")
    assert "chmod" in complaint(f"{NOBODY} rdma-reftrace status --from /tmp/private.snap")


@needs(RXE_BYTES)
def test_ports_agree_with_the_driver_after_traffic(guest):
    guest.sh("""
        ibv_rc_pingpong -g 1 -n 50 >/dev/null & server=$!
        until ibv_rc_pingpong -g 1 -n 50 192.0.2.1 >/dev/null 2>&1; do sleep 0.2; done
        wait $server""")
    (port,) = json.loads(guest.sh(f"{NOBODY} rdma-reftrace ports -i 0 --json").stdout)["ports"]
    values = {counter["name"]: counter["value"] for counter in port["counters"]}
    sent = int(guest.sh("cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_bytes").stdout)
    assert sent > 2 * 50 * 4096
    assert values["port_xmit_data"] == values["sent_bytes"] == sent
    assert values["port_xmit_packets"] == values["sent_pkts"]


@pytest.mark.parametrize("fixed", [0, 1], ids=["fault", "twin"])
def test_diff_shows_the_queues_that_rejected_connects_abandon(recording, fixed):
    with faulty_ulp(recording, fixed):
        tool(recording, "snapshot /tmp/a")
        recording.sh(f"echo 5 >{FAULTY}/connect_rejected")
        tool(recording, "snapshot /tmp/b")
    report = json.loads(tool(recording, "diff /tmp/a /tmp/b --json", status=1 - fixed))
    grown = {
        (row["category"], row["owner"], row["site"]["function"].split(".")[0], row["growth"])
        for row in report["objects"]
    }
    leaked = {(kind, "faulty_ulp", f"make_{kind}", 5) for kind in ("pd", "cq", "qp")}
    assert grown == (set() if fixed else leaked)


def test_why_and_the_other_readers_agree_with_a_snapshot(guest):
    readers = ["why rxe0 --stacks", "why d0", "graph", "objects", "history", "findings --raw"]
    readers += ["counters", "metrics"]

    def answers(prefix, option):
        script = (f"{prefix} rdma-reftrace {words} {option} || [ $? = 1 ]" for words in readers)
        times = r"(?ms)^At .*?\n\n| *>?\b[\d.m]+s\b| +(?=AGE)"
        return re.sub(times, "", guest.sh("\n".join(script)).stdout)

    with guest.loaded(), running(guest, "leaky mr --hold") as pid:
        (finding,) = json.loads(tool(guest, "findings --json", status=1))["findings"]
        assert_why(guest, finding["label"], "mr rxe0/mr/", f"leaky[{pid}]")
        live = answers("", "")
        guest.sh("rdma-reftrace snapshot /tmp/a; chmod a+r /tmp/a")
    assert answers(NOBODY, "--from /tmp/a") == live
    log = guest.sh("grep '^log ' /tmp/a").stdout
    assert re.search(rf'module=rdma_reftrace msg=".*leaky\[{pid}\]', log)


def test_why_a_netdev_leads_to_the_process_that_pins_it(recording):
    with running(recording, "healthy hoard ah 2") as pid:
        assert_why(recording, "d0", "ah", f"healthy[{pid}]")
        assert_why(recording, "rxe0/gid/1", "ah", f"healthy[{pid}]")


def test_why_takes_the_qp_number_that_rdma_resource_shows(recording):
    with running(recording, "healthy hoard qp 1") as pid:
        qps = json.loads(recording.sh("rdma -j resource show qp").stdout)
        (number,) = [qp["lqpn"] for qp in qps if qp.get("pid") == pid]
        assert_why(recording, hex(number), f"qp rxe0/qp/{number}", f"healthy[{pid}]")


def test_run_reports_refusals_and_leftovers(recording):
    report = tool(recording, "run -- leaky mr", status=1)
    assert re.search(r"\(busy, \w+\): leaky\[\d+\] could not destroy PD ", report)
    assert "nothing was left" in tool(recording, "run -- leaky mr --fixed")
    with faulty_ulp(recording):
        leak = f"run --settle 0 --json -- sh -c 'echo 3 >{FAULTY}/cancel_request'"
        (row,) = json.loads(tool(recording, leak, status=1))["references"]
    assert (row["category"], row["site"]["function"], row["growth"]) == ("gid", "request_start", 3)


def test_run_tells_its_own_daemon_from_a_bystander(recording):
    wait = "until grep -qs ready /tmp/bystander && grep -qs ready /tmp/own; do sleep 0.2; done"
    report = recording.sh(f"""
        (until [ -e /tmp/own ]; do sleep 0.2; done; exec healthy hoard mr 2 >/tmp/bystander) &
        rdma-reftrace run --settle 0 --json -- sh -c '
            healthy hoard srq 1 >/tmp/own 2>&1 & echo $! >/tmp/pid; {wait}' || [ $? = 1 ]
        kill $! $(cat /tmp/pid)""")
    categories = {row["category"] for row in json.loads(report.stdout)["objects"]}
    assert "srq" in categories
    assert "mr" not in categories


def test_follow_accounts_for_every_event_of_a_ring_that_overflows(guest):
    def seen():
        lines = guest.sh("cat /tmp/events").stdout.split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def total():
        return sum(event.get("events", 1) for event in seen())

    with guest.loaded("ring_kb=4"):
        follow = "rdma-reftrace history -c pd --follow -i 200ms --json --output /tmp/events"
        pid = guest.sh(f": >/tmp/events; {follow} >/dev/null 2>&1 & echo $!").stdout.strip()
        guest.sh("healthy churn pd 2")
        guest.wait_for(lambda: any(event["event"] == "destroy" for event in seen()))
        guest.sh(f"kill -STOP {pid}; healthy churn pd 200; kill -CONT {pid}")
        (category,) = json.loads(tool(guest, "status -c pd --json"))["categories"]
        guest.wait_for(lambda: total() >= category["events"])
        guest.sh(f"kill {pid}")
    assert total() == category["events"]
    assert any(event["event"] == "lost" for event in seen())


def test_frames_get_their_file_and_line(recording):
    with faulty_ulp(recording):
        recording.sh(f"echo 1 >{FAULTY}/leak_pd")
        words = "objects --owner faulty_ulp --debug-info $(modinfo -n faulty_ulp) --json"
        (pd,) = json.loads(tool(recording, words))["objects"]
    source = recording.sh(f"sed -n {pd['site']['line']}p {pd['site']['file']}").stdout
    assert "ib_alloc_pd(" in source


def test_top_shows_a_new_owner_on_a_terminal_and_leaves_it_clean(recording):
    recording.sh("""
        rm -f /tmp/keys; mkfifo /tmp/keys
        script -qfec 'stty cols 80 rows 24; rdma-reftrace top -i 0.5' /tmp/screen <>/tmp/keys \
            >/dev/null 2>&1 &""")
    recording.wait_until("grep -q OWNER /tmp/screen")
    with running(recording, "healthy hoard mr 40"):
        # Only the cells that change are drawn again, so a number may never appear whole.
        recording.wait_until("grep -q healthy /tmp/screen")
    recording.sh("echo q >/tmp/keys")
    recording.wait_until("grep -q 'COMMAND_EXIT_CODE=\"0\"' /tmp/screen")
    assert "\x1b[?1049l" in recording.sh("cat /tmp/screen").stdout
