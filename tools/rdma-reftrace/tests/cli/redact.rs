// SPDX-License-Identifier: GPL-2.0

//! `snapshot --redact`.

use rdma_reftrace::format::line::lines;
use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::Value;

use crate::support::{append, made_up, Ran, Scratch};

const REAL: &str = include_str!("../data/release-0.1.0.snap");

fn read(text: &str) -> Capture {
    Capture::read(text.as_bytes(), &Part::ALL).unwrap()
}

/// Has `plain.snap`, and two redacted snapshots of the same.
fn snapshots() -> Scratch {
    let scratch = Scratch::new();
    let mut capture = read(REAL);
    for line in [
        "pd dev=rxe0 id=90 serial=900 owner=payroll pid=9 cgroup=/acme.slice/hr netns=1 at ?",
        "gid dev=rxe0 id=9 name=1/fe80::a00:27ff:fe4e:66a1 serial=901 owner=ib_core at ?",
        "netdev dev=rxe0 id=9 name=enx0800274e66a1 serial=902 owner=rdma_rxe at ?",
    ] {
        append(&mut capture, Part::Objects, line);
    }
    let message =
        r#"99.0 driver message level=error msg="peer 10.9.8.7 left" task=payroll pid=9 at ?"#;
    append(&mut capture, Part::History, message);
    scratch.mount(&capture);
    for words in ["plain.snap", "one.snap --redact", "two.snap --redact"] {
        scratch
            .run(&format!("snapshot --debugfs debug {words}"))
            .exits(0);
    }
    scratch
}

#[test]
fn no_name_or_address_is_left_and_stand_ins_are_stable() {
    let scratch = snapshots();
    let (plain, redacted) = (scratch.read("plain.snap"), scratch.read("one.snap"));
    let host = plain.lines().nth(2).unwrap().split(' ');
    let host = host.filter(|it| it.starts_with("name=") || it.starts_with("boot_id="));
    for secret in [
        "payroll",
        "acme",
        "=leaky ",
        "fe4e",
        "4e66a1",
        "192.0.2.1",
        "10.9.8.7",
    ]
    .into_iter()
    .chain(host)
    {
        assert!(
            plain.contains(secret) && !redacted.contains(secret),
            "{secret}"
        );
    }
    scratch.run("diff one.snap two.snap").exits(0);
}

/// Blanks the values that have stand-ins.
fn blanked(value: Value) -> Value {
    let has_stand_in = |key: &str| {
        "blame cgroup culprit label msg name owner task workload"
            .split(' ')
            .any(|it| it == key)
    };
    match value {
        Value::Array(items) => items.into_iter().map(blanked).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(key, _)| !has_stand_in(key));
            kept.map(|(key, value)| (key, blanked(value))).collect()
        }
        other => other,
    }
}

#[test]
fn every_command_gives_the_same_verdict() {
    let scratch = snapshots();
    for words in [
        "findings", "objects", "why rxe0", "history", "counters", "metrics",
    ] {
        let answer = |file| {
            let ran = scratch.run(&format!("{words} --json --from {file}"));
            (ran.code, blanked(ran.json()))
        };
        assert_eq!(answer("one.snap"), answer("plain.snap"), "{words}");
    }
    let findings = scratch.run("findings --json --from one.snap").json();
    let blames = findings["findings"].as_array().unwrap().iter();
    let blames: Vec<_> = blames.filter_map(|it| it["blame"].as_str()).collect();
    assert!(blames.contains(&"faulty_ulp"));
    let process = blames.iter().find(|it| it.starts_with("task-")).unwrap();
    scratch
        .run(&format!("findings --from one.snap --owner {process}"))
        .exits(1);
}

#[test]
fn a_guid_in_a_devices_name_survives_in_no_field() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    let name = "rocex525400fffe123455";
    append(
        &mut capture,
        Part::Status,
        &format!("settings watch=rxe0,{name} novel={name} length=123456789012"),
    );
    scratch.mount(&capture);
    let text = scratch
        .run("snapshot --redact - --debugfs debug")
        .exits(0)
        .out;
    assert!(!text.contains("525400fffe123455"));
    assert!(text.contains("watch=rxe0,rocex") && text.contains("length=123456789012"));
}

