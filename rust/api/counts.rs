// SPDX-License-Identifier: GPL-2.0

//! What the wrappers around drivers' counts report.
//!
//! Nothing here may be called in NMI context, where no lock can be taken.

use crate::{
    engine::{
        event::{
            PackedStamp,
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
        Mask,
        Reason,
        Recorder,
        Token,
        Wait, //
    },
    os::platform::{
        Comm,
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

/// A get, with interrupts off since `stamp`.
#[inline(always)]
pub(crate) fn get(
    recorder: &Recorder,
    key: usize,
    event: SiteCount,
    token: Option<&mut Token>,
    stamp: &PackedStamp<impl Fn() -> Comm>,
) {
    // Two copies, so that neither has to ask again whether there is a token.
    match token {
        None if recorder.usual_get(key, event, None, stamp).is_some() => {}
        None => any_get(key, event, None, recorder),
        Some(token) => {
            if recorder.usual_get(key, event, Some(token), stamp).is_none() {
                any_get(key, event, Some(token), recorder);
            }
        }
    }
}

/// A put, with interrupts off since `stamp`.
#[inline(always)]
pub(crate) fn put(
    recorder: &Recorder,
    key: usize,
    event: SiteCount,
    token: Option<&mut Token>,
    stamp: &PackedStamp<impl Fn() -> Comm>,
) {
    match token {
        None if recorder.usual_put(key, event, None, stamp).is_some() => {}
        None => any_put(key, event, None, recorder),
        Some(token) => {
            let event = placed(event, token);
            if recorder.usual_put(key, event, Some(token), stamp).is_none() {
                any_put(key, event, Some(token), recorder);
            }
        }
    }
}

/// A put that has no site is placed at its token's get.
#[inline(always)]
fn placed(event: SiteCount, token: &Token) -> SiteCount {
    match event.site() {
        SiteId::NONE => SiteCount::new(token.site(), event.value()),
        _ => event,
    }
}

/// The site of a get or a put, with as many callers as the object at `key` records.
#[inline(always)]
pub(crate) fn path(recorder: &Recorder, key: usize, site: SiteId, caller: &Frame) -> SiteId {
    match recorder.coverage.stacked.get() {
        Mask::NONE => recorder.path(site, caller, false),
        // The site of a driver's own count saves looking for the object.
        mask if mask.has(Category::Driver) && count_at(recorder.symbols.flags(site)).is_some() => {
            recorder.path(site, caller, true)
        }
        _ => stacked_path(recorder, key, site, caller),
    }
}

/// Apart, so that without stacks no register has to be saved for it.
#[inline(never)]
fn stacked_path(recorder: &Recorder, key: usize, site: SiteId, caller: &Frame) -> SiteId {
    let category = recorder.category(key);
    let is_stacked = category.is_some_and(|it| recorder.coverage.stacked.has(it));
    recorder.path(site, caller, is_stacked)
}

/// The recorder comes last, so that the fast path can leave the rest in their registers.
#[cold]
#[inline(never)]
fn any_get(key: usize, event: SiteCount, token: Option<&mut Token>, recorder: &Recorder) {
    any(recorder, Recorder::get, key, event, token);
}

#[cold]
#[inline(never)]
fn any_put(key: usize, event: SiteCount, token: Option<&mut Token>, recorder: &Recorder) {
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
            true => any_get(key, event(before.saturating_add(step)), None, recorder),
            false => any_put(key, event(before.saturating_sub(step)), None, recorder),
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
