// SPDX-License-Identifier: GPL-2.0

//! Messages that go to the history and, when asked, to the kernel log.

use crate::{
    abi,
    record,
    Key,
    BUILT, //
};
use core::ptr;
use kernel::fmt;

/// The history that a message goes to: a bit of `debug_mask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the category of that name")]
pub enum Category {
    Device,
    Context,
    Pd,
    Cq,
    Qp,
    Srq,
    Mr,
    Mw,
    Ah,
    Xrcd,
    Wq,
    Cm,
    Gid,
    Netdev,
    Rxe,
    Driver,
    Counters,
    Mad,
    Mcast,
    Vendor,
}

kernel::static_assert!(Category::Vendor as usize + 1 == abi::NR_CATEGORIES);

/// `enum reftrace_level`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Level {
    Error = 1,
    Warn,
    Info,
    Debug,
}

/// Whether such a message would be recorded.
#[inline(always)]
pub fn wanted(category: Category, level: Level) -> bool {
    (level != Level::Debug || anyone_debugging()) && record::level(category) >= level as u8
}

#[inline(always)]
fn anyone_debugging() -> bool {
    if !(BUILT && cfg!(reftrace_debug)) {
        return false;
    }
    // SAFETY: C defines this static key.
    unsafe { kernel::static_branch_unlikely!(abi::__reftrace_level_keys, abi::LevelKeys, debug) }
}

/// Records a message. It is inlined because the recorder names the function that calls it.
#[inline(always)]
pub fn emit(
    category: Category,
    level: Level,
    line: u32,
    on: Option<Key>,
    args: fmt::Arguments<'_>,
) {
    let message = (line & 0xffff) << 8 | (category as u32) << 3 | level as u32;
    let key = on.map_or(ptr::null(), |key| key.0);
    if BUILT {
        // SAFETY: `args` is valid during the call. Being a local, it also forbids a tail call.
        unsafe { abi::__reftrace_print_args(message, key, ptr::from_ref(&args).cast()) }
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __message {
    ($level:ident, $category:ident, on: $object:expr, $($text:tt)+) => {
        $crate::__message!(
            @$level, $category, ::core::option::Option::Some($crate::Tracked::key($object)),
            $($text)+
        )
    };
    ($level:ident, $category:ident, $($text:tt)+) => {
        $crate::__message!(@$level, $category, ::core::option::Option::None, $($text)+)
    };
    (@$level:ident, $category:ident, $key:expr, $($text:tt)+) => {
        if $crate::__private::wanted($crate::Category::$category, $crate::__private::Level::$level)
        {
            $crate::__private::emit(
                $crate::Category::$category,
                $crate::__private::Level::$level,
                ::core::line!(),
                $key,
                ::kernel::prelude::fmt!($($text)+),
            );
        }
    };
}

/// Records an error.
///
/// It is in the history whenever its [`Category`] is on, and in the kernel log as well if
/// `debug_level` is `error` or more. The arguments are evaluated only if it is recorded. Text past
/// 192 bytes is cut.
///
/// ```ignore
/// reftrace::err!(Cm, "no route to port {}", port);
/// reftrace::err!(Driver, on: &session, "lookup failed: {:?}", error);
/// ```
#[macro_export]
macro_rules! err {
    ($($args:tt)+) => { $crate::__message!(Error, $($args)+) };
}

/// Like [`err!`], but recorded only if `debug_level` is `warn` or more.
#[macro_export]
macro_rules! warn {
    ($($args:tt)+) => { $crate::__message!(Warn, $($args)+) };
}

/// Like [`err!`], but recorded only if `debug_level` is `info` or more.
#[macro_export]
macro_rules! info {
    ($($args:tt)+) => { $crate::__message!(Info, $($args)+) };
}

/// Like [`err!`], but for the data path: recorded only if `debug_level` is `debug`.
///
/// Without `REFTRACE_DEBUG=1` its arguments are checked and it leaves no code or text.
#[macro_export]
macro_rules! debug {
    ($($args:tt)+) => { $crate::__message!(Debug, $($args)+) };
}
