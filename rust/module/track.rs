// SPDX-License-Identifier: GPL-2.0

//! The value of the parameter `track`.

use crate::{
    observe::Choice,
    report::ModuleNames, //
};
use core::sync::atomic::{
    AtomicU8,
    Ordering::Relaxed, //
};

/// Letter case does not count in a module's name, and `modprobe` takes a dash for an underscore.
fn plain(byte: &u8) -> u8 {
    match byte {
        b'-' => b'_',
        _ => byte.to_ascii_lowercase(),
    }
}

fn without_suffix(word: &[u8]) -> &[u8] {
    match word {
        [name @ .., b'.', b'k' | b'K', b'o' | b'O'] => name,
        name => name,
    }
}

pub(super) fn is_name(word: &[u8]) -> bool {
    let name = without_suffix(word);
    !name.is_empty()
        && name
            .iter()
            .map(plain)
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// What `names` say about the module with this name.
pub(super) fn choice(names: &ModuleNames, module: &[u8]) -> Choice {
    if names.iter().any(|name| name.eq_ignore_ascii_case(module)) {
        Choice::Named
    } else if names.iter().any(|name| name == b"auto") {
        Choice::Auto
    } else {
        Choice::Unnamed
    }
}

/// It changes under the parameter lock. A reader without that can see a mix of two values.
pub(super) struct SharedNames([AtomicU8; ModuleNames::LEN]);

impl SharedNames {
    /// It has the word `auto`.
    pub(super) const fn new() -> Self {
        let mut bytes = [const { AtomicU8::new(0) }; ModuleNames::LEN];
        (bytes[0], bytes[1]) = (AtomicU8::new(b'a'), AtomicU8::new(b'u'));
        (bytes[2], bytes[3]) = (AtomicU8::new(b't'), AtomicU8::new(b'o'));
        Self(bytes)
    }

    pub(super) fn get(&self) -> ModuleNames {
        let mut names = ModuleNames([0; ModuleNames::LEN]);
        for (to, from) in names.0.iter_mut().zip(&self.0) {
            *to = from.load(Relaxed);
        }
        names
    }

    /// Returns false, and changes nothing, if they do not fit.
    pub(super) fn set<'a>(&self, names: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
        let bytes = names.flat_map(|name| without_suffix(name).iter().map(plain).chain([0]));
        let fits = bytes.clone().count() <= ModuleNames::LEN;
        let copies = self.0.iter().zip(bytes.chain(core::iter::repeat(0)));
        copies
            .filter(|_| fits)
            .for_each(|(to, from)| to.store(from, Relaxed));
        fits
    }
}
