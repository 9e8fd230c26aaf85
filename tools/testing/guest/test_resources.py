# SPDX-License-Identifier: GPL-2.0
"""Umems, mmap entries and rdma_rw contexts that are never released, objects that are used after
their destroy, and leaks whose maker is not the one to blame. Each has its corrected twin."""

import pytest

from harness.features import GID_WINDOW, REMOVAL_WITH_LEAKS, needs
from harness.lines import one
from harness.rig import Rig, functions
from own_counts import ON_BOTH, blamed

# What fake_hca forgets, the category of that, and the function that has made it.
FORGOTTEN = [
    ("umem", "umem", "fake_user_mr"),
    ("lookup", "mmap", "fake_mmap"),
    ("doorbell", "mmap", "fake_alloc_context"),
]


def start_provider(rig, forgets):
    rig.record()
    rig.add_fake(f"gpu_memory=1 forgets={forgets}")


def start_client(rig, *, fixed):
    rig.add_link()
    rig.record()
    rig.load_faults(fixed=fixed)


@ON_BOTH
@pytest.mark.parametrize(("forgets", "category", "function"), FORGOTTEN)
def test_what_a_provider_keeps_is_found_when_its_context_has_gone(rig, forgets, category, function):
    start_provider(rig, "nothing")
    # Another process keeps its context, with umems and an mmap entry, all the while.
    rig.hold("fake_user $(uverbs_node) memory 3")
    rig.set_option("fake_hca", "forgets", forgets)
    rig.sh("fake_user $(uverbs_node) refused 6")
    rig.set_option("fake_hca", "forgets", "nothing")
    [finding] = rig.await_findings()
    assert (finding.words[2:], finding["when"]) == (["leak", category], "close")
    assert (*blamed(finding), finding["repeats"]) == ("fake_hca", function, "0")
    assert finding.fields.get("pinned") == (str(8 << 20) if category == "umem" else None)
    assert ("pins 8" in rig.tool("findings").stdout) == (category == "umem")


@ON_BOTH
def test_a_umem_is_found_at_once_if_its_provider_unloads(rig):
    start_provider(rig, "umem")
    rig.sh("fake_user $(uverbs_node) refused 2; rmmod fake_hca")
    [finding] = rig.findings()
    assert (finding.words[2:], finding["when"]) == (["leak", "umem"], "unload")


@ON_BOTH
def test_a_provider_that_releases_everything_is_silent(rig):
    start_provider(rig, "nothing")
    rig.guest.set_parameter("stuck_secs", 1)
    rig.sh("fake_user $(uverbs_node) refused 6; sleep 3")
    rig.assert_clean_removal()


@ON_BOTH
@pytest.mark.parametrize("fixed", [False, True])
def test_an_rw_context_is_found_when_its_qp_has_gone(rig, fixed):
    start_client(rig, fixed=fixed)
    rig.run("close_mid_reply")
    if fixed:
        rig.sh("rmmod faulty_ulp")
        rig.assert_no_finding()
        return
    [finding] = rig.await_findings()
    assert (finding.words[2:], finding["when"], finding["dev"]) == (
        ["leak", "rw"],
        "close",
        rig.dev,
    )
    assert blamed(finding) == ("faulty_ulp", "start_reply")


@ON_BOTH
@pytest.mark.parametrize("fixed", [False, True])
def test_a_call_on_a_dead_cm_id_is_logged_with_who_destroyed_it(rig, fixed):
    start_client(rig, fixed=fixed)
    rig.sh(f"dmesg --clear; taskset 1 sh -c '{rig.scenario('use_dead_id')}'")
    if fixed:
        rig.assert_no_finding()
        return
    [finding] = rig.findings()
    assert finding.words[2:] == ["use-after-destroy", "cm"]
    assert (*blamed(finding), finding["destroyed_by"]) == (
        "faulty_ulp",
        "use_dead_id",
        "drop_listener",
    )
    assert "use_dead_id" in functions(one(finding.children, "event"))
    rig.sh("dmesg | grep 'was used after drop_listener() destroyed it'")
    assert "It had been destroyed" in rig.tool("findings").stdout


def test_a_second_destroy_is_in_the_log_before_the_kernel_crashes(boot):
    rig = Rig(boot())
    start_client(rig, fixed=True)
    rig.run("destroy_cq_twice")
    rig.assert_no_finding()
    rig.set_option("faulty_ulp", "fixed", 0)

    def crash():
        rig.sh(f"taskset 1 sh -c '{rig.scenario('destroy_cq_twice')}'", check=False)
        rig.guest.close()

    with pytest.raises(AssertionError, match=r"(?s)use-after-destroy cq .*destroyed_by=.*BUG: "):
        crash()


@ON_BOTH
@needs(REMOVAL_WITH_LEAKS)
@pytest.mark.parametrize("fixed", [False, True])
def test_what_a_library_has_made_for_a_client_is_blamed_on_the_client(rig, fixed):
    rig.add_link()
    rig.record()
    rig.load("ulp_library")
    rig.load("library_client", f"dev={rig.dev} fixed={fixed:d}")
    if fixed:
        rig.assert_clean_removal()
        return
    rig.sh("rmmod library_client")
    rig.remove_device()
    [finding] = rig.await_findings()
    assert (finding.words[2:], *blamed(finding)) == (
        ["leak", "pd"],
        "library_client",
        "open_session",
    )
    assert finding["runner_up"] == "library_open"


@ON_BOTH
@needs(GID_WINDOW)
@pytest.mark.parametrize("fixed", [False, True])
def test_a_gid_entry_that_was_never_deleted_blames_no_function(rig, fixed):
    start_client(rig, fixed=fixed)
    rig.sh(f"""
        ip link add link $NETDEV name stale type vlan id 5
        ip link set stale addrgenmode none up
        ip address add 203.0.113.1/24 dev stale
        await has_gid cb00:7101
        {rig.scenario("go_deaf")}
    """)
    if fixed:
        rig.sh("ip link del stale")
        rig.assert_no_finding()
        return
    with rig.hanging("ip link del stale", "msleep", f"{rig.scenario('hear_again')}; {rig.removal}"):
        [finding] = rig.await_findings()
        prose = " ".join(rig.tool("findings").stdout.split())
    assert (finding.words[2:], *blamed(finding)) == (["stuck", "netdev"], "ib_core", None)
    assert finding.children[0]["name"] == "1/::ffff:203.0.113.1"
    assert "because ib_core has not deleted GID entry" in prose
