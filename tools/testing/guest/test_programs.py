# SPDX-License-Identifier: GPL-2.0
"""Faults in programs, each with its corrected twin. The report names the program's own line."""

import json
import re
import shlex
from pathlib import Path

import pytest

from harness.features import RXE_WINDOWS, needs
from harness.lines import one, select
from harness.manual import assert_as_in_manual
from harness.marks import marked, place

MIB = 1 << 20


@pytest.fixture
def watched(rig):
    rig.record()
    rig.start_agent()
    return rig


def twins(name="fixed"):
    return pytest.mark.parametrize(name, ["", "--fixed"], ids=["planted", "twin"])


@twins()
def test_large_mrs_lost_among_small_ones_from_one_helper(watched, fixed):
    watched.tool("snapshot before")
    watched.hold(f"hoarder staging {fixed}")
    watched.await_stacks("--owner hoarder")
    rows = watched.json("diff before --category mr --sort bytes")["objects"]
    found = [(it["growth"], it["pinned_growth"], place(it["stack"][1])) for it in rows]
    lost = [] if fixed else [(8, 32 * MIB, marked("hoarder.c", "staging"))]
    assert found == [*lost, (40, 40 * 4096, marked("hoarder.c", "mailbox"))]
    assert {place(it["stack"][0]) for it in rows} == {marked("hoarder.c", "helper")}
    if not fixed:
        first = watched.tool("diff before --category mr --sort bytes").stdout.splitlines()[1]
        line = marked("hoarder.c", "staging")[1]
        assert re.match(rf" *\+8 .* \+32 MiB .* from hoarder.c:{line} send_checkpoint ", first)
    watched.assert_no_finding()


@twins()
@pytest.mark.parametrize("mode", ["exit", "close"])
def test_what_the_kernel_cleans_up_is_listed_without_an_agent(rig, mode, fixed):
    rig.record()
    report = rig.json(f"run -- hoarder {mode} {fixed}")
    rows = [(it["category"], it["count"], it["pinned"]["bytes"]) for it in report["reclaimed"]]
    assert rows == ([] if fixed else [("mr", 100, 100 * 4096), ("pd", 1, 0)])
    if not fixed:
        assert place(report["reclaimed"][0]["stack"][1]) == marked("hoarder.c", "pool")
    assert rig.tool(f"run --strict -- hoarder {mode} {fixed}").returncode == (0 if fixed else 1)


def test_only_strict_fails_and_suppressions_pass(rig):
    rig.record()
    assert rig.tool("run -- hoarder exit").returncode == 0
    strict = rig.tool("run --strict -- hoarder exit")
    assert_as_in_manual("test_only_strict_fails_and_suppressions_pass", strict.stdout)
    file = rig.guest.dir / "known"
    file.write_bytes(b"\xef\xbb\xbf# The pool\r\n  Function : fill_*  # on purpose\r\n")
    report = rig.json("run --suppressions known -- hoarder exit")
    assert (report["suppressed"], [it["category"] for it in report["reclaimed"]]) == (100, ["pd"])
    file.write_text("library: hoarder\n")
    assert rig.tool("run --strict --suppressions known -- hoarder exit").returncode == 0


def test_a_run_that_may_not_follow_its_programs_says_so_and_has_the_same_verdict(rig):
    rig.record()
    run = "setpriv --bounding-set=-perfmon,-sys_admin rdma-reftrace run"
    report = json.loads(rig.sh(f"{run} --json -- hoarder exit").stdout)
    assert [(it["reason"], it["decisive"]) for it in report["blind"]] == [("programs", False)]
    strict = rig.sh(f"{run} --strict -- hoarder exit", check=False)
    assert (strict.returncode, "reclaimed 101 objects" in strict.stdout) == (1, True)


def test_a_strangers_leftovers_do_not_fail_the_command(rig):
    rig.record()
    stranger = rig.hold("hoarder staging")
    ending = f"kill {stranger}; while [ -e /proc/{stranger}/fd/0 ]; do sleep 0.1; done; sleep 1"
    assert rig.tool(f"run --strict -- sh -c 'leaky mr --fixed; {ending}'").returncode == 0
    assert not rig.objects("mr")


