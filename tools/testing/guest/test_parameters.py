# SPDX-License-Identifier: GPL-2.0
"""The module's parameters, as users write them."""

import pytest

from harness.features import RXE_POOLS
from harness.guest import DEBUGFS, PARAMETERS
from harness.lines import one, select
from harness.resources import assert_agrees

NAMES = "device context pd cq qp srq mr mw ah xrcd wq cm gid netdev rxe driver counters"
NAMES += " mad mcast vendor umem mmap rw"
CATEGORIES = NAMES.split()
DEFAULT = set(CATEGORIES) - {"rxe", "counters"}
# These have no history.
RECEIPTS = {"umem", "mmap", "rw"}


def recorded(guest):
    return {line["name"] for line in select(guest.read("status"), "category", state="on")}


def attached(guest):
    return {line["name"] for line in select(guest.read("status"), "hook", state="attached")}


def filled(guest):
    return set(guest.sh(f"cd {DEBUGFS}/history; grep -l . * || true").stdout.split()) - {"all"}


class TestWrites:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def loaded(cls, guest):
        with guest.loaded():
            yield

    def test_defaults(self, guest):
        assert recorded(guest) == DEFAULT
        values = [guest.parameter(name) for name in ("stack_mask", "debug_level", "stuck_secs")]
        assert values == ["none", "off", "10"]
        values = [guest.parameter(name) for name in ("callers", "growth_secs", "track")]
        assert values == ["4", "21600", "auto"]

    def test_the_module_and_the_tool_have_one_version(self, guest):
        version = one(guest.read("status"), "version")["module"]
        assert guest.sh("modinfo -F version rdma_reftrace").stdout.strip() == version
        assert guest.sh("rdma-reftrace --version").stdout.split()[-1] == version

    def test_modes(self, guest):
        """Under Secure Boot, Enterprise Linux opens a debugfs file only if its mode is 0444."""
        modes = guest.sh(f"find {DEBUGFS} -printf '%y%m\n'").stdout.split()
        assert set(modes) == {"d700", "f444"}
        assert (
            set(guest.sh(f"ls {DEBUGFS}/history").stdout.split()) == {"all", *CATEGORIES} - RECEIPTS
        )
        writable = guest.sh(f"find {PARAMETERS} -type f -perm -200 -printf '%f\n'").stdout.split()
        expected = {"debug_mask", "stack_mask", "debug_level", "stuck_secs", "clear_findings"}
        expected |= {"callers", "check_walks", "growth_secs", "track"}
        expected |= {"program_stacks", "run_cgroup"}
        assert set(writable) == expected

    @pytest.mark.parametrize(
        ("text", "names"),
        [
            ("0x1c", "pd,cq,qp"),
            ("0X1C", "pd,cq,qp"),
            ("28", "pd,cq,qp"),
            ("QP,Pd", "pd,qp"),
            ("  qp | pd ,, cq\t\r", "pd,cq,qp"),
            ("+gid", "mr,ah,gid"),
            ("-MR +pd", "pd,ah"),
            ("none", "none"),
            ("0", "none"),
        ],
    )
    @pytest.mark.parametrize("mask", ["debug_mask", "stack_mask"])
    def test_a_mask_reads_back_as_names(self, guest, mask, text, names):
        guest.set_parameter(mask, "mr,ah")
        guest.set_parameter(mask, text)
        assert guest.parameter(mask) == names
        assert one(guest.read("status"), "settings")[mask] == names

    @pytest.mark.parametrize(
        ("text", "names"),
        [("ALL", set(CATEGORIES)), ("default", DEFAULT), ("default,-gid", DEFAULT - {"gid"})],
    )
    def test_named_sets(self, guest, text, names):
        guest.set_parameter("debug_mask", text)
        guest.set_parameter("debug_mask", guest.parameter("debug_mask"))
        assert recorded(guest) == names - (set() if guest.has(RXE_POOLS) else {"rxe"})

    @pytest.mark.parametrize(
        ("text", "word"),
        [("pd,qpp", "qpp"), ("+cq -gidd", "gidd"), ("0x800000", "0x800000"), ("9" * 30, "9" * 20)],
    )
    def test_a_bad_mask_is_refused_by_name_and_changes_nothing(self, guest, text, word):
        guest.set_parameter("debug_mask", "mr")
        guest.sh("dmesg --clear")
        assert "Invalid argument" in guest.set_parameter("debug_mask", text, check=False).stderr
        assert word in guest.sh("dmesg | grep rdma_reftrace").stdout
        assert guest.parameter("debug_mask") == "mr"
        assert recorded(guest) == {"mr"}

    def test_levels(self, guest):
        for level in ("error", "WARN", " Info\r", "debug", "off"):
            guest.set_parameter("debug_level", level)
            assert guest.parameter("debug_level") == level.strip().lower()

    @pytest.mark.parametrize(
        ("name", "text"),
        [
            ("debug_level", "loud"),
            ("stuck_secs", "-1"),
            ("stuck_secs", "soon"),
            ("stuck_secs", 2**64),
            ("stack_mask", "x" * 4000),
            ("callers", 14),
            ("check_walks", "perhaps"),
            ("growth_secs", "1h"),
            ("track", " , "),
            ("track", "none,auto"),
            ("track", "a/b"),
            ("track", "x" * 4000),
        ],
        ids=lambda value: str(value)[:20],
    )
    def test_a_bad_value_changes_nothing(self, guest, name, text):
        before = guest.parameter(name)
        assert guest.set_parameter(name, text, check=False).returncode
        assert guest.parameter(name) == before


