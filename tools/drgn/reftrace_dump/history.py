# SPDX-License-Identifier: GPL-2.0
"""history/all, from the rings. This follows rust/engine/event.rs and merge.rs."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from .recorder import UNKNOWN, Recorder, escape, padded, task
from .values import Value

PAIRED = 1 << 31
TEXT = 1 << 30
SITE_BITS = 24
TASK_BITS = 24
WORD = 1 << 64


class Slot(NamedTuple):
    seq: int
    action: int
    value: int
    body: bytes

    @property
    def site(self) -> int:
        return self.action % (1 << SITE_BITS)

    @property
    def times(self) -> tuple[int, int]:
        first, last = struct.unpack_from("=QQ", self.body)
        return first, last


def read_slots(ring: Value) -> list[Slot]:
    """Oldest first, with `seq` counted from the start of the recording."""
    origin, head = ring.number("origin"), ring.number("head")
    all_slots = list(ring.at("slots", "items").items())
    slots = []
    for position in range(head - min((head - origin) % WORD, len(all_slots) - 1), head):
        seq, what, body = struct.unpack("=QQ48s", all_slots[position % len(all_slots)].data)
        value = ((what >> 32) + (1 << 31)) % (1 << 32) - (1 << 31)
        slots.append(Slot((seq - origin) % WORD, what % (1 << 32), value, body))
    return slots


class Ring:
    def __init__(self, recorder: Recorder, category: str, cpu: int) -> None:
        self.recorder, self.category, self.cpu = recorder, category, cpu
        self.events = recorder.enumerators("Op", "Busy")
        self.levels = recorder.enumerators("Level", "Warn")

    def event(self, slot: Slot) -> str:
        return self.events[(slot.action & ~PAIRED) >> SITE_BITS]

    def line(self, slot: Slot, repeat: int, text: bytes = b"", put: Slot | None = None) -> str:
        recorder, event = self.recorder, self.event(slot)
        time, _, who, label, comm = struct.unpack("=4Q16s", slot.body)
        name, number = divmod(label, 1 << 32)
        line = f"{recorder.time(time)} {self.category} {'get+put' if put else event}"
        level, length, cut, _ = slot.value.to_bytes(4, "little", signed=True)
        if event == "message":
            line += f" level={self.levels[level]}"
        if serial := who >> TASK_BITS:
            key = "name" if self.category in ("netdev", "driver") else "dev"
            line += f" {key}={recorder.name(name)}"
            if number or self.category != "driver":
                line += f" id={number - 1 if number else '-'}"
            line += f" serial={serial}"
        if event == "message":
            line += f' msg="{escape(text[:length], keep=b" =")}"' + (" cut=1" if cut else "")
        else:
            line += "" if slot.value == UNKNOWN else f" before={slot.value}"
            line += recorder.tag(slot.site) + recorder.stack(slot.site)
        if put:
            line += f" put_site={recorder.place(put.site)}"
        if repeat > 1:
            line += f" repeat={repeat} until={recorder.time((put or slot).times[1])}"
        line += f" cpu={self.cpu} task={padded(comm)} {task(who % (1 << TASK_BITS))}"
        return f"{line} seq={slot.seq} {recorder.at(slot.site)}"

    def runs(self, slots: list[Slot], end: int) -> Iterator[tuple[Slot, str]]:
        ends = [*(slot.seq for slot in slots[1:]), end]
        text = b""
        for index, slot in enumerate(slots):
            put = next((it for it in slots[index + 1 : index + 2] if it.action & PAIRED), None)
            if slot.action & TEXT:
                text += slot.body
                continue
            if put:
                pairs, odd = divmod(ends[index + 1] - slot.seq, 2)
                if pairs > 1:
                    yield slot, self.line(slot, pairs, put=put)
                else:
                    yield from ((it, self.line(it, 1)) for it in (slot, put))
                if odd:
                    body = struct.pack("=Q", slot.times[1]) + slot.body[8:]
                    last = slot._replace(seq=slot.seq + 2 * pairs, body=body)
                    yield last, self.line(last, 1)
            elif not slot.action & PAIRED and self.is_whole(slot, text):
                yield slot, self.line(slot, max(ends[index] - slot.seq, 1), text)
            text = b""

    def is_whole(self, slot: Slot, text: bytes) -> bool:
        """The oldest message may have lost some of its text."""
        return self.event(slot) != "message" or len(text) >= slot.value >> 8 & 0xFF

    def lines(self, ring: Value) -> Iterator[tuple[int, str]]:
        for index, (slot, line) in enumerate(self.runs(read_slots(ring), events_in(ring))):
            time = slot.times[0]
            if index == 0 and slot.seq:
                start = f"{self.recorder.time(time)} {self.category}"
                yield time, f"{start} lost events={slot.seq} cpu={self.cpu}"
            yield time, line


def events_in(ring: Value) -> int:
    return (ring.number("events") - ring.number("origin")) % WORD


def rings(recorder: Recorder) -> Iterator[tuple[str, int, Value]]:
    """Each ring that has events, with its category and CPU."""
    for index, ring in enumerate(recorder.value.at("history", "rings").items()):
        cpu, category = divmod(index, len(recorder.categories))
        if events_in(ring):
            yield recorder.categories[category], cpu, ring


def history(recorder: Recorder) -> list[str]:
    lines: list[tuple[int, str]] = []
    for category, cpu, ring in rings(recorder):
        lines += Ring(recorder, category, cpu).lines(ring)
    return [line for _, line in sorted(lines, key=lambda timed: timed[0])]
