// SPDX-License-Identifier: GPL-2.0

//! The lock that stands in for the kernel's raw spinlock.

use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Relaxed, Release},
};

#[derive(Default)]
pub struct Spin(AtomicBool);

impl Spin {
    #[inline(always)]
    pub fn lock(&self) {
        while self.0.swap(true, Acquire) {
            self.wait();
        }
    }

    /// Unlike in the kernel, the holder can be preempted.
    #[cold]
    fn wait(&self) {
        for _ in 0..1000 {
            if !self.0.load(Relaxed) {
                return;
            }
            std::hint::spin_loop();
        }
        std::thread::yield_now();
    }

    #[inline(always)]
    pub fn unlock(&self) {
        self.0.store(false, Release);
    }
}
