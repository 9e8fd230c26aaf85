// SPDX-License-Identifier: GPL-2.0

//! Notices a line that an editor, a mail program or a failing disk has changed.
//!
//! Readers skip what they do not know, so such a line would drop out of every answer in silence.
//! Only kinds of line that we know are judged, since later releases may add others.

use super::line::is_category;
use super::snapshot::Part;
use crate::shared::fields::LineKind;

/// What is wrong with a line of `part`, if we can tell.
pub fn damage(part: Part, line: &str) -> Option<&'static str> {
    if line.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Some("has bytes that are not text");
    }
    if !line.is_ascii() {
        return Some("has a character that the module never writes, such as a curved quote");
    }
    let text = line.trim_ascii_start();
    let indent = &line[..line.len() - text.len()];
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    let is_object = is_category(word);
    let has_blocks = matches!(part, Part::Findings | Part::Graveyard | Part::Stacks);
    let is_nested = |kind: &LineKind| kind.is_nested() && kind.name() == word;
    let is_whole = match part {
        Part::Objects | Part::Holders | Part::Graveyard if is_object => text.contains(" serial="),
        Part::Findings if word == "finding" => {
            let number = rest
                .split_once(": ")
                .map(|(number, _)| number.parse::<u64>());
            matches!(number, Some(Ok(_)))
        }
        _ => true,
    };
    if has_blocks && !indent.starts_with("  ") && LineKind::ALL.iter().any(is_nested) {
        Some("has lost its indentation")
    } else if has_blocks
        && (is_object || ["finding", "stack"].contains(&word))
        && !indent.is_empty()
    {
        Some("has been indented")
    } else {
        (!is_whole).then_some("is not whole")
    }
}
