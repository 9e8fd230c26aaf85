# SPDX-License-Identifier: GPL-2.0
"""What the last release offered is still there. guest/test_released.py checks the module's part."""

import hashlib
import re

import pytest

from harness import PROJECT, release
from harness.release import names
from harness.release.names import assert_still_there
from harness.release.tool import answers, todays
from harness.sources import succeed


@pytest.mark.parametrize(
    "names_of", [names.commands_and_flags, names.json_keys_from_snapshots, names.metrics]
)
def test_the_tool_has_the_names_of_the_releases_tool(names_of):
    assert_still_there(names_of(release.program()), names_of(todays()))


def only_as_much(today, released):
    """Today's answer, without the keys that have been added since the release."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: only_as_much(today.get(key), value) for key, value in released.items()}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(only_as_much, today, released))
    return today


def test_snapshots_give_the_answers_that_the_releases_tool_gives():
    # metrics has gained items, and one type in status has changed. Their names are compared above.
    questions = [
        words for words in names.questions() if not words.startswith(("metrics", "status"))
    ]
    pairs = zip(answers(todays(), *questions), answers(release.program(), *questions), strict=True)
    for words, (today, released) in zip(questions, pairs, strict=True):
        assert only_as_much(today, released) == released, words


@pytest.mark.parametrize("names_of", [names.c_names, names.make_targets, names.tracepoints])
def test_the_source_has_the_names_of_the_releases_source(names_of):
    assert_still_there(names_of(release.source()), names_of(PROJECT))


def test_the_table_of_fields_has_each_field_of_the_releases_manual():
    documented = re.findall(r"(?<=[ `])([a-z_]+)=", release.text("Documentation/files.rst"))
    assert_still_there(set(documented), names.table_of_fields())


@pytest.mark.parametrize("folder", ["tools/testing/driver-modules", "tools/testing/released"])
def test_the_releases_drivers_still_build(folder):
    """Between them they use every macro of the C API and every item of the Rust crate."""
    built = {path.stem for path in release.build_drivers(folder, "stock").glob("*.ko")}
    assert len(built) == 2, built
    assert any(name.endswith("_rust") for name in built)


def test_the_snapshots_are_unchanged():
    """A search and replace over the whole tree would otherwise hide a broken promise."""
    digests = [hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in release.SNAPSHOTS]
    assert digests == ["63d4e608cafdc4e9", "04d65c386c5c14aa", "51dc947e6cb3066b"]


def test_the_file_that_users_edit_is_as_it_was_released():
    """If both they and we have changed it, dpkg asks which to keep. An unattended upgrade fails."""
    name = "tools/packaging/modprobe.conf"
    assert (PROJECT / name).read_text() == release.text(name)


def test_a_name_that_has_gone_is_reported():
    with pytest.raises(AssertionError, match="are gone:\nwhy: --all"):
        assert_still_there({"why: --all", "why: --json"}, {"why: --json", "why: --new"})


@pytest.mark.parametrize("is_repository", [False, True], ids=["archive", "without-history"])
def test_a_checkout_that_lacks_the_release_is_told_what_to_do(tmp_path, is_repository):
    if is_repository:
        succeed("git", "init", tmp_path)
    with pytest.raises(AssertionError, match="git fetch --unshallow"):
        release.export(tmp_path, tmp_path)
