// SPDX-License-Identifier: GPL-2.0

//! The kinds of object, and all that the engine knows of each.
//!
//! A new kind is a row at the end of this table, its hooks in `observe`, and a test. The numbers
//! and names are fixed. `enum reftrace_category` and the drivers' `Category` repeat them, and a
//! test compares the three.

use super::{
    mask::Mask,
    named::named_enum, //
};

/// It is recorded unless `debug_mask` says otherwise.
const DEFAULT: u8 = 1 << 0;
/// Clients make it with verbs or the CM, and must destroy it. Each owner has counters for it.
const VERB: u8 = 1 << 1;
/// The stack makes it for a device, and it goes only after the device does.
const FIXTURE: u8 = 1 << 2;
/// History calls it by its own name, not by its device's.
const OWN_NAME: u8 = 1 << 3;

/// Each row is a category, its name, its flags, and the kinds whose objects raise its count.
macro_rules! kinds {
    ($($variant:ident = $name:literal, $noun:literal, $flags:expr, [$($child:ident),*];)+) => {
        named_enum! {
            /// A kind of object, with its own history and its own bit in a mask.
            Category { $($variant = $name,)+ }
        }

        impl Category {
            /// What a sentence calls an object of this kind, such as "CM id".
            #[allow(dead_code)]
            pub(crate) const fn noun(self) -> &'static str {
                match self { $(Self::$variant => $noun,)+ }
            }

            const fn flags(self) -> u8 {
                match self { $(Self::$variant => $flags,)+ }
            }

            /// The kinds that must be covered too, for its count to be explained.
            pub(crate) const fn counted_children(self) -> Mask {
                match self { $(Self::$variant => const { Mask::of(&[$(Self::$child),*]) },)+ }
            }
        }
    };
}

kinds! {
    Device   = "device",   "device",          DEFAULT,            [];
    Context  = "context",  "context",         DEFAULT | VERB,     [];
    Pd       = "pd",       "PD",              DEFAULT | VERB,     [Qp, Srq, Mr, Mw, Ah, Wq];
    Cq       = "cq",       "CQ",              DEFAULT | VERB,     [Qp, Srq, Wq];
    Qp       = "qp",       "QP",              DEFAULT | VERB,     [];
    Srq      = "srq",      "SRQ",             DEFAULT | VERB,     [Qp];
    Mr       = "mr",       "MR",              DEFAULT | VERB,     [];
    Mw       = "mw",       "MW",              DEFAULT | VERB,     [];
    Ah       = "ah",       "AH",              DEFAULT | VERB,     [];
    Xrcd     = "xrcd",     "XRCD",            DEFAULT | VERB,     [];
    Wq       = "wq",       "WQ",              DEFAULT | VERB,     [];
    Cm       = "cm",       "CM id",           DEFAULT | VERB,     [];
    Gid      = "gid",      "GID entry",       DEFAULT | FIXTURE,  [];
    Netdev   = "netdev",   "netdev",          DEFAULT | OWN_NAME, [];
    Rxe      = "rxe",      "rxe element",     FIXTURE,            [];
    Driver   = "driver",   "driver object",   DEFAULT | OWN_NAME, [];
    Counters = "counters", "counter",         0,                  [];
    Mad      = "mad",      "MAD object",      DEFAULT,            [];
    Mcast    = "mcast",    "multicast group", DEFAULT,            [];
    Vendor   = "vendor",   "vendor object",   DEFAULT | VERB,     [];
}

impl Category {
    pub(crate) fn has_own_name(self) -> bool {
        self.flags() & OWN_NAME != 0
    }

    /// Every kind that can hold an object of this kind, whether or not its count shows that.
    pub(crate) fn holders(self) -> Mask {
        match self {
            Self::Device | Self::Context => Mask::VERBS,
            Self::Gid => Mask::of(&[Self::Qp, Self::Ah, Self::Cm]),
            Self::Netdev => Mask::of(&[Self::Gid]),
            Self::Qp => Mask::of(&[Self::Mcast]),
            Self::Xrcd => Mask::of(&[Self::Srq]),
            _ => self.counted_children(),
        }
    }
}

impl Mask {
    pub(crate) const DEFAULT: Self = Self::having(DEFAULT);
    pub(crate) const VERBS: Self = Self::having(VERB);
    pub(crate) const FIXTURES: Self = Self::having(FIXTURE);

    const fn having(flag: u8) -> Self {
        let (mut mask, mut categories) = (Self::NONE, Category::ALL.as_slice());
        while let [first, rest @ ..] = categories {
            if first.flags() & flag != 0 {
                mask = mask.with(Self::of(&[*first]));
            }
            categories = rest;
        }
        mask
    }
}
