// SPDX-License-Identifier: GPL-2.0

//! Decides when hot functions have thunks: always, except while a live patch is being loaded.

use super::{
    hook_state::State,
    Hook,
    Observer, //
};
use crate::os::{
    hook::{
        take_functions,
        yield_functions,
        Attachment,
        Attachments,
        Thunks, //
    },
    module::Module,
    platform::List, //
};

pub(super) type Named = List<(&'static Hook, State)>;

impl Attachments<Observer> for Named {
    fn each(&mut self) -> impl Iterator<Item = &mut Attachment<Observer>> {
        self.iter_mut()
            .filter_map(|(_, state)| state.attachment_mut())
    }
}

pub(super) struct Means {
    pub(super) thunks: Thunks,
    /// The address of each live patch whose init function has still to finish.
    loading_patches: List<usize>,
}

impl Means {
    /// # Safety
    ///
    /// As for [`Thunks::new`].
    pub(super) unsafe fn new() -> Self {
        Self {
            // SAFETY: The caller promises this.
            thunks: unsafe { Thunks::new() },
            loading_patches: List::default(),
        }
    }

    /// Puts each attachment on the cheapest means that it can have now.
    pub(super) fn arrange(&mut self, named: &mut Named, observer: &Observer) {
        match self.loading_patches.iter().next() {
            Some(_) => yield_functions(&mut self.thunks, named),
            None => take_functions(&mut self.thunks, named),
        }
        for (hook, state) in named.iter_mut() {
            if let Some(Err(error)) = state.attachment_mut().map(Attachment::settle) {
                *state = State::of(Err(error), hook.probe.name, observer);
                hook.end_waits(observer);
            }
        }
    }

    /// Call it when a live patch begins or ends its loading, or leaves. Then call `arrange`.
    pub(super) fn note_patch(&mut self, module: &Module, observer: &Observer) {
        let address = module.address();
        self.loading_patches.retain(|patch| *patch != address);
        if module.is_coming() && self.loading_patches.push(address).is_err() {
            let why = "no memory to make way for a live patch";
            observer.recorder.own_error(format_args!("{why}"));
        }
    }
}