@twins()
@pytest.mark.parametrize(("mode", "mark"), [("fork", "inherited"), ("pass", "passed")])
def test_the_live_holder_is_named_beside_the_dead_maker(watched, mode, mark, fixed):
    watched.afterwards("pkill -9 -x hoarder; while pgrep -x hoarder; do sleep 0.1; done")
    maker = watched.hold(f"hoarder {mode} {fixed}")
    watched.join(maker)
    holder = int(watched.sh("pgrep -x hoarder").stdout)
    if fixed:
        watched.guest.wait_for(lambda: not watched.objects(owner="hoarder"))
        assert not watched.guest.text("openers")
        return
    (mr,) = watched.await_stacks("--category mr")
    (node,) = watched.json(f"why {mr['label']}")["objects"]
    assert (node["pid"], node["exited"]) == (maker, True)
    assert [it["pid"] for it in node["open_in"]] == [holder]
    assert marked("hoarder.c", mark) in map(place, mr["frames"])
    text = watched.tool(f"why {mr['label']}").stdout
    assert f"hoarder[{maker}] (exited)" in text
    assert f"held open by hoarder[{holder}]" in text


def assert_quiet_for_a_while(rig):
    rig.guest.set_parameter("stuck_secs", 1)
    rig.sh("sleep 4")
    rig.assert_no_finding()


@twins()
@pytest.mark.parametrize(
    ("mode", "category", "events"),
    [
        ("cq", "cq", ("completion", 3, 1)),
        pytest.param("async", "cq", ("async", 1, 0), marks=pytest.mark.soak),
        ("cm", "cm", ("cm", 1, 0)),
    ],
    ids=["completion", "async", "cm"],
)
def test_a_destroy_that_waits_for_acknowledgements(watched, mode, category, events, fixed):
    pid = watched.hold(f"unacked {mode} {fixed}")
    if fixed:
        assert_quiet_for_a_while(watched)
        return
    watched.guest.set_parameter("stuck_secs", 1)
    watched.await_findings("stuck")
    (finding,) = watched.json("findings")["findings"]
    assert (finding["type"], finding["category"], finding["pid"]) == ("stuck", category, pid)
    assert place(finding["program_site"]) == marked("unacked.c", mode)
    lines = {it["kind"]: it for it in finding["lines"]}
    assert tuple(lines["events"][it] for it in ("type", "delivered", "acknowledged")) == events
    thread = lines["noticed"]["pid"]
    assert watched.sh(f"cat /proc/{pid}/task/{thread}/comm").stdout == "closer\n"
    watched.kill(pid)
    watched.await_findings("stuck", status="resolved")


def test_threads_that_wait_for_their_next_event_are_not_stuck(watched):
    watched.hold("unacked idle")
    assert_quiet_for_a_while(watched)


@twins()
def test_a_qp_that_is_still_in_a_group(watched, fixed):
    watched.hold(f"mishaps group --hold {fixed}")
    if fixed:
        watched.assert_no_finding()
        return
    watched.await_stacks("--category mcast")
    watched.await_findings("busy", "qp")
    (finding,) = watched.json("findings")["findings"]
    (group,) = (it for it in finding["lines"] if it["kind"] == "held-by")
    assert (group["name"], group["owner"]) == ("ff0e::ffff:ef01:203", "mishaps")
    assert place(group["program_site"]) == marked("mishaps.c", "attach")


