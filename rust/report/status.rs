// SPDX-License-Identifier: GPL-2.0

//! The file `status`.

use super::fields::{
    Escaped,
    Out,
    Text, //
};
use crate::{
    engine::{
        Category,
        Mask,
        Reason, //
    },
    observe::{
        self,
        hooks::HookStatus,
        sites, //
    },
    settings,
    sys::{
        self,
        debugfs::Records, //
    }, //
};
use core::fmt;
use kernel::prelude::*;

/// It rises only if a file changes in a way that an older reader would misread.
const FORMAT: u32 = 1;

pub(super) struct Status {
    text: Text,
    hooks: KVec<HookStatus>,
    unavailable: Mask,
    done: bool,
}

impl Status {
    pub(super) fn new(text: Text) -> Result<Self> {
        let table = text.state.hooks.lock();
        let mut hooks = KVec::new();
        table
            .status()
            .try_for_each(|it| hooks.push(it, GFP_KERNEL))?;
        Ok(Self {
            text,
            hooks,
            unavailable: table.unavailable(),
            done: false,
        })
    }

    fn totals(&self, out: Out<'_>) -> fmt::Result {
        let (text, state) = (&self.text, self.text.state);
        let recorder = state.recorder;
        let version = Escaped(sys::module::our_version());
        writeln!(out, "version module={version} format={FORMAT}")?;
        let (now, loaded) = (text.time(text.now), text.time(state.clock.started()));
        writeln!(out, "clock now={now} loaded={loaded}")?;
        writeln!(
            out,
            "settings debug_mask={} stack_mask={} debug_level={} stuck_secs={} ring_kb={} \
             max_objects={}",
            settings::debug_mask(),
            settings::stack_mask(),
            settings::debug_level().name(),
            settings::stuck_secs(),
            recorder.history.ring_bytes() / 1024,
            recorder.config.max_objects,
        )?;
        let traffic = state.traffic.as_ref().map_or(0, |it| it.bytes());
        let bytes = recorder.bytes().saturating_add(traffic);
        writeln!(
            out,
            "memory bytes={bytes} objects={}",
            recorder.live_objects()
        )?;
        let (total, stored) = recorder.finding_counts();
        let refusals = recorder.refusals();
        writeln!(
            out,
            "findings total={total} stored={stored} refusals={refusals}"
        )
    }

    fn category(&self, out: Out<'_>, category: Category) -> fmt::Result {
        let recorder = self.text.state.recorder;
        let state = match recorder.shown().has(category) {
            true if self.unavailable.has(category) => "unavailable",
            true => "on",
            false if observe::followed().has(category) => "needed",
            false => "off",
        };
        let (name, events) = (category.name(), recorder.history.events(category));
        writeln!(out, "category name={name} state={state} events={events}")
    }

    fn hook(&self, out: Out<'_>, hook: &HookStatus) -> fmt::Result {
        write!(out, "hook name={} module=", hook.name)?;
        match hook.module {
            Ok(module) => out.write_str(module)?,
            Err(address) => {
                let site = self
                    .text
                    .symbols()
                    .site(sites::at(self.text.state.recorder, address));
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

impl Records for Status {
    fn advance(&mut self) -> bool {
        !core::mem::replace(&mut self.done, true)
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        self.totals(out)?;
        Category::ALL
            .into_iter()
            .try_for_each(|it| self.category(out, it))?;
        self.hooks.iter().try_for_each(|it| self.hook(out, it))?;
        Reason::ALL.into_iter().try_for_each(|reason| {
            let count = self.text.state.recorder.drops.get(reason);
            writeln!(out, "drop reason={} count={count}", reason.name())
        })
    }
}
