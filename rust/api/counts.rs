// SPDX-License-Identifier: GPL-2.0

//! What the wrappers around drivers' counts report.
//!
//! Nothing here may be called in NMI context, where no lock can be taken.

use crate::{
    engine::{
        event::{
            SiteCount,
            UNKNOWN, //
        },
        object::{
            Count,
            Identity,
            Owner, //
        },
        symbols::{
            Site,
            SiteId, //
        },
        Birth,
        Category,
        Reason,
        Recorder,
        Token,
        Wait, //
    },
    os::platform::{
        Frame,
        Os,
        Platform, //
    }, //
};

/// A larger change of a count is not followed one reference at a time.
const BULK_MAX: u32 = 1024;

/// Gives a place in a driver's source its id. A `key` other than zero will find it again.
pub(crate) fn define_site(recorder: &Recorder, site: &Site, key: usize) -> SiteId {
    let id = recorder.site(site);
    recorder.symbols.pin(id);
    if key != 0 && id != SiteId::NONE {
        recorder.symbols.cache(key, id);
    }
    id
}

/// `None` for the core's counts, which only probes bring into the ledger.
fn count_at(site_flags: u32) -> Option<Count> {
    match site_flags {
        Site::REFCOUNT => Some(Count::Refcount),
        Site::ATOMIC => Some(Count::Atomic),
        _ => None,
    }
}

pub(crate) fn create(
    recorder: &Recorder,
    key: usize,
    site: SiteId,
    initial: i32,
    token: Option<&mut Token>,
    name: &[u8],
    caller: &Frame,
) {
    let place = recorder.symbols.site(site);
    // There was no room for its site, and that loss has been counted.
    let Some(count) = count_at(place.flags) else {
        return;
    };
    recorder.create(Birth {
        key,
        identity: Identity {
            name: recorder.transient_name(name),
            ..Identity::of(Category::Driver)
        },
        owner: Owner::Module(place.module),
        count,
        initial: initial.max(0) as u32,
        token,
        site,
        stack: recorder.caller_stack(caller),
        partial: initial < 0,
        ..Birth::default()
    });
}

/// Enters a count whose birth we did not see, at the value that it had until now. Returns whether
/// it could; if not, the loss is counted.
#[cold]
fn adopt(recorder: &Recorder, key: usize, site: SiteId, value: i32) -> bool {
    let place = recorder.symbols.site(site);
    let Some(count) = count_at(place.flags) else {
        recorder
            .coverage
            .drops
            .count(Category::Driver, Reason::UnknownObject);
        return false;
    };
    let birth = Birth {
        key,
        owner: Owner::Module(place.module),
        count,
        initial: value.max(0) as u32,
        site: recorder.symbols.plain(site),
        found: true,
        partial: true,
        ..Birth::default()
    };
    recorder.create(birth).is_some()
}

/// Records a get, and adopts a count that is new to us.
#[cold]
#[inline(never)]
pub(crate) fn get(recorder: &Recorder, key: usize, event: SiteCount, token: Option<&mut Token>) {
    any(recorder, Recorder::get, key, event, token);
}

#[cold]
#[inline(never)]
pub(crate) fn put(recorder: &Recorder, key: usize, event: SiteCount, token: Option<&mut Token>) {
    any(recorder, Recorder::put, key, event, token);
}

#[inline(always)]
fn any(
    recorder: &Recorder,
    record: fn(&Recorder, usize, SiteId, i32, Option<&mut Token>) -> bool,
    key: usize,
    event: SiteCount,
    mut token: Option<&mut Token>,
) {
    let (site, before) = (event.site(), event.value());
    if !record(recorder, key, site, before, token.as_deref_mut())
        && adopt(recorder, key, site, before)
    {
        record(recorder, key, site, before, token);
    }
}

pub(crate) fn add(recorder: &Recorder, key: usize, site: SiteId, before: i32, change: i32) {
    if change.unsigned_abs() > BULK_MAX {
        return recorder.lose_track(key, Reason::Bulk);
    }
    let event = |value| SiteCount::new(site, if before == UNKNOWN { UNKNOWN } else { value });
    for step in 0..change.wrapping_abs() {
        match change > 0 {
            true => get(recorder, key, event(before.saturating_add(step)), None),
            false => put(recorder, key, event(before.saturating_sub(step)), None),
        }
    }
}

pub(crate) fn begin_wait(recorder: &Recorder, key: usize, site: SiteId) {
    recorder.watchdog().begin_wait(Wait {
        handle: recorder.handle(key),
        subject: Identity::of(Category::Driver),
        count: key,
        site,
        marked: true,
        ..Wait::default()
    });
}

pub(crate) fn end_wait(recorder: &Recorder, key: usize) {
    recorder
        .watchdog()
        .end_wait_on(key, Some(Os::stamp().task.pid()));
}
