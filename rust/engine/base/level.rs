// SPDX-License-Identifier: GPL-2.0

//! Message levels. Their numbers and names are fixed.

use super::named::named_enum;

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
