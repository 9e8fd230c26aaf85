# SPDX-License-Identifier: GPL-2.0
"""A guest with planted leaks is crashed, and a snapshot is made from its dump."""

import re
import subprocess

import pytest

from harness import PROJECT
from harness.lines import files_of, one, parse, select

pytestmark = pytest.mark.soak

JOB = """
modprobe rdma_reftrace
modprobe faulty_ulp

echo 3 >/sys/kernel/debug/faulty_ulp/cancel_request
echo 1 >/sys/kernel/debug/faulty_ulp/leak_qp
modprobe reftrace_sample_c fault=over-put && rmmod reftrace_sample_c
rdma link add rxe1 type rxe netdev lo && rdma link del rxe1
leaky mr --hold >/tmp/out 2>&1 &
until grep -q ready /tmp/out; do sleep 0.2; done
# Reading the ports would itself make events, so name a tree that has none.
rdma-reftrace snapshot --sysfs /tmp live.snap
echo c >/proc/sysrq-trigger
"""


def in_root(folder, script):
    prefix = 'PATH="$REFTRACE_OUT/stage/bin:$1/tools/drgn:$PATH"; '
    command = [PROJECT / "tools/vm/build", "--dir", folder, "--", "sh", "-ec", prefix + script]
    return subprocess.run([*command, "sh", PROJECT], check=False, capture_output=True, text=True)


def crash(folder, kernel, job):
    run = [PROJECT / "tools/vm/run", "--dir", folder, "--memory", "512", "--timeout", "900"]
    run += ["--kernel", kernel, "--vmcore", folder / "vmcore", "--", "sh", "-ec", job]
    result = subprocess.run(run, check=False, stdin=subprocess.DEVNULL, capture_output=True)
    assert b"sysrq triggered crash" in result.stderr, result.stderr.decode()
    result = in_root(folder, "reftrace-snapshot vmcore dump.snap")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.fixture(scope="module", params=["stock", "6.12", "arm64"])
def crashed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crash")
    crash(folder, request.param, JOB)
    yield folder
    (folder / "vmcore").unlink()


@pytest.mark.parametrize("kernel", ["stock", "6.12"])
def test_objects_that_were_born_just_before_the_crash_are_whole(tmp_path, kernel):
    """Nothing has looked at them, so the newest are still young."""
    job = """
        modprobe rdma_reftrace
        taskset 1 healthy churn mr 1
        taskset 1 hoarder staging --fixed | { read -r _; echo c >/proc/sysrq-trigger; }
    """
    crash(tmp_path, kernel, job)
    (tmp_path / "vmcore").unlink()
    files = files_of(tmp_path / "dump.snap")
    objects = parse(files["objects"])
    mrs, pd = select(objects, "mr", owner="hoarder"), one(objects, "pd", owner="hoarder")
    assert [mr["parents"] for mr in mrs] == [pd["serial"]] * 40
    pinned = one(parse(files["counters"]), "process", owner="hoarder", name="pinned_bytes")
    assert int(pinned["value"]) == sum(int(mr["pinned"]) for mr in mrs) > 0


def test_the_snapshot_names_the_leaks(crashed):
    why = in_root(crashed, "rdma-reftrace why rxe0 --from dump.snap").stdout
    kept = r"3 references: kept by request_start, exact.*\n"
    assert re.search(kept + r".*taken at request_start\+.*\[faulty_ulp\]", why)
    assert re.search(r"rxe0/qp/\d+: owner faulty_ulp.*\n.*born at make_qp", why)
    findings = in_root(crashed, "rdma-reftrace findings --raw --from dump.snap")
    assert findings.returncode == 1
    assert one(parse(findings.stdout.replace("\n\n", "\n")), "busy", "pd")["blame"] == "leaky"


@pytest.mark.parametrize(
    "name", ["objects", "holders", "stacks", "graveyard", "findings", "counters", "history/all"]
)
def test_a_file_is_as_the_module_printed_it(crashed, name):
    def lines(snapshot):
        text = files_of(crashed / snapshot)[name]
        return (text if name == "findings" else re.sub(r" age=\S+", "", text)).splitlines()

    assert lines("live.snap")
    assert lines("dump.snap") == lines("live.snap")


def test_the_status_is_of_the_same_load(crashed):
    live, dump = (parse(files_of(crashed / name)["status"]) for name in ("live.snap", "dump.snap"))
    assert one(dump, "clock")["loaded"] == one(live, "clock")["loaded"]
    assert float(one(dump, "clock")["now"]) > float(one(live, "clock")["now"])
    for kind in ("settings", "findings", "category", "hook", "drop"):
        assert [it.text for it in dump if it.kind == kind] == [
            it.text for it in live if it.kind == kind
        ]


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("reftrace-snapshot live.snap x", "not a kernel crash dump"),
        ("head -c 9000000 vmcore >cut; reftrace-snapshot cut x", "incomplete"),
        ("reftrace-snapshot vmcore vmcore", "not a snapshot"),
        ("reftrace-snapshot vmcore rdma_reftrace.ko x", "usage: "),
    ],
)
def test_bad_input_is_explained(crashed, script, complaint):
    result = in_root(crashed, script)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert not (crashed / "x").exists()
