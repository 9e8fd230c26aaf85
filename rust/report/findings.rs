// SPDX-License-Identifier: GPL-2.0

//! The file `findings`.

use super::{
    fields::{
        Out,
        Text, //
    },
    Records, //
};
use crate::{
    engine::{
        finding::{
            Basis,
            Blocker,
            Facts,
            Finding,
            Headline,
            Holder,
            Holding,
            Rise,
            Status,
            Type, //
        },
        object::{
            Owner,
            Summary, //
        },
        runs::RunSet,
        symbols::StackId,
        text::{
            Escaped,
            Escaping, //
        },
        Mask,
        Recorder, //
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

/// The core keeps a pointer to the name of an object's module, which lies in that module.
const DANGLING_NAME: &str = "do not run `rdma resource show` until this device is removed: \
    it can read the unloaded module's memory, and crash the kernel";

const NO_CULPRIT: &str = "nothing that we have seen explains this, so nobody is blamed";

const PROVIDER_REFUSED: &str = "the adapter's driver refused the destroy, with the errno above; the \
    process may still use the object through a DEVX object or a bound memory window, which we cannot see";

const OLDER_WAIT: &str =
    "this teardown began before rdma_reftrace was recording, so its holder is \
    older than the recording; to see who that is, load the module at boot";

const NO_CULPRIT_OF_OLDER: &str = "nothing that we have seen explains this, so nobody is blamed; \
    the object is older than the recording, and its holder may be too";

fn indent(depth: u8, extra: usize) -> &'static str {
    let len = usize::from(depth).saturating_mul(2).saturating_add(extra);
    SPACES.get(..len).unwrap_or(SPACES)
}

fn rise(out: Out<'_>, rise: &Rise) -> fmt::Result {
    let millis = clock::span(0, rise.span) / 1_000_000;
    let rate = u64::from(rise.by).saturating_mul(3_600_000 * 1000);
    let rate = rate.checked_div(millis).unwrap_or(0);
    write!(
        out,
        " count={} per_hour={}.{:03}",
        rise.count,
        rate / 1000,
        rate % 1000
    )
}

impl Text<'_> {
    /// The fields that a finding's first line shares with its line in the log.
    pub(super) fn headline(&self, out: Out<'_>, headline: &Headline) -> fmt::Result {
        self.identity(out, &headline.subject)?;
        match &headline.culprit {
            Owner::Module(module) => write!(out, " blame={}", self.name(*module))?,
            Owner::Process(it) => write!(out, " blame={}", Escaped(it.comm.text()))?,
        }
        self.function(out, "blame_function", headline.keeper)?;
        headline
            .when
            .map_or(Ok(()), |it| write!(out, " when={}", it.name()))
    }

    fn holder(&self, out: Out<'_>, holder: &Holder, with_stack: bool) -> fmt::Result {
        out.write_str(indent(holder.depth, 2))?;
        let stacks = match &holder.holding {
            Holding::Child { child, count } => {
                out.write_str("held-by ")?;
                self.object(out, child)?;
                write!(out, " count={count} claim=exact")?;
                self.end_at(out, child.site)?;
                self.birth_stacks(child)
            }
            Holding::Site(claim) => {
                out.write_str("held-at")?;
                self.claim(out, claim)?;
                [claim.stack, StackId::NONE]
            }
        };
        let mut stacks = stacks.into_iter().filter(|_| with_stack);
        stacks.try_for_each(|it| self.frames(out, indent(holder.depth, 3), it))
    }

    /// The kernel's part of an object's birth stack, and the program's.
    fn birth_stacks(&self, object: &Summary) -> [StackId; 2] {
        [object.stack, self.symbols.site(object.program).stack]
    }

    fn noticed(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        out.write_str("  noticed")?;
        self.task(out, &facts.noticer)?;
        let mut lead = " ancestors=";
        for pid in facts.ancestors.iter().take_while(|it| **it != 0) {
            write!(out, "{lead}{pid}")?;
            lead = ",";
        }
        if !facts.waits_in.is_empty() {
            write!(out, " in={}", facts.waits_in)?;
        }
        if facts.behind.is_none() {
            self.function(out, "calls", facts.blocker.site())?;
        }
        self.tag(out, facts.site)?;
        self.end_at(out, facts.site)?;
        self.frames(out, indent(0, 3), self.symbols.site(facts.site).stack)
    }

    fn subject(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        out.write_str("  object ")?;
        self.object(out, &facts.subject)?;
        self.balance(out, &facts.subject)?;
        facts
            .refs
            .map_or(Ok(()), |refs| write!(out, " refs={refs}"))?;
        self.end_at(out, facts.subject.site)?;
        let mut stacks = self.birth_stacks(&facts.subject).into_iter();
        stacks.try_for_each(|it| self.frames(out, indent(0, 3), it))
    }

    fn holders(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        // Only the first chain of holders has stacks, which keeps a report to a screen.
        let mut on_chain = true;
        for (index, holder) in finding.holders().enumerate() {
            on_chain &= usize::from(holder.depth) == index;
            self.holder(out, holder, on_chain)?;
        }
        let facts = &finding.facts;
        if facts.unexplained != 0 {
            writeln!(out, "  unexplained count={}", facts.unexplained)?;
        }
        match facts.omitted {
            0 => Ok(()),
            omitted => writeln!(out, "  omitted count={omitted}"),
        }
    }

    /// The last events, newest first. The subject's death is among them.
    fn story(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        let subject = &finding.facts.subject;
        let mut events = finding.events().peekable();
        if let Some(died) = subject.died {
            while let Some(event) = events.next_if(|it| it.last > died) {
                self.last_event(out, event)?;
            }
            write!(out, "  event {} destroy", self.time(died))?;
            self.end_at(out, subject.death_site)?;
        }
        events.try_for_each(|it| self.last_event(out, it))
    }

    fn life(&self, out: Out<'_>, facts: &Facts) -> fmt::Result {
        let life = &facts.life;
        write!(
            out,
            " time={} repeats={}",
            self.time(facts.time),
            life.repeats
        )?;
        match (life.ended, life.status) {
            _ if facts.headline.kind != Type::Stuck => {}
            (Some(end), _) => {
                let waited = self.span(facts.noticer.time, end);
                write!(out, " state=ended waited={waited}")?;
            }
            (None, Status::Open) => out.write_str(" state=waiting")?,
            (None, _) => out.write_str(" state=unwatched")?,
        }
        write!(out, " status={}", life.status.name())?;
        if life.repeats > 0 {
            write!(out, " last={}", self.time(life.last))?;
        }
        let held = life.watched.filter(|_| life.status == Status::Open);
        if let Some(held) = held.filter(|it| it.serial != facts.subject.identity.serial) {
            write!(out, " held={}", held.serial)?;
        }
        life.lost
            .map_or(Ok(()), |it| write!(out, " lost={}", self.time(it)))
    }

    fn finding(&self, out: Out<'_>, finding: &Finding) -> fmt::Result {
        let (facts, headline) = (&finding.facts, &finding.facts.headline);
        let (kind, category) = (headline.kind, headline.subject.category);
        write!(
            out,
            "finding {}: {} {}",
            headline.number,
            kind.name(),
            category.name()
        )?;
        self.headline(out, headline)?;
        facts.life.rise.map_or(Ok(()), |it| rise(out, &it))?;
        self.life(out, facts)?;
        // A refusal belongs to the process that owns the object, whichever of its kin holds that.
        let owner = match headline.provoked {
            true => &facts.subject.owner,
            false => &headline.culprit,
        };
        owner.process().map_or(Ok(()), |it| self.process(out, it))?;
        self.device_index(out, headline.subject.dev)?;
        self.runs(out, facts.life.runs)?;
        if facts.is_older {
            out.write_str(" older=1")?;
        }
        if facts.partial {
            out.write_str(" partial=1")?;
        }
        write!(out, " basis={}", headline.basis.name())?;
        self.function(out, "runner_up", headline.runner_up)?;
        let blamed = finding.blamed_object();
        blamed.map_or(Ok(()), |it| self.program(out, it.program))?;
        out.write_str(" blame_site=")?;
        self.bare_site(&mut Escaping(out), headline.culprit_site)?;
        out.write_char('\n')?;
        if let Blocker::Events(it) = facts.blocker {
            let (kind, delivered, acknowledged) = (it.kind.name(), it.delivered, it.acknowledged);
            writeln!(
                out,
                "  events type={kind} delivered={delivered} acknowledged={acknowledged}"
            )?;
        }
        if let Some(task) = &facts.behind {
            out.write_str("  behind")?;
            self.task(out, task)?;
            self.function(out, "calls", facts.blocker.site())?;
            out.write_char('\n')?;
        }

        if matches!(kind, Type::OverPut | Type::UseAfterDestroy) {
            self.noticed(out, facts)?;
            self.story(out, finding)?;
            self.holders(out, finding)?;
            self.subject(out, facts)
        } else {
            self.holders(out, finding)?;
            self.subject(out, facts)?;
            self.noticed(out, facts)?;
            self.story(out, finding)?;
            let dangles = facts.is_left_by_its_owner() && Mask::VERBS.has(category);
            let has_no_culprit = headline.basis == Basis::None;
            let is_refused = kind == Type::Busy && facts.subject.failure.is_some();
            let is_unexplained = has_no_culprit && !is_refused;
            let may_be_older = facts.subject.found && !facts.is_older;
            let warnings = [
                (dangles, DANGLING_NAME),
                (is_unexplained && !may_be_older, NO_CULPRIT),
                (is_unexplained && may_be_older, NO_CULPRIT_OF_OLDER),
                (has_no_culprit && is_refused, PROVIDER_REFUSED),
                (facts.is_older, OLDER_WAIT),
            ];
            let mut warnings = warnings.into_iter().filter(|it| it.0);
            warnings.try_for_each(|(_, text)| writeln!(out, "  warning msg=\"{text}\""))
        }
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
