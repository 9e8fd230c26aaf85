// SPDX-License-Identifier: GPL-2.0

//! Keeps text from outside from breaking a line of fields.

use core::fmt::{
    Display,
    Formatter,
    Result,
    Write, //
};

/// Text from outside, made safe to be a field's value.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

/// The same for the inside of quotes, where spaces and `=` are harmless.
pub(crate) struct Quoted<'a>(pub(crate) &'a [u8]);

fn escape(f: &mut dyn Write, text: &[u8], also_plain: &[u8]) -> Result {
    for &byte in text {
        match byte.is_ascii_graphic() && !b"\\\"=".contains(&byte) || also_plain.contains(&byte) {
            true => f.write_char(byte.into())?,
            false => write!(f, "\\x{byte:02x}")?,
        }
    }
    Ok(())
}

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.0 {
            b"" => f.write_str("-"),
            b"-" => f.write_str("\\x2d"),
            text => escape(f, text, b""),
        }
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_char('"')?;
        escape(f, self.0, b" =")?;
        f.write_char('"')
    }
}

/// Escapes all that is written through it, for a value that is put together from pieces.
pub(crate) struct Escaping<'a>(pub(crate) &'a mut dyn Write);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> Result {
        escape(self.0, text.as_bytes(), b"")
    }
}
