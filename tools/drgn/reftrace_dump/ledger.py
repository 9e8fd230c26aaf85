# SPDX-License-Identifier: GPL-2.0
"""objects, holders, graveyard and stacks. This follows rust/engine/inspect.rs."""

from collections.abc import Iterator

from .recorder import Recorder, table, words
from .values import Value

# The flags of rust/engine/object.rs and symbols.rs.
DEAD, EVICTED, FOUND, PARTIAL = 1 << 0, 1 << 2, 1 << 3, 1 << 4
CORE = 1 << 0

PUT = 2
MEMBER = 0
LAST_EVENTS = 12

# An object's balance is exact only if its children's categories were recorded all its life.
CHILDREN = {"pd": "qp srq mr mw ah wq", "cq": "qp srq wq", "srq": "qp"}


def tallies(record: Value) -> list[Value]:
    block = record.at("tallies").unwrapped()
    found = block.at("data_ptr").pointed(block.number("length"))
    return [tally for tally in found if tally.number("key")]


def is_live(record: Value) -> bool:
    return bool(record.number("label", "serial")) and not record.number("flags") & DEAD


class Ledger:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        value = recorder.value
        self.slots = list(table(value.at("index", "slots")))
        self.edges = list(table(value.at("edges", "__0")))
        self.owners = list(table(value.at("owners")))
        gaps = (gap.number() for gap in value.at("gaps").elements())
        self.gaps = dict(zip(recorder.categories, gaps, strict=True))

    def records(self) -> Iterator[tuple[Value, Value, str]]:
        """Each slot that is in use and of a category that is on, its object, and that category."""
        for slot in self.slots:
            record = slot.at("object").locked()
            if record.number("label", "serial"):
                category = words(record.enumerator("category"))
                if self.recorder.is_shown(category):
                    yield slot, record, category

    def links(self, first: int, field: str) -> Iterator[Value]:
        """A list of edges. The crash may have come while it was being changed."""
        seen = {0}
        while first not in seen and first <= len(self.edges):
            seen.add(first)
            yield self.edges[first - 1]
            first = self.edges[first - 1].number(field)

    def parents(self, slot: Value) -> Iterator[int]:
        for edge in self.links(slot.number("parents"), "next"):
            record = self.slots[edge.number("parent") - 1].at("object").locked()
            if edge.number("child") & 3 != MEMBER and is_live(record):
                yield record.number("label", "serial")

    def balance(self, record: Value, category: str) -> str:
        if record.enumerator("count") == "Open":
            return "open"
        needed = [category, *CHILDREN.get(category, "").split()]
        has_gap = any(self.gaps[name] >= record.number("born") for name in needed)
        return "partial" if has_gap or record.number("flags") & PARTIAL else "exact"

    def owner(self, record: Value) -> str:
        kind, fields = record.at("owner").variant()
        if kind == "Module":
            return f"owner={self.recorder.name(fields.number('__0'))}"
        return self.recorder.process(self.owners[fields.number("__0") - 1].at("process").locked())

    def describe(self, record: Value, category: str, extra: str) -> str:
        recorder = self.recorder
        number = record.number("label", "title") % (1 << 32)
        serial = record.number("label", "serial")
        dev, name, born, stack = map(record.number, ("dev", "name", "born", "stack"))
        flags = record.number("flags")
        died = record.number("died") if flags & DEAD else None
        line = category + recorder.identity(dev, number - 1 if number else None, name, serial)
        line += f" {self.owner(record)}{recorder.lifetime(born, bool(flags & FOUND), died)}"
        line += f" balance={self.balance(record, category)}{extra}"
        line += f" stack={stack}" if stack else ""
        return f"{line} {recorder.at(record.number('site'))}"

    def objects(self) -> Iterator[str]:
        for slot, record, category in self.records():
            if is_live(record):
                parents = ",".join(map(str, self.parents(slot)))
                yield self.describe(record, category, parents and f" parents={parents}")

    def graveyard(self) -> Iterator[str]:
        for _, record, category in self.records():
            if record.number("flags") & (DEAD | EVICTED) == DEAD:
                yield self.describe(record, category, "")
                events = [tally for tally in tallies(record) if tally.number("key") >> 2]
                events.sort(key=lambda tally: tally.number("last"))
                for tally in reversed(events[-LAST_EVENTS:]):
                    yield "  " + self.recorder.tally(tally)

    def claims(self, slot: Value, record: Value) -> list[tuple[int, Value]]:
        """How many references each get site has out, by the module's running guess."""
        for_children = 0
        if record.enumerator("count") == "Probed":
            edges = self.links(slot.number("children"), "older")
            for_children = sum(max((edge.number("child") & 3) - 1, 0) for edge in edges)
        claims = []
        for tally in tallies(record):
            site = tally.number("key") >> 2
            held = 0 if tally.number("key") & 3 == PUT else tally.number("level")
            is_core = not site or bool(self.recorder.site(site).flags & CORE)
            # What the core holds for a child is shown as that child.
            explained = min(for_children, held) if is_core else 0
            for_children -= explained
            if held > explained:
                is_suspect = not is_core and site != record.number("site")
                claims.append((is_suspect, held - explained, tally))
        return [claim[1:] for claim in sorted(claims, key=lambda it: it[:2], reverse=True)]

    def holders(self) -> Iterator[str]:
        recorder = self.recorder
        for slot, record, category in self.records():
            for held, tally in self.claims(slot, record) if is_live(record) else ():
                site = tally.number("key") >> 2
                count = "-" if record.enumerator("count") == "Open" else held
                yield (
                    f"{category} serial={record.number('label', 'serial')} count={count} "
                    f"claim=inferred age={recorder.age(tally.number('extra'))} "
                    f"gets={tally.number('total')}{recorder.tag(site)}"
                    f"{recorder.stack(site)} {recorder.at(site)}"
                )


def stacks(recorder: Recorder) -> Iterator[str]:
    for key in recorder.stacks.every_key():
        yield f"stack id={key}"
        yield from recorder.frames(key, "")
