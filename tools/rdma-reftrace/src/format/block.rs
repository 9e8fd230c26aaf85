// SPDX-License-Identifier: GPL-2.0

//! A line with indented lines under it: a finding, a stack, or an object in the graveyard.

use std::iter::successors;

use super::line::Line;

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
    pub block: Block<'a>,
}

impl<'a> Finding<'a> {
    pub fn parse_all(text: &'a str) -> Vec<Self> {
        let finding = |block: Block<'a>| {
            let line = Some(block.line).filter(|line| line.word(0) == "finding")?;
            let number = line.word(1).strip_suffix(':')?.parse().ok()?;
            Some(Finding {
                number,
                kind: line.word(2),
                category: line.word(3),
                block,
            })
        };
        Block::parse_all(text)
            .into_iter()
            .filter_map(finding)
            .collect()
    }

    /// The site of the likeliest culprit, chosen as the module chose `blame`.
    pub fn culprit_site(&self) -> Option<&'a str> {
        let (header, mut lines) = (self.block.line, self.block.under.iter());
        let is_placed = |block: &&Block| !block.is_frame() && block.line.site.is_some();
        let chain = successors(Some(&self.block), |block| {
            block.under.iter().find(is_placed)
        });
        let last = chain.last()?.line;
        let suspect = last.get("owner").or(last.module());
        if header.get("when") == Some("unload") && suspect != header.get("blame") {
            return lines
                .find(|block| block.line.word(0) == "object")?
                .line
                .site;
        }
        // A site whose gets all have their puts is listed, but is not at fault.
        last.site.filter(|_| last.get("unpaired") != Some("0"))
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
