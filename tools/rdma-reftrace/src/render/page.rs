// SPDX-License-Identifier: GPL-2.0

//! Prose that fits a terminal, however long the names in it are.

use std::io::{self, Write};

use anstyle::Style;
use textwrap::{Options, WordSplitter};

use super::View;

/// No line of prose is wider than this.
pub const COLUMNS: usize = 120;

const CONTINUED: &str = " \\";

/// Where wrapped lines are written.
pub struct Page<'a> {
    pub view: &'a View,
    pub out: &'a mut dyn Write,
}

impl Page<'_> {
    /// Writes `lead` and then `text`. Lines after the first are indented by `hang` columns.
    ///
    /// A word is broken only if it is longer than a line, so that names can be copied.
    pub fn hanging(&mut self, style: Style, lead: &str, hang: usize, text: &str) -> io::Result<()> {
        let indent = " ".repeat(hang);
        let options = Options::new(COLUMNS)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        let lines = textwrap::wrap(text, options);
        (lines.iter()).try_for_each(|line| writeln!(self.out, "{}", self.view.paint(style, line)))
    }

    /// Writes `lead` and then a command, with a backslash at each break so that it can be pasted.
    pub fn command(&mut self, lead: &str, command: &str) -> io::Result<()> {
        let indent = " ".repeat(lead.len());
        let options = Options::new(COLUMNS - CONTINUED.len())
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        let lines = textwrap::wrap(command, options);
        writeln!(self.out, "{}", lines.join(&format!("{CONTINUED}\n")))
    }

    pub fn paragraph(&mut self, text: &str) -> io::Result<()> {
        self.hanging(Style::new(), "", 0, text)
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }
}

/// `text` with a capital first letter. Only for text that does not begin with somebody's name.
pub fn capital(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().map(|letter| letter.to_ascii_uppercase());
    first.into_iter().chain(letters).collect()
}
