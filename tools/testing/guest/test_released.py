# SPDX-License-Identifier: GPL-2.0
"""Drivers and scripts that were written against release 0.1.0 still work with today's module."""

from contextlib import closing

import pytest

from driver_faults import module, recording, where
from harness.features import REMOVAL_WITH_LEAKS, RUST, needs
from harness.lines import one, parse, select
from harness.rig import Rig
from released.guest_names import SECTIONS, Survey
from released.inventory import assert_still_there

# What the release printed, without stacks and without the fields that differ between guests.
C_FINDINGS = {
    "none": "",
    "leak": """
finding 1: leak driver dev=- id=- name=session blame=released_sample_c when=unload repeats=0
  held-at count=1 claim=exact tag=route at sample_c.c:67 route_open [released_sample_c]
  object driver balance=exact at sample_c.c:103 sample_add [released_sample_c]
  noticed task=rmmod
  event put at sample_c.c:140 sample_remove [released_sample_c]
  event put at sample_c.c:92 route_close [released_sample_c]
  event get tag=route at sample_c.c:67 route_open [released_sample_c]
  event get total=1 before=0 at sample_c.c:103 sample_add [released_sample_c]
""",
    "over-put": """
finding 1: over-put driver dev=- id=- name=lookups blame=released_sample_c repeats=0
  noticed task=modprobe tag=lookup at sample_c.c:78 route_open [released_sample_c]
  event put total=1 before=0 tag=lookup at sample_c.c:78 route_open [released_sample_c]
  event put before=1 tag=lookup at sample_c.c:71 route_open [released_sample_c]
  event get before=0 tag=lookup at sample_c.c:69 route_open [released_sample_c]
  object driver balance=exact refs=0 at sample_c.c:104 sample_add [released_sample_c]
""",
}
RUST_FINDINGS = {
    "none": "",
    "leak": """
finding 1: leak driver name=sample_rust::Session blame=released_sample_rust when=unload repeats=0
  held-at count=1 claim=exact tag=route at sample_rust.rs:70 [released_sample_rust]
  object driver balance=exact at sample_rust.rs:110 [released_sample_rust]
  noticed task=rmmod
  event put at sample_rust.rs:110 [released_sample_rust]
  event put tag=route at sample_rust.rs:70 [released_sample_rust]
  event get tag=route at sample_rust.rs:70 [released_sample_rust]
  event get total=1 before=0 at sample_rust.rs:110 [released_sample_rust]
""",
    "over-put": """
finding 1: over-put driver dev=- id=- name=lookups blame=released_sample_rust repeats=0
  noticed task=modprobe tag=lookup at sample_rust.rs:90 [released_sample_rust]
  event put total=1 before=0 tag=lookup at sample_rust.rs:90 [released_sample_rust]
  event put before=1 tag=lookup at sample_rust.rs:74 [released_sample_rust]
  event get before=0 tag=lookup at sample_rust.rs:72 [released_sample_rust]
  object driver balance=exact refs=0 at sample_rust.rs:109 [released_sample_rust]
""",
}


def assert_says_the_same(line, released):
    """Today's line may have more fields than the released one."""
    words = [word for word in line.words if "." not in word]  # An event's time is a word.
    assert words == released.words
    assert released.fields.items() <= line.fields.items()
    if released.site:
        assert (where(line), line.module) == (where(released), released.module)
        assert released.function in (None, line.function)


def check_sample(guest, language, fault, released_text):
    name = f"released_sample_{language}"
    with recording(guest):
        with module(guest, name, f"fault={fault}"):
            counters = select(guest.read("counters"), group=f"sample_{language}")
            message = one(guest.read("history/driver"), "message", level="error")
        findings = guest.read("findings")
    print(*findings, sep="\n")

    values = {line["name"]: int(line["value"]) for line in counters}
    assert values.pop("routes") >= 2
    assert values == {"sessions": 1, "failed_lookups": 1}
    assert (message["msg"][:14], message.module) == ("no GID in slot", name)
    for finding, released in zip(findings, parse(released_text.strip()), strict=True):
        assert_says_the_same(finding, released)
        kinds = {line.kind for line in released.children} | {"held-by", "unexplained", "omitted"}
        lines = [line for line in finding.children if line.kind in kinds]
        for line, released_line in zip(lines, released.children, strict=True):
            assert_says_the_same(line, released_line)


@pytest.mark.parametrize("fault", C_FINDINGS)
def test_the_released_c_sample_gives_the_same_findings(guest, fault):
    check_sample(guest, "c", fault, C_FINDINGS[fault])


@pytest.mark.parametrize("fault", RUST_FINDINGS)
@needs(RUST)
def test_the_released_rust_sample_gives_the_same_findings(guest, fault):
    check_sample(guest, "rust", fault, RUST_FINDINGS[fault])


@pytest.fixture(scope="module")
def names(guest):
    with closing(Rig(guest)) as rig:
        survey = Survey(rig)
        survey.provoke_every_line()
    return survey.names


@needs(REMOVAL_WITH_LEAKS)
@pytest.mark.parametrize("section", SECTIONS)
def test_the_released_names_are_still_there(names, section):
    assert_still_there(section, names[section])
