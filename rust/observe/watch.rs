// SPDX-License-Identifier: GPL-2.0

//! The devices whose inline gets are seen through a hardware watchpoint.

use super::Observer;
use crate::{
    engine::{
        coverage::WatchStatus,
        object::Handle,
        symbols::Name,
        text::EscapedName,
        Category,
        Reason, //
    },
    os::{
        error::{
            Result,
            ENOSPC,
            EOPNOTSUPP, //
        },
        log::{
            self,
            Severity, //
        },
        platform::List,
        watchpoint::Watchpoint,
        work, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;

struct Watched {
    handle: Handle,
    dev: Name,
    watchpoint: Result<Watchpoint>,
}

type NameFilter<'a> = &'a dyn Fn(&[u8]) -> bool;

impl Watched {
    fn state(&self) -> &'static str {
        match self.watchpoint {
            Ok(_) => "watched",
            Err(ENOSPC) => "no-register",
            Err(EOPNOTSUPP) => "unsupported",
            Err(_) => "failed",
        }
    }
}

#[derive(Default)]
pub(crate) struct Watches(List<Watched>);

impl Watches {
    /// Watches the devices whose names `is_wanted` accepts, and no others. `None` accepts none.
    pub(crate) fn update(
        &mut self,
        observer: &Observer,
        is_wanted: Option<NameFilter<'_>>,
    ) -> Result {
        let recorder = observer.recorder;
        let Some(is_wanted) = is_wanted.filter(|_| recorder.coverage.shown.has(Category::Device))
        else {
            self.0 = List::default();
            return Ok(());
        };
        let mut devices = recorder.devices()?;
        devices.retain(|(.., dev)| is_wanted(recorder.symbols.text(*dev, &mut [0; 64])));
        self.0
            .retain(|it| devices.iter().any(|(handle, ..)| *handle == it.handle));
        for &(handle, key, dev) in devices.iter() {
            if let Some(known) = self.0.iter_mut().find(|it| it.handle == handle) {
                if known.watchpoint.is_err() {
                    known.watchpoint = Watchpoint::new(key);
                }
                continue;
            }
            let watched = Watched {
                handle,
                dev,
                watchpoint: Watchpoint::new(key),
            };
            if watched.watchpoint.is_err() {
                let (name, why) = (EscapedName(&recorder.symbols, dev), watched.state());
                log::print(
                    Severity::Warning,
                    format_args!("watch: the inline gets of {name} are not seen: {why}"),
                );
            }
            self.0.push(watched)?;
        }
        Ok(())
    }

    pub(crate) fn status(&self) -> impl Iterator<Item = WatchStatus> + '_ {
        self.0.iter().map(|it| WatchStatus {
            dev: it.dev,
            state: it.state(),
        })
    }
}

impl Observer {
    pub(super) fn note_device_change(&self) {
        self.devices_changed.store(true, Relaxed);
        work::request_upkeep();
    }

    /// Whether the watchpoints have to be updated. Asking resets it.
    pub(crate) fn have_devices_changed(&self) -> bool {
        self.devices_changed.swap(false, Relaxed)
    }

    /// The count at `key` has been raised through these `addresses`. With none, a hit was lost.
    pub(crate) fn watched(&self, key: usize, before: i32, addresses: &[usize]) -> Option<()> {
        let recorder = self.recorder;
        let Some(first) = addresses.first() else {
            recorder
                .coverage
                .drops
                .count(Category::Device, Reason::Watch);
            return None;
        };
        // A watchpoint outlasts its device for a moment.
        recorder
            .category(key)
            .filter(|it| *it == Category::Device)?;
        let site = recorder.unwrapped_site_at(*first)?;
        let depth = recorder.depth(recorder.coverage.stacked.has(Category::Device));
        let site = recorder.path_at(site, addresses.get(..depth).unwrap_or(addresses));
        recorder.get(key, site, before, None).then_some(())
    }
}
