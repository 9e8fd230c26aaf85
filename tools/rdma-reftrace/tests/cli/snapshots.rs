// SPDX-License-Identifier: GPL-2.0

//! Writing snapshots, and reading good and bad ones.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rdma_reftrace::format::snapshot::Part;

use crate::support::{ask, edit, made_up, Ran, Scratch, MADE_UP, PROGRAM};

const READERS: [&str; 8] = [
    "objects",
    "why d0 --stacks",
    "graph",
    "history",
    "findings",
    "counters",
    "metrics",
    "status -a",
];

fn status_of(bytes: impl AsRef<[u8]>) -> Ran {
    let scratch = Scratch::new();
    scratch.write("bad.snap", bytes);
    scratch.run("status --from bad.snap")
}

#[test]
fn every_reader_gives_the_same_answer_from_a_snapshot() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    scratch.run("snapshot new.snap --debugfs debug").exits(0);
    for reader in READERS {
        for format in ["", "--json"] {
            let answer = |source| {
                let ran = scratch.run(&format!("{reader} {format} {source}"));
                // A finding's time is told as "3 minutes ago" or as "before the snapshot".
                let has_time = |line: &str| {
                    line.contains("\"taken\"")
                        || line.starts_with("host ")
                        || line.starts_with("At ")
                };
                let timeless = ran.out.lines().filter(|line| !has_time(line));
                (ran.code, timeless.collect::<String>())
            };
            let live = answer("--debugfs debug");
            assert!(live.0 < 2 && !live.1.is_empty(), "{reader}");
            assert_eq!(answer("--from new.snap"), live, "{reader}");
        }
    }
    let mode = fs::metadata(scratch.path().join("new.snap"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn a_failed_snapshot_keeps_the_old_file_and_leaves_no_other() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    let snapshot = "snapshot a.snap --debugfs debug --kmsg /dev/null";
    let full_disk = format!("trap '' XFSZ; ulimit -f 1; exec {PROGRAM} {snapshot}");
    let ran = Ran::of(
        Command::new("sh")
            .args(["-c", &full_disk])
            .current_dir(scratch.path()),
    );
    ran.fails_with(&["cannot write a.snap"]);
    assert_eq!(scratch.read("a.snap"), MADE_UP);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2);
}

#[test]
fn a_snapshot_goes_through_pipes() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    for name in ["-", "/dev/stdout"] {
        scratch.write(
            "piped",
            scratch.run(&format!("snapshot {name} --debugfs debug")).out,
        );
        let input = File::open(scratch.path().join("piped")).unwrap();
        assert_eq!(
            Ran::of(scratch.command("objects --from -").stdin(input)),
            ask("objects")
        );
    }
}

