// SPDX-License-Identifier: GPL-2.0

//! One line of a debugfs file: words, then `key=value` fields, then perhaps `at` and a site.

use std::str::FromStr;

use super::site::Site;
use crate::shared::kinds::Category;

/// A line, split but not copied. Values are still escaped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Line<'a> {
    /// All that comes before the site.
    pub head: &'a str,
    pub site: Option<&'a str>,
}

/// The words and fields of a line. A quoted value keeps its spaces.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = self.0.trim_ascii_start();
        let mut quoted = false;
        let end = rest.bytes().position(|byte| {
            quoted ^= byte == b'"';
            byte == b' ' && !quoted
        });
        let (token, rest) = rest.split_at(end.unwrap_or(rest.len()));
        self.0 = rest;
        (!token.is_empty()).then_some(token)
    }
}

fn field(token: &str) -> Option<(&str, &str)> {
    let equals = token.bytes().position(|byte| byte == b'=')?;
    let value = &token[equals + 1..];
    let unquoted = value.strip_prefix('"').and_then(|v| v.strip_suffix('"'));
    Some((&token[..equals], unquoted.unwrap_or(value)))
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim_ascii();
        // Nearly every line is split here, which is several times quicker than by its tokens.
        if let Some((head, site)) = text.rsplit_once(" at ") {
            let is_plain = !head.contains('"') && !head.contains("at ") && !head.ends_with("at");
            if is_plain && !head.ends_with(' ') && !site.starts_with(' ') {
                let site = Some(site);
                return Line { head, site };
            }
        }
        let mut tokens = Tokens(text);
        let mut head = "";
        while tokens.next().is_some_and(|token| token != "at") {
            head = &text[..text.len() - tokens.0.len()];
        }
        let site = Some(tokens.0.trim_ascii_start()).filter(|site| !site.is_empty());
        Line { head, site }
    }

    /// The words that come before its first field.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        Tokens(self.head).take_while(|token| !token.contains('='))
    }

    /// The word at `index`, or an empty one.
    pub fn word(&self, index: usize) -> &'a str {
        self.words().nth(index).unwrap_or("")
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        Tokens(self.head).filter_map(field)
    }

    /// A field's value, unless it is absent or `-`.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.fields().find(|&(name, _)| name == key)?;
        known(value)
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// The module that its site is in.
    pub fn module(&self) -> Option<&'a str> {
        Site::parse(self.site?).module
    }
}

/// Whether `word` is a category of this release. A capture's own are in its `status`.
pub fn is_category(word: &str) -> bool {
    Category::ALL.iter().any(|category| category.name() == word)
}

/// `value`, unless it is the mark for none.
pub fn known(value: &str) -> Option<&str> {
    (value != "-").then_some(value)
}

/// The lines of a file, without the blank ones.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.lines()
        .map(Line::parse)
        .filter(|line| *line != Line::default())
}

/// The lines whose first word is `kind`.
pub fn lines_of<'a>(text: &'a str, kind: &'a str) -> impl Iterator<Item = Line<'a>> {
    lines(text).filter(move |line| line.word(0) == kind)
}
