// SPDX-License-Identifier: GPL-2.0

//! Which modules use the RDMA stack, and which of them are libraries of which others, as `rtrs_core` is of `rtrs_client`.
//!
//! A pair is kept after its modules have gone, because what they have leaked can be found later.

use crate::{
    engine::base::{
        lock::Lock,
        symbols::{
            Marker,
            Name, //
        }, //
    },
    os::platform::{
        Array,
        LockClass,
        NoMemory, //
    }, //
};

/// With more pairs than this, the oldest is forgotten.
const PAIRS: usize = 128;

/// Each pair is a client and its library, or no name for the stack itself. The newest is first.
pub(crate) struct Users(Lock<Array<(Name, Name)>>);

impl Users {
    pub(super) fn new() -> Result<Self, NoMemory> {
        Ok(Self(Lock::new(
            LockClass::Leaf,
            Array::new(PAIRS, Default::default)?,
        )))
    }

    /// The module `client` calls functions of the module `library`.
    pub(crate) fn add(&self, client: Name, library: Name) {
        let mut carried = (client, library);
        for place in self.0.lock().iter_mut() {
            carried = core::mem::replace(place, carried);
            if carried == (client, library) {
                break;
            }
        }
    }

    pub(crate) fn has(&self, client: Name, library: Name) -> bool {
        library != Name::NONE && self.0.lock().contains(&(client, library))
    }

    pub(crate) fn add_user(&self, module: Name) {
        self.add(module, Name::NONE);
    }

    pub(crate) fn is_user(&self, module: Name) -> bool {
        module != Name::NONE && self.0.lock().contains(&(module, Name::NONE))
    }

    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        for (client, library) in self.0.lock().iter() {
            marker.name(*client);
            marker.name(*library);
        }
    }
}
