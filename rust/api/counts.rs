// SPDX-License-Identifier: GPL-2.0

//! What the wrappers around drivers' counts report.

use super::{
    bytes,
    text, //
};
use crate::{
    bindings as c,
    engine::{
        event::{
            Comm,
            Deed,
            Moment,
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
        Ending,
        Hold,
        Mask,
        Parent,
        Platform,
        Reason,
        Recorder,
        Token,
        Wait, //
    },
    observe::sites,
    settings,
    state,
    sys::{
        code::Frame,
        cpu, //
    },
    Os, //
};
use kernel::prelude::*;

static_assert!(size_of::<Token>() == size_of::<c::reftrace_token_state>());

/// A larger change of a count is not followed one reference at a time.
const BULK_MAX: u32 = 1024;

/// The recorder, unless we are in NMI context and may take no lock.
#[inline(always)]
fn recorder() -> Option<&'static Recorder> {
    let recorder = state::recorder()?;
    if cpu::in_nmi() {
        recorder.missed(Mask::ALL, Reason::Nmi);
        return None;
    }
    Some(recorder)
}

/// # Safety
///
/// The texts in `site` are valid.
#[no_mangle]
unsafe extern "C" fn __reftrace_site_define(site: &c::reftrace_site, key: usize) -> u32 {
    let Some(recorder) = recorder() else {
        return 0;
    };
    // SAFETY: The caller promises this.
    let name = |it| recorder.name(unsafe { text(it) });
    let id = recorder.site(&Site {
        module: name(&site.module),
        function: name(&site.function),
        file: name(&site.file),
        tag: name(&site.tag),
        place: site.line,
        flags: match site.kind {
            c::REFTRACE_REFCOUNT => Site::REFCOUNT,
            c::REFTRACE_ATOMIC => Site::ATOMIC,
            _ => 0,
        },
        ..Site::default()
    });
    if id == SiteId::NONE {
        // Without its tag, its events will be paired wrongly.
        recorder.missed(Mask::of(&[Category::Driver]), Reason::Names);
    } else if key != 0 {
        recorder.symbols.cache(key, id);
    }
    id.0
}

#[no_mangle]
extern "C" fn __reftrace_site_lookup(key: usize) -> u32 {
    // SAFETY: A driver that can call us has pinned the module, after its start-up.
    let site = unsafe { state::running_recorder() }.symbols.cached(key);
    site.map_or(0, |site| site.0)
}

/// `None` for the core's counts, which only probes bring into the ledger.
fn count_at(site: &Site) -> Option<Count> {
    match site.flags {
        Site::REFCOUNT => Some(Count::Refcount),
        Site::ATOMIC => Some(Count::Atomic),
        _ => None,
    }
}

/// # Safety
///
/// `name` is valid for `name_len` bytes.
#[no_mangle]
unsafe extern "C" fn __reftrace_create(
    key: usize,
    site: u32,
    initial: i32,
    mut token: Option<&mut Token>,
    name: *const u8,
    name_len: usize,
) {
    if let Some(token) = &mut token {
        **token = Token::default();
    }
    let Some(recorder) = recorder() else {
        return;
    };
    let place = recorder.symbols.site(SiteId(site));
    count_at(&place).and_then(|count| {
        recorder.create(Birth {
            key,
            identity: Identity {
                // SAFETY: The caller promises this.
                name: recorder.name(unsafe { bytes(name, name_len) }),
                ..Identity::of(Category::Driver)
            },
            owner: Owner::Module(place.module),
            count,
            initial: initial.max(0) as u32,
            token,
            site: SiteId(site),
            stack: sites::driver_stack(recorder, None),
            partial: initial < 0,
            ..Birth::default()
        })
    });
}

/// Enters a count whose birth we did not see, at the value that it had until now.
#[cold]
fn adopt(recorder: &Recorder, key: usize, site: SiteId, value: i32) -> Option<()> {
    let place = recorder.symbols.site(site);
    let birth = Birth {
        key,
        owner: Owner::Module(place.module),
        count: count_at(&place)?,
        initial: value.max(0) as u32,
        site,
        found: true,
        partial: true,
        ..Birth::default()
    };
    recorder.create(birth).map(drop)
}

/// The stamp that helpers/exports.c made.
///
/// # Safety
///
/// `comm` is the running task's name.
#[inline(always)]
unsafe fn moment(time: u64, actor: u64, comm: *const [u8; 16]) -> Moment<impl Fn() -> Comm> {
    // SAFETY: The task outlives the event. A rename meanwhile can only garble the copy.
    let comm = move || Comm(unsafe { comm.read() });
    Moment { time, actor, comm }
}

/// # Safety
///
/// Interrupts are off, the module is running, and `comm` is the running task's name.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_get(
    key: usize,
    deed: Deed,
    time: u64,
    token: Option<&mut Token>,
    actor: u64,
    comm: *const [u8; 16],
) {
    // SAFETY: The caller promises this.
    let (recorder, moment) = unsafe { (state::running_recorder(), moment(time, actor, comm)) };
    // Two copies, so that neither has to ask again whether there is a token.
    match token {
        None if recorder.usual_get(key, deed, None, &moment).is_some() => {}
        None => any_get(key, deed, None),
        Some(token) => {
            if recorder
                .usual_get(key, deed, Some(token), &moment)
                .is_none()
            {
                any_get(key, deed, Some(token));
            }
        }
    }
}

