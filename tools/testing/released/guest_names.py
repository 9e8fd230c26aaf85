# SPDX-License-Identifier: GPL-2.0
"""Lists today's names for the sections of the inventory that need the module loaded."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from driver_faults import CONTROLS, run
from harness.guest import DEBUGFS, PARAMETERS
from harness.lines import Line, select
from harness.rig import PATIENT_SECS, Rig

from .json_keys import json_keys

SECTIONS = (
    "parameters",
    "debugfs files",
    "debugfs fields",
    "debugfs words",
    "tracepoints",
    "JSON keys of live commands",
)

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


class Survey:
    """Gathers names, by section, while `provoke_every_line` makes the module print them."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.names: dict[str, set[str]] = defaultdict(set)

    def read_files(self) -> None:
        """Called after each step, because the rings are small and some lines do not last."""
        fields, words = self.names["debugfs fields"], self.names["debugfs words"]
        for name in (*OBJECT_FILES, *OTHER_FILES):
            for kind, line in kinds_of_line(name, self.rig.guest.read(name)):
                fields.update(f"{kind}: {key}" for key in line.fields)
                if line.site:
                    fields.add(f"{kind}: at")
                if kind == "findings finding":
                    words.add(f"{kind} type: {line.words[2]}")
                for key in NAMING_FIELDS.get(kind, ()):
                    if key in line:
                        words.add(f"{kind} {key}: {line[key]}")

    def list_files(self) -> None:
        def files(folder: str) -> set[str]:
            listing = self.rig.sh(f"find {folder} -type f -printf '%P: %m\\n'").stdout
            return set(listing.splitlines())

        self.names["parameters"] = files(PARAMETERS)
        self.names["debugfs files"] = files(DEBUGFS)
        formats = self.rig.sh("cat /sys/kernel/tracing/events/rdma_reftrace/*/format").stdout
        for text in re.split(r"^name: ", formats, flags=re.M)[1:]:
            fields = re.findall(r"field:.* (?!common_)(\w+);\toffset", text)
            self.names["tracepoints"].update(f"{text.split()[0]}: {key}" for key in fields)

    def run_live_commands(self, faults: str) -> None:
        """The commands that cannot read a snapshot. `run` is given the script `faults`."""
        found = self.names["JSON keys of live commands"]
        script = f"rdma-reftrace run --settle 0 --json -- sh -c '{faults}' || [ $? = 1 ]"
        found |= json_keys("run", json.loads(self.rig.sh(script).stdout))
        event = self.rig.sh("rdma-reftrace history --follow --json -c mr | head -n 1").stdout
        found |= json_keys("history --follow", json.loads(event))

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
        self.run_live_commands(f"{faults}; leaky mr; true")
        rig.hold("leaky mr --hold")
        self.read_files()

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
        self.list_files()
        self.read_files()
        self.provoke_faults_on_fake_device()
        self.provoke_hung_removal()
        self.provoke_faults_on_rxe()
        self.provoke_driver_faults()
