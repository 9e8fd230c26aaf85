// SPDX-License-Identifier: GPL-2.0

//! The file `findings`.

use super::{
    fields::Text,
    line::*,
    sentence::warnings,
    Records, //
};
use crate::{
    engine::{
        cause::{
            Cause,
            Rise, //
        },
        details::Details,
        finding::{
            Facts,
            Finding,
            Holder,
            Holding,
            Status,
            Type, //
        },
        runs::RunSet,
        symbols::{
            SiteId,
            StackId, //
        },
        text::Quoted,
        Mask,
        Recorder,
        Summary, //
    },
    os::{
        clock,
        error::Result,
        platform::Boxed, //
    }, //
};
use core::fmt;

/// Enough for the frames of the deepest holder.
const SPACES: &str = "            ";

fn indent(depth: u8, extra: usize) -> &'static str {
    let len = usize::from(depth).saturating_mul(2).saturating_add(extra);
    SPACES.get(..len).unwrap_or(SPACES)
}

/// Begins a line that is indented under a finding.
fn begin(out: Out<'_>, depth: u8, kind: LineKind) -> fmt::Result {
    write!(out, "{}{}", indent(depth, 2), kind.name())
}

/// A whole line with a count, unless the count is zero.
fn count_line(out: Out<'_>, kind: LineKind, count: i64) -> fmt::Result {
    if count == 0 {
        return Ok(());
    }
    begin(out, 0, kind)?;
    fields!(out, Count = count);
    writeln!(out)
}

fn rise(out: Out<'_>, rise: &Rise) -> fmt::Result {
    let millis = clock::span(0, rise.span) / 1_000_000;
    let rate = u64::from(rise.by).saturating_mul(3_600_000 * 1000);
    let rate = rate.checked_div(millis).unwrap_or(0);
    fields!(
        out,
        Count = rise.count,
        PerHour = format_args!("{}.{:03}", rate / 1000, rate % 1000)
    );
    Ok(())
}

