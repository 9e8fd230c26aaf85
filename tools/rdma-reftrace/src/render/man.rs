// SPDX-License-Identifier: GPL-2.0

//! Turns a page of the manual into the body of a man page, so that its text is written once.
//!
//! It knows only the reStructuredText that Documentation/findings.rst uses: titles, paragraphs,
//! literal blocks, definition lists and comments.

use clap_mangen::roff::{bold, italic, roman, Inline, Roff};

const INDENT: &str = "    ";

/// A line with its literals in bold and its emphasis in italics.
fn styled(line: &str) -> Vec<Inline> {
    let mut parts = Vec::new();
    for (index, text) in line.split("``").enumerate() {
        if index % 2 == 1 {
            parts.push(bold(text));
            continue;
        }
        let pieces = text.split('*').enumerate();
        parts.extend(pieces.map(|(index, text)| {
            if index % 2 == 1 {
                italic(text)
            } else {
                roman(text)
            }
        }));
    }
    parts
}

fn append_text(page: &mut Roff, lines: &[&str]) {
    let text = Vec::from_iter(lines.iter().map(|line| line.trim())).join(" ");
    // Before a literal block, `::` stands for one colon.
    page.text(styled(&text.replace("::", ":")));
}

pub fn append(page: &mut Roff, text: &str) {
    let is_rule = |line: &str| line.starts_with("===");
    for block in text.split("\n\n") {
        let lines = Vec::from_iter(block.lines());
        match lines[..] {
            [] | ["::"] => {}
            // A comment, or the page's own title, whose place the man page's name takes.
            [first, ..] if first.starts_with(".. ") || is_rule(first) => {}
            [title, rule] if is_rule(rule) => {
                page.control("SH", [title.to_uppercase().as_str()]);
            }
            [first, ..] if first.starts_with(INDENT) => {
                page.control("PP", []).control("nf", []);
                for line in &lines {
                    page.text([roman(*line)]);
                }
                page.control("fi", []);
            }
            [term, second, ..] if second.starts_with(INDENT) => {
                page.control("TP", []).text(styled(term));
                append_text(page, &lines[1..]);
            }
            _ => append_text(page.control("PP", []), &lines),
        }
    }
}
