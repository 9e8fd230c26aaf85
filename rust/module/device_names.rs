// SPDX-License-Identifier: GPL-2.0

//! The value of the parameter `watch`.

use crate::report::DeviceNames;
use core::sync::atomic::{
    AtomicU8,
    Ordering::Relaxed, //
};

/// It changes under the parameter lock. A reader without that can see a mix of two values.
pub(super) struct SharedNames([AtomicU8; DeviceNames::LEN]);

impl SharedNames {
    pub(super) const fn new() -> Self {
        Self([const { AtomicU8::new(0) }; DeviceNames::LEN])
    }

    pub(super) fn get(&self) -> DeviceNames {
        let mut names = DeviceNames([0; DeviceNames::LEN]);
        for (to, from) in names.0.iter_mut().zip(&self.0) {
            *to = from.load(Relaxed);
        }
        names
    }

    /// Returns false, and changes nothing, if they do not fit.
    pub(super) fn set<'a>(&self, names: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
        let bytes = names.flat_map(|it| it.iter().copied().chain([0]));
        let fits = bytes.clone().count() <= DeviceNames::LEN;
        let copies = self.0.iter().zip(bytes.chain(core::iter::repeat(0)));
        copies
            .filter(|_| fits)
            .for_each(|(to, from)| to.store(from, Relaxed));
        fits
    }
}
