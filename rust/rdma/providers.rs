// SPDX-License-Identifier: GPL-2.0

//! The modules that have registered an RDMA device, such as `mlx5_ib`.

use super::Device;
use crate::os::{
    bindings,
    error::Result,
    module::Module,
    sync::{
        Mutex,
        MutexClass, //
    }, //
};
use core::sync::atomic::{
    AtomicUsize,
    Ordering::Relaxed, //
};

/// More than there are providers for Linux.
const MOST: usize = 32;

/// # Invariants
///
/// Each of `modules` is zero, or the address of a `struct module` that is not freed before
/// [`Providers::forget`] has been called for it.
pub(crate) struct Providers {
    modules: [AtomicUsize; MOST],
    /// While it is held, no module is forgotten.
    reading: Mutex<()>,
}

impl Providers {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            modules: [const { AtomicUsize::new(0) }; MOST],
            reading: Mutex::new(MutexClass::Providers, ())?,
        })
    }

    /// Works in any context.
    pub(crate) fn add(&self, device: &Device) {
        let module = read!(device, device_module);
        let has_it = |place: &AtomicUsize| place.load(Relaxed) == module;
        let claim =
            |place: &AtomicUsize| place.compare_exchange(0, module, Relaxed, Relaxed).is_ok();
        // INVARIANT: A driver's exit function removes its devices, and we hear that it leaves after that.
        let _ = self.modules.iter().any(has_it) || self.modules.iter().any(claim);
    }

    /// Call it for every module that leaves. May sleep.
    pub(crate) fn forget(&self, module: &Module) {
        let _no_reader = self.reading.lock();
        for place in &self.modules {
            let _ = place.compare_exchange(module.address(), 0, Relaxed, Relaxed);
        }
    }

    /// A bit for each of the first 64 `addresses`, which is set if that is in a provider. May sleep.
    pub(crate) fn among(&self, addresses: &[usize]) -> u64 {
        let _modules_stay = self.reading.lock();
        let modules = self.modules.iter().map(|place| place.load(Relaxed));
        let mut found = 0;
        for module in modules.filter(|module| *module != 0) {
            for (bit, address) in (0..u64::BITS).zip(addresses) {
                // SAFETY: By the type invariant the module is there, since we hold `reading`.
                let has = unsafe { bindings::rr_module_has(module as *const _, *address) };
                found |= u64::from(has).wrapping_shl(bit);
            }
        }
        found
    }
}

/// Whether any thread holds the network stack's global lock.
pub(crate) fn is_rtnl_locked() -> bool {
    // SAFETY: It only reads the lock.
    unsafe { bindings::rr_rtnl_is_locked() }
}
