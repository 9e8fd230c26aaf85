# SPDX-License-Identifier: GPL-2.0
"""Destroys that go wrong: busy, freed-in-use and miscount."""

import pytest

from harness.features import LISTED_SRQS, RXE_REREG, RXE_WINDOWS, needs
from harness.lines import one, select
from harness.rig import functions
from sentence_check import assert_sentences_are_logged
from why_check import assert_why

# The fault, the parent that it keeps busy, and the child that does so.
USER_FAULTS = [
    ("mr", "pd", "mr"),
    ("moved-mr", "pd", "mr"),
    ("mw", "pd", "mw"),
    ("ah", "pd", "ah"),
    ("srq", "pd", "srq"),
    ("qp", "cq", "qp"),
    ("srq-qp", "srq", "qp"),
]
NEEDS = {"moved-mr": [RXE_REREG], "mw": [RXE_WINDOWS]}
KERNEL_FAULTS = [
    ("busy_cq", "cq", "qp"),
    ("busy_cq_by_wq", "cq", "wq"),
    ("busy_srq", "srq", "qp"),
    ("busy_xrcd", "xrcd", "srq"),
]


@pytest.mark.parametrize(
    ("fault", "parent", "child"),
    [pytest.param(*it, marks=needs(*NEEDS.get(it[0], ()))) for it in USER_FAULTS],
)
def test_a_refused_destroy_names_the_child_and_its_process(rig, fault, parent, child):
    rig.record()
    pid = rig.hold(f"leaky {fault} --hold")

    [finding] = rig.findings()
    assert finding.words == ["finding", "1:", "busy", parent]
    assert finding["blame"] == "leaky"
    holder = one(finding.children, "held-by")
    assert holder is finding.children[0]
    assert holder.words == ["held-by", child]
    assert (holder["owner"], holder["pid"], holder["claim"]) == ("leaky", str(pid), "exact")
    assert holder["serial"] == one(rig.objects(child), pid=pid)["serial"]
    age = float(finding["time"]) - float(holder["born"])
    assert float(holder["age"]) == pytest.approx(age, abs=0.1)
    assert holder.frames
    assert not select(finding.children, "unexplained")
    # The core numbers only what it lists.
    has_id = parent != "srq" or rig.guest.has(LISTED_SRQS)
    name = f"rxe0/{parent}/{finding['id']}" if has_id else f"serial={finding['serial']}"
    assert_why(rig.guest, name, child, "leaky")


def test_the_programs_twins_are_silent(rig):
    rig.record()
    faults = [fault for fault, _, _ in USER_FAULTS if rig.guest.has(*NEEDS.get(fault, ()))]
    rig.sh("\n".join(f"leaky {fault} --fixed" for fault in faults))
    assert select(rig.guest.read("history/pd"), "destroy", task="leaky")
    rig.assert_no_finding()


@pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "fixed"])
def test_a_process_skips_its_wq(rig, fixed):
    rig.add_fake()
    rig.record()
    pid = rig.hold(f"leaky_wq $(uverbs_node) {'--fixed' if fixed else ''}")
    assert one(rig.objects("xrcd"), pid=pid)["owner"] == "leaky_wq"
    holders = [(line.words[2:], line.children[0].words) for line in rig.findings()]
    assert holders == ([] if fixed else [(["busy", "pd"], ["held-by", "wq"])])

    rig.kill(pid)
    assert not rig.objects(pid=pid)
    rig.remove_device()
    assert len(rig.findings()) == len(holders)


def test_a_finding_is_logged_once_and_its_repeats_are_counted(rig):
    rig.record()
    rig.sh("dmesg --clear; ! leaky mr --thrice")
    [finding] = rig.findings()
    assert finding["repeats"] == "2"
    fields, _, process = rig.sh("dmesg --notime").stdout.splitlines()
    assert fields.startswith("rdma_reftrace: finding 1: busy pd dev=rxe0 ")
    assert process.endswith(f" Process: leaky[{finding['pid']}], uid 0, cgroup /")
    assert_sentences_are_logged(rig.guest)


@pytest.mark.parametrize(("fault", "parent", "child"), KERNEL_FAULTS)
def test_a_kernel_clients_refused_destroy(rig, fault, parent, child):
    rig.add_fake()
    rig.record()
    rig.load_faults()
    rig.run(fault)
    rig.remove_device()

    [finding] = rig.findings()
    assert (finding.words[2:], finding["blame"]) == (["busy", parent], "faulty_ulp")
    assert finding.children[0].words == ["held-by", child]
    assert f"make_{child}" in functions(finding.children[0])


def test_a_pd_freed_under_its_mr(rig):
    rig.add_fake()
    rig.record()
    rig.load_faults()
    rig.run("free_pd_in_use")

    [finding] = rig.findings()
    assert (finding.words[2:], finding["blame"]) == (["freed-in-use", "pd"], "faulty_ulp")
    assert finding.children[0].words == ["held-by", "mr"]
    assert "make_mr" in functions(finding.children[0])
    assert "free_pd_in_use" in functions(one(finding.children, "noticed"))
    assert_why(rig.guest, f"serial={finding['serial']}", "make_mr")
    assert_sentences_are_logged(rig.guest)
    assert rig.check() == (1, {"other_faults": "fault"})


@pytest.mark.parametrize("kind", ["pd", "cq"])
def test_a_count_that_no_child_explains(rig, kind):
    rig.add_fake()
    rig.record()
    rig.load_faults()
    rig.run(f"miscount_{kind}")

    finding = one(rig.findings(), "miscount", kind, blame="faulty_ulp")
    assert one(finding.children, "unexplained")["count"] == "2"
    assert one(finding.children, "object")["refs"] == "2"
    assert_sentences_are_logged(rig.guest)


def test_the_kernel_clients_twins_are_silent(rig):
    rig.add_fake()
    rig.record()
    rig.load_faults(fixed=True)
    rig.run(*(fault for fault, _, _ in KERNEL_FAULTS))
    rig.run("free_pd_in_use", "miscount_pd", "miscount_cq")
    assert rig.objects(owner="faulty_ulp")
    rig.assert_clean_removal()


@needs(RXE_REREG)
@pytest.mark.parametrize("guest", ["stock", "6.12"], indirect=True)
@pytest.mark.parametrize("program", ["leaky moved-mr --hold", "services access"])
def test_an_mr_that_is_registered_again_has_its_new_access(rig, program):
    """The two kernels differ in how we learn which MR it was."""
    rig.add_link()
    rig.record()
    pid = rig.hold(program)
    mr = one(rig.objects("mr"), pid=pid)
    assert (mr["access"], mr["length"]) == ("local_write,remote_read", "64")
    assert "details" not in rig.drops()


def test_a_refusal_names_a_child_even_if_the_process_tidies_up_at_once(rig):
    rig.record()
    # At a real-time priority on the only CPU, it has finished before the worker runs.
    rig.afterwards("echo 1 >/sys/devices/system/cpu/cpu1/online")
    rig.sh("echo 0 >/sys/devices/system/cpu/cpu1/online")
    pid = rig.hold("chrt -f 1 services refuse 40")
    [finding] = rig.findings()
    assert (finding.words[2:], finding["status"]) == (["busy", "pd"], "resolved")
    assert (finding.children[0].words, finding.children[0]["pid"]) == (["held-by", "mr"], str(pid))
