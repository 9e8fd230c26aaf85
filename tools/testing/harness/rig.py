# SPDX-License-Identifier: GPL-2.0
"""One test's own device, recorder and faulty client, in a guest that other tests share."""

import itertools
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from .features import FPROBE, REMOVAL_WITH_LEAKS
from .guest import SCRIPT_SECS, Guest, Result
from .lines import Line, parse, select

SCENARIOS = "/sys/kernel/debug/faulty_ulp"
WORKLOADS = Path(__file__).with_name("workloads.bash")

# A slow host can make a healthy teardown outlast the default.
PATIENT_SECS = 120

# One missed call can lead to one of each of these.
AFTER_A_MISS = {"missed_death", "undecided", "unknown_object"}

NOT_ALL_RIGHT = {"fault", "unknown"}

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
DATA_PATH_RETURNS = {"post_send", "post_recv", "post_srq_recv", "poll_cq"}

# The model adapter's devices, by link layer: each one's name, address, and the GID entry to use.
MLX5 = {"infiniband": ("mlx5_0", "127.0.0.1", 0), "roce": ("mlx5_1", "198.51.100.1", 3)}
MODEL = "/sys/module/fake_connectx/parameters"

numbers = itertools.count(1)


class Rig:
    """Works on rxe0 until `add_link`, `add_mlx5` or `add_fake`. A test that leaks must call one."""

    def __init__(self, guest: Guest, mlx5: str = "") -> None:
        """With `mlx5`, a link layer, `add_link` and `add_fake` give that device instead."""
        self.guest = guest
        self.mlx5 = mlx5
        self.gid_index = 1
        self.has_ip = True
        """False on InfiniBand, where no scenario can use a netdev or resolve an address."""
        self.is_portable = False
        """True to leave out the planted faults that only Soft-RoCE or fake_hca can have."""
        self.dev = self.peer_dev = "rxe0"
        self.netdev = "d0"
        self.address = "192.0.2.1"
        self.peer_netns = ""
        self.removable = True
        """False once a reference is lost for good, so that removing the device would hang."""
        self.removal = ""
        """A simple command that removes the device."""
        self._undo = ExitStack()

    def close(self) -> None:
        self._undo.close()

    def sh(self, script: str, *, check: bool = True, timeout: float = SCRIPT_SECS) -> Result:
        """Like `Guest.sh`, with the functions of workloads.bash aimed at this rig."""
        variables = f"RDMA_DEV={self.dev} NETDEV={self.netdev} ADDRESS={self.address}"
        variables += f" GID_INDEX={self.gid_index}"
        variables += (
            f" PEER_DEV={self.peer_dev} PEER_NETNS={self.peer_netns} WORKLOADS='{WORKLOADS}'"
        )
        script = f"export {variables}; . '{WORKLOADS}'\n{script}"
        return self.guest.sh(script, check=check, timeout=timeout)

    def afterwards(self, script: str) -> None:
        self._undo.callback(self.sh, script)

    def load(self, module: str, parameters: str = "") -> None:
        self.guest.sh(f"modprobe --first-time {module} {parameters}")
        self.afterwards(f"[ ! -e /sys/module/{module} ] || rmmod {module}")

    def copy_module(self, module: str, *names: str) -> None:
        """Makes `NAME.ko`, the same module under another name of the same length."""
        self.sh(f"cp $(modinfo -n {module}) original.ko")
        code = (self.guest.dir / "original.ko").read_bytes()
        for name in names:
            assert len(name) == len(module)
            (self.guest.dir / f"{name}.ko").write_bytes(
                code.replace(module.encode(), name.encode())
            )

    def record(self, parameters: str = "") -> None:
        self.guest.sh(f"modprobe --first-time rdma_reftrace stuck_secs={PATIENT_SECS} {parameters}")
        self._undo.callback(self.guest.unload)

    def add_link(self, driver: str = "rxe", *, veth: bool = False) -> None:
        """With `veth`, clients get a device of their own in another network namespace."""
        if self.mlx5:
            self.add_mlx5(self.mlx5)
            return
        number = next(numbers)
        self.dev = self.peer_dev = f"{driver}{number}"
        self.netdev = f"d{number}"
        self.address = f"10.0.{number}.1"
        self.removal = f"rdma link del {self.dev}"
        if veth:
            self.peer_dev = f"{self.dev}p"
            self.peer_netns = f"peer{number}"
            self.removal += f"; as_peer rdma link del {self.peer_dev}"
        self.sh(f"add_link {driver}")
        self._undo.callback(self.remove_device)

    def add_mlx5(self, link: str = "roce") -> None:
        """The guest needs the adapter. Each test binds the driver anew, which clears any leak."""
        self.dev, self.address, self.gid_index = MLX5[link]
        self.peer_dev, self.netdev, self.has_ip = self.dev, "eth0", link == "roce"
        function = self.sh("restore_mlx5; pci_function $RDMA_DEV").stdout.strip()
        self.removal = f"tee /sys/bus/pci/drivers/mlx5_core/unbind <<<{function}"
        self._undo.callback(self.remove_device)

    @contextmanager
    def firmware(self, parameter: str, value: int) -> Iterator[None]:
        """Has the model's firmware hang, fail or stall for the length of a block."""
        self.set_option("fake_connectx", parameter, value)
        try:
            yield
        finally:
            self.set_option("fake_connectx", parameter, 0)

    def add_fake(self, parameters: str = "") -> None:
        if self.mlx5:
            self.add_mlx5(self.mlx5)
            return
        self.dev = "fake0"
        self.removal = "rmmod fake_hca"
        self.guest.sh(f"modprobe --first-time fake_hca {parameters}")
        self._undo.callback(self.remove_device)

    def set_option(self, module: str, name: str, value: object) -> None:
        self.guest.sh(f"echo {value} >/sys/module/{module}/parameters/{name}")

    def add_dummies(self, prefix: str, count: int) -> None:
        """Makes the netdevs PREFIX1 and so on, for fake_hca's ports."""
        self.sh(f"seq -f 'link add {prefix}%.0f group 78 type dummy' {count} | ip -batch -")
        self.afterwards("ip link del group 78")

    def remove_device(self) -> None:
        if self.removable:
            # The module fake_hca outlasts its device if that is unplugged.
            sign = "module/fake_hca" if self.dev == "fake0" else f"class/infiniband/{self.dev}"
            self.sh(f"if [ -e /sys/{sign} ]; then {self.removal}; fi")

    def load_faults(self, *, fixed: bool = False) -> None:
        self.load("faulty_ulp", f"dev={self.dev} netdev={self.netdev} fixed={fixed:d}")
        # Such a kernel prints the name of a leaked object's module, which must still be there.
        if self.dev == "fake0" and not self.guest.has(REMOVAL_WITH_LEAKS):
            self._undo.callback(self.remove_device)

    def scenario(self, name: str, times: int = 1) -> str:
        return f"echo {times} >{SCENARIOS}/{name}"

    def run(self, *names: str, times: int = 1) -> None:
        self.guest.sh("\n".join(self.scenario(name, times) for name in names))

    def start(self, command: str) -> int:
        """Starts a simple command in the background, and returns its process id."""
        return int(self.sh(f">&2 {command} & echo $!").stdout)

    def join(self, pid: int) -> None:
        self.guest.wait_until(f"! kill -0 {pid}")

    def hold(self, command: str) -> int:
        """Starts a program, waits for it to say `ready`, and kills it after the test."""
        return self.hold_reading(command)[0]

    def hold_reading(self, command: str) -> tuple[int, list[Line]]:
        """The same, with the lines that the program prints first."""
        script = f"exec 3< <(exec {command}); sed /^ready/q <&3; echo $!"
        *lines, word, pid = self.sh(script).stdout.splitlines()
        assert word == "ready"
        self._undo.callback(self.kill, int(pid))
        return int(pid), parse("\n".join(lines))

    def kill(self, pid: int) -> None:
        self.guest.sh(f"kill -9 {pid}", check=False)
        self.join(pid)

    def start_agent(self, options: str = "", *, under: str = "") -> int:
        """It is stopped after the test, before the module is unloaded."""
        log = f"agent{next(numbers)}.log"
        pid = int(self.sh(f"{under} rdma-reftrace agent {options} >{log} 2>&1 & echo $!").stdout)
        self._undo.callback(self.kill, pid)
        self.guest.wait_until(f"grep -q ready {log} || ! kill -0 {pid}")
        assert "the agent is ready" in self.sh(f"cat {log}").stdout
        return pid

    def json(self, arguments: str) -> Any:
        """What a command of rdma-reftrace prints with --json."""
        command, _, rest = arguments.partition(" ")
        result = self.tool(f"{command} --json {rest}")
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def await_stacks(self, filters: str) -> list[Any]:
        """The objects that pass `filters`, once there are some and each has its program's stack."""

        def all_with_stacks() -> list[Any]:
            objects = self.json(f"objects --stacks {filters}")["objects"]
            return objects if all("program_site" in it for it in objects) else []

        return self.guest.wait_for(all_with_stacks)

    def await_sleep(self, pid: int, waits_in: str) -> None:
        """An unwinder that cannot pass a kretprobe shows only its trampoline, under any name."""
        self.guest.wait_until(f"""
            mapfile -t frames < <(grep -v rr_thunk_ /proc/{pid}/stack)
            grep -E '{waits_in}' <<<"${{frames[0]}}" ||
                {{ [ ${{#frames[@]}} = 1 ] && grep ') D ' /proc/{pid}/stat; }}
        """)

    @contextmanager
    def hanging(self, command: str, waits_in: str, rescue: str = "") -> Iterator[int]:
        """Has a command hung in a kernel function, and overdue, for the length of a block.

        Afterwards the script `rescue` ends the hang. By default, faulty_ulp's own does.
        """
        pid = self.start(command)
        try:
            self.await_sleep(pid, waits_in)
            self.guest.set_parameter("stuck_secs", 1)
            yield pid
        finally:
            self.guest.set_parameter("stuck_secs", PATIENT_SECS)
            self.sh(rescue.replace("$PID", str(pid)) or self.scenario("rescue"))
            self.join(pid)

    def findings(self) -> list[Line]:
        """Prints them too, which pytest shows if the test fails."""
        text = self.guest.text("findings")
        print(text, end="")
        return parse(text)

    def await_findings(self, *words: str, **fields: object) -> list[Line]:
        """Waits for a finding that matches, and returns them all."""
        self.guest.wait_for(lambda: select(self.findings(), *words, **fields))
        return self.findings()

    def objects(self, *words: str, **fields: object) -> list[Line]:
        return select(self.guest.read("objects"), *words, dev=self.dev, **fields)

    def remains(self) -> list[Line]:
        """What should go with the device. Its netdev has a life of its own."""
        return [line for line in self.objects() if line.kind != "netdev"]

    def tool(self, arguments: str) -> Result:
        """Runs rdma-reftrace, whatever its exit status."""
        return self.sh(f"rdma-reftrace {arguments}", check=False)

    def check(self) -> tuple[int, dict[str, str]]:
        """The exit status of `rdma-reftrace check`, and the topics that keep it from being 0."""
        ran = self.tool("check --json")
        levels = (
            (answer["topic"], answer["level"]) for answer in json.loads(ran.stdout)["answers"]
        )
        return ran.returncode, {topic: level for topic, level in levels if level in NOT_ALL_RIGHT}

    def drops(self) -> dict[str, int]:
        lines = select(self.guest.read("status"), "drop")
        assert lines, "status lists no drop reasons"
        return {line["reason"]: int(line["count"]) for line in lines if line["count"] != "0"}

    def assert_no_finding(self) -> None:
        """Silence counts only from a recorder that missed nothing."""
        findings = self.guest.text("findings")
        assert not findings, f"a false finding:\n{findings}"
        drops = self.drops()
        # Kprobes now and then miss a call that an interrupt makes. See kernels.rst.
        if "missed_call" in drops and not self.guest.has(FPROBE):
            missed = drops.pop("missed_call")
            drops = {
                reason: count
                for reason, count in drops.items()
                if reason not in AFTER_A_MISS or count > missed
            }
        if "data_path" in drops and not self.guest.has(FPROBE):
            hooks = select(self.guest.read("status"), "hook")
            missed = sum(int(it["missed"]) for it in hooks if it["name"] in DATA_PATH_RETURNS)
            # Any others are for want of room.
            if drops["data_path"] <= missed:
                del drops["data_path"]
        assert not drops, f"events were dropped: {drops}"

    def assert_clean_removal(self) -> None:
        self.remove_device()
        # The last checks run when the device is released, which can be a little later.
        with suppress(TimeoutError):
            self.guest.wait_for(lambda: self.findings() or not self.remains())
        self.assert_no_finding()
        left = self.remains()
        assert not left, f"these outlive their device: {left}"


def functions(line: Line) -> list[str | None]:
    """The functions of a line's site and stack."""
    return [line.function, *(frame.function for frame in line.frames)]
