// SPDX-License-Identifier: GPL-2.0

//! All that the engine knows of its surroundings: the kernel, or a test on the host.
//!
//! This folder makes no kernel call. It has the trait, and the few types that are built on it alone.

mod alone;
mod array;
mod boxed;
mod buffer;
mod frame;
mod list;
mod stamp;

use core::{
    alloc::Layout,
    mem::MaybeUninit,
    ptr::NonNull,
    sync::atomic::AtomicU64, //
};

/// The one [`Platform`] of this build.
pub(crate) use super::Os;
pub(crate) use alone::{
    Alone,
    Moment, //
};
pub(crate) use array::Array;
pub(crate) use boxed::{
    Boxed,
    OnceBox, //
};
pub(crate) use buffer::Buffer;
pub(crate) use frame::{
    Frame,
    Step, //
};
pub(crate) use list::List;
pub(crate) use stamp::{
    Comm,
    Stamp,
    Task,
    Ticks, //
};

/// The platform's allocator refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoMemory;

/// The function that an address lies in.
pub(crate) struct Symbol<'a> {
    pub(crate) function: &'a [u8],
    pub(crate) offset: u32,
    pub(crate) size: u32,
    /// Empty for the kernel itself.
    pub(crate) module: &'a [u8],
}

/// The platform's locks, in the order in which they nest. Objects' own come before the last.
#[derive(Clone, Copy)]
pub(crate) enum LockClass {
    Counts,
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
/// holder wrote must be visible to the next. An allocation must be unused memory that fits.
/// All that lies between `sp` and `stack_end(sp)` must be readable by the caller, and is less than
/// a gigabyte. Between `keep_cpu` and `share_cpu`, no other thread's stamp has the same `cpu`,
/// and that is less than the number of CPUs that the engine was made for.
/// `keep_cpu_and_stamp` must fill in its argument, and `wait_for_events` must wait for everybody who has a [`Frame`].
pub(crate) unsafe trait Platform {
    /// Every stack ends at a multiple of this power of two.
    const STACK_UNIT: usize = 4096;

    /// A lock that spins, and keeps this CPU to its holder.
    type RawLock: Send + Sync;

    fn new_lock(class: LockClass) -> Self::RawLock;

    /// Returns what `unlock` needs to restore.
    fn lock(lock: &Self::RawLock) -> usize;

    /// As `lock`, but it does not wait.
    fn try_lock(lock: &Self::RawLock) -> Option<usize> {
        Some(Self::lock(lock))
    }

    /// # Safety
    ///
    /// The caller holds `lock`, and `state` is what taking it returned.
    unsafe fn unlock(lock: &Self::RawLock, state: usize);

    /// Keeps this CPU to the caller, as a lock does. Returns what `share_cpu` needs to undo that.
    fn keep_cpu() -> usize {
        0
    }

    /// As `keep_cpu`, and then `stamp`. Returns false if the event may take no short cut: if somebody
    /// [traces](Self::is_tracing) each event, or if the caller cannot have this CPU to itself, as in an NMI.
    #[inline(always)]
    fn keep_cpu_and_stamp(moment: &mut MaybeUninit<Moment>) -> bool {
        let (state, stamp) = (Self::keep_cpu(), Self::stamp());
        moment.write(Moment { stamp, state });
        !Self::is_tracing()
    }

    /// # Safety
    ///
    /// `state` is what the latest `keep_cpu` on this CPU returned, of those not yet undone.
    unsafe fn share_cpu(_state: usize) {}

    /// Runs `f` with this CPU to itself.
    #[inline(always)]
    fn alone<R>(f: impl FnOnce() -> R) -> R {
        let state = Self::keep_cpu();
        let result = f();
        // SAFETY: It came from `keep_cpu` just above, and `f` has undone its own.
        unsafe { Self::share_cpu(state) };
        result
    }

    /// Tells a lock validator that an object's lock is being taken, or released.
    #[inline(always)]
    fn note_object_lock(_taken: bool) {}

    /// One turn of the wait for an object's lock, which is taken while its `word` is odd.
    #[inline(always)]
    fn spin(_word: &AtomicU64) {
        core::hint::spin_loop();
    }

    /// May sleep. `layout` is never empty.
    fn allocate(layout: Layout) -> Option<NonNull<u8>>;

    /// The same, for memory that one CPU mostly uses.
    fn allocate_near(layout: Layout, _cpu: u32) -> Option<NonNull<u8>> {
        Self::allocate(layout)
    }

    /// # Safety
    ///
    /// `memory` came from one of those two, for `layout`, and is not used again.
    unsafe fn free(memory: NonNull<u8>, layout: Layout);

    fn now() -> Ticks;

    /// The time, and who is running. The CPU stays true only under a lock or in `alone`.
    fn stamp() -> Stamp;

    /// Who is running, as `stamp` would say.
    fn task() -> Task {
        Self::stamp().task
    }

    /// The present time, with the name and the process of a task that has not ended.
    fn stamp_of(_task: Task) -> Option<Stamp> {
        None
    }

    /// Lets other tasks run, in a long loop that holds no lock.
    fn relax();

    /// Waits until the events that are being recorded on other CPUs have been. May sleep.
    fn wait_for_events() {}

    /// The running process's id, its parent's and so on, for as far as they fit.
    fn ancestors(_pids: &mut [u32]) {}

    /// Asks for a worker to refill the engine's pools and to finish its backlog soon. Works in any context.
    fn request_refill();

    /// Whether anybody wants to see each event as it happens.
    #[inline(always)]
    fn is_tracing() -> bool {
        false
    }

    /// Reads from an address at which there may be nothing. Works in any context.
    fn peek<const N: usize>(_address: usize) -> Option<[u8; N]> {
        None
    }

    /// Looks an address up, which is slow but works in any context.
    fn with_symbol<R>(_address: usize, _f: impl FnOnce(Symbol<'_>) -> R) -> Option<R> {
        None
    }

    /// The end of the running stack, if `sp` is in it. Otherwise zero.
    fn stack_end(_sp: usize) -> usize {
        0
    }

    /// Asks the unwinder about the frame of the running stack that starts at `sp`, and goes on at `address`.
    /// The answer depends only on the address.
    fn step(_address: usize, _sp: usize) -> Step {
        Step::LAST
    }

    /// The return address that a tracer has replaced with `address`, just below `sp` in the running stack.
    fn true_caller(address: usize, _sp: usize) -> usize {
        address
    }

    /// The return addresses on the running stack from `from` outward, without our own thunks. It gives at
    /// least `wanted`, if there are so many. `buffer` also needs room for the frames inside `from`.
    fn stack<'a>(_from: &Frame, _wanted: usize, _buffer: &'a mut [usize]) -> &'a [usize] {
        &[]
    }
}
