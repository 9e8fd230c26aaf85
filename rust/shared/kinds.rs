// SPDX-License-Identifier: GPL-2.0

//! The kinds of object, and all that the engine and the tool know of each.
//!
//! A new kind is a row at the end of the table below. Documentation/contributing.rst walks through
//! the rest. Users know a kind by its number and its name, so a row is never moved or removed.

use super::{
    mask::Mask,
    named::named_enum, //
};

/// A fact that is true of some kinds of object.
#[derive(Clone, Copy)]
pub(crate) enum Trait {
    /// The kind is recorded unless `debug_mask` says otherwise.
    Default,
    /// Clients make such objects with verbs or the CM. `counters` counts them for each owner. This
    /// implies `ClientMade`.
    Verb,
    /// The client that makes such an object must destroy it before the client unloads.
    ClientMade,
    /// Objects of every `Verb` kind live within such an object, though its count leaves them out.
    Container,
    /// Such objects come and go with the host's hardware, so more of them are no sign of a leak.
    Hardware,
    /// The stack makes such objects for a device, and frees them only after the device has gone.
    Fixture,
    /// History calls such an object by its own name, not by its device's.
    OwnName,
    /// The core frees such an object even while it is in use. It refuses to free the other kinds.
    FreedWhileUsed,
    /// The core takes a reference for each child, so the children tell how many are the core's.
    CoreHolds,
    /// The puts are inline code, which no probe sees.
    PutsUnseen,
    /// Traffic takes the references, so their number follows the load and is no sign of a leak.
    HeldByTraffic,
    /// One task waits for several such objects at once, so one wait is never inside another.
    WaitedTogether,
    /// Such an object can pin memory.
    Memory,
    /// That memory has a local and a remote key.
    Keys,
    /// Such an object has a state, as a QP has.
    State,
    /// Such an object is a connection. Its state is its last event, and it holds its GID entry more
    /// often than its edge to that entry shows.
    Connection,
    /// If the provider fails to destroy such an object, uverbs frees the object's handle anyway. The
    /// address can then be used again while the object lives.
    OutlivesHandle,
    /// The ledger keeps only a receipt for such a resource, and history has nothing of it.
    Receipt,
}

/// A row has a kind's name, its noun in a sentence, its traits, and the kinds that its objects hold.
/// A parent in `counts` has a use count that includes the object. A parent in `holds` does not.
macro_rules! kinds {
    ($($kind:ident = $name:literal, $noun:literal, [$($trait:ident),*]
        $(, counts [$($counted:ident),+])? $(, holds [$($held:ident),+])?;)+) => {
        named_enum! {
            /// A kind of object, with its own history and its own bit in a mask.
            Category { $($kind = $name,)+ }
        }

        impl Category {
            /// What a sentence calls an object of this kind, such as "CM id".
            pub(crate) const fn noun(self) -> &'static str {
                match self { $(Self::$kind => $noun,)+ }
            }

            #[inline(always)]
            pub(crate) const fn is(self, wanted: Trait) -> bool {
                let traits: u32 = match self { $(Self::$kind => 0 $(| 1 << Trait::$trait as u32)*,)+ };
                traits.wrapping_shr(wanted as u32) & 1 != 0
            }

            /// The kinds of parent that count an object of this kind, and the other kinds of parent.
            const fn parents(self) -> (Mask, Mask) {
                match self {
                    $(Self::$kind => (
                        Mask::of(&[$($(Self::$counted),+)?]),
                        Mask::of(&[$($(Self::$held),+)?]),
                    ),)+
                }
            }

            /// The kinds that have to be recorded too, for this kind's count to be explained.
            pub(crate) const fn counted_children(self) -> Mask {
                match self { $(Self::$kind => const { Self::$kind.children(true) },)+ }
            }

            /// Every kind that can hold an object of this kind, whether or not its count shows that.
            pub(crate) const fn holders(self) -> Mask {
                match self { $(Self::$kind => const { Self::$kind.children(false) },)+ }
            }
        }
    };
}

kinds! {
    Device   = "device",   "device",          [Default, Container, Hardware];
    Context  = "context",  "context",         [Default, Verb, Container];
    Pd       = "pd",       "PD",              [Default, Verb, FreedWhileUsed];
    Cq       = "cq",       "CQ",              [Default, Verb];
    Qp       = "qp",       "QP",              [Default, Verb, State], counts [Pd, Cq, Srq], holds [Gid];
    Srq      = "srq",      "SRQ",             [Default, Verb], counts [Pd, Cq], holds [Xrcd];
    Mr       = "mr",       "MR",              [Default, Verb, Memory, Keys], counts [Pd];
    Mw       = "mw",       "MW",              [Default, Verb], counts [Pd];
    Ah       = "ah",       "AH",              [Default, Verb], counts [Pd], holds [Gid];
    Xrcd     = "xrcd",     "XRCD",            [Default, Verb];
    Wq       = "wq",       "WQ",              [Default, Verb], counts [Pd, Cq];
    Cm       = "cm",       "CM id",           [Default, Verb, State, Connection], holds [Gid];
    Gid      = "gid",      "GID entry",       [Default, Fixture, CoreHolds], holds [Netdev];
    Netdev   = "netdev",   "netdev",          [Default, OwnName, Hardware, PutsUnseen, WaitedTogether];
    Rxe      = "rxe",      "rxe element",     [Fixture, HeldByTraffic];
    Driver   = "driver",   "driver object",   [Default, OwnName];
    Counters = "counters", "counter",         [];
    Mad      = "mad",      "MAD object",      [Default, ClientMade];
    Mcast    = "mcast",    "multicast group", [Default], holds [Qp];
    Vendor   = "vendor",   "vendor object",   [Default, Verb, Memory, OutlivesHandle];
    Umem     = "umem",     "umem",            [Default, Receipt];
    Mmap     = "mmap",     "mmap entry",      [Default, Receipt];
    Rw       = "rw",       "rdma_rw context", [Default, Receipt];
}

impl Category {
    /// The kinds whose rows name this kind as a parent.
    const fn children(self, only_counted: bool) -> Mask {
        let (mut children, mut kinds) = (Mask::NONE, Self::ALL.as_slice());
        while let [kind, rest @ ..] = kinds {
            let (counted, held) = kind.parents();
            let is_within = self.is(Trait::Container) && kind.is(Trait::Verb);
            if counted.has(self) || (!only_counted && (held.has(self) || is_within)) {
                children = children.with(Mask::of(&[*kind]));
            }
            kinds = rest;
        }
        children
    }
}

impl Mask {
    pub(crate) const DEFAULT: Self = Self::having(Trait::Default);
    pub(crate) const VERBS: Self = Self::having(Trait::Verb);
    pub(crate) const CLIENT_MADE: Self = Self::having(Trait::ClientMade).with(Self::VERBS);
    pub(crate) const FIXTURES: Self = Self::having(Trait::Fixture);

    const fn having(wanted: Trait) -> Self {
        let (mut mask, mut kinds) = (Self::NONE, Category::ALL.as_slice());
        while let [kind, rest @ ..] = kinds {
            if kind.is(wanted) {
                mask = mask.with(Self::of(&[*kind]));
            }
            kinds = rest;
        }
        mask
    }
}
