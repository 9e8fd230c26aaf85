# SPDX-License-Identifier: GPL-2.0
"""Makes the module print every kind of line, and lists the fields and words that those have."""

import json
from collections.abc import Iterator
from pathlib import Path

from driver_faults import CONTROLS, run
from harness.lines import Line, files_of, parse, select
from harness.release.json_keys import json_keys
from harness.rig import PATIENT_SECS, Rig

# The lines of these files start with a category, and all categories have the same fields.
OBJECT_FILES = ("objects", "holders", "graveyard")
OTHER_FILES = ("stacks", "findings", "counters", "status", "history/all")

# For a kind of line, the fields whose values are names that programs look for.
NAMING_FIELDS = {
    "status category": ("name",),
    "status drop": ("reason",),
    "counters stack": ("name",),
    "findings finding": ("when", "state"),
    "objects": ("balance",),
    "holders": ("claim",),
}


def kinds_of_line(name: str, lines: list[Line]) -> Iterator[tuple[str, Line]]:
    for top in lines:
        if name in OBJECT_FILES:
            yield name, top
        elif name == "history/all":
            yield f"history {top.words[2]}", top
        else:
            yield f"{name} {top.kind}", top
        for child in top.children:
            yield from ((f"{name} {line.kind}", line) for line in child.walk())


def names_in(name: str, lines: list[Line]) -> Iterator[str]:
    """Entries such as `findings held-at: count`, and `status drop reason: object_pool`."""
    for kind, line in kinds_of_line(name, lines):
        yield from (f"{kind}: {key}" for key in line.fields)
        if line.site:
            yield f"{kind}: at"
        if kind == "findings finding":
            yield f"{kind} type: {line.words[2]}"
        yield from (
            f"{kind} {key}: {line[key]}" for key in NAMING_FIELDS.get(kind, ()) if key in line
        )


def names_in_snapshot(path: Path) -> set[str]:
    texts = files_of(path)
    files = (*OBJECT_FILES, *OTHER_FILES)
    return {entry for name in files for entry in names_in(name, parse(texts[name]))}


class Survey:
    """Gathers names while `provoke_every_line` makes the module and the tool print them."""

    def __init__(self, rig: Rig, released_tool: Path) -> None:
        self.rig = rig
        self.released_tool = released_tool
        self.names: set[str] = set()
        self.json_keys: set[str] = set()
        self.released_json_keys: set[str] = set()

    def read_files(self) -> None:
        """Called after each step, because the rings are small and some lines do not last."""
        for name in (*OBJECT_FILES, *OTHER_FILES):
            self.names.update(names_in(name, self.rig.guest.read(name)))

    def keys_of_live_commands(self, program: str | Path, faults: str) -> set[str]:
        """The commands that cannot read a snapshot. `run` is given the script `faults`."""
        script = f"{program} run --settle 0 --json -- sh -c '{faults}' || [ $? = 1 ]"
        found = json_keys("run", json.loads(self.rig.sh(script).stdout))
        event = self.rig.sh(f"{program} history --follow --json -c mr | head -n 1").stdout
        return found | json_keys("history --follow", json.loads(event))

    def provoke_faults_on_fake_device(self) -> None:
        rig = self.rig
        rig.add_fake()
        rig.load_faults()
        rig.run("post_work", "free_pd_in_use", "miscount_cq", "leak_wq")
        self.read_files()
        rig.remove_device()
        rig.await_findings("leak", when="removal")
        rig.sh("rmmod faulty_ulp")

    def provoke_hung_removal(self) -> None:
        rig = self.rig
        rig.add_link()
        rig.load_faults()
        rig.run("configure_badly")
        with rig.hanging(f"rdma link del {rig.dev}", "disable_device"):
            rig.await_findings("stuck", "device")
        rig.sh("rmmod faulty_ulp")

    def provoke_faults_on_rxe(self) -> None:
        rig = self.rig
        rig.add_link()
        rig.load_faults()
        rig.sh("healthy churn pd 100")
        rig.run("flush_receives", "connect_rejected", "read_port_mtu")
        rig.run("complete_request", times=5)
        self.read_files()
        faults = "; ".join(map(rig.scenario, ("cancel_request", "leak_pd")))
        faults += "; leaky mr; true"
        self.json_keys = self.keys_of_live_commands("rdma-reftrace", faults)
        self.read_files()
        rig.guest.set_parameter("clear_findings", "all")
        self.released_json_keys = self.keys_of_live_commands(self.released_tool, faults)
        rig.hold("leaky mr --hold")
        self.read_files()

        # Pairs fold into one line of history only when they have no stack.
        rig.guest.set_parameter("stack_mask", "none")
        rig.sh("pingpong")
        self.read_files()
        rig.sh("rmmod faulty_ulp; modprobe reftrace_sample_c; rmmod reftrace_sample_c")
        self.read_files()

    def provoke_faults_of_programs(self) -> None:
        rig = self.rig
        rig.start_agent()
        rig.sh("mishaps reg-mr", check=False)
        rig.hold("mishaps group --hold")
        rig.await_stacks("--owner mishaps")
        waiter = rig.hold("unacked cq")
        rig.guest.set_parameter("stuck_secs", 1)
        rig.await_findings("stuck", "cq")
        self.read_files()
        rig.guest.set_parameter("stuck_secs", PATIENT_SECS)
        rig.kill(waiter)

    def provoke_driver_faults(self) -> None:
        guest = self.rig.guest
        self.rig.load("driver_faults")
        run(guest, conn_open=1, conn_leak=1)

        def pairs_ran_in_an_interrupt() -> bool:
            run(guest, pairs=2000)
            return any("ctx" in it for it in select(guest.read("history/driver"), "get+put"))

        guest.wait_for(pairs_ran_in_an_interrupt)
        self.read_files()
        guest.sh(f"printf %0300d 0 >{CONTROLS}/say")
        run(guest, create_qp=0, odd_names=1, listen_all=1)

        waiter = self.rig.start(f"echo 1 >{CONTROLS}/destroy_listener")
        try:
            guest.set_parameter("stuck_secs", 1)
            self.rig.await_findings("stuck", "driver", state="waiting")
            self.read_files()
        finally:
            guest.set_parameter("stuck_secs", PATIENT_SECS)
            run(guest, end_children=1)
            self.rig.join(waiter)
        self.rig.await_findings("stuck", "driver", state="ended")
        guest.sh("rmmod driver_faults")
        self.read_files()

    def provoke_every_line(self) -> None:
        self.rig.record("debug_mask=default,counters stack_mask=gid ring_kb=4")
        self.read_files()
        self.provoke_faults_on_fake_device()
        self.provoke_hung_removal()
        self.provoke_faults_on_rxe()
        self.provoke_faults_of_programs()
        self.provoke_driver_faults()
