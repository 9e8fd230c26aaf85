// SPDX-License-Identifier: GPL-2.0

//! A platform that costs what the kernel's does, but for turning interrupts off.

#[allow(
    dead_code,
    unused_imports,
    reason = "some of it serves only the kernel"
)]
#[path = "../../../../../rust/os/platform/mod.rs"]
pub mod platform;

use crate::{
    engine::{finding::Finding, symbols::Symbols, EventSink, FindingSink},
    spin::Spin,
};
use platform::{Comm, LockClass, Platform, Stamp, Task, Ticks};
use std::{alloc::Layout, cell::Cell, ptr::NonNull};

thread_local! {
    pub static CPU: Cell<u32> = const { Cell::new(0) };
}

pub struct Os;

// SAFETY: `Spin` acquires and releases, and the global allocator honours the layout.
unsafe impl Platform for Os {
    type RawLock = Spin;

    fn new_lock(_: LockClass) -> Spin {
        Spin::default()
    }

    #[inline(always)]
    fn lock(lock: &Spin) -> usize {
        lock.lock();
        0
    }

    #[inline(always)]
    unsafe fn unlock(lock: &Spin, _: usize) {
        lock.unlock();
    }

    fn allocate(layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: The engine never asks for an empty layout.
        NonNull::new(unsafe { std::alloc::alloc(layout) })
    }

    unsafe fn free(memory: NonNull<u8>, layout: Layout) {
        // SAFETY: It came from `allocate`, with this layout.
        unsafe { std::alloc::dealloc(memory.as_ptr(), layout) }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn now() -> Ticks {
        // SAFETY: Every x86-64 processor that Linux trusts the TSC of has this instruction.
        unsafe { std::arch::x86_64::__rdtscp(&mut 0) }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn now() -> Ticks {
        use std::{sync::LazyLock, time::Instant};
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as Ticks
    }

    #[inline(always)]
    fn stamp() -> Stamp {
        Stamp {
            time: Self::now(),
            cpu: CPU.get(),
            task: Task(CPU.get()),
            process: 0,
            comm: std::hint::black_box(Comm::default()),
        }
    }

    fn relax() {}

    fn request_refill() {}
}

impl EventSink for Os {}

impl FindingSink for Os {
    fn announce(&self, _: &Symbols, _: &Finding) {
        panic!("the benchmark's traffic is healthy");
    }
}
