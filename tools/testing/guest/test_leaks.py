# SPDX-License-Identifier: GPL-2.0
"""What a kernel client leaves behind when its device goes, or when it unloads."""

import pytest

from harness.features import REMOVAL_WITH_LEAKS, needs
from harness.lines import one, select
from harness.rig import functions
from sentence_check import assert_sentences_are_logged
from why_check import assert_why

ON_RXE = ["pd", "cq", "qp", "srq", "mr", "ah"]
ON_FAKE = ["xrcd", "wq"]
REFERENCE_FAULTS = ["cancel_request", "copy_route", "configure_badly", "open_connection"]


def plant(rig, fault, *, times=1, healthy=(), buried=False):
    """Innocent holders come before and after the fault, which defeats pairing by order."""
    if not buried:
        rig.run(fault, times=times)
        return
    rig.load("healthy_ulp", f"dev={rig.dev}")
    traffic = """
        cd /sys/module/healthy_ulp/parameters
        echo 5 >holders
        echo 5000 >rounds
    """
    for _ in range(times):
        rig.sh(traffic)
        rig.run("open_session")
        rig.run(*healthy, times=200)
        rig.run(fault)
    rig.run("open_session")
    rig.run(*healthy, times=200)
    rig.sh(traffic)


@pytest.fixture
def faulty(rig):
    rig.add_link()
    rig.record()
    rig.load_faults()
    return rig


buried = pytest.mark.parametrize(
    "buried", [pytest.param(False, marks=pytest.mark.soak), True], ids=["alone", "buried"]
)


@buried
def test_cancelled_work_leaks_its_gid_reference(faulty, buried):
    plant(faulty, "cancel_request", times=3, healthy=["complete_request"], buried=buried)
    assert_why(faulty.guest, f"{faulty.dev}/gid/1", "request_start", "faulty_ulp")
    faulty.remove_device()

    [finding] = faulty.await_findings("leak")
    assert one([finding], "gid", dev=faulty.dev, id=1, when="removal", blame="faulty_ulp")
    assert_sentences_are_logged(faulty.guest)
    assert faulty.check()[1]["leaks"] == "fault"
    culprit = finding.children[0]
    assert (culprit.kind, culprit.function, culprit["count"]) == ("held-at", "request_start", "3")
    assert select(finding.children, "held-at") == [culprit]


def test_a_second_reference_on_a_gid_entry_is_leaked(faulty):
    plant(faulty, "copy_route", times=2, buried=True)
    faulty.remove_device()

    [finding] = faulty.await_findings("leak", "gid")
    assert (finding.children[0].function, finding.children[0]["count"]) == ("copy_route", "2")


def test_a_busy_call_path_drops_the_gid_tables_own_reference(faulty):
    """By then the path's puts take the short cut, which has to leave this one to the handler."""
    faulty.set_option("faulty_ulp", "fixed", 1)
    faulty.run("miscount_routes")
    assert not faulty.findings()
    faulty.set_option("faulty_ulp", "fixed", 0)
    faulty.run("miscount_routes")

    finding = one(faulty.findings(), "over-put", "gid", dev=faulty.dev, blame="faulty_ulp")
    assert one(finding.children, "noticed").function == "drop_routes"
    assert one(finding.children, "event", before=1, total=201).function == "drop_routes"


@buried
def test_an_error_return_skips_the_device_put(faulty, buried):
    plant(faulty, "configure_badly", healthy=["configure_well"], buried=buried)

    with faulty.hanging(f"rdma link del {faulty.dev}", "disable_device") as pid:
        [finding] = faulty.await_findings("stuck")
        assert one([finding], "device", dev=faulty.dev, state="waiting", blame="faulty_ulp")
        culprit = finding.children[0]
        assert (culprit.kind, culprit.function) == ("held-at", "link_configure")
        assert culprit["claim"] == "inferred"
        assert one(finding.children, "noticed", task="rdma", pid=pid)["in"] == "disable_device"
        assert_why(faulty.guest, faulty.dev, "link_configure", "faulty_ulp")
        assert_sentences_are_logged(faulty.guest)
    [finding] = faulty.await_findings("stuck", state="ended")
    assert float(finding["waited"]) >= 1


@needs(REMOVAL_WITH_LEAKS)
@buried
def test_a_connection_outlives_its_device(faulty, buried):
    plant(faulty, "open_connection", buried=buried)
    assert_why(faulty.guest, faulty.dev, "faulty_ulp")
    faulty.remove_device()

    findings = faulty.await_findings("leak")
    assert {(line.words[2], line["blame"]) for line in findings} == {("leak", "faulty_ulp")}
    assert sorted(line.words[3] for line in findings if "gid" not in line.words) == [
        *("cq", "pd", "qp")
    ]
    for kind in ("qp", "cq"):
        assert "open_connection" in functions(one(findings, kind).children[0])