/// # Safety
///
/// As for `rdma_reftrace_get`.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_put(
    key: usize,
    deed: Deed,
    time: u64,
    token: Option<&mut Token>,
    actor: u64,
    comm: *const [u8; 16],
) {
    // SAFETY: The caller promises this.
    let (recorder, moment) = unsafe { (state::running_recorder(), moment(time, actor, comm)) };
    match token {
        None if recorder.usual_put(key, deed, None, &moment).is_some() => {}
        None => any_put(key, deed, None),
        Some(token) => {
            let deed = placed(deed, token);
            if recorder
                .usual_put(key, deed, Some(token), &moment)
                .is_none()
            {
                any_put(key, deed, Some(token));
            }
        }
    }
}

/// A put that has no site is placed at its token's get.
#[inline(always)]
fn placed(deed: Deed, token: &Token) -> Deed {
    match deed.site() {
        SiteId::NONE => Deed::new(token.site(), deed.value()),
        _ => deed,
    }
}

/// A get or a put while `stack_mask` has a category.
#[no_mangle]
extern "C" fn rdma_reftrace_stacked(
    is_get: bool,
    key: usize,
    deed: Deed,
    token: Option<&mut Token>,
    caller: &Frame,
) {
    let mut deed = token
        .as_ref()
        .filter(|_| !is_get)
        .map_or(deed, |it| placed(deed, it));
    let takes_stack = |it: &&Recorder| {
        it.category(key)
            .is_some_and(|it| settings::stack_mask().has(it))
    };
    if let Some(recorder) = state::recorder().filter(takes_stack) {
        let stack = sites::driver_stack(recorder, Some(caller));
        deed = Deed::new(
            sites::with_stack(recorder, deed.site(), stack),
            deed.value(),
        );
    }
    match is_get {
        true => any_get(key, deed, token),
        false => any_put(key, deed, token),
    }
}

#[no_mangle]
extern "C" fn rdma_reftrace_nmi(token: Option<&mut Token>) {
    token.map(core::mem::take);
    recorder();
}

#[cold]
#[inline(never)]
fn any_get(key: usize, deed: Deed, token: Option<&mut Token>) {
    any(Recorder::get, key, deed, token);
}

#[cold]
#[inline(never)]
fn any_put(key: usize, deed: Deed, token: Option<&mut Token>) {
    any(Recorder::put, key, deed, token);
}

#[inline(always)]
fn any(
    event: fn(&Recorder, usize, SiteId, i32, Option<&mut Token>) -> bool,
    key: usize,
    deed: Deed,
    mut token: Option<&mut Token>,
) -> Option<()> {
    let recorder = recorder()?;
    let (site, before) = (deed.site(), deed.value());
    if !event(recorder, key, site, before, token.as_deref_mut()) {
        adopt(recorder, key, site, before)?;
        event(recorder, key, site, before, token);
    }
    Some(())
}

#[no_mangle]
extern "C" fn __reftrace_add(key: usize, site: u32, before: i32, change: i32) {
    if change.unsigned_abs() > BULK_MAX {
        recorder().inspect(|it| it.lose_track(key, Reason::Bulk));
        return;
    }
    for step in 0..change.wrapping_abs() {
        let deed = |value| {
            Deed::new(
                SiteId(site),
                if before == UNKNOWN { UNKNOWN } else { value },
            )
        };
        match change > 0 {
            true => any_get(key, deed(before.saturating_add(step)), None),
            false => any_put(key, deed(before.saturating_sub(step)), None),
        }
    }
}

#[no_mangle]
extern "C" fn __reftrace_end(key: usize, site: u32, value: i32, why: c::reftrace_end) {
    let ending = match why {
        c::REFTRACE_END_ZERO => Ending::Zero,
        c::REFTRACE_END_DESTROY => Ending::Destroy,
        _ => Ending::Discard,
    };
    recorder().and_then(|it| it.end(key, SiteId(site), value, ending));
}

#[no_mangle]
extern "C" fn __reftrace_link(child: usize, key: usize) {
    let hold = Hold::Uncounted;
    recorder().and_then(|it| it.link(child, Parent { key, hold }));
}

#[no_mangle]
extern "C" fn __reftrace_unlink(child: usize, parent: usize) {
    recorder().and_then(|it| it.unlink(child, parent));
}

#[no_mangle]
extern "C" fn __reftrace_wait_begin(key: usize, site: u32) {
    let Some(recorder) = recorder() else {
        return;
    };
    recorder.begin_wait(Wait {
        handle: recorder.handle(key),
        subject: Identity::of(Category::Driver),
        count: key,
        site: SiteId(site),
        marked: true,
        ..Wait::default()
    });
}

#[no_mangle]
extern "C" fn __reftrace_wait_end(key: usize) {
    recorder().inspect(|it| it.end_wait_on(key, Some(Os::stamp().task.pid())));
}