def test_each_container_has_its_own_bytes(watched):
    watched.sh("mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup")
    watched.tool("snapshot before")
    script = shlex.quote(str(Path(__file__).with_name("pin_memory.py")))
    sizes = {"few": [64 * MIB, 32 * MIB, 32 * MIB], "many": [4096] * 201}
    for name, list_ in sizes.items():
        group = f"/sys/fs/cgroup/{name}"
        watched.sh(f"mkdir {group}")
        watched.afterwards(f"rmdir {group}")
        join = f"echo $$ >{group}/cgroup.procs; exec python3 {script} {' '.join(map(str, list_))}"
        watched.hold(f"sh -c {shlex.quote(join)}")
    want = [("/few", 128 * MIB), ("/many", 201 * 4096)]
    top = watched.json("top --interval 10ms --group-by cgroup --sort bytes")["owners"]
    assert [(it["cgroup"], it["pinned"]["bytes"]) for it in top[:2]] == want
    groups = watched.json("diff before --category mr --group-by cgroup --sort bytes")["groups"]
    assert [(it["cgroup"], it["pinned_growth"]) for it in groups] == want
    assert [it["growth"] for it in groups] == [3, 201]
    by_process = watched.json("objects --cgroup FEW --category mr --group-by pid")["groups"]
    assert [(it["owner"], it["count"]) for it in by_process] == [("python3", 3)]
    metrics = watched.tool("metrics").stdout
    for cgroup, pinned in want:
        assert f'rdma_reftrace_pinned_bytes{{cgroup="{cgroup}"}} {pinned}\n' in metrics
    # The kernel's own account of the process.
    pinned = watched.sh(f"grep VmPin /proc/{by_process[0]['pid']}/status").stdout
    assert int(pinned.split()[1]) * 1024 == 128 * MIB


@needs(RXE_WINDOWS)
@twins()
def test_a_key_leads_to_its_mr(watched, fixed):
    """The Soft-RoCE of 5.10, which has no windows, never completes the write."""
    watched.hold(f"mishaps stale-key --hold {fixed} 2>/tmp/key")
    watched.await_stacks("--owner mishaps")
    answer = watched.json("why $(cat /tmp/key)")
    (mr,) = answer["objects" if fixed else "dead"]
    assert place(mr["program_site"]) == marked("mishaps.c", "window")
    assert (mr["length"], mr["access"]) == (64, "local_write,remote_write")
    events = [(it["event"], it["task"]) for it in answer["events"]]
    assert events == ([] if fixed else [("create", "mishaps"), ("destroy", "mishaps")])
    errors = select(watched.guest.read("history/qp"), "state", state="err")
    assert bool(errors) == (not fixed)
    states = {it["state"] for it in watched.objects("qp", owner="mishaps")}
    assert ("err" in states) == (not fixed)


@twins()
@pytest.mark.parametrize(
    ("mode", "category", "what", "errno"),
    [
        ("reg-mr", "mr", "create", 14),
        ("create-cq", "cq", "create", 22),
        ("modify-qp", "qp", "modify", 22),
    ],
)
def test_a_failed_call_is_in_the_history(rig, mode, category, what, errno, fixed):
    rig.record()
    assert rig.sh(f"mishaps {mode} {fixed}", check=False).returncode == (0 if fixed else 1)
    failures = select(rig.guest.read("history/all"), "fail")
    found = [(it.words[1], it["what"], int(it["errno"]), it["task"]) for it in failures]
    assert found == ([] if fixed else [(category, what, errno, "mishaps")])


@twins()
def test_a_rejected_connection(rig, fixed):
    rig.record()
    rig.hold(f"mishaps reject --hold {fixed}")
    rejections = select(rig.guest.read("history/cm"), "event", type="rejected")
    assert [it["event_status"] for it in rejections] == ([] if fixed else ["28"])
    states = {it.fields.get("state") for it in rig.objects("cm")}
    assert ("rejected" in states) == (not fixed)


def test_each_id_of_a_connection_has_the_line_that_made_or_accepted_it(watched):
    births = watched.json("run -- mishaps reject --fixed")["births"]
    watched.hold("mishaps reject --hold --fixed")
    ids = watched.await_stacks("--category cm --owner mishaps")
    lines = [marked("mishaps.c", it) for it in ("listener", "client", "server")]
    assert sorted(place(it["program_site"]) for it in ids) == lines
    assert births["with_stack"] == births["seen"]


def test_a_port_that_goes_down_and_a_new_gid(rig):
    rig.add_link()
    rig.record()

    def events(kind):
        return select(rig.guest.read("history/device"), "event", dev=rig.dev, type=kind)

    rig.sh(f"ip address add 10.9.9.9/24 dev {rig.netdev}")
    rig.guest.wait_for(lambda: events("gid_change"))
    assert not events("port_err")
    rig.sh(f"ip link set {rig.netdev} down")
    assert one(rig.guest.wait_for(lambda: events("port_err"))[:1], "event")["port"] == "1"