/// The redacted snapshot of `made_up` with more lines, and what was said on standard error.
fn redacted_with(more: &[(Part, &str)]) -> Ran {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    for &(part, line) in more {
        append(&mut capture, part, line);
    }
    scratch.mount(&capture);
    scratch.run("snapshot --redact - --debugfs debug").exits(0)
}

#[test]
fn what_the_table_does_not_list_is_left_out_and_named() {
    let ran = redacted_with(&[
        (Part::Objects, "pd id=9 serial=900 tenant=acme refs=acme at ?"),
        (Part::Objects, "qp id=9 serial=901 acme at ?"),
        (Part::History, "note text acme"),
        (
            Part::Findings,
            "finding 9: busy pd blame=acme\n  comment about acme\n    at acme.c:1 f [m]\n  omitted count=77",
        ),
    ]);
    assert!(!ran.out.contains("acme"), "{}", ran.out);
    assert!(ran.out.contains("\npd id=9 serial=900 at ?\n"));
    assert!(ran.out.contains("\n  omitted count=77\n"));
    for what in [
        "the field tenant",
        "the field refs",
        "lines of findings that begin `comment`",
        "lines of history/all that begin `note`",
    ] {
        assert!(ran.err.contains(what), "{}", ran.err);
    }
}

#[test]
fn a_user_gets_a_stand_in_but_root_stays() {
    let ran = redacted_with(&[
        (Part::Objects, "pd serial=900 owner=a pid=9 uid=54321 at ?"),
        (Part::Objects, "pd serial=901 owner=a pid=9 uid=0 at ?"),
    ]);
    let uids = lines(&ran.out).filter_map(|line| line.number("uid"));
    assert!(matches!(
        Vec::<u32>::from_iter(uids)[..],
        [0x8000_0000..=u32::MAX, 0]
    ));
}

#[test]
fn the_rdma_libraries_keep_their_names_but_not_their_directories() {
    let stack = "stack id=990\n  \
        at /home/acme/rdma-core/verbs.c:31 mlx5_reg_mr [/home/acme/libmlx5.so.1]\n  \
        at ibv_reg_mr+0x10/0x90 [/usr/lib/libibverbs.so.1.14 beef]\n  \
        at 0x40 [/usr/lib/libibverbs/librxe-rdmav34.so cafe]\n  \
        at acme_pin+0x8/0x20 [/usr/lib/libibverbs/libacme.so f00d]";
    let text = redacted_with(&[(Part::Stacks, stack)]).out;
    let kept = "stack id=990\n  \
        at verbs.c:31 mlx5_reg_mr [/libmlx5.so.1]\n  \
        at ibv_reg_mr+0x10/0x90 [/libibverbs.so.1.14 beef]\n  \
        at 0x40 [/librxe-rdmav34.so cafe]\n  at func-";
    assert!(text.contains(kept), "{text}");
    assert!(!text.contains("acme") && !text.contains("f00d]"));
}

/// So the table has every field and kind of line that these releases printed.
#[test]
fn real_captures_lose_no_field_and_no_module_that_they_blame() {
    for text in [REAL, include_str!("../data/release-0.2.0.snap")] {
        let (scratch, plain) = (Scratch::new(), read(text));
        scratch.mount(&plain);
        let ran = scratch
            .run("snapshot --redact - --debugfs debug --kmsg /dev/null")
            .exits(0);
        assert_eq!(ran.err, "");
        let redacted = read(&ran.out);
        let blames = |capture| -> Vec<_> {
            let findings = lines(Capture::text(capture, Part::Findings));
            findings.filter_map(|line| line.get("blame")).collect()
        };
        assert!(!blames(&plain).is_empty());
        for (before, after) in blames(&plain).into_iter().zip(blames(&redacted)) {
            let is_process = text.contains(&format!(" owner={before} pid="));
            assert_eq!(before != after, is_process, "{before}");
        }
    }
}
