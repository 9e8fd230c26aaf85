// SPDX-License-Identifier: GPL-2.0

//! The kernel as the engine's platform.

use super::{
    clock::Clock,
    trace, //
};
use crate::{
    bindings,
    engine::{
        event::{
            Comm,
            Record,
            Stamp,
            Task, //
        },
        finding::Headline,
        platform::{
            LockClass,
            Ticks, //
        },
        Category,
        Platform,
        Recorder, //
    },
    report, //
};
use core::{
    alloc::Layout,
    mem::MaybeUninit,
    ptr::NonNull, //
};
use kernel::{
    alloc::{
        allocator::KVmalloc,
        flags::__GFP_NOWARN,
        Allocator,
        NumaNode, //
    },
    prelude::*,
    types::Opaque, //
};

pub(crate) struct Os;

/// A `raw_spinlock_t`. It points to nothing within itself, so it can move until it is shared.
pub(crate) struct RawLock(Opaque<bindings::raw_spinlock_t>);

// SAFETY: A spinlock is not tied to a thread while it is free.
unsafe impl Send for RawLock {}
// SAFETY: A spinlock is made to be shared.
unsafe impl Sync for RawLock {}

static_assert!((LockClass::Leaf as u32) < bindings::RR_LOCK_CLASSES);

// SAFETY: A raw spinlock excludes and orders as required, and `KVmalloc` honours the layout.
unsafe impl Platform for Os {
    type RawLock = RawLock;

    fn new_lock(class: LockClass) -> RawLock {
        let lock = RawLock(Opaque::uninit());
        // SAFETY: `lock` is valid for writes, and the assertion above keeps `class` in range.
        unsafe { bindings::rr_lock_init(lock.0.get(), class as u32) };
        lock
    }

    #[inline(always)]
    fn lock(lock: &RawLock) -> usize {
        // SAFETY: `new_lock` initialised it.
        unsafe { bindings::rr_lock(lock.0.get()) }
    }

    #[inline(always)]
    unsafe fn unlock(lock: &RawLock, state: usize) {
        // SAFETY: The caller holds it.
        unsafe { bindings::rr_unlock(lock.0.get(), state) }
    }

    #[inline(always)]
    fn keep_cpu() -> usize {
        // SAFETY: It can be called in any context.
        unsafe { bindings::rr_irq_save() }
    }

    #[inline(always)]
    fn share_cpu(flags: usize) {
        // SAFETY: The engine passes only what `keep_cpu` returned.
        unsafe { bindings::rr_irq_restore(flags) }
    }

    #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
    fn note_object_lock(taken: bool) {
        // SAFETY: It only tells lockdep.
        unsafe { bindings::rr_note_object_lock(taken) }
    }

    fn allocate(layout: Layout) -> Option<NonNull<u8>> {
        let memory = KVmalloc::alloc(layout, GFP_KERNEL | __GFP_NOWARN, NumaNode::NO_NODE);
        memory.ok().map(NonNull::cast)
    }

    unsafe fn free(memory: NonNull<u8>, layout: Layout) {
        // SAFETY: It came from `allocate`, with this layout.
        unsafe { KVmalloc::free(memory, layout) }
    }

    #[inline(always)]
    fn now() -> Ticks {
        Clock::now()
    }

    #[inline(always)]
    fn stamp() -> Stamp {
        let mut stamp = MaybeUninit::uninit();
        // SAFETY: `stamp` is valid for writes, and the helper fills in all of it.
        let stamp = unsafe {
            bindings::rr_stamp(stamp.as_mut_ptr());
            stamp.assume_init()
        };
        Stamp {
            time: stamp.time,
            cpu: stamp.cpu,
            task: Task(stamp.task),
            comm: Comm(stamp.comm),
        }
    }

    fn relax() {
        // SAFETY: The engine calls this only where it may sleep.
        unsafe { bindings::rr_relax() }
    }

    fn request_refill() {
        super::work::request_upkeep();
    }

    #[inline(always)]
    fn is_tracing() -> bool {
        trace::events_wanted()
    }

    fn trace(recorder: &Recorder, category: Category, record: &Record) {
        if crate::state::is_live(recorder) {
            report::live::trace_event(category, *record);
        }
    }

    fn announce(recorder: &Recorder, headline: &Headline) {
        if crate::state::is_live(recorder) {
            report::live::announce(headline);
        }
    }
}
