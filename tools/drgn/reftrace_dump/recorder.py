# SPDX-License-Identifier: GPL-2.0
"""The engine's state, and the pieces of a line that every file prints in the same way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .dwarf import ModuleFile
from .values import Value

# These follow the constants in rust/engine, which leave no trace in the debug information.
CHUNK = 1024
PID_BITS = 22
UNKNOWN = -(1 << 31)

NANOS = 1_000_000_000


def escape(text: bytes, keep: bytes = b"") -> str:
    def shown(byte: int) -> str:
        is_plain = 0x20 < byte < 0x7F and byte not in b'\\"='
        return chr(byte) if is_plain or byte in keep else f"\\x{byte:02x}"

    return "".join(map(shown, text))


def field(text: bytes) -> str:
    """Text as a field's value."""
    return "\\x2d" if text == b"-" else escape(text) or "-"


def padded(data: bytes) -> str:
    """Text that is padded with NULs, as a field's value."""
    return field(data.partition(b"\0")[0])


def words(name: str, joint: str = "-") -> str:
    """An enumerator as the module prints it: OverPut is over-put."""
    return re.sub(r"\B[A-Z]", lambda capital: joint + capital[0], name).lower()


def table(value: Value) -> Iterator[Value]:
    """The entries of a Table, which are numbered from 1."""
    for chunk in value.at("chunks").items():
        if chunk.number():
            yield from chunk.pointed(CHUNK)


class Interner:
    def __init__(self, value: Value) -> None:
        array = value.at("arena", "words")
        self._data = value.read(array.number("items"), 4 * value.number("arena", "used"))
        self._words = memoryview(self._data).cast("I")

    def data(self, key: int) -> bytes:
        return self._data[4 * key : 4 * key + self._words[key - 1]] if key else b""

    def words(self, key: int) -> list[int]:
        return list(memoryview(self.data(key)).cast("I"))

    def every_key(self) -> Iterator[int]:
        """Each entry follows a header of two words, of which the second is its length."""
        key = 2
        while key <= len(self._words):
            yield key
            key += (self._words[key - 1] + 3) // 4 + 2


class Site(NamedTuple):
    module: int = 0
    function: int = 0
    file: int = 0
    tag: int = 0
    place: int = 0
    size: int = 0
    stack: int = 0
    flags: int = 0


class Recorder:
    def __init__(self, value: Value, clock: Value, file: ModuleFile, now: int) -> None:
        self.value, self.file, self.now = value, file, now
        self._first_tick, self._first_nanos, self._khz = map(
            clock.number, ("ticks", "log_ns", "khz")
        )
        self.names, self.sites, self.stacks = (
            Interner(value.at("symbols", name)) for name in ("names", "sites", "stacks")
        )
        self.categories = self.enumerators("Category", "Netdev")
        self._texts: dict[int, str] = {}

    def enumerators(self, name: str, having: str, joint: str = "-") -> list[str]:
        names = self.file.find("enumeration_type", name, having).enumerators
        return [words(names[number], joint) for number in sorted(names)]

    def is_shown(self, category: str) -> bool:
        return bool(self.value.number("shown") >> self.categories.index(category) & 1)

    def span(self, start: int, end: int) -> int:
        return max(end - start, 0) * 1_000_000 // self._khz

    def nanos(self, ticks: int) -> int:
        return self.span(self._first_tick, ticks) + self._first_nanos

    def time(self, ticks: int) -> str:
        return seconds(self.nanos(ticks))

    def age(self, ticks: int, until: int | None = None) -> str:
        if until is None:
            return seconds(max(self.now - self.nanos(ticks), 0))[:-6]
        return seconds(self.span(ticks, until))[:-6]

    def name(self, key: int) -> str:
        if key not in self._texts:
            self._texts[key] = field(self.names.data(key))
        return self._texts[key]

    def site(self, key: int) -> Site:
        return Site(*self.sites.words(key))

    def place(self, key: int) -> str:
        """A site without its module, and without a function where it has a file."""
        site = self.site(key)
        if site.size:
            return f"{self.name(site.function)}+{site.place:#x}/{site.size:#x}"
        if site.file or site.function:
            return f"{self.name(site.file or site.function)}:{site.place}"
        return "?"

    def at(self, key: int) -> str:
        site = self.site(key)
        function = f" {self.name(site.function)}" if site.file and site.function else ""
        module = f" [{self.name(site.module)}]" if site.module else ""
        return f"at {self.place(key)}{function}{module}"

    def tag(self, key: int) -> str:
        tag = self.site(key).tag
        return f" tag={self.name(tag)}" if tag else ""

    def frames(self, stack: int, indent: str) -> Iterator[str]:
        return (f"{indent}  {self.at(frame)}" for frame in self.stacks.words(stack))

    def stack(self, key: int) -> str:
        stack = self.site(key).stack
        return f" stack={stack}" if stack else ""

    def identity(self, dev: int, number: int | None, name: int, serial: int) -> str:
        """The fields that name an object."""
        text = f" dev={self.name(dev)} id={'-' if number is None else number}"
        text += f" name={self.name(name)}" if name else ""
        return f"{text} serial={serial or '-'}"

    def lifetime(self, born: int, found: bool, died: int | None, now: int | None = None) -> str:
        text = f" born={self.time(born)}{' found=1' if found else ''}"
        text += f" age={self.age(born, died or now)}"
        return f"{text} died={self.time(died)}" if died else text

    def process(self, process: Value) -> str:
        comm, cgroup = (padded(process.at(name).data) for name in ("comm", "cgroup"))
        pid, netns = process.number("pid"), process.number("netns")
        return f"owner={comm} pid={pid} cgroup={cgroup} netns={netns or '-'}"

    def tally(self, tally: Value) -> str:
        """An `event` line."""
        key, before = tally.number("key"), tally.number("before", signed=True)
        event = "put" if key & 3 == 2 else "get"
        text = f"event {self.time(tally.number('last'))} {event} total={tally.number('total')}"
        text += "" if before == -(1 << 15) else f" before={before}"
        text += f"{self.tag(key >> 2)} cpu={tally.number('cpu')}"
        return f"{text} pid={tally.number('task') % (1 << PID_BITS)} {self.at(key >> 2)}"


def seconds(nanos: int) -> str:
    return f"{nanos // NANOS}.{nanos % NANOS:09}"


def task(word: int) -> str:
    context = ["", " ctx=softirq", " ctx=hardirq"][min(word >> PID_BITS, 2)]
    return f"pid={word % (1 << PID_BITS)}{context}"
