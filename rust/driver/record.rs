// SPDX-License-Identifier: GPL-2.0

//! Safe calls into the recorder. Unless one says otherwise, its caller has checked the category.

use crate::{
    abi::{
        self,
        End,
        Kind,
        Str,
        Token, //
    },
    glue,
    Category,
    Key,
    BUILT, //
};
use core::{
    panic::Location,
    ptr, //
};
use kernel::sync::atomic::Atomic;

/// `__REFTRACE_UNKNOWN`: the count before an event, where it cannot be read.
pub(crate) const UNKNOWN: i32 = i32::MIN;

/// Whether the `driver` category is on.
#[inline(always)]
pub(crate) fn driver_on() -> bool {
    if !BUILT {
        return false;
    }
    // SAFETY: C defines this static key.
    unsafe { kernel::static_branch_unlikely!(abi::__reftrace_driver_key, abi::DriverKey, key) }
}

/// The least severe level that `category` records; 0 if it is off.
#[inline(always)]
pub(crate) fn level(category: Category) -> u8 {
    if !BUILT {
        return 0;
    }
    let levels = (&raw const abi::__reftrace_levels).cast::<u8>();
    // SAFETY: There is a byte for every category. This is `READ_ONCE()`, and a stale value does
    // no harm.
    unsafe { levels.add(category as usize).read_volatile() }
}

/// Whether `category` is on.
#[inline(always)]
pub(crate) fn on(category: Category) -> bool {
    level(category) != 0
}

/// A place in the driver's source.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    location: &'static Location<'static>,
    kind: Kind,
    tag: &'static str,
}

impl Site {
    /// The nearest caller that is not `#[track_caller]`. An empty tag is none.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn caller(kind: Kind, tag: &'static str) -> Self {
        Self {
            location: Location::caller(),
            kind,
            tag,
        }
    }

    /// One location can serve several kinds and tags, in generic code or with a tag in a variable.
    #[inline(always)]
    fn key(self) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

        // The kind fits within the `Location`, so untagged keys never collide.
        let untagged = ptr::from_ref(self.location).addr() | self.kind as usize;
        if self.tag.is_empty() {
            return untagged;
        }
        let tag = self.tag.as_ptr().addr() as u64 ^ (self.tag.len() as u64).rotate_right(16);
        untagged ^ (tag.wrapping_mul(ODD) >> 24) as usize
    }

    #[inline(always)]
    fn id(self) -> u32 {
        // SAFETY: Any key is allowed.
        match unsafe { abi::__reftrace_site_lookup(ptr::without_provenance(self.key())) } {
            0 => self.define(),
            id => id,
        }
    }

    #[cold]
    #[inline]
    fn define(self) -> u32 {
        // Name the file as `__FILE__` does in C, from the top of the module's source.
        let file = self.location.file();
        let file = option_env!("REFTRACE_SRCROOT")
            .and_then(|top| file.strip_prefix(top))
            .unwrap_or(file);
        let site = abi::Site {
            module: Str::new(glue::module_name().to_bytes()),
            file: Str::new(file.as_bytes()),
            function: Str::new(b""),
            tag: Str::new(self.tag.as_bytes()),
            line: self.location.line(),
            kind: self.kind,
        };
        // SAFETY: `site` and its texts are valid during the call, which copies them.
        unsafe { abi::__reftrace_site_define(&site, ptr::without_provenance(self.key())) }
    }
}

#[inline(always)]
fn or_null(token: Option<&mut Token>) -> *mut Token {
    token.map_or(ptr::null_mut(), ptr::from_mut)
}

/// Records the birth of a count that already holds `initial`.
#[inline(always)]
pub(crate) fn create(key: Key, site: Site, name: &str, initial: i32, token: Option<&mut Token>) {
    let (text, len) = (name.as_ptr(), name.len());
    // SAFETY: The name and the token come from references, and are not kept.
    unsafe { abi::__reftrace_create(key.0, site.id(), initial, or_null(token), text, len) }
}

/// Call it after the count has risen.
#[inline(always)]
pub(crate) fn get(key: Key, site: Site, before: i32, token: Option<&mut Token>) {
    // SAFETY: The token comes from a reference, and is not kept.
    unsafe { abi::__reftrace_get(key.0, site.id(), before, or_null(token)) }
}

/// As `get`, in a form that lets the caller keep its token in registers while the category is off.
#[inline(always)]
pub(crate) fn get_token(key: Key, site: Site, before: impl FnOnce() -> i32) -> Token {
    let (site, mut token) = (site.id(), Token::default());
    // SAFETY: The token comes from a reference, and is not kept.
    unsafe { abi::__reftrace_get(key.0, site, before(), &mut token) };
    token
}

/// Call it before the count falls. Without a site, the put is placed at the token's get.
#[inline(always)]
pub(crate) fn put(key: Key, site: Option<Site>, before: i32, token: Option<&mut Token>) {
    // SAFETY: The token comes from a reference, and is not kept.
    unsafe { abi::__reftrace_put(key.0, site.map_or(0, Site::id), before, or_null(token)) }
}

/// Call it whether the category is on or off.
#[inline(always)]
pub(crate) fn end(key: Key, site: Option<Site>, value: i32, why: End) {
    if BUILT {
        // SAFETY: Any key is allowed.
        unsafe { abi::__reftrace_end(key.0, site.map_or(0, Site::id), value, why) }
    }
}

/// Runs `wait` between the marks of a wait for zero. It checks the category itself.
///
/// A guard would not do: the recorder reads `count` until the end mark, and a guard can be
/// forgotten.
#[inline(always)]
pub(crate) fn waiting<R>(count: &Atomic<i32>, site: Site, wait: impl FnOnce() -> R) -> R {
    let watched = driver_on();
    if watched {
        // SAFETY: `count` is borrowed until this task has ended the wait below; nothing unwinds.
        unsafe { abi::__reftrace_wait_begin(count.as_ptr().cast(), site.id()) }
    }
    let result = wait();
    if watched {
        // SAFETY: Any key is allowed.
        unsafe { abi::__reftrace_wait_end(count.as_ptr().cast()) }
    }
    result
}
