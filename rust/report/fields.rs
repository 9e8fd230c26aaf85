// SPDX-License-Identifier: GPL-2.0

//! The pieces that lines are made of. Each function writes a space and then its fields.

use crate::{
    engine::{
        blame::Claim,
        event::UNKNOWN,
        finding::Basis,
        object::{
            Identity,
            Owner,
            Process,
            Summary, //
        },
        runs::RunSet,
        symbols::{
            Name,
            Site,
            SiteId,
            StackId,
            Symbols, //
        },
        tally::Tally,
        text::{
            Escaped,
            EscapedCgroup,
            EscapedName, //
        }, //
    },
    os::{
        clock,
        platform::{
            Stamp,
            Ticks, //
        },
        task, //
    }, //
};
use core::fmt::{
    self,
    Display,
    Formatter,
    Result,
    Write, //
};

pub(super) type Out<'a> = &'a mut dyn Write;

/// A value, or `-`.
pub(super) struct Maybe<T>(pub(super) Option<T>);

impl<T: Display> Display for Maybe<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("-"),
        }
    }
}

/// Whatever a closure writes.
pub(super) struct With<F: Fn(Out<'_>) -> Result>(pub(super) F);

impl<F: Fn(Out<'_>) -> Result> Display for With<F> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

const NANOS: u64 = 1_000_000_000;

/// What it takes to put names and times into words.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub(super) symbols: &'a Symbols,
    /// The moment that ages are measured to.
    pub(super) now: Ticks,
}

impl<'a> Text<'a> {
    pub(super) fn now(symbols: &'a Symbols) -> Self {
        let now = clock::now();
        Self { symbols, now }
    }

    pub(super) fn name(&self, name: Name) -> EscapedName<'a> {
        EscapedName(self.symbols, name)
    }

    /// What tells a device from another of its name.
    pub(super) fn device_index(&self, out: Out<'_>, dev: Name) -> Result {
        let index = self.symbols.device_index(dev);
        index.map_or(Ok(()), |it| write!(out, " dev_index={it}"))
    }

    pub(super) fn process(&self, out: Out<'_>, process: &Process) -> Result {
        let cgroup = EscapedCgroup(self.symbols, process.cgroup);
        write!(out, " pid={} cgroup={cgroup}", process.pid)
    }

    /// The numbers of some runs, if there are any.
    pub(super) fn runs(&self, out: Out<'_>, runs: RunSet) -> Result {
        let leads = core::iter::once(" runs=").chain(core::iter::repeat(","));
        leads
            .zip(runs.numbers())
            .try_for_each(|(lead, number)| write!(out, "{lead}{number}"))
    }

    pub(super) fn time(&self, time: Ticks) -> impl Display {
        let nanos = clock::log_time(time);
        With(move |out| write!(out, "{}.{:09}", nanos / NANOS, nanos % NANOS))
    }

    pub(super) fn span(&self, from: Ticks, to: Ticks) -> impl Display {
        let millis = clock::span(from, to) / 1_000_000;
        With(move |out| write!(out, "{}.{:03}", millis / 1000, millis % 1000))
    }

    /// A site without its module, and with no space.
    pub(super) fn place(&self, id: SiteId) -> impl Display + '_ {
        let site = self.symbols.site(id);
        With(move |out| match site {
            _ if id == SiteId::NONE => out.write_str("?"),
            _ if site.is_source() => write!(out, "{}:{}", self.name(site.file), site.place),
            _ if site.is(Site::PROGRAM) && site.size == 0 => write!(out, "{:#x}", site.place),
            _ if site.size == 0 => write!(out, "{}:{}", self.name(site.function), site.place),
            _ => write!(
                out,
                "{}+{:#x}/{:#x}",
                self.name(site.function),
                site.place,
                site.size
            ),
        })
    }

    /// It must be last on its line.
    pub(super) fn site(&self, out: Out<'_>, id: SiteId) -> Result {
        out.write_str(" at ")?;
        self.bare_site(out, id)
    }

    pub(super) fn bare_site(&self, out: Out<'_>, id: SiteId) -> Result {
        let site = self.symbols.site(id);
        write!(out, "{}", self.place(id))?;
        if site.is_source() && site.function != Name::NONE {
            write!(out, " {}", self.name(site.function))?;
        }
        match site.module {
            Name::NONE => Ok(()),
            // With the build id, a frame that has no line can be given one later.
            path if site.is(Site::PROGRAM) && !site.is_source() && site.tag != Name::NONE => {
                write!(out, " [{} {}]", self.name(path), self.name(site.tag))
            }
            module => write!(out, " [{}]", self.name(module)),
        }
    }

    pub(super) fn end_at(&self, out: Out<'_>, id: SiteId) -> Result {
        self.site(out, id)?;
        out.write_char('\n')
    }

    /// Whole lines.
    pub(super) fn frames(&self, out: Out<'_>, indent: &str, stack: StackId) -> Result {
        self.symbols.frames(stack).try_for_each(|frame| {
            out.write_str(indent)?;
            self.end_at(out, frame)
        })
    }

    pub(super) fn stack(&self, out: Out<'_>, stack: StackId) -> Result {
        match stack {
            StackId::NONE => Ok(()),
            StackId(id) => write!(out, " stack={id}"),
        }
    }

    /// The function that a site is in, if that is known.
    pub(super) fn function(&self, out: Out<'_>, key: &str, site: SiteId) -> Result {
        match self.symbols.site(site).stem {
            Name::NONE => Ok(()),
            function => write!(out, " {key}={}", self.name(function)),
        }
    }

    pub(super) fn tag(&self, out: Out<'_>, site: SiteId) -> Result {
        match self.symbols.site(site).tag {
            Name::NONE => Ok(()),
            tag => write!(out, " tag={}", self.name(tag)),
        }
    }

    pub(super) fn before(&self, out: Out<'_>, before: i32) -> Result {
        match before {
            UNKNOWN => Ok(()),
            before => write!(out, " before={before}"),
        }
    }

    pub(super) fn task(&self, out: Out<'_>, stamp: &Stamp) -> Result {
        let (comm, pid) = (Escaped(stamp.comm.text()), stamp.task.pid());
        write!(out, " cpu={} task={comm} pid={pid}", stamp.cpu)?;
        if ![0, pid].contains(&stamp.process) {
            write!(out, " tgid={}", stamp.process)?;
        }
        stamp
            .task
            .interrupt()
            .map_or(Ok(()), |it| write!(out, " ctx={it}"))
    }

    pub(super) fn identity(&self, out: Out<'_>, it: &Identity) -> Result {
        write!(out, " dev={} id={}", self.name(it.dev), Maybe(it.id))?;
        if it.name != Name::NONE {
            write!(out, " name={}", self.name(it.name))?;
        }
        write!(
            out,
            " serial={}",
            Maybe(Some(it.serial).filter(|it| *it != 0))
        )
    }

    /// Its category, name, owner and age, with no space in front.
    pub(super) fn object(&self, out: Out<'_>, it: &Summary) -> Result {
        out.write_str(it.identity.category.name())?;
        self.identity(out, &it.identity)?;
        match &it.owner {
            Owner::Module(module) => write!(out, " owner={}", self.name(*module))?,
            Owner::Process(process) => {
                write!(out, " owner={}", Escaped(process.comm.text()))?;
                self.process(out, process)?;
                write!(
                    out,
                    " netns={}",
                    Maybe(Some(process.netns).filter(|it| *it != 0))
                )?;
                if task::has_ended(process.pid, process.start) {
                    out.write_str(" exited=1")?;
                }
            }
        }
        match (it.runs, &it.owner) {
            (Some(RunSet::NONE), Owner::Module(_)) => out.write_str(" runs=-")?,
            (runs, _) => self.runs(out, runs.unwrap_or_default())?,
        }
        self.device_index(out, it.identity.dev)?;
        if it.balance.is_none() {
            return Ok(());
        }
        write!(out, " born={}", self.time(it.born))?;
        if it.found {
            out.write_str(" found=1")?;
        }
        it.failure
            .map_or(Ok(()), |it| write!(out, " errno={}", it.errno))?;
        write!(
            out,
            " age={}",
            self.span(it.born, it.died.unwrap_or(self.now))
        )?;
        it.died
            .map_or(Ok(()), |died| write!(out, " died={}", self.time(died)))?;
        self.details(out, it)
    }

    pub(super) fn balance(&self, out: Out<'_>, it: &Summary) -> Result {
        it.balance
            .map_or(Ok(()), |it| write!(out, " balance={}", it.name()))
    }

    /// It ends the line.
    pub(super) fn claim(&self, out: Out<'_>, claim: &Claim) -> Result {
        let certainty = if claim.basis == Basis::Exact {
            "exact"
        } else {
            "inferred"
        };
        let age = self.span(claim.since, self.now);
        write!(
            out,
            " count={} claim={certainty} age={age} gets={}",
            Maybe(claim.count),
            claim.gets
        )?;
        if claim.count.is_none() {
            write!(out, " unpaired={}", claim.unpaired)?;
        }
        self.tag(out, claim.site)?;
        if claim.stack != StackId::NONE {
            self.function(out, "kept_by", claim.keeper)?;
        }
        self.stack(out, claim.stack)?;
        self.end_at(out, claim.site)
    }

    /// A whole line.
    pub(super) fn last_event(&self, out: Out<'_>, tally: &Tally) -> Result {
        let event = if tally.key.is_get() { "get" } else { "put" };
        write!(
            out,
            "  event {} {event} total={}",
            self.time(tally.last),
            tally.total
        )?;
        self.before(out, tally.before())?;
        self.tag(out, tally.key.site())?;
        write!(out, " cpu={} pid={}", tally.cpu, tally.task.pid())?;
        self.end_at(out, tally.key.site())
    }
}
