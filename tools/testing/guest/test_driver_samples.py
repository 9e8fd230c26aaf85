# SPDX-License-Identifier: GPL-2.0
"""The two sample clients, with each of their faults."""

import re

import pytest

from driver_faults import module, place, recording, where
from harness.features import RUST, needs
from harness.lines import one, select

SOURCES = {"c": "tools/samples/sample_c.c", "rust": "tools/samples/sample_rust.rs"}
ROUTE_GET = {"c": "reftrace_kref_get(", "rust": "Arc::clone_tagged("}
EXTRA_PUT = {"c": "\t\t\treftrace_atomic_dec(", "rust": "Fault::OverPut => "}

pytestmark = pytest.mark.parametrize("language", ["c", pytest.param("rust", marks=needs(RUST))])


def cycle(guest, name, parameters=""):
    guest.sh(f"modprobe --first-time {name} {parameters}; rmmod {name}")


def test_the_healthy_sample_holds_real_objects_and_gives_them_back(guest, language):
    name = f"reftrace_sample_{language}"
    with guest.loaded():
        with module(guest, name, "fault=none"):
            for kind in ("pd", "cq"):
                assert "[reftrace_sample" in guest.sh(f"rdma resource show {kind}").stdout
                assert one(guest.read("objects"), kind, dev="rxe0", owner=name)
            counters = select(guest.read("counters"), group=f"sample_{language}")
            holders = [line for line in guest.read("holders") if line.module == name]
        assert guest.text("findings") == ""
        assert not select(guest.read("objects"), owner=name)
        assert not select(guest.read("counters"), "driver")

    routes = one(holders, "driver", tag="route", claim="exact")
    assert where(routes) == place(SOURCES[language], ROUTE_GET[language])
    assert len(select(holders, "gid")) == int(routes["count"]) >= 2
    values = {line["name"]: line["value"] for line in counters}
    assert values == {"sessions": "1", "routes": routes["count"], "failed_lookups": "1"}


def test_the_leak_is_named(guest, language):
    name = f"reftrace_sample_{language}"
    with recording(guest):
        cycle(guest, name, "fault=leak")
        (finding,) = guest.read("findings")
    assert one([finding], "leak", "driver", blame=name, when="unload")
    holder = one(finding.children[:1], "held-at", count=1, tag="route", claim="exact")
    assert where(holder) == place(SOURCES[language], ROUTE_GET[language])


def test_the_over_put_is_named(guest, language):
    name = f"reftrace_sample_{language}"
    with recording(guest):
        cycle(guest, name, "fault=over-put")
        (finding,) = guest.read("findings")
    assert one([finding], "over-put", "driver", blame=name, name="lookups")
    assert where(one(finding.children[:1], "noticed")) == place(
        SOURCES[language], EXTRA_PUT[language]
    )


def test_an_unknown_fault_is_refused(guest, language):
    with recording(guest):
        result = guest.sh(f"modprobe reftrace_sample_{language} fault=lake", check=False)
    assert "Invalid argument" in result.stderr
    assert "fault must be none, leak or over-put" in guest.sh("dmesg | tail -n 5").stdout


def test_names_outlive_the_module_and_its_address(guest, language):
    """The second module is the first with other names, so all that it has is at the same place."""
    first, other = f"sample_{language}", f"twin__x{language}"
    name = f"reftrace_{first}"
    guest.sh(f'LC_ALL=C sed s/{first}/{other}/g "$(modinfo -n {name})" >/tmp/other.ko')
    address = "awk '/^reftrace_/ { print $6 }' /proc/modules"
    with recording(guest):
        with module(guest, name, "fault=leak"):
            was_at = guest.sh(address).stdout
        (finding,) = guest.read("findings")
        history = guest.text("history/driver")

        def load_at_the_same_address():
            result = guest.sh(f"insmod /tmp/other.ko fault=leak; {address}").stdout
            names = guest.text("findings"), guest.text("history/driver")
            guest.sh(f"rmmod reftrace_{other}")
            return result == was_at and names

        findings_then, history_then = guest.wait_for(load_at_the_same_address)
        later = one(guest.read("findings"), blame=f"reftrace_{other}")

    assert re.search(rf"{first}\.(c|rs):\d+ .*\[{name}\]", history)
    assert re.search(
        rf"message .* at \S*(route_open|sample_add|sample_rust)\S*:\d+ \[{name}\]", history
    )
    assert history_then.startswith(history)
    assert findings_then.startswith(repr(finding))
    assert where(later.children[0]) == where(finding.children[0]).replace(first, other)
    assert later.children[0].module == f"reftrace_{other}"
