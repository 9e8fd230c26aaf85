// SPDX-License-Identifier: GPL-2.0

//! Other modules, as they come and go.

use crate::{
    bindings,
    control, //
};
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

pub(crate) fn our_version() -> &'static [u8] {
    let [text @ .., _nul] = bindings::RR_VERSION;
    text
}

#[repr(transparent)]
pub(crate) struct Module(Opaque<bindings::module>);

impl Module {
    pub(crate) fn name(&self) -> &[u8] {
        // SAFETY: The module is alive for the borrow, and its name never changes.
        unsafe { super::c_bytes(bindings::rr_module_name(self.0.get())) }
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        // SAFETY: The module is alive for the borrow.
        unsafe { bindings::rr_module_has(self.0.get(), address) }
    }

    pub(crate) fn address(&self) -> usize {
        self.0.get() as usize
    }
}

/// While this exists, [`control`] hears of every module that loads or unloads.
pub(crate) struct Watch(());

impl Watch {
    pub(crate) fn start() -> Result<Self> {
        // SAFETY: The notifier is static, and registering it twice is refused.
        to_result(unsafe { bindings::rr_watch_modules() }).map(|()| Self(()))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: `start` registered it.
        unsafe { bindings::rr_unwatch_modules() };
    }
}

#[no_mangle]
extern "C" fn rdma_reftrace_module_event(module: &Module, coming: bool) {
    match coming {
        true => control::module_coming(module),
        false => control::module_going(module),
    };
}
