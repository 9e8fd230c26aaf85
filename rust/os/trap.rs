// SPDX-License-Identifier: GPL-2.0

//! Probes on single instructions, as helpers/traps.c makes them.

use super::{
    bindings,
    error::{
        to_result,
        Result, //
    },
    memory,
    platform::{
        Array,
        Frame, //
    }, //
};
use core::ptr::{
    null_mut,
    NonNull, //
};

pub(crate) use bindings::rr_trap_facts as Facts;

/// Whether this kernel can have traps. Only x86 can.
pub(crate) fn exist() -> bool {
    // SAFETY: It is a constant.
    unsafe { bindings::rr_traps_exist }
}

/// The addresses of the kernel's functions for a `refcount_t` that are not inline.
pub(crate) fn refcount_helpers() -> [usize; bindings::RR_REFCOUNT_HELPERS as usize] {
    let mut addresses = [0; bindings::RR_REFCOUNT_HELPERS as usize];
    // SAFETY: There is room for as many as it stores.
    unsafe { bindings::rr_refcount_helpers(addresses.as_mut_ptr()) };
    addresses
}

/// Any number of traps. Removing some takes a grace period, however many they are.
///
/// # Invariants
///
/// The first `len` of `traps` came from `rr_trap_add`, and have not been removed.
pub(crate) struct Traps {
    traps: Array<*mut bindings::rr_trap>,
    len: usize,
}

// SAFETY: A trap can be removed from any thread.
unsafe impl Send for Traps {}

impl Traps {
    pub(crate) fn new() -> Result<Self> {
        // INVARIANT: There are none yet.
        Ok(Self {
            traps: Array::new(0, null_mut)?,
            len: 0,
        })
    }

    /// Fails with `EILSEQ` if no instruction starts at the address. May sleep.
    pub(crate) fn add(&mut self, facts: &Facts) -> Result {
        if self.len == self.traps.len() {
            let mut old = self.traps.iter().copied();
            self.traps = Array::new(self.len.saturating_mul(2).max(64), || {
                old.next().unwrap_or(null_mut())
            })?;
        }
        let mut trap = null_mut();
        // SAFETY: Kprobes check the address. A handler changes nothing unless it is asked to, by `Trapped`.
        to_result(unsafe { bindings::rr_trap_add(&mut trap, facts) })?;
        if let Some(place) = self.traps.get_mut(self.len) {
            // INVARIANT: It has just been added.
            (*place, self.len) = (trap, self.len.saturating_add(1));
        }
        Ok(())
    }

    /// Removes the traps that are `unwanted`, and waits for their handlers. May sleep.
    pub(crate) fn remove(&mut self, is_unwanted: impl Fn(&Facts) -> bool) {
        let all = self.traps.get_mut(..self.len).unwrap_or(&mut []);
        // The traps that stay are moved to the front.
        self.len = 0;
        for index in 0..all.len() {
            let Some(&trap) = all.get(index) else { break };
            // SAFETY: By the type invariant it is a trap, and its facts last as long as it does.
            if !is_unwanted(unsafe { &*bindings::rr_trap_facts(trap) }) {
                let displaced = all
                    .get_mut(self.len)
                    .map(|front| core::mem::replace(front, trap));
                all.get_mut(index)
                    .into_iter()
                    .zip(displaced)
                    .for_each(|(place, other)| *place = other);
                self.len = self.len.saturating_add(1);
            }
        }
        if let Some(gone @ [_, ..]) = all.get_mut(self.len..) {
            // SAFETY: They were among the first `len`, and are no longer.
            unsafe { bindings::rr_traps_remove(gone.as_mut_ptr(), gone.len()) };
        }
    }
}

impl Drop for Traps {
    fn drop(&mut self) {
        self.remove(|_| true);
    }
}

/// The code that has run into a trap, as the trap's handler sees it. Interrupts are off.
///
/// # Invariants
///
/// `registers` are those of the running trap.
pub(crate) struct Trapped<'a> {
    pub(crate) facts: &'a Facts,
    pub(crate) frame: &'a Frame,
    registers: NonNull<bindings::pt_regs>,
}

impl<'a> Trapped<'a> {
    /// # Safety
    ///
    /// The arguments are those of `rdma_reftrace_trapped`, and the result is used only within that call.
    pub(crate) unsafe fn new(
        facts: &'a Facts,
        registers: NonNull<bindings::pt_regs>,
        frame: &'a Frame,
    ) -> Self {
        Self {
            facts,
            frame,
            registers,
        }
    }

    /// For a trap at the start of a function: the frame of that function's caller.
    pub(crate) fn caller(&self) -> Option<Frame> {
        let (sp, fp) = (self.frame.sp(), self.frame.fp);
        // SAFETY: It is one word above our own frame in the same stack, which has that word. Like our own, it
        // serves only while the trap lasts.
        Some(unsafe {
            Frame::new(
                memory::peek_word(sp)?,
                sp.wrapping_add(size_of::<usize>()),
                fp,
            )
        })
    }

    /// `number` is the register's number in the instruction set.
    pub(crate) fn register(&self, number: u8) -> usize {
        // SAFETY: This is the type invariant. Any number is taken for some register.
        unsafe { bindings::rr_trap_register(self.registers.as_ptr(), number) }
    }

    /// Carries out the trapped instruction. Returns its count before and after, or `None` if it would fault.
    ///
    /// # Safety
    ///
    /// The instruction is `len` bytes long. It is a locked 32-bit `xadd`, or a `cmpxchg` if it `compares`, of the
    /// register `source` and the memory at `count`.
    pub(crate) unsafe fn perform(
        self,
        count: usize,
        source: u8,
        len: u8,
        compares: bool,
    ) -> Option<(i32, i32)> {
        let mut atomic = bindings::rr_atomic {
            count,
            before: 0,
            after: 0,
            source,
            len,
            compares,
        };
        // SAFETY: By the caller's promise it does what the CPU would have, and `self` allows that only once.
        let is_done = unsafe { bindings::rr_trap_perform(self.registers.as_ptr(), &mut atomic) };
        is_done.then_some((atomic.before, atomic.after))
    }
}
