// SPDX-License-Identifier: GPL-2.0

//! Times `why` and `diff` on large snapshots, and takes their peak memory.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rdma_reftrace::format::snapshot::{Capture, Part};

const RUNS: usize = 3;

/// Connections of five objects each, from 64 processes, with lines as long as real ones.
fn write_snapshot(path: &Path, count: u64) {
    let mut objects = "device dev=rxe0 id=0 serial=1 owner=rdma_rxe age=9999.000 at ?\n".to_owned();
    let mut holders = String::new();
    for index in 0..count {
        let (serial, id, first) = (index + 2, index / 5, index - index % 5 + 2);
        let (category, parents) = match index % 5 {
            0 => ("pd", String::new()),
            1 => ("cq", String::new()),
            2 => ("qp", format!(" parents={first},{}", first + 1)),
            3 => ("mr", format!(" parents={first}")),
            _ => ("ah", format!(" parents={first}")),
        };
        let (pid, stack) = (1000 + id % 64, index % 5);
        writeln!(
            objects,
            "{category} dev=rxe0 id={id} serial={serial} owner=trainer pid={pid} \
             cgroup=/system.slice/job.service netns=4026531833 born={id}.120033411 age=4000.310 \
             balance=exact{parents} stack={stack} \
             at ib_uverbs_create_{category}+0x1c4/0x2d0 [ib_uverbs]"
        )
        .unwrap();
        if category == "qp" {
            let site = "queue_get+0x3c/0x90 [my_ulp]";
            writeln!(
                holders,
                "qp serial={serial} count=1 claim=exact age=1.000 gets=9 at {site}"
            )
            .unwrap();
        }
    }
    let status = "version module=0.1.0 format=1\n".to_owned();
    let parts = [
        (Part::Status, status),
        (Part::Objects, objects),
        (Part::Holders, holders),
    ];
    Capture(parts.into())
        .write(&mut BufWriter::new(File::create(path).unwrap()))
        .unwrap();
}

fn peak_kib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .split_once("VmHWM:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

fn measure(dir: &Path, words: &str, exit_code: i32) -> (Duration, u64) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdma-reftrace"));
    command
        .args(words.split(' '))
        .current_dir(dir)
        .stdout(Stdio::null());
    let (start, mut child, mut peak) = (Instant::now(), command.spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        peak = peak_kib(child.id()).unwrap_or(peak);
        thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(child.wait().unwrap().code(), Some(exit_code));
    (start.elapsed(), peak / 1024)
}

fn main() {
    let dir = tempfile::tempdir().unwrap();
    println!(
        "{:>8}  {:<26}{:>8}{:>6}",
        "objects", "command", "seconds", "MiB"
    );
    for count in [100_000, 1_000_000] {
        write_snapshot(&dir.path().join("a"), count - 1000);
        write_snapshot(&dir.path().join("b"), count);
        for (words, code) in [
            ("why --from b rxe0", 0),
            ("why --from b rxe0/pd/3", 0),
            ("diff a b", 1),
        ] {
            let (time, peak) = (0..RUNS)
                .map(|_| measure(dir.path(), words, code))
                .min()
                .unwrap();
            println!(
                "{count:>8}  {words:<26}{:>8.2}{peak:>6}",
                time.as_secs_f64()
            );
        }
    }
}
