// SPDX-License-Identifier: GPL-2.0

//! `snapshot --redact`.

use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::Value;

use crate::support::{append, made_up, Scratch};

const REAL: &str = include_str!("../data/release-0.1.0.snap");

/// Has `plain.snap`, and two redacted snapshots of the same.
fn snapshots() -> Scratch {
    let scratch = Scratch::new();
    let mut capture = Capture::read(REAL.as_bytes(), &Part::ALL).unwrap();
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
        "blame cgroup label msg name owner task"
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
