// SPDX-License-Identifier: GPL-2.0

//! What the engine needs from its surroundings: the kernel, or a test on the host.

use super::{
    event::{
        Record,
        Stamp, //
    },
    finding::Headline,
    Category,
    Recorder, //
};
use core::{
    alloc::Layout,
    ptr::NonNull, //
};

/// The one [`Platform`] of this build.
pub(super) use crate::Os;

/// Time in the platform's own units, which never go backwards from one CPU to another.
pub(crate) type Ticks = u64;

/// The platform's locks, in the order in which they nest. Objects' own come before the last.
#[derive(Clone, Copy)]
pub(crate) enum LockClass {
    Waits,
    Findings,
    Graph,
    /// Nothing is taken inside it.
    Leaf,
}

/// The services that the engine runs on.
///
/// # Safety
///
/// Between `lock` and `unlock` no other `lock` of the same `RawLock` may return, and what one
/// holder wrote must be visible to the next. `allocate` must return unused memory that fits.
pub(crate) unsafe trait Platform {
    /// A lock that spins, and keeps this CPU to its holder.
    type RawLock: Send + Sync;

    fn new_lock(class: LockClass) -> Self::RawLock;

    /// Returns what `unlock` needs to restore.
    fn lock(lock: &Self::RawLock) -> usize;

    /// # Safety
    ///
    /// The caller holds `lock`, and `state` is what taking it returned.
    unsafe fn unlock(lock: &Self::RawLock, state: usize);

    /// Keeps this CPU to the caller, as a lock does. Returns what `share_cpu` needs to undo that.
    fn keep_cpu() -> usize {
        0
    }

    fn share_cpu(_state: usize) {}

    /// Runs `f` with this CPU to itself.
    #[inline(always)]
    fn alone<R>(f: impl FnOnce() -> R) -> R {
        let state = Self::keep_cpu();
        let result = f();
        Self::share_cpu(state);
        result
    }

    /// Tells a lock validator that an object's lock is being taken, or released.
    #[inline(always)]
    fn note_object_lock(_taken: bool) {}

    /// May sleep. `layout` is never empty.
    fn allocate(layout: Layout) -> Option<NonNull<u8>>;

    /// # Safety
    ///
    /// `memory` came from `allocate(layout)` and is not used again.
    unsafe fn free(memory: NonNull<u8>, layout: Layout);

    fn now() -> Ticks;

    /// The time, and who is running. The CPU stays true only under a lock or in `alone`.
    fn stamp() -> Stamp;

    /// Lets other tasks run, in a long loop that holds no lock.
    fn relax();

    /// Asks for [`Recorder::refill`] to be called soon. Works in any context.
    fn request_refill();

    /// Whether [`Self::trace`] is to be called.
    #[inline(always)]
    fn is_tracing() -> bool {
        false
    }

    /// Sees each event as it goes into a ring.
    fn trace(recorder: &Recorder, category: Category, record: &Record);

    /// Sees each new finding, with no lock held.
    fn announce(recorder: &Recorder, headline: &Headline);
}
