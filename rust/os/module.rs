// SPDX-License-Identifier: GPL-2.0

//! Other modules, as they come and go.

use super::{
    bindings,
    c_bytes,
    error::{
        to_result,
        Result, //
    },
    platform::{
        Array,
        Buffer, //
    }, //
};
use core::{
    ops::{
        Deref,
        Range, //
    },
    ptr::NonNull, //
};

pub(crate) fn our_version() -> &'static [u8] {
    let [text @ .., _nul] = bindings::RR_VERSION;
    text
}

/// Room for the name of a module, or of a function that we hook.
const NAME_MAX: usize = 64;

/// # Invariants
///
/// The module stays for as long as this does: it is [`Pinned`], C is telling us of it, a module that
/// stays uses it, or the caller of [`for_each`] has promised so.
#[repr(transparent)]
pub(crate) struct Module(NonNull<bindings::module>);

impl Module {
    pub(crate) fn name(&self) -> &[u8] {
        // SAFETY: By the type invariant it is alive, and its name never changes.
        unsafe { c_bytes(bindings::rr_module_name(self.0.as_ptr())) }
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        // SAFETY: By the type invariant it is alive.
        unsafe { bindings::rr_module_has(self.0.as_ptr(), address) }
    }

    pub(crate) fn is_live_patch(&self) -> bool {
        // SAFETY: By the type invariant it is alive.
        unsafe { bindings::rr_module_is_patch(self.0.as_ptr()) }
    }

    /// Whether its init function has still to finish.
    pub(crate) fn is_coming(&self) -> bool {
        // SAFETY: By the type invariant it is alive.
        unsafe { bindings::rr_module_is_coming(self.0.as_ptr()) }
    }

    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }

    /// The modules whose symbols it uses, but for ours.
    pub(crate) fn libraries(&self) -> impl Iterator<Item = Self> + '_ {
        let library = |index| {
            // SAFETY: By the type invariant it is alive, and it has had all its symbols since before we saw it.
            NonNull::new(unsafe { bindings::rr_module_library(self.0.as_ptr(), index) })
        };
        // INVARIANT: This module uses each of them.
        (0..=u32::MAX).map_while(library).map(Self)
    }

    /// Where its code lies, or that of its init functions. The latter is freed once they have run.
    pub(crate) fn text(&self, is_init: bool) -> Range<usize> {
        let mut size = 0;
        // SAFETY: By the type invariant it is alive.
        let start = unsafe { bindings::rr_module_text(self.0.as_ptr(), is_init, &mut size) };
        start..start.saturating_add(size)
    }

    /// The address of its one function of this name.
    pub(crate) fn function(&self, name: &str) -> Option<usize> {
        let mut buffer = [0; NAME_MAX];
        let name = Buffer::format(&mut buffer, format_args!("{name}"));
        // SAFETY: By the type invariant it is alive, and `name` is a C string.
        let address = unsafe { bindings::rr_module_function(self.0.as_ptr(), name.as_c_str()) };
        (address != 0).then_some(address)
    }

    /// The address of its one variable of this name that has the size of an `xarray`.
    pub(crate) fn xarray(&self, name: &str) -> Option<usize> {
        let mut buffer = [0; NAME_MAX];
        let name = Buffer::format(&mut buffer, format_args!("{name}"));
        // SAFETY: By the type invariant it is alive, and `name` is a C string.
        let address = unsafe { bindings::rr_module_xarray(self.0.as_ptr(), name.as_c_str()) };
        (address != 0).then_some(address)
    }
}

/// Visits each other module that has not begun to unload. May sleep.
///
/// # Safety
///
/// A [`Watch`] exists, and `rdma_reftrace_module_leaving` cannot return meanwhile.
pub(crate) unsafe fn for_each(mut visit: impl FnMut(&Module)) -> Result {
    let mut modules = Array::new(0, || None::<NonNull<bindings::module>>)?;
    loop {
        // SAFETY: An optional `NonNull` is a pointer, and it stores no more than it is told there is room for.
        let len = unsafe { bindings::rr_modules(modules.as_mut_ptr().cast(), modules.len()) };
        if len <= modules.len() {
            // INVARIANT: The kernel tells us before it frees a module, which the caller holds up.
            modules
                .iter()
                .take(len)
                .flatten()
                .for_each(|module| visit(&Module(*module)));
            return Ok(());
        }
        modules = Array::new(len.saturating_mul(2), || None)?;
    }
}

/// A module that cannot be unloaded until this is dropped.
pub(crate) struct Pinned(Module);

impl Pinned {
    /// One that has only begun to load is not found.
    pub(crate) fn find(name: &str) -> Option<Self> {
        let mut buffer = [0; NAME_MAX];
        let name = Buffer::format(&mut buffer, format_args!("{name}"));
        // SAFETY: `name` is a C string.
        NonNull::new(unsafe { bindings::rr_module_get(name.as_c_str()) }).map(|it| Self(Module(it)))
    }
}

impl Deref for Pinned {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: `find` took this reference.
        unsafe { bindings::rr_module_put(self.0 .0.as_ptr()) };
    }
}

/// While this exists, C tells us of every module that loads or unloads.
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
