// SPDX-License-Identifier: GPL-2.0

//! The module parameters of helpers/params.c.

use super::bindings;

#[derive(Clone, Copy)]
pub(crate) enum Param {
    DebugMask,
    StackMask,
    DebugLevel,
    StuckSecs,
    ClearFindings,
    Callers,
    CheckWalks,
    GrowthSecs,
    Track,
    ProgramStacks,
    RunCgroup,
}

impl Param {
    pub(crate) fn from_c(param: bindings::rr_param) -> Self {
        match param {
            bindings::RR_DEBUG_MASK => Self::DebugMask,
            bindings::RR_STACK_MASK => Self::StackMask,
            bindings::RR_DEBUG_LEVEL => Self::DebugLevel,
            bindings::RR_CLEAR_FINDINGS => Self::ClearFindings,
            bindings::RR_CALLERS => Self::Callers,
            bindings::RR_CHECK_WALKS => Self::CheckWalks,
            bindings::RR_GROWTH_SECS => Self::GrowthSecs,
            bindings::RR_TRACK => Self::Track,
            bindings::RR_PROGRAM_STACKS => Self::ProgramStacks,
            bindings::RR_RUN_CGROUP => Self::RunCgroup,
            _ => Self::StuckSecs,
        }
    }
}

/// Proof that no parameter is being read or written by anybody else.
pub(crate) struct Locked(());

pub(crate) fn locked<R>(f: impl FnOnce(&Locked) -> R) -> R {
    // SAFETY: It only takes a mutex.
    unsafe { bindings::rr_params_lock() };
    let result = f(&Locked(()));
    // SAFETY: We took it just above.
    unsafe { bindings::rr_params_unlock() };
    result
}

impl Locked {
    /// # Safety
    ///
    /// The caller holds the parameter lock, as the kernel does when it calls a setter.
    pub(crate) unsafe fn assume() -> Self {
        Self(())
    }

    /// `None` if the user did not set it.
    pub(crate) fn ring_kb(&self) -> Option<u32> {
        // SAFETY: The lock keeps writers away.
        Some(unsafe { bindings::rr_ring_kb }).filter(|it| *it != u32::MAX)
    }

    pub(crate) fn set_ring_kb(&self, value: u32) {
        // SAFETY: The lock keeps readers and writers away.
        unsafe { bindings::rr_ring_kb = value };
    }

    /// Zero, but in a test.
    pub(crate) fn origin(&self) -> u64 {
        // SAFETY: The lock keeps writers away.
        unsafe { bindings::rr_origin() }
    }

    pub(crate) fn max_objects(&self) -> u32 {
        // SAFETY: The lock keeps writers away.
        unsafe { bindings::rr_max_objects }
    }

    pub(crate) fn max_findings(&self) -> u32 {
        // SAFETY: The lock keeps writers away.
        unsafe { bindings::rr_max_findings }
    }

    pub(crate) fn max_symbols(&self) -> u32 {
        // SAFETY: The lock keeps writers away.
        unsafe { bindings::rr_max_symbols }
    }
}
