# SPDX-License-Identifier: GPL-2.0
"""findings. This follows rust/report."""

from collections.abc import Iterator

from .recorder import Recorder, escape, padded, task, words
from .values import Value

NOTICED_FIRST = ("over-put", "use-after-destroy")


def present(array: Value) -> Iterator[Value]:
    """The items of an Array of Options, up to the first None."""
    for item in array.items():
        if not (value := item.option()):
            return
        yield value


def kept(recorder: Recorder) -> list[Value]:
    def number(finding: Value) -> int:
        return finding.number("facts", "headline", "number")

    store = recorder.value.at("findings", "__0").locked()
    return sorted(filter(number, store.at("kept").items()), key=number)


class Finding:
    def __init__(self, recorder: Recorder, value: Value) -> None:
        self.recorder, self.value, self.facts = recorder, value, value.at("facts")
        self.time = self.facts.number("time")
        self.kind = words(self.facts.enumerator("headline", "kind"))

    def identity(self, value: Value) -> str:
        category, number = words(value.enumerator("category")), value.option("id")
        dev, name, serial = map(value.number, ("dev", "name", "serial"))
        known = number.number() if number else None
        return category + self.recorder.identity(dev, known, name, serial)

    def headline(self) -> str:
        recorder, headline = self.recorder, self.facts.at("headline")
        kind, culprit = headline.at("culprit").variant()
        culprit = culprit.at("__0")
        blame = recorder.name(culprit.number()) if kind == "Module" else padded(culprit.data)
        line = f"finding {headline.number('number')}: {self.kind}"
        line += f" {self.identity(headline.at('subject'))} blame={blame}"
        if when := headline.option("when"):
            line += f" when={words(when.enumerator())}"
        line += f" time={recorder.time(self.time)} repeats={self.facts.number('repeats')}"
        if ended := self.facts.option("ended"):
            began = self.facts.number("noticer", "time")
            return f"{line} state=ended waited={recorder.age(began, ended.number())}"
        return f"{line} state=waiting" if self.kind == "stuck" else line

    def summary(self, value: Value, extra: str) -> str:
        recorder = self.recorder
        kind, fields = value.at("owner").variant()
        owner = fields.at("__0")
        line = self.identity(value.at("identity"))
        if kind == "Process":
            line += f" {recorder.process(owner)}"
        else:
            line += f" owner={recorder.name(owner.number())}"
        if value.option("balance"):
            born, found, died = value.number("born"), value.number("found"), value.option("died")
            line += recorder.lifetime(born, bool(found), died.number() if died else None, self.time)
        return f"{line}{extra} {recorder.at(value.number('site'))}"

    def claim(self, claim: Value) -> str:
        recorder, site, count = self.recorder, claim.number("site"), claim.option("count")
        line = f"count={count.number() if count else '-'}"
        line += f" claim={'exact' if claim.number('exact') else 'inferred'}"
        line += f" age={recorder.age(claim.number('since'), self.time)} gets={claim.number('gets')}"
        line += "" if count else f" unpaired={claim.number('unpaired')}"
        return f"{line}{recorder.tag(site)}{recorder.stack(site)} {recorder.at(site)}"

    def holders(self) -> Iterator[str]:
        # Only the first chain of holders has stacks.
        on_chain = True
        for index, holder in enumerate(present(self.value.at("holders"))):
            on_chain &= holder.number("depth") == index
            indent = "  " * (holder.number("depth") + 1)
            kind, fields = holder.at("holding").variant()
            if kind == "Child":
                extra = f" count={fields.number('count')} claim=exact"
                yield f"{indent}held-by {self.summary(fields.at('child'), extra)}"
                stack = fields.number("child", "stack")
            else:
                yield f"{indent}held-at {self.claim(fields.at('__0'))}"
                stack = self.recorder.site(fields.number("__0", "site")).stack
            yield from self.recorder.frames(stack if on_chain else 0, indent)
        for name in ("unexplained", "omitted"):
            if count := self.facts.number(name, signed=True):
                yield f"  {name} count={count}"

    def subject(self) -> Iterator[str]:
        subject, refs = self.facts.at("subject"), self.facts.option("refs")
        balance = subject.option("balance")
        extra = f" balance={words(balance.enumerator())}" if balance else ""
        extra += f" refs={refs.number(signed=True)}" if refs else ""
        yield f"  object {self.summary(subject, extra)}"
        yield from self.recorder.frames(subject.number("stack"), "  ")

    def noticed(self) -> Iterator[str]:
        recorder, stamp, site = self.recorder, self.facts.at("noticer"), self.facts.number("site")
        line = f"  noticed cpu={stamp.number('cpu')} task={padded(stamp.at('comm').data)}"
        line += f" {task(stamp.number('task'))}"
        if length := self.facts.number("waits_in", "length"):
            line += (
                f" in={escape(self.facts.read(self.facts.number('waits_in', 'data_ptr'), length))}"
            )
        yield f"{line}{recorder.tag(site)} {recorder.at(site)}"
        yield from recorder.frames(recorder.site(site).stack, "  ")

    def events(self) -> list[str]:
        recorder, subject = self.recorder, self.facts.at("subject")
        tallies = list(present(self.value.at("events")))
        lines = [f"  {recorder.tally(it)}" for it in tallies]
        if died := subject.option("died"):
            time, site = died.number(), subject.number("death_site")
            later = sum(it.number("last") > time for it in tallies)
            lines.insert(later, f"  event {recorder.time(time)} destroy {recorder.at(site)}")
        return lines

    def lines(self) -> Iterator[str]:
        holding, story = [*self.holders(), *self.subject()], [*self.noticed(), *self.events()]
        yield self.headline()
        yield from story + holding if self.kind in NOTICED_FIRST else holding + story


def findings(recorder: Recorder) -> Iterator[str]:
    for value in kept(recorder):
        yield from Finding(recorder, value).lines()
