// SPDX-License-Identifier: GPL-2.0

//! The file `status`.

use super::{
    fields::{
        Out,
        Text, //
    },
    Records,
    Sources, //
};
use crate::{
    engine::{
        coverage::{
            HookStatus,
            Obstacle,
            WatchStatus, //
        },
        finding::Type,
        text::Escaped,
        Category,
        Level,
        Mask,
        Reason,
        Recorder, //
    },
    os::{
        clock,
        error::Result,
        hook,
        module,
        platform::List,
        trace, //
    }, //
};
use core::{
    fmt,
    sync::atomic::Ordering::Relaxed, //
};

/// It rises only if a file changes in a way that an older reader would misread.
const FORMAT: u32 = 1;

/// The parameters that can change while the module runs.
pub(crate) struct Settings {
    pub(crate) debug_mask: Mask,
    pub(crate) stack_mask: Mask,
    pub(crate) debug_level: Level,
    pub(crate) stuck_secs: u32,
    pub(crate) callers: u32,
    pub(crate) check_walks: bool,
    pub(crate) growth_secs: u32,
    pub(crate) watch: DeviceNames,
}

/// Each name has a NUL after it.
pub(crate) struct DeviceNames(pub(crate) [u8; Self::LEN]);

impl DeviceNames {
    pub(crate) const LEN: usize = 256;

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|it| *it == 0).filter(|it| !it.is_empty())
    }
}

impl fmt::Display for DeviceNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = self.iter();
        write!(f, "{}", Escaped(names.next().unwrap_or(b"none")))?;
        names.try_for_each(|it| write!(f, ",{}", Escaped(it)))
    }
}

/// How the probes stand at one moment.
#[derive(Default)]
pub(crate) struct Probes {
    pub(crate) hooks: List<HookStatus>,
    /// Each keeps some categories from being followed.
    pub(crate) obstacles: List<(Mask, Obstacle)>,
    pub(crate) watches: List<WatchStatus>,
}

pub(super) struct Status<'a> {
    text: Text<'a>,
    recorder: &'a Recorder,
    settings: Settings,
    probes: Probes,
    done: bool,
}

impl<'a> Status<'a> {
    pub(super) fn new(sources: &'a dyn Sources) -> Result<Self> {
        sources.recorder().checks().review();
        Ok(Self {
            probes: sources.probes()?,
            text: Text::now(&sources.recorder().symbols),
            recorder: sources.recorder(),
            settings: sources.settings(),
            done: false,
        })
    }

    fn totals(&self, out: Out<'_>) -> fmt::Result {
        let (text, recorder, settings) = (&self.text, self.recorder, &self.settings);
        let version = Escaped(module::our_version());
        writeln!(out, "version module={version} format={FORMAT}")?;
        let (now, loaded) = (text.time(text.now), text.time(clock::started()));
        writeln!(out, "clock now={now} loaded={loaded}")?;
        writeln!(
            out,
            "settings debug_mask={} stack_mask={} debug_level={} stuck_secs={} ring_kb={} \
             max_objects={} max_findings={} max_symbols={} callers={} check_walks={} \
             growth_secs={} watch={}",
            settings.debug_mask,
            settings.stack_mask,
            settings.debug_level.name(),
            settings.stuck_secs,
            recorder.history.ring_bytes() / 1024,
            recorder.config.max_objects,
            recorder.config.max_findings,
            recorder.config.max_symbols,
            settings.callers,
            u8::from(settings.check_walks),
            settings.growth_secs,
            settings.watch,
        )?;
        let (bytes, objects) = (recorder.bytes(), recorder.live_objects());
        let [names, sites, stacks] = recorder.symbols.used();
        writeln!(
            out,
            "memory bytes={bytes} objects={objects} names={names} sites={sites} stacks={stacks}"
        )?;
        self.findings(out)?;
        let walks = &recorder.unwinder.counts;
        let [checked, cached, differed] =
            [&walks.checked, &walks.cached, &walks.differed].map(|it| it.load(Relaxed));
        writeln!(
            out,
            "walks checked={checked} cached={cached} differed={differed}"
        )?;
        let code = if cfg!(CONFIG_RUST) {
            "rust-for-linux"
        } else {
            "freestanding"
        };
        let hooks = if hook::uses_fprobe() {
            "fprobe"
        } else {
            "kprobes"
        };
        writeln!(out, "build code={code} hooks={hooks}")
    }

