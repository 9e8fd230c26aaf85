// SPDX-License-Identifier: GPL-2.0

//! What only happens against files that change, and the streams' ends.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rdma_reftrace::analysis::follow::Cursor;
use rdma_reftrace::format::snapshot::Part;
use rustix::process::{kill_process, Pid, Signal};
use serde_json::{json, Value};

use crate::support::{append, edit, made_up, wait_for, Ran, Scratch, PROGRAM};

#[test]
fn no_debugfs_and_no_module_are_told_apart() {
    let scratch = Scratch::new();
    scratch
        .run("status --debugfs debug")
        .fails_with(&["mount -t debugfs none debug"]);
    scratch.write("debug/tracing", "");
    scratch
        .run("snapshot x --debugfs debug")
        .fails_with(&["modprobe rdma_reftrace"]);
}

#[test]
fn follow_appends_new_events_and_gaps_until_the_module_goes() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    scratch.mount(&capture);
    scratch.write("log", "{}\n");
    let mut follow = scratch.command("history --debugfs debug -c mr -f -i 20ms --json -o log");
    let child = follow.stderr(Stdio::piped()).spawn().unwrap();
    let records = |count| {
        wait_for(|| scratch.read("log").matches('\n').count() >= count);
        let parse = |line| serde_json::from_str::<Value>(line).unwrap();
        let brief = |event: Value| json!([event["event"], event["seq"], event["events"]]);
        scratch
            .read("log")
            .lines()
            .skip(1)
            .map(parse)
            .map(brief)
            .collect::<Value>()
    };
    assert_eq!(records(2), json!([["create", 0, null]]));

    append(
        &mut capture,
        Part::History,
        "99.0 mr destroy serial=31 cpu=1 seq=8 at f+0x1/0x2",
    );
    scratch.mount(&capture);
    assert_eq!(
        records(4),
        json!([["create", 0, null], ["lost", null, 7], ["destroy", 8, null]])
    );

    edit(&mut capture, Part::Status, "loaded=3.0", "loaded=4.0");
    scratch.mount(&capture);
    assert_eq!(records(7)[3], json!(["create", 0, null]));

    let debug = scratch.path().join("debug");
    std::fs::rename(debug.join("rdma_reftrace"), debug.join("other")).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        said.contains("loaded again") && said.contains("not loaded"),
        "{said}"
    );
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn a_put_that_is_split_from_its_run_has_nothing_of_the_get() {
    let mut cursor = Cursor::default();
    cursor.advance("1.0 gid get before=1 stack=7 cpu=0 seq=0 at g.c:1");
    let run = r"1.0 gid get+put before=1 stack=7 put_site=a\x20b.c:2 repeat=2 cpu=0 seq=0 at g.c:1";
    assert_eq!(
        cursor.advance(run)[0],
        r"1.0 gid put cpu=0 seq=1 continued=1 at a\x20b.c:2"
    );
}

#[test]
fn follow_ends_with_its_reader_even_when_idle() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    let mut follow = scratch.command("history --debugfs debug -c mr --follow --interval 1h -o -");
    let mut child = follow.stdout(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(first.contains("mr create"));
    wait_for(|| child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_status_but_a_full_disk_is_not() {
    let scratch = Scratch::new();
    let cases = [
        ("objects --from a.snap", 0),
        ("findings --from a.snap", 1),
        ("completions zsh", 0),
    ];
    for (words, code) in cases {
        let (reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
        drop(reader);
        let ran = Ran::of(
            scratch
                .command(words)
                .stdout(std::os::fd::OwnedFd::from(writer)),
        );
        assert_eq!(ran.exits(code).err, "");
    }
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    Ran::of(scratch.command("objects --from a.snap").stdout(full)).fails_with(&["No space"]);
}

#[test]
fn top_ends_when_its_terminal_hangs_up() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    // As under nohup.
    let top = format!(
        "stty cols 80 rows 24; echo $$ >pid; \
         exec env --ignore-signal=HUP {PROGRAM} top --debugfs debug --sysfs sys"
    );
    let mut terminal = Command::new("script")
        .args(["-qfc", &top, "screen"])
        .env("SHELL", "/bin/sh")
        .current_dir(scratch.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_for(|| scratch.read("screen").contains("OWNER"));
    terminal.kill().unwrap();
    terminal.wait().unwrap();

    let pid = scratch.read("pid").trim().parse().unwrap();
    let start = Instant::now();
    // A zombie has no such link.
    while std::fs::read_link(format!("/proc/{pid}/exe")).is_ok() {
        if start.elapsed() > Duration::from_secs(20) {
            kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
            panic!("top outlived its terminal");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
