// SPDX-License-Identifier: GPL-2.0

//! Categories and message levels. Their numbers and names are fixed; append only.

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

named_enum! {
    /// A kind of object, with its own history and its own bit in a mask.
    Category {
        Device = "device",
        Context = "context",
        Pd = "pd",
        Cq = "cq",
        Qp = "qp",
        Srq = "srq",
        Mr = "mr",
        Mw = "mw",
        Ah = "ah",
        Xrcd = "xrcd",
        Wq = "wq",
        Cm = "cm",
        Gid = "gid",
        Netdev = "netdev",
        Rxe = "rxe",
        Driver = "driver",
        Counters = "counters",
    }
}

named_enum! {
    /// How severe a message is, or the least severe that is wanted.
    Level {
        Off = "off",
        Error = "error",
        Warn = "warn",
        Info = "info",
        Debug = "debug",
    }
}

impl Level {
    /// Reads a name or a number, as typed.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        match text.trim_ascii() {
            [digit @ b'0'..=b'9'] => Self::from_number(digit.wrapping_sub(b'0').into()),
            name => Self::from_name(name),
        }
    }
}