#[test]
fn a_snapshot_that_went_through_windows_or_mail_still_opens() {
    let crlf = MADE_UP.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let padded = format!("\n{}\n", MADE_UP.replace('\n', " \n"));
    let scratch = Scratch::new();
    let expected = ask("why d0 --stacks");
    for bytes in [
        crlf.as_bytes(),
        marked.as_bytes(),
        &utf16,
        padded.as_bytes(),
        MADE_UP.trim().as_bytes(),
    ] {
        scratch.write("b.snap", bytes);
        assert_eq!(scratch.run("why d0 --stacks --from b.snap"), expected);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_a_remedy() {
    status_of(&MADE_UP[..3000]).fails_with(&["bad.snap", "truncated", "copy it again"]);
    status_of("").fails_with(&["truncated"]);
    status_of(b"\x7fELF\x02\xff\n").fails_with(&["not a snapshot", "rdma-reftrace snapshot"]);
    status_of(MADE_UP.replace('\n', "\r")).fails_with(&["CR alone"]);
    status_of(b"\x28\xb5\x2f\xfd").fails_with(&["decompress it"]);
    status_of("{}").fails_with(&["not a snapshot"]);
    status_of(MADE_UP.replace("version=1", "version=2"))
        .fails_with(&["version 2", "install a newer"]);
    status_of(MADE_UP.replace("format=1", "format=2")).fails_with(&["format 2", "install a newer"]);
    status_of(MADE_UP.replace("stack id=412\n", "")).fails_with(&["damaged", "line 43"]);
    status_of(MADE_UP.repeat(2)).fails_with(&["one snapshot to a file"]);
    let scratch = Scratch::new();
    scratch
        .run("status --from /dev/zero")
        .fails_with(&["not a snapshot"]);
    scratch.run("status --from .").fails_with(&["directory"]);
    scratch
        .run("diff a.snap absent")
        .fails_with(&["absent", "no such file"]);
}

/// The file is from a real guest. Never change it: every release must go on reading it.
#[test]
fn a_version_1_snapshot_gives_the_answers_it_always_gave() {
    let scratch = Scratch::new();
    scratch.write("old.snap", include_str!("../data/version-1.snap"));
    for (words, code, expected) in [
        (
            "why rxe0/gid/1",
            0,
            "taken at request_start+0x1f/0x50 [faulty_ulp]",
        ),
        (
            "why rxe0/pd/8",
            0,
            "mr rxe0/mr/1: owner leaky[166], age 3.3s",
        ),
        ("findings -c driver", 1, "route_open  sample_c.c:78"),
        ("findings -c driver --raw", 1, "at sample_c.c:78 route_open"),
        ("history --object rxe0/mr/1", 0, "mr create"),
        ("metrics", 0, "owner=\"faulty_ulp\"} 6"),
        ("ports", 0, "rxe0/1  ACTIVE  Ethernet"),
    ] {
        let out = scratch
            .run(&format!("{words} --from old.snap"))
            .exits(code)
            .out;
        assert!(out.contains(expected), "{words}: {out}");
    }
}

#[test]
fn damage_within_a_line_is_named() {
    let long = format!("stack id=412{}\n", " x".repeat(1 << 20));
    for (old, new, cause) in [
        ("\n  ", "\n", "line 41 has lost its indentation"),
        ("\n  held-by", "\n held-by", "lost its indentation"),
        ("\n", "\n    ", "has been indented"),
        ("\n", " ", "lost its line ends"),
        ("stack id=412\n", &long, "line 40 is too long"),
        (" serial=31 owner=leaky pid=212 cgroup", " ", "is not whole"),
        ("finding 2:", "finding 2", "is not whole"),
        ("owner=my_ulp born=30", "\0\0\0", "not text"),
    ] {
        status_of(MADE_UP.replace(old, new)).fails_with(&["bad.snap", cause]);
    }
}

#[test]
fn a_snapshot_past_a_limit_is_refused_before_it_fills_memory() {
    let scratch = Scratch::new();
    let huge = File::create(scratch.path().join("huge.snap")).unwrap();
    huge.set_len(5 << 30).unwrap();
    let objects =
        "yes 'pd dev=rxe0 id=3 serial=30 owner=leaky born=9.0 balance=exact at f+0x1/0x2'";
    let endless = format!(
        "(head -n 16 a.snap; echo file name=objects lines=999999999; {objects}) 2>/dev/null |"
    );
    for (script, words) in [
        (
            "ulimit -v 500000; $0 objects --from huge.snap".into(),
            ["limit of 2048 MiB", "MAX_MIB"],
        ),
        (
            format!("{endless} RDMA_REFTRACE_MAX_MIB=1 $0 status --from -"),
            ["limit of 1 MiB"; 2],
        ),
        (
            format!("ulimit -v 200000; {endless} $0 objects --from -"),
            ["memory limit of 195 MiB"; 2],
        ),
    ] {
        let mut command = Command::new("sh");
        Ran::of(
            command
                .args(["-c", &script, PROGRAM])
                .current_dir(scratch.path()),
        )
        .fails_with(&words);
    }
}

#[test]
fn no_break_spaces_give_the_same_answer_and_other_changes_by_mail_are_refused() {
    let scratch = Scratch::new();
    let answer = scratch.run("findings --from a.snap");
    for (plain, mailed) in [("\n  ", "\n\u{a0} "), (" ", "\u{a0}")] {
        scratch.write("b.snap", MADE_UP.replace(plain, mailed));
        assert_eq!(scratch.run("findings --from b.snap"), answer);
    }
    for (plain, mailed) in [
        ("\n  ", "\n\u{2003}"),
        ("\"", "\u{201c}"),
        ("held-by", "held\u{2011}by"),
    ] {
        scratch.write("b.snap", MADE_UP.replace(plain, mailed));
        scratch
            .run("findings --from b.snap")
            .fails_with(&["damaged"]);
    }
}

#[test]
fn no_number_in_the_status_is_a_string() {
    fn check(key: &str, value: &serde_json::Value) {
        let is_number = value
            .as_str()
            .is_some_and(|text| text.parse::<f64>().is_ok());
        assert!(!is_number, "{key}");
        value
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|item| check(key, item));
        value
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, item)| check(key, item));
    }
    let scratch = Scratch::new();
    scratch.write("b.snap", include_str!("../data/release-0.2.0.snap"));
    let status = scratch.run("status --from b.snap --json").json();
    assert_eq!(status["findings"]["refusals"], 2);
    check("status", &status);
}

#[test]
fn status_names_a_live_module_of_another_version_but_not_a_snapshots() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    scratch.mount(&capture);
    let err = scratch.run("status --debugfs debug").exits(0).err;
    assert!(err.contains("the loaded module is version 0.1.0 and this tool is"));
    assert_eq!(scratch.run("status --from a.snap").err, "");
    edit(
        &mut capture,
        Part::Status,
        "0.1.0",
        env!("CARGO_PKG_VERSION"),
    );
    scratch.mount(&capture);
    assert_eq!(scratch.run("status --debugfs debug").err, "");
}

#[test]
fn a_live_module_that_lacks_a_file_is_said_to_be_too_old() {
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    fs::remove_file(scratch.path().join("debug/rdma_reftrace/openers")).unwrap();
    let ran = scratch.run("snapshot --debugfs debug -");
    ran.fails_with(&["openers is missing", "older than this tool", "rmmod"]);
}
