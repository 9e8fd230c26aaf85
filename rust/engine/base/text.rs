// SPDX-License-Identifier: GPL-2.0

//! Keeps text from outside from breaking a line of fields.

use super::symbols::{
    Name,
    Piece,
    Symbols, //
};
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

fn escape(f: &mut dyn Write, text: &[u8], keep_spaces: bool) -> Result {
    let is_plain = |byte: u8| match byte {
        b' ' | b'=' => keep_spaces,
        b'\\' | b'"' => false,
        _ => byte.is_ascii_graphic(),
    };
    for run in text.split_inclusive(|byte| !is_plain(*byte)) {
        let (plain, other) = match run {
            [plain @ .., last] if !is_plain(*last) => (plain, Some(last)),
            plain => (plain, None),
        };
        f.write_str(core::str::from_utf8(plain).unwrap_or_default())?;
        other.map_or(Ok(()), |byte| write!(f, "\\x{byte:02x}"))?;
    }
    Ok(())
}

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.0 {
            b"" => f.write_str("-"),
            b"-" => f.write_str("\\x2d"),
            text => escape(f, text, false),
        }
    }
}

fn escape_pieces(f: &mut Formatter<'_>, mut pieces: impl Iterator<Item = Piece>) -> Result {
    let first = pieces.next();
    Escaped(first.as_ref().map_or(&[], Piece::bytes)).fmt(f)?;
    pieces.try_for_each(|piece| escape(f, piece.bytes(), false))
}

/// The text of a name, as [`Escaped`] would give it.
pub(crate) struct EscapedName<'a>(pub(crate) &'a Symbols, pub(crate) Name);

impl Display for EscapedName<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        escape_pieces(f, self.0.pieces(self.1))
    }
}

/// The same for the path of a cgroup.
pub(crate) struct EscapedCgroup<'a>(pub(crate) &'a Symbols, pub(crate) Name);

impl Display for EscapedCgroup<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        escape_pieces(f, self.0.cgroup_pieces(self.1))
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_char('"')?;
        escape(f, self.0, true)?;
        f.write_char('"')
    }
}

/// Escapes all that is written through it, for a value that is put together from pieces.
pub(crate) struct Escaping<'a>(pub(crate) &'a mut dyn Write);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> Result {
        escape(self.0, text.as_bytes(), false)
    }
}
