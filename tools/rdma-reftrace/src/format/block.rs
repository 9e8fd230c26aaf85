// SPDX-License-Identifier: GPL-2.0

//! A line with indented lines under it: a finding, a stack, or an object in the graveyard.

use std::borrow::Cow;

use super::line::{known, Line};
use super::migration::{blame_site_in_release_0_1, has_ended_in_release_0_1};
use super::text::decode;

/// Deeper lines are kept at this depth, which bounds all recursion over a block.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Block<'a> {
    pub line: Line<'a>,
    pub under: Vec<Block<'a>>,
}

impl<'a> Block<'a> {
    pub fn parse_all(text: &'a str) -> Vec<Self> {
        let mut blocks: Vec<Block> = Vec::new();
        for text in text.lines().filter(|text| !text.trim_ascii().is_empty()) {
            let depth = (text.len() - text.trim_ascii_start().len()) / 2;
            let block = Block {
                line: Line::parse(text),
                under: Vec::new(),
            };
            Self::append(&mut blocks, depth.min(MAX_DEPTH), block);
        }
        blocks
    }

    fn append(siblings: &mut Vec<Self>, depth: usize, block: Self) {
        match siblings.last_mut() {
            Some(last) if depth > 0 => Self::append(&mut last.under, depth - 1, block),
            _ => siblings.push(block),
        }
    }

    /// Whether `test` accepts this line or any under it.
    pub fn any(&self, test: &impl Fn(&Line<'a>) -> bool) -> bool {
        test(&self.line) || self.under.iter().any(|block| block.any(test))
    }

    /// This line, and then all under it.
    pub fn lines(&self) -> Vec<Line<'a>> {
        let under = self.under.iter().flat_map(Block::lines);
        [self.line].into_iter().chain(under).collect()
    }

    /// The stack that is printed under this line, innermost frame first.
    pub fn frames(&self) -> impl Iterator<Item = &'a str> + '_ {
        self.under
            .iter()
            .filter(|block| block.is_frame())
            .filter_map(|block| block.line.site)
    }

    pub fn is_frame(&self) -> bool {
        self.line.head.is_empty()
    }
}

/// A block that starts `finding <n>: <type> <category>`.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub number: u64,
    pub kind: &'a str,
    pub category: &'a str,
    /// The site that the module blames, as it would follow `at` on a line; `?` if there is none.
    pub blame_site: Cow<'a, str>,
    pub block: Block<'a>,
}

impl<'a> Finding<'a> {
    pub fn parse_all(text: &'a str) -> Vec<Self> {
        let finding = |block: Block<'a>| {
            let line = Some(block.line).filter(|line| line.word(0) == "finding")?;
            let number = line.word(1).strip_suffix(':')?.parse().ok()?;
            let blame_site = match line.fields().find(|&(key, _)| key == "blame_site") {
                Some((_, value)) => decode(known(value).unwrap_or("?")),
                None => blame_site_in_release_0_1(&block).unwrap_or("?").into(),
            };
            Some(Finding {
                number,
                kind: line.word(2),
                category: line.word(3),
                blame_site,
                block,
            })
        };
        Block::parse_all(text)
            .into_iter()
            .filter_map(finding)
            .collect()
    }

    pub fn is_resolved(&self) -> bool {
        let line = &self.block.line;
        line.get("status") == Some("resolved") || has_ended_in_release_0_1(line)
    }

    /// How often it happened, the first time included.
    pub fn occurrences(&self) -> u64 {
        self.block
            .line
            .number("repeats")
            .unwrap_or(0u64)
            .saturating_add(1)
    }
}