def test_only_the_chosen_histories_fill(rig):
    rig.record("debug_mask=qp")
    rig.sh("healthy churn all 2")
    assert filled(rig.guest) == {"qp"}
    assert {line.kind for line in rig.guest.read("objects")} == {"qp"}

    rig.guest.set_parameter("debug_mask", "+cq")
    rig.sh("healthy churn all 2")
    assert filled(rig.guest) == {"qp", "cq"}
    assert len(select(rig.guest.read("history/cq"), "create")) == 3


def test_a_category_that_is_off_has_no_probe(rig):
    def probed():
        return rig.sh("cut -d' ' -f1 /sys/kernel/tracing/enabled_functions").stdout.split()

    rig.record("debug_mask=none")
    assert (attached(rig.guest), probed()) == (set(), [])
    rig.guest.set_parameter("debug_mask", "qp")
    assert "rdma_restrack_add" in probed()
    assert "rdma_put_gid_attr" not in probed()
    rig.guest.set_parameter("debug_mask", "default")
    assert {"rdma_put_gid_attr"} <= attached(rig.guest) & set(probed())
    assert not {"__rxe_get", "rxe_post_send", "rxe_poll_cq"} & set(probed())
    rig.guest.set_parameter("debug_mask", "none")
    assert (attached(rig.guest), probed()) == (set(), [])


def test_a_category_catches_up_when_it_is_turned_on_again(rig):
    rig.add_link()
    rig.record()
    dies_unseen = rig.hold("healthy hold")
    rig.guest.set_parameter("debug_mask", "none")
    rig.kill(dies_unseen)
    born_unseen = rig.hold("healthy hold")
    rig.guest.set_parameter("debug_mask", "default")

    assert_agrees(rig)
    assert not rig.objects(pid=dies_unseen)
    assert one(rig.objects("qp"), pid=born_unseen)["found"] == "1"
    rig.kill(born_unseen)
    rig.assert_clean_removal()


def test_a_bad_mask_refuses_the_load(guest):
    guest.sh("dmesg --clear")
    assert guest.sh("modprobe rdma_reftrace debug_mask=pd,qpp", check=False).returncode
    assert "qpp" in guest.sh("dmesg | grep rdma_reftrace").stdout
    guest.sh("test ! -e /sys/module/rdma_reftrace")


def test_options_in_modprobe_d(rig):
    options = 'debug_mask="PD cq" stack_mask=gid debug_level=warn ring_kb=64 max_objects=5000'
    rig.sh(f"echo 'options rdma_reftrace {options}' >/etc/modprobe.d/test.conf")
    rig.afterwards("rm /etc/modprobe.d/test.conf")
    rig.load("rdma_reftrace", "stuck_secs=3")
    assert one(rig.guest.read("status"), "settings").fields.items() >= {
        ("debug_mask", "pd,cq"),
        ("stack_mask", "gid"),
        ("debug_level", "warn"),
        ("stuck_secs", "3"),
        ("ring_kb", "64"),
        ("max_objects", "5000"),
    }
