// SPDX-License-Identifier: GPL-2.0

//! Notices a line that an editor, a mail program or a failing disk has changed.
//!
//! Readers skip what they do not know, so such a line would drop out of every answer in silence.
//! Only kinds of line that we know are judged, since later releases may add others.

use super::snapshot::Part;
use crate::model::ledger::CATEGORIES;

/// These are always under another line.
const DETAILS: [&str; 11] = [
    "at",
    "behind",
    "event",
    "events",
    "held-at",
    "held-by",
    "noticed",
    "object",
    "omitted",
    "unexplained",
    "warning",
];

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
    let is_object = CATEGORIES.contains(&word);
    let is_nested = matches!(part, Part::Findings | Part::Graveyard | Part::Stacks);
    let is_whole = match part {
        Part::Objects | Part::Holders | Part::Graveyard if is_object => text.contains(" serial="),
        Part::Findings if word == "finding" => {
            let number = rest.split_once(": ").map(|it| it.0.parse::<u64>());
            matches!(number, Some(Ok(_)))
        }
        _ => true,
    };
    if is_nested && DETAILS.contains(&word) && !indent.starts_with("  ") {
        Some("has lost its indentation")
    } else if is_nested && (is_object || ["finding", "stack"].contains(&word)) && !indent.is_empty()
    {
        Some("has been indented")
    } else {
        (!is_whole).then_some("is not whole")
    }
}
