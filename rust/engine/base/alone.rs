// SPDX-License-Identifier: GPL-2.0

//! Has this CPU to itself for one event, and stamps that event.

use crate::os::platform::{
    Comm,
    Os,
    PackedStamp,
    Platform, //
};
use core::marker::PhantomData;

/// Like a lock's guard, it must be dropped in the reverse of the order in which guards were made.
///
/// # Invariants
///
/// `state` is what `keep_cpu_and_stamp` returned on this CPU.
pub(crate) struct Alone {
    state: usize,
    _this_cpu: PhantomData<*mut ()>,
}

impl Alone {
    #[inline(always)]
    pub(crate) fn stamped() -> (Self, PackedStamp<impl Fn() -> Comm + Copy>) {
        let (state, stamp) = Os::keep_cpu_and_stamp();
        let _this_cpu = PhantomData;
        // INVARIANT: It has just returned that.
        (Self { state, _this_cpu }, stamp)
    }
}

impl Drop for Alone {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: This is the type invariant, and later guards have been dropped.
        unsafe { Os::share_cpu(self.state) };
    }
}
