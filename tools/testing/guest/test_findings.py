# SPDX-License-Identifier: GPL-2.0
"""The life of a finding: whose it is, when it is resolved, and what makes room for what."""

import json
import re

import pytest

from harness.features import REMOVAL_WITH_LEAKS, needs
from harness.lines import one, select


def metric(rig, name):
    samples = (line.rpartition(" ") for line in rig.sh("rdma-reftrace metrics").stdout.splitlines())
    return next(float(value) for key, _, value in samples if key == f"rdma_reftrace_{name}")


def test_ended_waits_make_room_and_a_hang_is_counted_for_as_long_as_it_lasts(rig):
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.afterwards(f"{rig.scenario('rescue')}; sleep 2")
    rig.guest.set_parameter("stuck_secs", 1)
    rig.sh(f"for _ in $(seq 130); do ({rig.scenario('hang_restrack')}) >&2 & done")
    rig.guest.wait_for(lambda: metric(rig, "stuck_teardowns") == 130)
    rig.run("rescue")
    rig.guest.wait_for(lambda: metric(rig, "stuck_teardowns") == 0)

    rig.run("miscount_pd", "configure_badly")
    with rig.hanging(f"rdma link del {rig.dev}", "disable_device"):
        findings = rig.await_findings("stuck", "device", status="open")
        assert select(findings, "miscount")
        assert metric(rig, "stuck_teardowns") == metric(rig, 'findings_open{type="stuck"}') == 1
        assert metric(rig, 'findings_total{type="stuck"}') == 131
        rig.sh("rdma-reftrace clear --all")
        assert metric(rig, "stuck_teardowns") == 1
        assert rig.check()[1]["stuck"] == "fault"
    assert metric(rig, "stuck_teardowns") == 0


def test_a_live_leak_outlasts_refusals_that_were_resolved(rig):
    rig.record()
    ran = rig.tool("run --settle 0 --json -- bash -c 'read -r _ < <(leaky mr --hold); tenants 200'")
    [live] = select(rig.findings(), status="open")
    rig.afterwards(f"kill -9 {live['pid']} || true")
    assert (live["blame"], ran.returncode) == ("leaky", 1)
    assert json.loads(ran.stdout)["findings"][0]["status"] == "open"
    assert metric(rig, 'findings_open{type="busy"}') == 1

    rig.kill(int(live["pid"]))
    rig.await_findings(blame="leaky", status="resolved")
    assert metric(rig, 'findings_open{type="busy"}') == 0


def test_jobs_of_one_name_have_their_own_findings_and_a_neighbour_pushes_none_out(rig):
    rig.record()
    rig.sh("(in_cgroup first leaky mr) || true")
    pid = rig.hold("bash -c '. $WORKLOADS; in_cgroup second leaky mr --hold'")
    rig.sh("(in_cgroup noisy tenants 300)")
    first, second = select(rig.findings(), blame="leaky")
    assert (first["status"], second["status"], second["pid"]) == ("resolved", "open", str(pid))
    for finding, cgroup in ((first, "/first"), (second, "/second")):
        named = [line for line in finding.walk() if "cgroup" in line]
        assert {(it["cgroup"], it["pid"]) for it in named} == {(cgroup, finding["pid"])}


@pytest.mark.parametrize("whose", ["stranger", "own", "kernel"])
def test_run_counts_only_its_own_refusals_and_the_kernels(rig, whose):
    rig.add_fake()
    rig.record()
    rig.load_faults()
    rig.sh("rm -f go done; mkfifo go done")
    neighbour = {
        "stranger": "tenants 100; leaky mr --thrice",
        "kernel": rig.scenario("miscount_pd"),
    }
    rig.start(f"""bash -c 'read <go; RDMA_DEV=rxe0; {neighbour.get(whose, ":")}; echo >done'""")
    own = "RDMA_DEV=rxe0 leaky mr; " * (whose == "own")
    ran = rig.sh(
        f"(in_cgroup job rdma-reftrace run -- sh -c '{own}echo >go; read x <done')", check=False
    )
    assert rig.findings()
    assert ran.returncode == (whose != "stranger"), ran


def test_clearing_removes_findings_and_nothing_else(rig):
    rig.record()
    rig.hold("leaky mr --hold")
    rig.sh("tenants 4")
    objects, events = len(rig.objects()), len(rig.guest.read("history/pd"))

    def numbers():
        return [line.words[1] for line in rig.findings()]

    for text, error in (("2 9", "No such file"), ("2,x", "Invalid argument"), ("", "Invalid")):
        assert error in rig.guest.set_parameter("clear_findings", text, check=False).stderr
    assert "no finding 9" in rig.tool("clear 2 9").stderr
    assert numbers() == ["1:", "2:", "3:", "4:", "5:"]
    rig.guest.set_parameter("clear_findings", " 2\r")
    rig.sh("rdma-reftrace clear 3 5")
    assert numbers() == ["1:", "4:"]
    rig.guest.set_parameter("clear_findings", "All")
    assert (numbers(), rig.tool("findings").returncode) == ([], 0)
    assert (len(rig.objects()), len(rig.guest.read("history/pd"))) == (objects, events)
    assert metric(rig, 'findings_total{type="busy"}') == 5


@needs(REMOVAL_WITH_LEAKS)
def test_a_full_store_keeps_the_open_findings_and_counts_the_rest(rig):
    rig.add_fake()
    rig.record("max_findings=4")
    rig.load_faults()
    rig.run("busy_xrcd", "leak_qp", "leak_mr", "leak_xrcd")
    rig.sh("rmmod faulty_ulp")
    findings = rig.findings()
    assert [it["status"] for it in findings] == ["resolved", *["open"] * 4]
    assert set(rig.drops()) == {"findings"}
    assert rig.check()[1]["leaks"] == "fault"
    assert "had no room for" in rig.tool("findings").stderr
    assert "rdma resource show" in one(one(findings, "leak", "mr").children, "warning")["msg"]


def test_a_redacted_snapshot_gives_the_same_verdict(rig):
    rig.record()
    rig.sh("hostname secret-host; rdma-reftrace snapshot --redact before.snap")
    rig.hold("bash -c '. $WORKLOADS; in_cgroup secret-tenant leaky mr --hold'")
    rig.sh("rdma-reftrace snapshot --redact after.snap")
    text = (rig.guest.dir / "after.snap").read_text()
    assert [it for it in ("secret", "leaky", rig.address) if it in text] == []
    # A link-local address starts so. The same digits can turn up by chance within a stand-in.
    assert re.findall(r".*(?<![0-9a-f:])fe80:.*", text) == []
    ran = rig.tool("diff before.snap after.snap --json")
    [finding] = json.loads(ran.stdout)["findings"]
    assert (ran.returncode, finding["blame"]) == (1, finding["lines"][0]["owner"])
    assert rig.tool("diff after.snap after.snap").returncode == 0
