// SPDX-License-Identifier: GPL-2.0

//! The kernel as the engine's platform.

use super::{
    bindings,
    clock,
    platform::{
        Frame,
        LockClass,
        Moment,
        Platform,
        Stamp,
        Step,
        Symbol,
        Task,
        Ticks, //
    },
    sync::Rcu,
    thread::Thread,
    trace,
    work, //
};
use core::{
    alloc::Layout,
    cell::UnsafeCell,
    mem::MaybeUninit,
    ptr::{
        from_ref,
        NonNull, //
    },
    sync::atomic::AtomicU64, //
};

pub(crate) struct Os;

/// A `raw_spinlock_t`. It points to nothing within itself, so it can move until it is shared.
pub(crate) struct RawLock(UnsafeCell<bindings::rr_lock>);

// SAFETY: A spinlock is not tied to a thread while it is free.
unsafe impl Send for RawLock {}
// SAFETY: A spinlock is made to be shared.
unsafe impl Sync for RawLock {}

const _: () = assert!((LockClass::Leaf as u32) < bindings::RR_LOCK_CLASSES);
const _: () = assert!(size_of::<Stamp>() == size_of::<bindings::rr_stamp>());
const _: () = assert!(size_of::<Moment>() == size_of::<bindings::rr_moment>());
const _: () = assert!(size_of::<Frame>() == size_of::<bindings::rr_frame>());
const _: () = assert!(
    Step::LAST.0 == bindings::RR_STEP_LAST
        && Step::LINKED.0 == bindings::RR_STEP_LINKED
        && Step::TRACER.0 == bindings::RR_STEP_TRACER
        && Step::UNKNOWN.0 == bindings::RR_STEP_UNKNOWN
        && Step::PLACE_SHIFT == bindings::RR_STEP_PLACE_SHIFT
        && Step::LOST as u32 == bindings::RR_STEP_LOST
        && Step::OURS == bindings::RR_STEP_OURS
);

// SAFETY: A raw spinlock excludes and orders as required, `rr_allocate` honours the layout, and
// `rr_stack_end` knows only the stacks that this CPU is running on, which are whole pages. With
// interrupts off only an NMI can run, and we record nothing there. A grace period waits for all code
// that cannot be preempted.
unsafe impl Platform for Os {
    type RawLock = RawLock;

    fn new_lock(class: LockClass) -> RawLock {
        let lock = RawLock(UnsafeCell::new(bindings::rr_lock { words: [0; 12] }));
        // SAFETY: `lock` is valid for writes, and the assertion above keeps `class` in range.
        unsafe { bindings::rr_lock_init(lock.0.get(), class as u32) };
        lock
    }

    #[inline(always)]
    fn lock(lock: &RawLock) -> usize {
        // SAFETY: `new_lock` initialised it.
        unsafe { bindings::rr_lock(lock.0.get()) }
    }

