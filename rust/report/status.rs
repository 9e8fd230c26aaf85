// SPDX-License-Identifier: GPL-2.0

//! The file `status`.

use super::{
    fields::Text,
    line::*,
    Records,
    Sources, //
};
use crate::{
    engine::{
        coverage::{
            HookStatus,
            Obstacle,
            TrackStatus, //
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
    pub(crate) track: ModuleNames,
}

/// Each name has a NUL after it.
pub(crate) struct ModuleNames(pub(crate) [u8; Self::LEN]);

impl ModuleNames {
    pub(crate) const LEN: usize = 256;

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|it| *it == 0).filter(|it| !it.is_empty())
    }
}

impl fmt::Display for ModuleNames {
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
    pub(crate) tracks: List<TrackStatus>,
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
        whole_line!(out, Version, Module = version, Format = FORMAT);
        let (now, loaded) = (text.time(text.now), text.time(clock::started()));
        whole_line!(out, Clock, Now = now, Loaded = loaded);
        whole_line!(
            out,
            Settings,
            DebugMask = settings.debug_mask,
            StackMask = settings.stack_mask,
            DebugLevel = settings.debug_level.name(),
            StuckSecs = settings.stuck_secs,
            RingKb = recorder.history.ring_bytes() / 1024,
            MaxObjects = recorder.config.max_objects,
            MaxFindings = recorder.config.max_findings,
            MaxSymbols = recorder.config.max_symbols,
            Callers = settings.callers,
            CheckWalks = u8::from(settings.check_walks),
            GrowthSecs = settings.growth_secs,
            Track = settings.track
        );
        let [names, sites, stacks] = recorder.symbols.used();
        whole_line!(
            out,
            Memory,
            Bytes = recorder.bytes(),
            Objects = recorder.live_objects(),
            Names = names,
            Sites = sites,
            Stacks = stacks
        );
        self.findings(out)?;
        let walks = &recorder.unwinder.counts;
        let [checked, cached, differed] =
            [&walks.checked, &walks.cached, &walks.differed].map(|count| count.load(Relaxed));
        whole_line!(
            out,
            Walks,
            Checked = checked,
            Cached = cached,
            Differed = differed
        );
        let code = match cfg!(CONFIG_RUST) {
            true => "rust-for-linux",
            false => "freestanding",
        };
        let hooks = match hook::uses_fprobe() {
            true => "fprobe",
            false => "kprobes",
        };
        whole_line!(out, Build, Code = code, Hooks = hooks);
        Ok(())
    }

    fn agent(&self, out: Out<'_>) -> fmt::Result {
        let agent = &self.recorder.agent;
        let counts = [
            &agent.stacks,
            &agent.lost,
            &agent.unreadable,
            &agent.no_room,
        ];
        let [stacks, lost, unreadable, no_room] = counts.map(|count| count.load(Relaxed));
        whole_line!(
            out,
            Agent,
            Stacks = stacks,
            Lost = lost,
            Unreadable = unreadable,
            NoRoom = no_room
        );
        for (name, id, offset) in trace::agent_points() {
            whole_line!(out, Tracepoint, Name = name, Id = id, Offset = offset);
        }
        Ok(())
    }

    fn findings(&self, out: Out<'_>) -> fmt::Result {
        let (counts, waits) = (self.recorder.findings.counts(), &self.recorder.waits);
        let (total, stored, refusals) = (counts.made, counts.stored, counts.of(Type::Busy).total);
        out.write_str(LineKind::Findings.name())?;
        fields!(out, Total = total, Stored = stored, Refusals = refusals);
        optional(
            out,
            Field::Lost,
            counts.lost.map(|lost| self.text.time(lost)),
        )?;
        writeln!(out)?;
        let watched = self.recorder.watched.load(Relaxed).max(clock::started());
        whole_line!(
            out,
            Waits,
            Overdue = waits.overdue(),
            Older = waits.undecided(),
            Watched = self.text.time(watched)
        );
        for kind in Type::ALL {
            let counts = counts.of(kind);
            whole_line!(
                out,
                Type,
                Name = kind.name(),
                Total = counts.total,
                Open = counts.open,
                Unknown = counts.unknown
            );
        }
        Ok(())
    }

    fn category(&self, out: Out<'_>, category: Category) -> fmt::Result {
        let coverage = &self.recorder.coverage;
        let obstacle = self
            .probes
            .obstacles
            .iter()
            .find(|(mask, _)| mask.has(category));
        let obstacle = obstacle.filter(|_| coverage.shown.has(category));
        let state = match coverage.shown.has(category) {
            true if obstacle.is_some() => "unavailable",
            true => "on",
            false if coverage.followed.has(category) => "needed",
            false => "off",
        };
        let (name, events) = (category.name(), self.recorder.history.events(category));
        out.write_str(LineKind::Category.name())?;
        fields!(out, Name = name, State = state, Events = events);
        flag(out, Field::Optional, !Mask::DEFAULT.has(category))?;
        if let Some(gap) = coverage.last_gap(category) {
            let reason = gap.reason.map_or("off", Reason::name);
            fields!(out, Gap = self.text.time(gap.time), GapReason = reason);
        }
        if let Some((_, Obstacle { why, what })) = obstacle {
            fields!(out, Why = why, What = what);
        }
        writeln!(out)
    }

    fn tracking(&self, out: Out<'_>) -> fmt::Result {
        let text = &self.text;
        for track in self.probes.tracks.iter() {
            whole_line!(
                out,
                Track,
                Module = text.name(track.module),
                State = track.state,
                Sites = track.sites,
                Failed = track.failed
            );
        }
        for (_, family) in self.recorder.families.active() {
            let site = text
                .symbols
                .site(self.recorder.site_at(family.address().wrapping_add(1)));
            whole_line!(
                out,
                Family,
                Module = text.name(family.module()),
                Function = text.name(site.stem),
                State = family.standing().name(),
                Events = family.events(),
                Lives = family.lives(),
                Mismatches = family.mismatches()
            );
        }
        Ok(())
    }

    fn hook(&self, out: Out<'_>, hook: &HookStatus) -> fmt::Result {
        let text = &self.text;
        out.write_str(LineKind::Hook.name())?;
        fields!(out, Name = hook.name);
        match hook.module {
            Ok(module) => fields!(out, Module = module),
            Err(address) => {
                let site = text.symbols.site(self.recorder.site_at(address));
                fields!(
                    out,
                    Module = text.name(site.module),
                    Function = text.name(site.function)
                );
            }
        }
        fields!(out, State = hook.state, Missed = hook.missed);
        match hook.affects {
            Some(Ok(feature)) => fields!(out, Affects = feature),
            Some(Err(categories)) => fields!(out, Affects = categories),
            None => {}
        }
        writeln!(out)
    }
}

impl Records for Status<'_> {
    fn advance(&mut self) -> bool {
        !core::mem::replace(&mut self.done, true)
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        self.totals(out)?;
        self.agent(out)?;
        for category in Category::ALL {
            self.category(out, category)?;
        }
        for hook in self.probes.hooks.iter() {
            self.hook(out, hook)?;
        }
        self.tracking(out)?;
        for reason in Reason::ALL {
            let count = self.recorder.coverage.drops.get(reason);
            whole_line!(out, Drop, Reason = reason.name(), Count = count);
        }
        Ok(())
    }
}