def test_the_twins_are_silent_when_buried(rig):
    rig.add_link()
    rig.record()
    rig.load_faults(fixed=True)
    rig.run(*REFERENCE_FAULTS, "connect_rejected")
    plant(rig, "cancel_request", healthy=["complete_request", "configure_well"], buried=True)
    rig.assert_clean_removal()


def leak_objects(rig, kinds, *, fixed):
    rig.add_link() if kinds is ON_RXE else rig.add_fake()
    rig.record()
    rig.load_faults(fixed=fixed)
    rig.run(*(f"leak_{kind}" for kind in kinds), times=2)
    assert {line.kind for line in rig.objects(owner="faulty_ulp")} >= set(kinds)


def end(rig, when):
    rig.remove_device() if when == "removal" else rig.sh("rmmod faulty_ulp")


each_kind = pytest.mark.parametrize("kinds", [ON_RXE, ON_FAKE], ids=["rxe", "fake"])
each_ending = pytest.mark.parametrize("when", ["removal", "unload"])


@pytest.mark.parametrize(
    ("kinds", "when"),
    [
        pytest.param(ON_RXE, "removal", id="removal-rxe", marks=needs(REMOVAL_WITH_LEAKS)),
        pytest.param(ON_FAKE, "removal", id="removal-fake"),
        pytest.param(ON_RXE, "unload", id="unload-rxe"),
        pytest.param(ON_FAKE, "unload", id="unload-fake", marks=needs(REMOVAL_WITH_LEAKS)),
    ],
)
def test_each_kind_of_object_leaks(rig, kinds, when):
    rig.removable = when == "removal" or rig.guest.has(REMOVAL_WITH_LEAKS)
    leak_objects(rig, kinds, fixed=False)
    end(rig, when)

    findings = rig.findings()
    assert {(line["blame"], line["when"]) for line in findings} == {("faulty_ulp", when)}
    for kind in kinds:
        born = [one(line.children, "object") for line in select(findings, "leak", kind)]
        assert born, f"the {kind} is not reported"
        assert all(f"make_{kind}" in functions(line) for line in born)


@each_kind
@each_ending
def test_objects_that_are_freed_in_time_are_no_leak(rig, kinds, when):
    leak_objects(rig, kinds, fixed=True)
    end(rig, when)
    rig.assert_clean_removal()


@pytest.mark.parametrize(
    ("fault", "kind", "function"),
    [
        ("cancel_request", "gid", "request_start"),
        ("configure_badly", "device", "link_configure"),
        ("open_connection", "cq", "open_connection"),
        ("leak_cm", "cm", "make_endpoint"),
    ],
)
def test_a_module_unloads_with_a_reference(faulty, fault, kind, function):
    faulty.removable = kind != "device" and faulty.guest.has(REMOVAL_WITH_LEAKS)
    plant(faulty, fault, healthy=["complete_request", "configure_well"], buried=True)
    faulty.sh("rmmod faulty_ulp")

    findings = faulty.findings()
    assert {(line["blame"], line["when"]) for line in findings} == {("faulty_ulp", "unload")}
    assert function in functions(one(findings, "leak", kind).children[0])


def test_a_module_unloads_cleanly_while_others_hold_on(rig):
    rig.add_link()
    rig.record()
    rig.load_faults(fixed=True)
    rig.run(*REFERENCE_FAULTS, "leak_cm", "read_port_mtu")
    plant(rig, "cancel_request", buried=True)
    rig.sh("rmmod faulty_ulp")
    rig.sh("rmmod healthy_ulp")
    rig.assert_clean_removal()


def test_references_older_than_the_recorder_are_no_leak(rig):
    rig.add_link()
    rig.load_faults(fixed=True)
    rig.run(*REFERENCE_FAULTS, "open_session", "leak_ah", "leak_qp")
    rig.record("debug_mask=all")
    rig.run(*REFERENCE_FAULTS, "open_session", "leak_ah", "leak_qp")
    rig.assert_clean_removal()


@needs(REMOVAL_WITH_LEAKS)
def test_loading_after_the_owner_of_a_leak_has_gone(rig):
    """The kernel's own record of the owner's name then points into freed memory."""
    rig.add_fake()
    rig.load_faults()
    rig.run("leak_qp")
    rig.sh("rmmod faulty_ulp")
    rig.record()
    assert one(rig.objects("qp"))["found"] == "1"