    fn agent(&self, out: Out<'_>) -> fmt::Result {
        let it = &self.recorder.agent;
        let [stacks, lost, unreadable, no_room] =
            [&it.stacks, &it.lost, &it.unreadable, &it.no_room].map(|it| it.load(Relaxed));
        writeln!(
            out,
            "agent stacks={stacks} lost={lost} unreadable={unreadable} no_room={no_room}"
        )?;
        trace::agent_points().try_for_each(|(name, id, offset)| {
            writeln!(out, "tracepoint name={name} id={id} offset={offset}")
        })
    }

    fn findings(&self, out: Out<'_>) -> fmt::Result {
        let counts = self.recorder.findings.counts();
        let (total, stored, refusals) = (counts.made, counts.stored, counts.of(Type::Busy).total);
        write!(
            out,
            "findings total={total} stored={stored} refusals={refusals}"
        )?;
        if let Some(lost) = counts.lost {
            write!(out, " lost={}", self.text.time(lost))?;
        }
        let (overdue, older) = (
            self.recorder.waits.overdue(),
            self.recorder.waits.undecided(),
        );
        writeln!(out, "\nwaits overdue={overdue} older={older}")?;
        Type::ALL.into_iter().try_for_each(|kind| {
            let (name, it) = (kind.name(), counts.of(kind));
            let (total, open, unknown) = (it.total, it.open, it.unknown);
            writeln!(
                out,
                "type name={name} total={total} open={open} unknown={unknown}"
            )
        })
    }

    fn category(&self, out: Out<'_>, category: Category) -> fmt::Result {
        let coverage = &self.recorder.coverage;
        let obstacle = self.probes.obstacles.iter().find(|it| it.0.has(category));
        let obstacle = obstacle.filter(|_| coverage.shown.has(category));
        let state = match coverage.shown.has(category) {
            true if obstacle.is_some() => "unavailable",
            true => "on",
            false if coverage.followed.has(category) => "needed",
            false => "off",
        };
        let (name, events) = (category.name(), self.recorder.history.events(category));
        write!(out, "category name={name} state={state} events={events}")?;
        if !Mask::DEFAULT.has(category) {
            out.write_str(" optional=1")?;
        }
        if let Some(gap) = coverage.last_gap(category) {
            let (time, reason) = (
                self.text.time(gap.time),
                gap.reason.map_or("off", Reason::name),
            );
            write!(out, " gap={time} gap_reason={reason}")?;
        }
        match obstacle {
            Some((_, Obstacle { why, what })) => writeln!(out, " why={why} what={what}"),
            None => writeln!(out),
        }
    }

    fn hook(&self, out: Out<'_>, hook: &HookStatus) -> fmt::Result {
        write!(out, "hook name={} module=", hook.name)?;
        match hook.module {
            Ok(module) => out.write_str(module)?,
            Err(address) => {
                let site = self.text.symbols.site(self.recorder.site_at(address));
                let (module, function) =
                    (self.text.name(site.module), self.text.name(site.function));
                write!(out, "{module} function={function}")?;
            }
        }
        write!(out, " state={} missed={}", hook.state, hook.missed)?;
        match hook.affects {
            Some(Ok(feature)) => writeln!(out, " affects={feature}"),
            Some(Err(categories)) => writeln!(out, " affects={categories}"),
            None => writeln!(out),
        }
    }
}

impl Records for Status<'_> {
    fn advance(&mut self) -> bool {
        !core::mem::replace(&mut self.done, true)
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        self.totals(out)?;
        self.agent(out)?;
        Category::ALL
            .into_iter()
            .try_for_each(|it| self.category(out, it))?;
        self.probes
            .hooks
            .iter()
            .try_for_each(|it| self.hook(out, it))?;
        for watch in self.probes.watches.iter() {
            writeln!(
                out,
                "watch dev={} state={}",
                self.text.name(watch.dev),
                watch.state
            )?;
        }
        Reason::ALL.into_iter().try_for_each(|reason| {
            let count = self.recorder.coverage.drops.get(reason);
            writeln!(out, "drop reason={} count={count}", reason.name())
        })
    }
}
