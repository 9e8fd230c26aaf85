// SPDX-License-Identifier: GPL-2.0

//! Blocked threads: those that sleep and take no signal, which `ps` shows in the state `D`.

use super::{
    bindings,
    memory,
    platform::{
        Os,
        Platform, //
    }, //
};

/// Calls `visit` with the id of each blocked thread. Each pass over the kernel's threads fills
/// `buffer`, so one that wakes or blocks between two passes can shift another out of sight. May sleep.
pub(crate) fn for_each(buffer: &mut [u32], mut visit: impl FnMut(u32)) {
    let mut done = 0;
    loop {
        // SAFETY: It stores no more than it is told there is room for.
        let len = unsafe { bindings::rr_blocked_threads(done, buffer.as_mut_ptr(), buffer.len()) };
        for thread in buffer.iter().take(len) {
            Os::relax();
            visit(*thread);
        }
        if len == 0 || len < buffer.len() {
            return;
        }
        done = done.saturating_add(len);
    }
}

/// A thread's return addresses, innermost first. There are none unless it is blocked.
pub(crate) fn stack_of(thread: u32, buffer: &mut [usize]) -> &[usize] {
    // SAFETY: It stores no more than it is told there is room for.
    let len = unsafe { bindings::rr_stack_of(thread, buffer.as_mut_ptr(), buffer.len() as u32) };
    buffer.get(..len as usize).unwrap_or(&[])
}

/// A blocked thread at one moment.
pub(crate) struct Sleep(bindings::rr_sleep);

impl Sleep {
    pub(crate) fn of(thread: u32) -> Option<Self> {
        let mut sleep = bindings::rr_sleep {
            switches: 0,
            stack_used: 0,
            stack_end: 0,
        };
        // SAFETY: It only looks the thread up under RCU, and fills in `sleep`.
        unsafe { bindings::rr_sleep_of(thread, &mut sleep) }.then_some(Self(sleep))
    }

    /// How often the thread has left a CPU. While this stays the same, it has not run.
    pub(crate) fn switches(&self) -> usize {
        self.0.switches
    }

    /// The words on its stack, for as long as those can be read. If it has woken, they mean nothing.
    pub(crate) fn words(&self) -> impl Iterator<Item = usize> {
        /// No kernel's stack has more.
        const MOST: usize = 8192;
        let places = (self.0.stack_used..self.0.stack_end).step_by(size_of::<usize>());
        places.take(MOST).map_while(memory::peek_word)
    }
}
