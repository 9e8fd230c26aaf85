// SPDX-License-Identifier: GPL-2.0

//! What the hooks remember in the cache of the symbols, so that a birth need not work it out again.

#[derive(Clone, Copy)]
pub(super) enum Topic {
    /// The name of a device, by its index.
    Device = 1,
    /// The module that a kernel object is for.
    Client,
    /// The frame of a stack that is in a given module.
    ClientsCall,
    /// The name of a constant text, by its address.
    Text,
    /// The module of a site.
    Module,
}

impl Topic {
    /// The key of an answer that depends on nothing but these `facts`.
    #[inline(always)]
    pub(super) fn key(self, facts: &[usize]) -> usize {
        let seed = (self as usize).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let mix = |hash: usize, fact: &usize| {
            (hash ^ fact)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        };
        facts.iter().fold(seed, mix)
    }
}
