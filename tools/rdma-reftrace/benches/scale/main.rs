// SPDX-License-Identifier: GPL-2.0

//! `make bench-tool`: the CPU time and peak memory of each command, on small and large inputs.
//!
//! These variables change what is measured:
//!
//! - `RDMA_REFTRACE`: another build of the tool, to compare with.
//! - `OBJECTS`: the sizes of the hosts, such as `1000,100000`.
//! - `PROGRAMS`: the ELF files for the agent and `--lines`, with commas between them.
//! - `ONLY`: text that a row's command must contain.

mod hosts;
mod measure;
mod programs;

use std::env;
use std::path::PathBuf;

use measure::Bench;

/// `now` is a snapshot of the host, `earlier` one with 1% fewer objects, and `debug` its debugfs.
const COMMANDS: [&str; 25] = [
    "check --from now",
    "status --from now",
    "findings --from now",
    "findings --from now --raw",
    "findings --from now --json",
    "objects --from now",
    "objects --from now --json",
    "objects --from now --group-by stack",
    "objects --from now --group-by job",
    "why --from now rxe0",
    "why --from now rxe0/pd/103",
    "graph --from now rxe0",
    "flame --from now",
    "history --from now",
    "history --from now --json",
    "history --from now --format perfetto",
    "counters --from now",
    "ports --from now",
    "metrics --from now",
    "metrics --debugfs debug",
    "top --from now --once",
    "diff earlier now",
    "check --debugfs debug",
    "snapshot --debugfs debug -",
    "snapshot --debugfs debug - --redact",
];

fn list(variable: &str) -> Option<Vec<String>> {
    let text = env::var(variable).ok()?;
    let items = text.split(',').map(str::trim);
    Some(
        items
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect(),
    )
}

fn main() {
    let bench = Bench::new();
    let sizes = list("OBJECTS").unwrap_or(vec!["1000".into(), "1000000".into()]);
    for size in sizes {
        hosts::write(
            bench.dir(),
            size.parse().expect("OBJECTS is not a list of numbers"),
        );
        for words in COMMANDS {
            bench.row(&format!("{size} objects"), words, words, "");
        }
    }
    let paths = list("PROGRAMS").map(|paths| paths.into_iter().map(PathBuf::from).collect());
    for path in paths.unwrap_or_else(|| programs::defaults(bench.dir())) {
        programs::measure(&bench, &path);
    }
}
