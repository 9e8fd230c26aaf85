// SPDX-License-Identifier: GPL-2.0

//! The findings that count for a run, with nothing of strangers in them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::registration::Tag;
use crate::format::block::{Block, Finding};
use crate::format::line::Line;

pub struct OwnFindings {
    tag: Tag,
    /// How often each finding had happened before the run.
    earlier: HashMap<u64, u64>,
    /// How often each of the tagged ones has happened since.
    occurrences: HashMap<u64, u64>,
    /// The latest text of each, so that it outlasts `rdma-reftrace clear`.
    texts: BTreeMap<u64, String>,
    pub printed: HashSet<u64>,
}

fn write_line(line: &Line, depth: usize, out: &mut String) {
    out.extend(["  ".repeat(depth).as_str(), line.head]);
    if let Some(site) = line.site {
        out.extend([if line.head.is_empty() { "at " } else { " at " }, site]);
    }
    out.push('\n');
}

/// `line` without the fields that name a process.
fn anonymous(line: &Line) -> String {
    const KEYS: [&str; 9] = [
        "task",
        "pid",
        "tgid",
        "ancestors",
        "cgroup",
        "uid",
        "blame",
        "program_stack",
        "program_site",
    ];
    let names_process = |word: &str| {
        word.split_once('=')
            .is_some_and(|(key, _)| KEYS.contains(&key))
    };
    let words = line.head.split(' ').filter(|word| !names_process(word));
    words.collect::<Vec<_>>().join(" ")
}

impl OwnFindings {
    pub fn new(tag: Tag, before: &str) -> Self {
        let earlier = Finding::parse_all(before).into_iter();
        OwnFindings {
            tag,
            earlier: earlier
                .map(|finding| (finding.number, finding.occurrences()))
                .collect(),
            occurrences: HashMap::new(),
            texts: BTreeMap::new(),
            printed: HashSet::new(),
        }
    }

    /// Writes a block, less the objects of strangers. `strangers` are their process ids.
    fn write(&self, block: &Block, depth: usize, strangers: &HashSet<&str>, out: &mut String) {
        let line = block.line;
        let pid = line.get("tgid").or(line.get("pid"));
        let head = match pid.is_some_and(|pid| strangers.contains(pid)) {
            true => anonymous(&line),
            false => line.head.into(),
        };
        write_line(
            &Line {
                head: &head,
                ..line
            },
            depth,
            out,
        );
        for under in block
            .under
            .iter()
            .filter(|under| !self.tag.is_strangers(&under.line))
        {
            self.write(under, depth + 1, strangers, out);
        }
    }

    /// Takes in the module's `findings`.
    pub fn update(&mut self, text: &str) {
        let (tag, all) = (self.tag, Finding::parse_all(text));
        for finding in all.iter().filter(|finding| tag.is_on(&finding.block.line)) {
            let (number, block) = (finding.number, &finding.block);
            let earlier = self.earlier.get(&number).copied().unwrap_or(0);
            self.occurrences
                .insert(number, finding.occurrences().saturating_sub(earlier));

            let lines = block.lines();
            let of_strangers = lines.iter().filter(|line| tag.is_strangers(line));
            let mut strangers: HashSet<_> =
                of_strangers.filter_map(|line| line.get("pid")).collect();
            // A finding about the kernel's object is tagged for every run, whoever it blames.
            let is_kernels = lines
                .iter()
                .any(|line| line.word(0) == "object" && line.get("pid").is_none());
            let blames_stranger = block
                .line
                .get("pid")
                .is_some_and(|pid| strangers.contains(pid));
            // Any process can be caught in a provider's call, and no object says whose process it is.
            let is_caught = |line: &&Line| {
                line.word(0) == "behind" || (is_kernels && line.get("calls").is_some())
            };
            let caught = lines.iter().filter(is_caught);
            strangers.extend(caught.filter_map(|line| line.get("tgid").or(line.get("pid"))));
            let has_ours = lines[1..].iter().any(|line| tag.is_on(line));
            if !(is_kernels && blames_stranger && !has_ours) {
                let mut text = String::new();
                self.write(block, 0, &strangers, &mut text);
                self.texts.insert(number, text);
            }
        }
    }

    /// In the form of the module's `findings`.
    pub fn text(&self) -> String {
        self.texts.values().map(String::as_str).collect()
    }

    /// How many of the `total` that the module has counted for the run we have not seen.
    pub fn unseen(&self, total: u64) -> u64 {
        total.saturating_sub(self.occurrences.values().sum())
    }
}