impl Text<'_> {
    /// For a verb on an object that had been destroyed: the call that had destroyed it.
    pub(super) fn destroyer(&self, facts: &Facts) -> SiteId {
        match facts.kind() == Type::UseAfterDestroy
            && Mask::VERBS.has(facts.subject.identity.category)
        {
            true => self.symbols.outside_core(facts.subject.death_site),
            false => SiteId::NONE,
        }
    }

    /// The blamed call path, where no other line shows it.
    fn culprit(&self, out: Out<'_>, path: SiteId) -> fmt::Result {
        let stack = self.symbols.site(path).stack;
        if stack == StackId::NONE {
            return Ok(());
        }
        begin(out, 0, LineKind::Culprit)?;
        self.end_at(out, path)?;
        self.frames(out, indent(0, 3), stack)
    }

    /// The fields that a finding's first line shares with its line in the log.
    pub(super) fn headline(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        self.identity(out, &facts.subject.identity)?;
        self.owner_name(out, Field::Blame, &facts.blame.culprit)?;
        self.function(out, Field::BlameFunction, facts.blame.keeper)?;
        self.function(out, Field::DestroyedBy, self.destroyer(facts))?;
        if let Details::Pinned(bytes) = facts.subject.details {
            fields!(out, Pinned = bytes);
        }
        optional(
            out,
            Field::When,
            facts.cause.class().1.map(|when| when.name()),
        )
    }

    fn holder(&self, out: Out<'_>, holder: &Holder, with_stack: bool) -> fmt::Result {
        let stacks = match &holder.holding {
            Holding::Child { child, count } => {
                begin(out, holder.depth, LineKind::HeldBy)?;
                out.write_char(' ')?;
                self.object(out, child)?;
                fields!(out, Count = count, Claim = "exact");
                self.end_at(out, child.site)?;
                self.birth_stacks(child)
            }
            Holding::Site(claim) => {
                begin(out, holder.depth, LineKind::HeldAt)?;
                self.claim(out, claim)?;
                [claim.stack, StackId::NONE]
            }
        };
        let mut stacks = stacks.into_iter().filter(|_| with_stack);
        stacks.try_for_each(|stack| self.frames(out, indent(holder.depth, 3), stack))
    }

    /// The kernel's part of an object's birth stack, and the program's.
    fn birth_stacks(&self, object: &Summary) -> [StackId; 2] {
        [object.stack, self.symbols.site(object.program).stack]
    }

    fn noticed(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        begin(out, 0, LineKind::Noticed)?;
        self.task(out, &facts.noticer)?;
        let (ancestors, waits_in, calls) = match &facts.cause {
            Cause::Refused(Some(ancestors)) => (&ancestors[..], "", None),
            Cause::Unacknowledged {
                ancestors,
                function,
                ..
            } => (&ancestors[..], *function, None),
            // If another task is inside the provider's function, the `behind` line names that function.
            Cause::Stuck(hang) => (
                &[][..],
                hang.function,
                hang.behind.is_none().then_some(hang.blocker),
            ),
            _ => (&[][..], "", None),
        };
        list(
            out,
            Field::Ancestors,
            ancestors.iter().take_while(|pid| **pid != 0),
        )?;
        optional(
            out,
            Field::In,
            Some(waits_in).filter(|name| !name.is_empty()),
        )?;
        self.function(out, Field::Calls, calls.unwrap_or_default().site())?;
        self.tag(out, facts.site)?;
        self.end_at(out, facts.site)?;
        self.frames(out, indent(0, 3), self.symbols.site(facts.site).stack)
    }

    fn subject(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        begin(out, 0, LineKind::Object)?;
        out.write_char(' ')?;
        self.object(out, &facts.subject)?;
        self.balance(out, &facts.subject)?;
        optional(out, Field::Refs, facts.refs)?;
        self.end_at(out, facts.subject.site)?;
        let mut stacks = self.birth_stacks(&facts.subject).into_iter();
        stacks.try_for_each(|stack| self.frames(out, indent(0, 3), stack))
    }

    fn holders(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        // Only the first chain of holders has stacks, which keeps a report to a screen.
        let chain = finding.chain().count();
        for (index, holder) in finding.holders().enumerate() {
            self.holder(out, holder, index < chain)?;
        }
        count_line(out, LineKind::Unexplained, finding.facts.unexplained)?;
        count_line(out, LineKind::Omitted, finding.facts.omitted.into())
    }

    /// The last events, newest first. The subject's death is among them.
    fn story(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        let subject = &finding.facts.subject;
        let mut events = finding.events().peekable();
        if let Some(died) = subject.died {
            while let Some(event) = events.next_if(|event| event.last > died) {
                self.last_event(out, event)?;
            }
            begin(out, 0, LineKind::Event)?;
            write!(out, " {} destroy", self.time(died))?;
            self.end_at(out, subject.death_site)?;
            if self.destroyer(&finding.facts) != SiteId::NONE {
                self.frames(
                    out,
                    indent(0, 3),
                    self.symbols.site(subject.death_site).stack,
                )?;
            }
        }
        events.try_for_each(|event| self.last_event(out, event))
    }

    fn life(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        let life = &facts.life;
        fields!(out, Time = self.time(facts.time), Repeats = life.repeats);
        match (life.ended, life.status) {
            _ if facts.kind() != Type::Stuck => {}
            (Some(end), _) => fields!(
                out,
                State = "ended",
                Waited = self.span(facts.noticer.time, end)
            ),
            (None, Status::Open) => fields!(out, State = "waiting"),
            (None, _) => fields!(out, State = "unwatched"),
        }
        let since = (facts.kind() == Type::Stuck).then(|| self.time(facts.noticer.time));
        fields!(out, Status = life.status.name());
        optional(out, Field::Since, since)?;
        optional(
            out,
            Field::Last,
            (life.repeats > 0).then(|| self.time(life.last)),
        )?;
        let held = life.watched.map(|watched| watched.serial);
        let is_other = held != Some(facts.subject.identity.serial);
        optional(
            out,
            Field::Held,
            held.filter(|_| is_other && life.status == Status::Open),
        )?;
        optional(out, Field::Lost, life.lost.map(|lost| self.time(lost)))
    }

    fn first_line(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        let (facts, blame) = (&finding.facts, &finding.facts.blame);
        write!(out, "{} {}: ", LineKind::Finding.name(), facts.number)?;
        write!(
            out,
            "{} {}",
            facts.kind().name(),
            facts.subject.identity.category.name()
        )?;
        self.headline(out, facts)?;
        facts
            .cause
            .rise()
            .map_or(Ok(()), |risen| rise(out, &risen))?;
        self.life(out, facts)?;
        facts
            .process()
            .map_or(Ok(()), |process| self.process(out, process))?;
        self.device_index(out, facts.subject.identity.dev)?;
        self.runs(out, facts.life.runs)?;
        flag(out, Field::Older, facts.cause.is_older())?;
        flag(out, Field::Partial, facts.partial)?;
        fields!(out, Basis = blame.basis.name());
        self.function(out, Field::RunnerUp, blame.runner_up)?;
        optional(
            out,
            Field::Awaited,
            facts.cause.awaited().map(|awaited| awaited.count.serial),
        )?;
        finding
            .blamed_object()
            .map_or(Ok(()), |object| self.program(out, object.program))?;
        self.site_field(out, Field::BlameSite, blame.site)?;
        writeln!(out)
    }

    fn finding(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        let facts = &finding.facts;
        self.first_line(out, finding)?;
        // The likeliest culprit comes first.
        match &facts.cause {
            Cause::OverPut | Cause::UseAfterDestroy => {
                self.noticed(out, facts)?;
                self.culprit(out, facts.blame.path)?;
                self.story(out, finding)?;
                self.holders(out, finding)?;
                return self.subject(out, facts);
            }
            Cause::Unacknowledged { events, .. } => {
                begin(out, 0, LineKind::Events)?;
                fields!(
                    out,
                    Type = events.kind.name(),
                    Delivered = events.delivered,
                    Acknowledged = events.acknowledged
                );
                writeln!(out)?;
            }
            Cause::Stuck(hang) => {
                if let Some(task) = &hang.behind {
                    begin(out, 0, LineKind::Behind)?;
                    self.task(out, task)?;
                    self.function(out, Field::Calls, hang.blocker.site())?;
                    writeln!(out)?;
                }
            }
            Cause::Refused(_)
            | Cause::FreedInUse
            | Cause::LeakAtDestroy
            | Cause::LeakAtRemoval
            | Cause::LeakAtClose
            | Cause::LeakAtUnload(_)
            | Cause::Miscount
            | Cause::GrowingObjects { .. }
            | Cause::GrowingReferences { .. } => {}
        }
        self.culprit(out, facts.blame.path)?;
        self.holders(out, finding)?;
        self.subject(out, facts)?;
        self.noticed(out, facts)?;
        self.story(out, finding)?;
        for warning in warnings(facts) {
            begin(out, 0, LineKind::Warning)?;
            fields!(out, Msg = Quoted(warning.text().as_bytes()));
            writeln!(out)?;
        }
        Ok(())
    }
}

pub(super) struct Findings<'a> {
    text: Text<'a>,
    recorder: &'a Recorder,
    number: u64,
    finding: Boxed<Finding>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(recorder: &'a Recorder) -> Result<Self> {
        recorder.checks().review();
        Ok(Self {
            text: Text::now(&recorder.symbols),
            recorder,
            number: 0,
            finding: Boxed::new(Finding::new)?,
        })
    }
}

impl Records for Findings<'_> {
    fn advance(&mut self) -> bool {
        let next = self.recorder.findings.after(self.number, &mut self.finding);
        self.text.now = self.finding.facts.time;
        // The runs that it names may have ended, and others may have their numbers.
        let (runs, life) = (&self.recorder.runs, &mut self.finding.facts.life);
        life.runs = runs.current(life.runs, life.last);
        for object in self.finding.summaries() {
            let claimants = object.runs.map(|set| runs.current(set, object.born));
            object.runs = claimants.filter(|set| *set != RunSet::NONE);
        }
        next.map(|next| self.number = next).is_some()
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        self.text.finding(out, &self.finding)
    }
}
