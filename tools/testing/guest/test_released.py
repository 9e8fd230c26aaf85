# SPDX-License-Identifier: GPL-2.0
"""Drivers and scripts that were written against the last release still work with today's module."""

import re
from contextlib import closing

import pytest

from driver_faults import place, recording, where
from harness import release
from harness.features import REMOVAL_WITH_LEAKS, RUST, needs
from harness.lines import one, select
from harness.release.names import assert_still_there, without_new_fields
from harness.rig import Rig
from survey import Survey, names_in_snapshot
from vmlib.root import inner

LANGUAGES = ["c", pytest.param("rust", marks=needs(RUST))]

# For each sample: its file, and text that only the line of each planted fault has.
SAMPLES = {
    "c": ("sample_c.c", {"leak": "reftrace_kref_get(", "over-put": "\t\t\treftrace_atomic_dec("}),
    "rust": ("sample_rust.rs", {"leak": "Arc::clone_tagged(", "over-put": "Fault::OverPut => "}),
}


@pytest.fixture(scope="module")
def samples(guest):
    """The folder of the release's samples, built against today's API."""
    return inner(release.build_drivers("tools/samples", guest.kernel))


@pytest.mark.parametrize("fault", ["none", "leak", "over-put"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_the_releases_samples_are_blamed_for_their_faults_alone(guest, samples, language, fault):
    name = f"reftrace_sample_{language}"
    with recording(guest):
        guest.sh(f"insmod {samples}/{name}.ko fault={fault}")
        counters = select(guest.read("counters"), group=f"sample_{language}")
        history = guest.read("history/driver")
        guest.sh(f"rmmod {name}")
        findings = guest.read("findings")

    values = {line["name"]: int(line["value"]) for line in counters}
    assert values.pop("routes") >= 2
    assert values == {"sessions": 1, "failed_lookups": 1}
    message = one(history, "message", level="error")
    assert (message["msg"][:14], message.module) == ("no GID in slot", name)
    if fault == "none":
        assert findings == []
        return
    (finding,) = findings
    one([finding], fault, "driver", blame=name, repeats=0)
    kind, tag = {"leak": ("held-at", "route"), "over-put": ("noticed", "lookup")}[fault]
    file, marks = SAMPLES[language]
    planted = place(str(release.source() / "tools/samples" / file), marks[fault])
    assert where(one(finding.children[:1], kind, tag=tag)) == planted


def test_the_parameters_and_files_of_the_releases_manual_are_there(guest):
    pages = (release.source() / "Documentation/ABI/testing").iterdir()
    text = "".join(page.read_text() for page in pages)
    # The parameters for our own tests are promised to nobody.
    documented = {
        path for path in re.findall(r"^What:\s+(\S+)", text, re.M) if "/test_" not in path
    }
    with recording(guest):
        listing = guest.sh("find /sys/module/rdma_reftrace /sys/kernel/debug/rdma_reftrace").stdout
    assert_still_there(documented, set(listing.split()))


@pytest.fixture(scope="module")
def survey(guest):
    with closing(Rig(guest)) as rig:
        result = Survey(rig, release.program())
        result.provoke_every_line()
    return result


@needs(REMOVAL_WITH_LEAKS)
@pytest.mark.parametrize("snapshot", release.SNAPSHOTS, ids=lambda path: path.stem)
def test_the_fields_and_words_of_the_releases_snapshots_are_still_printed(survey, snapshot):
    released_but_in_no_snapshot = {"findings held-at: unpaired", "history message: cut"}
    assert_still_there(names_in_snapshot(snapshot) | released_but_in_no_snapshot, survey.names)


@needs(REMOVAL_WITH_LEAKS)
def test_live_commands_have_the_json_keys_of_the_releases_tool(survey):
    assert_still_there(without_new_fields(survey.released_json_keys), survey.json_keys)
