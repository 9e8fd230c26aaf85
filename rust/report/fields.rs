// SPDX-License-Identifier: GPL-2.0

//! The pieces that lines are made of. Each function writes a space and then its fields.

use super::line::*;
use crate::{
    engine::{
        blame::Claim,
        event::UNKNOWN,
        finding::Basis,
        object::{
            Identity,
            Owner,
            Process, //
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
            EscapedName,
            Escaping, //
        }, //
        Summary,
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
use core::{
    fmt::{
        Display,
        Result, //
    },
    num::NonZero, //
};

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
        optional(out, Field::DevIndex, self.symbols.device_index(dev))
    }

    pub(super) fn process(&self, out: Out<'_>, process: &Process) -> Result {
        let cgroup = EscapedCgroup(self.symbols, process.cgroup);
        fields!(out, Pid = process.pid, Uid = process.uid, Cgroup = cgroup);
        Ok(())
    }

    /// A module, or a process with its ids and its cgroup.
    pub(super) fn owner(&self, out: Out<'_>, owner: &Owner) -> Result {
        self.owner_name(out, Field::Owner, owner)?;
        owner
            .process()
            .map_or(Ok(()), |process| self.process(out, process))
    }

    pub(super) fn owner_name(&self, out: Out<'_>, key: Field, owner: &Owner) -> Result {
        match owner {
            Owner::Module(module) => field(out, key, &self.name(*module)),
            Owner::Process(process) => field(out, key, &Escaped(process.comm.text())),
        }
    }

    /// The numbers of some runs, if there are any.
    pub(super) fn runs(&self, out: Out<'_>, runs: RunSet) -> Result {
        list(out, Field::Runs, runs.numbers())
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

    /// A whole site as the value of a field, with its spaces escaped.
    pub(super) fn site_field(&self, out: Out<'_>, key: Field, id: SiteId) -> Result {
        field(
            out,
            key,
            &With(|out| self.bare_site(&mut Escaping(out), id)),
        )
    }

    fn bare_site(&self, out: Out<'_>, id: SiteId) -> Result {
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
        optional(
            out,
            Field::Stack,
            (stack != StackId::NONE).then_some(stack.0),
        )
    }

    /// Writes the field only if there is a name.
    fn optional_name(&self, out: Out<'_>, key: Field, name: Name) -> Result {
        optional(out, key, (name != Name::NONE).then(|| self.name(name)))
    }

    /// The function that a site is in, if that is known.
    pub(super) fn function(&self, out: Out<'_>, key: Field, site: SiteId) -> Result {
        self.optional_name(out, key, self.symbols.site(site).stem)
    }

    pub(super) fn tag(&self, out: Out<'_>, site: SiteId) -> Result {
        self.optional_name(out, Field::Tag, self.symbols.site(site).tag)
    }

    pub(super) fn before(&self, out: Out<'_>, before: i32) -> Result {
        optional(out, Field::Before, (before != UNKNOWN).then_some(before))
    }

    pub(super) fn task(&self, out: Out<'_>, stamp: &Stamp) -> Result {
        let (task, pid, process) = (Escaped(stamp.comm.text()), stamp.task.pid(), stamp.process);
        fields!(out, Cpu = stamp.cpu, Task = task, Pid = pid);
        optional(
            out,
            Field::Tgid,
            (![0, pid].contains(&process)).then_some(process),
        )?;
        optional(out, Field::Ctx, stamp.task.interrupt())
    }

    pub(super) fn identity(&self, out: Out<'_>, identity: &Identity) -> Result {
        fields!(out, Dev = self.name(identity.dev), Id = Maybe(identity.id));
        self.optional_name(out, Field::Name, identity.name)?;
        field(out, Field::Serial, &Maybe(NonZero::new(identity.serial)))
    }

    /// An object's category, name, owner and age, with no space in front.
    pub(super) fn object(&self, out: Out<'_>, object: &Summary) -> Result {
        out.write_str(object.identity.category.name())?;
        self.identity(out, &object.identity)?;
        self.owner(out, &object.owner)?;
        if let Owner::Process(process) = &object.owner {
            fields!(out, Netns = Maybe(NonZero::new(process.netns)));
            flag(
                out,
                Field::Exited,
                task::has_ended(process.pid, process.start),
            )?;
        }
        match (object.runs, &object.owner) {
            (Some(RunSet::NONE), Owner::Module(_)) => fields!(out, Runs = "-"),
            (runs, _) => self.runs(out, runs.unwrap_or_default())?,
        }
        self.device_index(out, object.identity.dev)?;
        // The rest is known only of an object that the ledger has.
        if object.balance.is_none() {
            return Ok(());
        }
        fields!(out, Born = self.time(object.born));
        flag(out, Field::Found, object.found)?;
        flag(out, Field::Tracked, object.tracked)?;
        optional(
            out,
            Field::Errno,
            object.failure.map(|failure| failure.errno),
        )?;
        fields!(
            out,
            Age = self.span(object.born, object.died.unwrap_or(self.now))
        );
        optional(out, Field::Died, object.died.map(|died| self.time(died)))?;
        self.details(out, object)
    }

    pub(super) fn balance(&self, out: Out<'_>, object: &Summary) -> Result {
        optional(
            out,
            Field::Balance,
            object.balance.map(|balance| balance.name()),
        )
    }

    /// What one call path holds. It ends the line.
    pub(super) fn claim(&self, out: Out<'_>, claim: &Claim) -> Result {
        let certainty = match claim.basis {
            Basis::Exact => "exact",
            _ => "inferred",
        };
        let (count, age) = (Maybe(claim.count), self.span(claim.since, self.now));
        fields!(
            out,
            Count = count,
            Claim = certainty,
            Age = age,
            Gets = claim.gets
        );
        optional(
            out,
            Field::Unpaired,
            claim.count.is_none().then_some(claim.unpaired),
        )?;
        self.tag(out, claim.site)?;
        if claim.stack != StackId::NONE {
            self.function(out, Field::KeptBy, claim.keeper)?;
        }
        self.stack(out, claim.stack)?;
        self.end_at(out, claim.site)
    }

    /// A whole line, for the last get or put at one site.
    pub(super) fn last_event(&self, out: Out<'_>, tally: &Tally) -> Result {
        let event = if tally.key.is_get() { "get" } else { "put" };
        write!(
            out,
            "  {} {} {event}",
            LineKind::Event.name(),
            self.time(tally.last)
        )?;
        fields!(out, Total = tally.total);
        self.before(out, tally.before())?;
        self.tag(out, tally.key.site())?;
        fields!(out, Cpu = tally.cpu, Pid = tally.task.pid());
        self.end_at(out, tally.key.site())
    }
}
