// SPDX-License-Identifier: GPL-2.0

//! The functions of include/rdma/reftrace_abi.h, which says what each is for, and those that
//! helpers/exports.c calls on their behalf. They only give their arguments Rust's types.

use super::state::{
    self,
    state, //
};
use crate::{
    api::{
        counters::Group,
        counts,
        messages, //
    },
    engine::{
        event::SiteCount,
        symbols::{
            Site,
            SiteId, //
        },
        text::Escaped,
        Ending,
        Hold,
        Mask,
        Parent,
        Reason,
        Recorder,
        Scope,
        Token, //
    },
    os::{
        bindings as c,
        cpu,
        error::{
            to_status,
            ENODEV, //
        },
        log::{
            self,
            Severity, //
        },
        platform::Frame, //
    },
    report::DriverCounter, //
};
use core::sync::atomic::{
    fence,
    Ordering::Release, //
};

const _: () = assert!(size_of::<Token>() == size_of::<c::reftrace_token_state>());

/// # Safety
///
/// `text` is null, or valid for `len` bytes during `'a`.
unsafe fn bytes<'a>(text: *const u8, len: usize) -> &'a [u8] {
    match text.is_null() {
        true => &[],
        // SAFETY: The caller promises this.
        false => unsafe { core::slice::from_raw_parts(text, len) },
    }
}

/// # Safety
///
/// As for [`bytes`].
unsafe fn text(text: &c::reftrace_str) -> &[u8] {
    // SAFETY: The caller promises this.
    unsafe { bytes(text.text, text.len) }
}

/// The recorder, unless we are in NMI context and may take no lock. That loss is counted.
#[inline(always)]
fn recorder() -> Option<&'static Recorder> {
    let recorder = state::recorder()?;
    if cpu::in_nmi() {
        recorder
            .coverage
            .missed(Scope::Kernel, Mask::ALL, Reason::Nmi, 1);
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
    let site = Site {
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
    };
    counts::define_site(recorder, &site, key).0
}

#[no_mangle]
extern "C" fn __reftrace_site_lookup(key: usize) -> u32 {
    // SAFETY: A driver that can call us has pinned the module, after its start-up.
    let site = unsafe { state::running_recorder() }.symbols.cached(key);
    site.map_or(0, |site| site.0)
}

/// # Safety
///
/// `name` is valid for `name_len` bytes.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_create(
    key: usize,
    event: SiteCount,
    mut token: Option<&mut Token>,
    name: *const u8,
    name_len: usize,
    caller: &Frame,
) {
    if let Some(token) = &mut token {
        **token = Token::default();
    }
    if let Some(recorder) = recorder() {
        // SAFETY: The caller promises this.
        let name = unsafe { bytes(name, name_len) };
        counts::create(
            recorder,
            key,
            event.site(),
            event.value(),
            token,
            name,
            caller,
        );
    }
}

#[no_mangle]
extern "C" fn rdma_reftrace_nmi(token: Option<&mut Token>) {
    token.map(core::mem::take);
    recorder();
}

#[no_mangle]
extern "C" fn rdma_reftrace_add(key: usize, event: SiteCount, change: i32, caller: &Frame) {
    if let Some(recorder) = recorder() {
        let site = recorder.driver_path(key, event.site(), caller);
        counts::add(recorder, key, site, event.value(), change);
    }
}

#[no_mangle]
extern "C" fn __reftrace_end(key: usize, site: u32, value: i32, why: c::reftrace_end) {
    let ending = match why {
        c::REFTRACE_END_ZERO => Ending::Zero,
        c::REFTRACE_END_DESTROY => Ending::Destroy,
        _ => Ending::Discard,
    };
    recorder().inspect(|recorder| recorder.checks().end(key, SiteId(site), value, ending));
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
    recorder().inspect(|it| counts::begin_wait(it, key, SiteId(site)));
}

#[no_mangle]
extern "C" fn __reftrace_wait_end(key: usize) {
    recorder().inspect(|it| counts::end_wait(it, key));
}

/// # Safety
///
/// `text` is valid for `len` bytes.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_message(
    message: u32,
    key: usize,
    caller: usize,
    text: *const u8,
    len: usize,
) {
    // SAFETY: The caller promises this.
    let text = unsafe { bytes(text, len) };
    state::recorder().inspect(|it| messages::record(it, message, key, caller, text));
}

/// # Safety
///
/// `group` and its texts are valid, and it is not used after `owner` has run its exit function.
#[no_mangle]
unsafe extern "C" fn __reftrace_counters_register(
    group: *mut c::reftrace_counter_group,
    owner: usize,
) -> i32 {
    let Some(state) = state() else {
        return ENODEV.to_errno();
    };
    // SAFETY: The caller promises this. Only `values` ever changes.
    let (name, names) = unsafe { (text(&(*group).name), text(&(*group).counters)) };
    let added = state.groups.lock().add(group as usize, owner, name, names);
    match added {
        Ok(values) => {
            fence(Release);
            // SAFETY: The caller promises this. Those who count meanwhile see null or `values`.
            unsafe { (&raw mut (*group).values).write_volatile(values) };
        }
        Err(error) => {
            let (name, errno) = (Escaped(name), error.to_errno());
            state.recorder.own_error(format_args!(
                "cannot register counters {name}: error {errno}"
            ));
        }
    }
    to_status(added.map(drop))
}

fn with_group(key: usize, f: impl FnOnce(&mut Group)) {
    if let Some(state) = state() {
        state.groups.lock().find(key).map(f);
    }
}

/// # Safety
///
/// `values` is valid for writes of `number` counters.
#[no_mangle]
unsafe extern "C" fn __reftrace_counters_read(
    key: usize,
    first: u32,
    number: u32,
    values: *mut u64,
) {
    // SAFETY: The caller promises this.
    let values = unsafe {
        values.write_bytes(0, number as usize);
        core::slice::from_raw_parts_mut(values, number as usize)
    };
    with_group(key, |group| {
        for (value, id) in values.iter_mut().zip(first..=u32::MAX) {
            *value = group.value(id as usize).unwrap_or(0);
        }
    });
}

#[no_mangle]
extern "C" fn __reftrace_counters_dump(key: usize, first: u32, number: u32) {
    with_group(key, |counters| {
        let group = counters.name();
        for (name, value) in counters
            .counters()
            .skip(first as usize)
            .take(number as usize)
        {
            log::print(
                Severity::Info,
                format_args!("{}", DriverCounter { group, name, value }),
            );
        }
    });
}

#[no_mangle]
extern "C" fn __reftrace_counters_reset(key: usize) {
    with_group(key, Group::reset);
}
