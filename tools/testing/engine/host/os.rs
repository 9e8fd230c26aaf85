// SPDX-License-Identifier: GPL-2.0

//! A platform for tests, in which each thread is a CPU with its own clock and allocator.
//!
//! It also holds the engine to the kernel's rules: locks nest in order, and nothing that may sleep
//! runs under one.

#[allow(
    dead_code,
    unused_imports,
    reason = "some of it serves only the kernel"
)]
#[path = "../../../../rust/os/platform/mod.rs"]
pub mod platform;
#[path = "stack.rs"]
pub mod stack;

use crate::{
    engine::{finding::Finding, symbols::Symbols, EventSink, FindingSink},
    spin::Spin,
};
use platform::{Comm, Frame, LockClass, Platform, Stamp, Step, Symbol, Task, Ticks};
use stack::{RUNNING, STEPS, UNWINDS};
use std::{
    alloc::Layout,
    cell::{Cell, RefCell},
    collections::HashMap,
    ptr::NonNull,
};

thread_local! {
    pub static CPU: Cell<u32> = const { Cell::new(0) };
    pub static PID: Cell<u32> = const { Cell::new(1) };
    /// Each reading moves it on.
    pub static CLOCK: Cell<Ticks> = const { Cell::new(1000) };
    /// How many more allocations succeed.
    pub static ALLOWANCE: Cell<usize> = const { Cell::new(usize::MAX) };
    /// The bytes that this thread has allocated, less those that it has freed.
    pub static ALLOCATED: Cell<isize> = const { Cell::new(0) };
    pub static REFILL_WANTED: Cell<bool> = const { Cell::new(false) };
    pub static ANNOUNCED: Cell<usize> = const { Cell::new(0) };
    /// How many times a lock has been taken.
    pub static LOCKINGS: Cell<usize> = const { Cell::new(0) };
    /// Whether somebody wants to see each event.
    pub static TRACING: Cell<bool> = const { Cell::new(false) };
    /// The words of memory that `peek` can read, by their addresses.
    pub static MEMORY: RefCell<HashMap<usize, usize>> = RefCell::default();
    /// A bit for each class of lock that is held.
    static HELD: Cell<usize> = const { Cell::new(0) };
}

pub struct Os;

/// An object's lock comes just before the leaves.
const OBJECT: usize = 1 << LockClass::Leaf as usize;

fn bit(class: LockClass) -> usize {
    match class {
        LockClass::Leaf => OBJECT << 1,
        _ => 1 << class as usize,
    }
}

fn assert_unlocked() {
    assert_eq!(HELD.get(), 0, "a lock is held");
}

// SAFETY: `Spin` acquires and releases, and the global allocator honours the layout. A test runs only on a
// live array as its stack, and gives each of its threads that record events another `CPU`.
unsafe impl Platform for Os {
    const STACK_UNIT: usize = stack::UNIT;

    type RawLock = (Spin, LockClass);

    fn peek<const N: usize>(address: usize) -> Option<[u8; N]> {
        let word = MEMORY.with_borrow(|memory| memory.get(&address).copied())?;
        word.to_le_bytes().first_chunk().copied()
    }

    fn new_lock(class: LockClass) -> Self::RawLock {
        (Spin::default(), class)
    }

    fn lock((spin, class): &Self::RawLock) -> usize {
        let bit = bit(*class);
        assert!(HELD.get() < bit, "locks are taken out of order");
        spin.lock();
        LOCKINGS.set(LOCKINGS.get() + 1);
        HELD.replace(HELD.get() | bit)
    }

    unsafe fn unlock((spin, class): &Self::RawLock, state: usize) {
        spin.unlock();
        let held = HELD.replace(state);
        let in_order = held == state | bit(*class);
        assert!(in_order, "locks are dropped out of order");
    }

    fn note_object_lock(taken: bool) {
        let in_order = HELD.get() < OBJECT << u32::from(!taken);
        assert!(in_order, "an object's lock is out of order");
        HELD.set(HELD.get() ^ OBJECT);
    }

    fn allocate(layout: Layout) -> Option<NonNull<u8>> {
        assert_unlocked();
        ALLOWANCE.set(ALLOWANCE.get().checked_sub(1)?);
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        // SAFETY: The engine never asks for an empty layout.
        NonNull::new(unsafe { std::alloc::alloc(layout) })
    }

    unsafe fn free(memory: NonNull<u8>, layout: Layout) {
        assert_unlocked();
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize);
        // SAFETY: It came from `allocate`, with this layout.
        unsafe { std::alloc::dealloc(memory.as_ptr(), layout) }
    }

    fn now() -> Ticks {
        CLOCK.replace(CLOCK.get() + 2)
    }

    fn stamp() -> Stamp {
        Stamp {
            time: Self::now(),
            cpu: CPU.get(),
            task: Task(PID.get()),
            process: 0,
            comm: Comm(*b"a-test-task-name"),
        }
    }

    fn stamp_of(task: Task) -> Option<Stamp> {
        Some(Stamp {
            task,
            ..Self::stamp()
        })
    }

    fn relax() {
        assert_unlocked();
    }

    fn is_tracing() -> bool {
        TRACING.get()
    }

    /// A made-up address is its own offset.
    fn with_symbol<R>(address: usize, f: impl FnOnce(Symbol<'_>) -> R) -> Option<R> {
        Some(f(Symbol {
            function: b"made_up",
            offset: address as u32,
            size: u32::MAX,
            module: b"ulp",
        }))
    }

    fn stack_end(sp: usize) -> usize {
        let bounds = RUNNING.with_borrow(|running| running.bounds.clone());
        if bounds.contains(&sp) {
            bounds.end
        } else {
            0
        }
    }

    /// A made-up return address has its step in its three low bytes.
    fn step(address: usize, _sp: usize) -> Step {
        STEPS.set(STEPS.get() + 1);
        Step(address as u32 & 0xff_ffff)
    }

    fn true_caller(address: usize, sp: usize) -> usize {
        RUNNING.with_borrow(|running| running.replaced.get(&sp).copied().unwrap_or(address))
    }

    fn stack<'a>(_: &Frame, _wanted: usize, buffer: &'a mut [usize]) -> &'a [usize] {
        UNWINDS.set(UNWINDS.get() + 1);
        let addresses = RUNNING.with_borrow(|running| running.addresses.clone());
        let len = addresses.len().min(buffer.len());
        buffer[..len].copy_from_slice(&addresses[..len]);
        &buffer[..len]
    }

    fn request_refill() {
        REFILL_WANTED.set(true);
    }
}

impl EventSink for Os {}

impl FindingSink for Os {
    fn announce(&self, _: &Symbols, _: &Finding) {
        assert_unlocked();
        ANNOUNCED.set(ANNOUNCED.get() + 1);
    }
}
