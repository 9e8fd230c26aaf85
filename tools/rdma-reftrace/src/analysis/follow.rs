// SPDX-License-Identifier: GPL-2.0

//! Turns repeated reads of the history into a stream that has each event once.

use std::collections::HashMap;

use crate::format::line::{lines, Line};

/// For each ring, by category and CPU, the `seq` of the first event not yet passed on.
#[derive(Debug, Default)]
pub struct Cursor(HashMap<(String, String), u64>);

impl Cursor {
    /// The lines for what `history` has and earlier reads had not, and for what was lost between.
    pub fn advance(&mut self, history: &str) -> Vec<String> {
        let mut fresh = Vec::new();
        for line in lines(history) {
            // A `lost` line has no `seq`. It counts from the start, so gaps are worked out here.
            let (Some(seq), Some(cpu)) = (line.number::<u64>("seq"), line.get("cpu")) else {
                continue;
            };
            let (width, end) = (width(&line), seq.saturating_add(events_in(&line)));
            let next = self.0.entry((line.word(1).into(), cpu.into())).or_default();
            if seq > *next {
                let (time, category, lost) = (line.word(0), line.word(1), seq - *next);
                fresh.push(format!("{time} {category} lost events={lost} cpu={cpu}"));
            }
            if seq >= *next {
                fresh.push(joined(line.head, line.site));
            } else if end > *next {
                let mut start = *next;
                if (start - seq) % width == 1 {
                    fresh.push(remainder(&line, "put", start, 1));
                    start += 1;
                }
                if start < end {
                    fresh.push(remainder(&line, line.word(2), start, (end - start) / width));
                }
            }
            *next = end.max(*next);
        }
        fresh
    }
}

/// The events in one round of a line's run.
fn width(line: &Line) -> u64 {
    1 + u64::from(line.word(2) == "get+put")
}

/// How many events a line of the history stands for.
pub fn events_in(line: &Line) -> u64 {
    width(line).saturating_mul(line.number("repeat").unwrap_or(1))
}

fn joined(head: &str, site: Option<&str>) -> String {
    match site {
        Some(site) => format!("{head} at {site}"),
        None => head.to_owned(),
    }
}

/// A line for the part of a run that starts at `seq`.
fn remainder(line: &Line, event: &str, seq: u64, repeat: u64) -> String {
    let is_half = event != line.word(2);
    let mut head = format!("{} {} {event}", line.word(0), line.word(1));
    for (key, value) in line.fields() {
        match key {
            "seq" | "repeat" | "before" => {}
            "put_site" | "stack" if is_half => {}
            "msg" => head += &format!(" msg=\"{value}\""),
            _ => head += &format!(" {key}={value}"),
        }
    }
    if repeat > 1 {
        head += &format!(" repeat={repeat}");
    }
    head += &format!(" seq={seq} continued=1");
    let put_site = line.get("put_site").filter(|_| is_half);
    joined(&head, put_site.or(line.site))
}
