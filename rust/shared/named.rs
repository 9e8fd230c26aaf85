// SPDX-License-Identifier: GPL-2.0

//! Enums whose variants have names for users.

/// Defines an enum that is numbered from zero and whose variants have names for users.
macro_rules! named_enum {
    ($(#[$meta:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u8)]
        pub(crate) enum $type { $($(#[$doc])* $variant,)+ }

        #[allow(dead_code, reason = "no enum needs all of these")]
        impl $type {
            pub(crate) const COUNT: usize = [$($name),+].len();
            pub(crate) const ALL: [Self; Self::COUNT] = [$(Self::$variant),+];

            pub(crate) const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            pub(crate) fn from_number(number: usize) -> Option<Self> {
                Self::ALL.get(number).copied()
            }

            /// Ignores letter case.
            pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
                Self::ALL.into_iter().find(|it| name.eq_ignore_ascii_case(it.name().as_bytes()))
            }
        }
    };
}
pub(crate) use named_enum;
