// SPDX-License-Identifier: GPL-2.0

//! Masks and levels, as users type them.

use crate::{
    engine::{Category::*, Level, Mask, MaskError},
    rig::for_seeds,
};

#[test]
fn any_spelling_of_a_mask_reads_back() {
    for_seeds(2000, |rng| {
        let (old, mask) = (Mask::from_bits(rng.u32(..)), Mask::from_bits(rng.u32(..)));
        let mut typed = String::from(["", " "][rng.usize(..2)]);
        for letter in format!("{mask},").chars() {
            match letter {
                ',' => typed += [",", " ", ", ", "|", "\t", "\n", "\r\n"][rng.usize(..7)],
                _ if rng.bool() => typed.push(letter.to_ascii_uppercase()),
                _ => typed.push(letter),
            }
        }
        let bits = mask.bits();
        for text in [typed, format!("{bits}\n"), format!("{bits:#X}")] {
            assert_eq!(old.parse(text.as_bytes()), Ok(mask), "{text:?}");
        }
    });
}

#[test]
fn a_leading_sign_edits_and_anything_else_replaces() {
    let old = Mask::of(&[Pd, Cq]);
    for (text, mask) in [
        ("+qp", Mask::of(&[Pd, Cq, Qp])),
        ("-pd,+mr", Mask::of(&[Cq, Mr])),
        ("-pd mr", Mask::of(&[Cq, Mr])),
        ("qp,+mr", Mask::of(&[Qp, Mr])),
        ("all,-rxe,-counters", Mask::DEFAULT),
        ("default", Mask::DEFAULT),
        ("-all", Mask::NONE),
        ("None", Mask::NONE),
        ("0", Mask::NONE),
    ] {
        assert_eq!(old.parse(text.as_bytes()), Ok(mask), "{text}");
    }
}

#[test]
fn an_error_names_the_word_at_fault() {
    for (text, error) in [
        (&b" ,\n"[..], MaskError::Empty),
        (b"pd,qps", MaskError::UnknownName(b"qps")),
        (b"pd,-", MaskError::UnknownName(b"-")),
        (b"+\xff", MaskError::UnknownName(b"\xff")),
        (b"0x", MaskError::UnknownName(b"0x")),
        (b"0x800001", MaskError::UnknownBit(b"0x800001", 23)),
        (b"4294967296", MaskError::UnknownBit(b"4294967296", 32)),
    ] {
        assert_eq!(Mask::DEFAULT.parse(text), Err(error));
    }
}

#[test]
fn a_level_is_a_name_or_a_number() {
    assert_eq!(Level::parse(b" WARN\r\n"), Some(Level::Warn));
    assert_eq!(Level::parse(b"4\n"), Some(Level::Debug));
    for text in ["", "5", "warning", "-1"] {
        assert_eq!(Level::parse(text.as_bytes()), None);
    }
}
