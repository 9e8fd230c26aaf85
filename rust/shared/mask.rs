// SPDX-License-Identifier: GPL-2.0

//! Sets of categories, as users type and read them.

use super::kinds::Category;
use core::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mask(u32);

/// Why a text is not a mask.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum MaskError<'a> {
    Empty,
    UnknownName(&'a [u8]),
    UnknownBit(&'a [u8], u32),
}

impl Mask {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self::of(&Category::ALL);

    pub(crate) const fn of(mut categories: &[Category]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = categories {
            bits |= 1u32.wrapping_shl(*first as u32);
            categories = rest;
        }
        Self(bits)
    }

    pub(crate) const fn from_bits(bits: u32) -> Self {
        Self(bits & Self::ALL.0)
    }

    pub(crate) const fn bits(self) -> u32 {
        self.0
    }

    pub(crate) const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) const fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline(always)]
    pub(crate) const fn has(self, category: Category) -> bool {
        self.0.wrapping_shr(category as u32) & 1 != 0
    }

    pub(crate) const fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Category> {
        Category::ALL.into_iter().filter(move |it| self.has(*it))
    }

    /// Applies `text` to this mask. A text that starts with a sign edits it; others replace it.
    pub(crate) fn parse(self, text: &[u8]) -> Result<Self, MaskError<'_>> {
        let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b",|".contains(byte);
        let mut mask = None;
        for word in text.split(is_separator).filter(|word| !word.is_empty()) {
            mask = Some(match word {
                [b'+', name @ ..] if !name.is_empty() => mask.unwrap_or(self).with(term(name)?),
                [b'-', name @ ..] if !name.is_empty() => mask.unwrap_or(self).without(term(name)?),
                name => mask.unwrap_or(Self::NONE).with(term(name)?),
            });
        }
        mask.ok_or(MaskError::Empty)
    }
}

impl From<Category> for Mask {
    fn from(category: Category) -> Self {
        Self::of(&[category])
    }
}

fn number(word: &[u8]) -> Option<u64> {
    let (digits, radix) = match word {
        [b'0', b'x' | b'X', digits @ ..] => (digits, 16),
        digits => (digits, 10),
    };
    u64::from_str_radix(core::str::from_utf8(digits).ok()?, radix).ok()
}

fn term(word: &[u8]) -> Result<Mask, MaskError<'_>> {
    if let Some(bits) = number(word) {
        return match bits & !u64::from(Mask::ALL.0) {
            0 => Ok(Mask(bits as u32)),
            unknown => Err(MaskError::UnknownBit(word, unknown.trailing_zeros())),
        };
    }
    [
        ("all", Mask::ALL),
        ("none", Mask::NONE),
        ("default", Mask::DEFAULT),
    ]
    .into_iter()
    .find_map(|(name, mask)| word.eq_ignore_ascii_case(name.as_bytes()).then_some(mask))
    .or_else(|| Some(Mask::of(&[Category::from_name(word)?])))
    .ok_or(MaskError::UnknownName(word))
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NONE {
            return f.write_str("none");
        }
        let mut separator = "";
        for category in self.iter() {
            write!(f, "{separator}{}", category.name())?;
            separator = ",";
        }
        Ok(())
    }
}