    fn try_lock(lock: &RawLock) -> Option<usize> {
        let mut flags = 0;
        // SAFETY: `new_lock` initialised it.
        unsafe { bindings::rr_try_lock(lock.0.get(), &mut flags) }.then_some(flags)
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
    fn keep_cpu_and_stamp(moment: &mut MaybeUninit<Moment>) -> bool {
        // SAFETY: `moment` is valid for writes, and has the layout of `struct rr_moment`.
        unsafe { bindings::rr_irq_save_and_stamp(moment.as_mut_ptr().cast()) }
    }

    #[inline(always)]
    unsafe fn share_cpu(flags: usize) {
        // SAFETY: The caller promises that it is what `keep_cpu` returned.
        unsafe { bindings::rr_irq_restore(flags) }
    }

    #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
    fn note_object_lock(taken: bool) {
        // SAFETY: It only tells lockdep.
        unsafe { bindings::rr_note_object_lock(taken) }
    }

    #[inline(always)]
    fn spin(word: &AtomicU64) {
        // SAFETY: It only pauses.
        unsafe { bindings::rr_spin(word.as_ptr().cast()) }
    }

    fn allocate(layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: It only allocates. None of our types is aligned to more than a cache line.
        NonNull::new(unsafe { bindings::rr_allocate(layout.size(), layout.align()) }.cast())
    }

    fn allocate_near(layout: Layout, cpu: u32) -> Option<NonNull<u8>> {
        // SAFETY: As above.
        let memory = unsafe { bindings::rr_allocate_near(layout.size(), layout.align(), cpu) };
        NonNull::new(memory.cast())
    }

    unsafe fn free(memory: NonNull<u8>, _: Layout) {
        // SAFETY: It came from `allocate`.
        unsafe { bindings::rr_free(memory.as_ptr().cast()) }
    }

    #[inline(always)]
    fn now() -> Ticks {
        clock::now()
    }

    #[inline(always)]
    fn stamp() -> Stamp {
        let mut stamp = MaybeUninit::<Stamp>::uninit();
        // SAFETY: `stamp` is valid for writes, and has the layout of `struct rr_stamp`. The helper fills in
        // all of it.
        unsafe {
            bindings::rr_stamp(stamp.as_mut_ptr().cast());
            stamp.assume_init()
        }
    }

    #[inline(always)]
    fn task() -> Task {
        // SAFETY: It can be called in any context.
        Task(unsafe { bindings::rr_task() })
    }

    fn stamp_of(task: Task) -> Option<Stamp> {
        super::task::stamp_of(task.pid())
    }

    fn relax() {
        // SAFETY: The engine calls this only where it may sleep.
        unsafe { bindings::rr_relax() }
    }

    fn wait_for_events() {
        super::cpu::wait_for_handlers();
    }

    fn ancestors(pids: &mut [u32]) {
        let rcu = Rcu::lock();
        for (place, (pid, _)) in pids.iter_mut().zip(Thread::running(&rcu).lineage()) {
            *place = pid;
        }
    }

    fn request_refill() {
        work::request_upkeep();
    }

    #[inline(always)]
    fn is_tracing() -> bool {
        trace::events_wanted()
    }

    fn peek<const N: usize>(address: usize) -> Option<[u8; N]> {
        super::memory::peek(address)
    }

    fn with_symbol<R>(address: usize, f: impl FnOnce(Symbol<'_>) -> R) -> Option<R> {
        let mut text = [0; bindings::RR_SYMBOL_LEN as usize];
        // SAFETY: The buffer has the length that the helper asks for.
        let len = unsafe { bindings::rr_symbol(text.as_mut_ptr(), address) };
        parse_symbol(core::str::from_utf8(text.get(..len)?).ok()?).map(f)
    }

    #[inline(always)]
    fn stack_end(sp: usize) -> usize {
        // SAFETY: It only compares addresses.
        unsafe { bindings::rr_stack_end(sp) }
    }

    fn step(address: usize, sp: usize) -> Step {
        // SAFETY: The unwinder checks every address that it reads from.
        Step(unsafe { bindings::rr_frame_step(address, sp) })
    }

    fn true_caller(address: usize, sp: usize) -> usize {
        // SAFETY: The unwinder checks every address that it reads from.
        unsafe { bindings::rr_see_through_tracers(address, sp.wrapping_sub(size_of::<usize>())) }
    }

    fn stack<'a>(from: &Frame, wanted: usize, buffer: &'a mut [usize]) -> &'a [usize] {
        let (entries, size) = (buffer.as_mut_ptr(), buffer.len() as u32);
        let wanted = size.min(wanted as u32);
        // SAFETY: It stores no more entries than it is told there is room for. The unwinder checks every
        // address that it reads from.
        let len = unsafe { bindings::rr_stack_from(from_ref(from).cast(), entries, wanted) };
        if len != 0 {
            return buffer.get(..len as usize).unwrap_or(&[]);
        }
        // SAFETY: As above.
        let len = unsafe { bindings::rr_stack(entries, size) };
        let all = buffer.get(..len as usize).unwrap_or(&[]);
        let first = all.iter().position(|address| *address == from.ip);
        first.and_then(|first| all.get(first..)).unwrap_or(&[])
    }
}

/// Reads `function+0xoffset/0xsize [module]`. An address with no symbol has another form.
pub(crate) fn parse_symbol(text: &str) -> Option<Symbol<'_>> {
    let (place, module) = text.split_once(" [").unwrap_or((text, ""));
    let (function, numbers) = place.rsplit_once("+0x")?;
    let (offset, size) = numbers.split_once("/0x")?;
    Some(Symbol {
        function: function.as_bytes(),
        offset: u32::from_str_radix(offset, 16).ok()?,
        // Before Linux 6.4, a module's variable ends where the code does, so its size is negative.
        size: u32::from_str_radix(size, 16).unwrap_or(u32::MAX),
        module: module.trim_end_matches(']').as_bytes(),
    })
}
