// SPDX-License-Identifier: GPL-2.0

//! `diff` and `run`.

use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::json;

use crate::support::{append, column, edit, made_up, present, Ran, Scratch};

pub const NEW_QP: &str =
    "qp dev=rxe0 id=21 serial=50 owner=my_ulp born=99.000000000 at queue_alloc+0x60/0x90 [my_ulp]";

pub fn changed(change: impl FnOnce(&mut Capture)) -> Capture {
    let mut capture = made_up();
    change(&mut capture);
    capture
}

pub fn with_object(line: &str) -> Capture {
    changed(|capture| append(capture, Part::Objects, line))
}

pub fn diff(later: &Capture, options: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.save("b.snap", later);
    scratch.run(&format!("diff a.snap b.snap {options}"))
}

/// Runs a command that turns the recorded state into `later`, and then does `rest`.
pub fn run(later: &Capture, options: &str, rest: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.mount(later);
    std::fs::rename(scratch.path().join("debug"), scratch.path().join("later")).unwrap();
    std::fs::remove_file(scratch.path().join("later/rdma_reftrace/run")).unwrap();
    scratch.mount(&made_up());
    let mut command = scratch.command(&format!("run --debugfs debug {options} -- sh -c"));
    Ran::of(command.arg(format!("cp -r debug earlier; cp -r later/* debug; {rest}")))
}

#[test]
fn growth_is_by_birth_site() {
    let later = with_object(NEW_QP);
    let out = diff(&later, "").exits(1).out;
    let row: Vec<_> = out.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        row.join(" "),
        "+1 4 5 qp rxe0 my_ulp queue_alloc+0x60/0x90 [my_ulp]"
    );
    assert_eq!(
        diff(&later, "--json").json()["objects"][0]["example"],
        "rxe0/qp/21"
    );
    diff(&later, "--owner leaky").exits(0);
}

#[test]
fn churn_shrinkage_pooled_cqs_and_late_discoveries_are_not_growth() {
    assert_eq!(
        diff(&made_up(), "").exits(0).out,
        "no growth and no new finding\n"
    );
    diff(
        &changed(|c| edit(c, Part::Objects, "id=20 serial=37", "id=21 serial=50")),
        "",
    )
    .exits(0);
    let fewer = changed(|capture| edit(capture, Part::Objects, "qp dev=rxe0 id=20 serial=37", "x"));
    assert_eq!(
        column(&diff(&fewer, "--json").exits(0).json()["objects"], "growth"),
        json!([-1])
    );
    let pooled =
        with_object("cq dev=rxe0 serial=50 owner=ib_core at ib_cq_pool_get+0x1/0x2 [ib_core]");
    assert!(diff(&pooled, "").exits(0).out.contains("cq (pooled)"));
    diff(
        &with_object("srq dev=rxe0 serial=50 owner=x found=1 at ?"),
        "",
    )
    .exits(0);
}

#[test]
fn references_and_findings_count_too() {
    let more = changed(|capture| edit(capture, Part::Holders, "count=3", "count=5"));
    let references = &diff(&more, "--json --owner my_ulp").exits(1).json()["references"];
    assert_eq!(column(references, "growth"), json!([2]));
    assert_eq!(references[0]["site"]["function"], "queue_resolve");

    let again = changed(|capture| edit(capture, Part::Findings, "repeats=0", "repeats=1"));
    assert_eq!(
        column(
            &diff(&again, "--json").exits(1).json()["findings"],
            "number"
        ),
        json!([1])
    );
    let full = changed(|c| edit(c, Part::Status, "findings count=0", "findings count=1"));
    assert!(diff(&full, "")
        .exits(1)
        .err
        .contains("no room for 1 new finding"));
}

#[test]
fn types_that_share_a_site_do_not_cancel_out() {
    let later = changed(|c| edit(c, Part::Objects, "name=conn", "name=req"));
    let report = diff(&later, "--json").exits(1).json();
    for list in ["objects", "references"] {
        assert_eq!(column(&report[list], "growth"), json!([1, -1]));
        assert_eq!(
            column(&report[list], "example"),
            json!(["req#40", "conn#40"])
        );
    }
}

#[test]
fn a_reload_is_noticed() {
    let reloaded = changed(|capture| edit(capture, Part::Status, "loaded=3.0", "loaded=4.0"));
    let ran = diff(&reloaded, "--json").exits(1);
    assert!(ran.err.contains("different loads"));
    assert_eq!(column(&ran.json()["findings"], "number"), json!([1, 2]));
    run(&reloaded, "", "true").fails_with(&["reloaded"]);
}

#[test]
fn a_device_is_known_by_its_index_or_else_replaces_one_of_its_name() {
    let host = |devices: &[(&str, u32)]| {
        let mut capture = present();
        for (name, index) in devices {
            for kind in ["device", "pd"] {
                let line =
                    format!("{kind} dev={name} serial=9{index} owner=m dev_index={index} at ?");
                append(&mut capture, Part::Objects, &line);
            }
        }
        capture
    };
    for (before, after, code) in [
        (&[("a", 1)][..], &[("b", 1)][..], 0),
        (&[("a", 1), ("b", 2)], &[("b", 1), ("a", 2)], 0),
        (&[("a", 1)], &[("a", 2)], 0),
        (&[("a", 1)], &[("b", 1), ("a", 2)], 1),
        (&[("a", 1)], &[("a", 1), ("a", 2)], 1),
    ] {
        let scratch = Scratch::new();
        scratch.save("a.snap", &host(before));
        scratch.save("b.snap", &host(after));
        scratch.run("diff a.snap b.snap").exits(code);
    }
}

#[test]
fn run_reports_a_survivor_even_if_another_object_died() {
    let swapped = changed(|c| edit(c, Part::Objects, "id=20 serial=37", "id=21 serial=50"));
    let ran = run(&swapped, "--settle 0 --json", "echo chatter").exits(1);
    assert_eq!(
        column(&ran.json()["objects"], "example"),
        json!(["rxe0/qp/21"])
    );
    assert_eq!(ran.err, "chatter\n");
}

#[test]
fn run_waits_for_late_teardown() {
    let late = "(sleep 0.5; mv earlier/*/objects debug/rdma_reftrace/) &";
    let ran = run(&with_object(NEW_QP), "--settle 2m", late).exits(0);
    assert_eq!(
        ran.out,
        "checked 0 objects; left out none\nnothing was left behind or refused\n"
    );
}

#[test]
fn run_does_not_pass_a_command_that_failed() {
    assert!(run(&made_up(), "", "exit 7")
        .exits(2)
        .err
        .contains("failed (exit status: 7)"));
    run(&with_object(NEW_QP), "--settle 0", "exit 7").exits(1);
    let scratch = Scratch::new();
    scratch.mount(&made_up());
    scratch
        .run("run --debugfs debug -- ./absent")
        .fails_with(&["cannot run ./absent"]);
    scratch.mount(&changed(|capture| {
        edit(capture, Part::Status, "state=on", "state=off")
    }));
    scratch
        .run("run --debugfs debug -- true")
        .fails_with(&["debug_mask"]);
}

#[test]
fn a_daemon_that_ends_under_run_is_gone() {
    let script = "(sleep 0.1 & echo $! >pid); \
        for _ in $(seq 100); do kill -0 $(cat pid) || exit 0; sleep 0.2; done; exit 1";
    run(&made_up(), "", script).exits(0);
}

/// A script that has the module report these totals and journal lines, in one write.
pub fn journal(totals: &str, lines: &str) -> String {
    format!("printf 'run number=3 core=ib_core {totals}\\n{lines}' 1<>debug/rdma_reftrace/run")
}

#[test]
fn strict_passes_only_if_the_totals_add_up_and_counts_what_the_journal_had_no_room_for() {
    let strict = |totals, options| {
        let ran = run(
            &made_up(),
            &format!("--strict --json {options}"),
            &journal(totals, ""),
        );
        (ran.code, column(&ran.json()["blind"], "reason"))
    };
    assert_eq!(strict("born=5 destroyed=5", ""), (0, json!([])));
    assert_eq!(strict("born=5 destroyed=4", ""), (2, json!(["totals"])));
    assert_eq!(
        strict("born=5 destroyed=4 forgotten=1", ""),
        (2, json!(["missed"]))
    );
    assert_eq!(
        strict("born=5 destroyed=4 reclaimed=1", ""),
        (1, json!(["reclaims"]))
    );
    assert_eq!(strict("born=5 destroyed=4 reclaimed=1", "-c pd").0, 2);
    assert_eq!(strict("born=5 destroyed=5 findings=1", "").0, 1);
    assert_eq!(strict("", ""), (2, json!(["nothing_checked"])));
}

#[test]
fn the_kernels_objects_count_unless_they_are_for_strangers_or_the_cores() {
    for (fields, options, code) in [
        ("owner=my_ulp", "", 1),
        ("owner=my_ulp runs=2,3", "", 1),
        ("owner=my_ulp runs=2", "", 0),
        ("owner=my_ulp runs=-", "", 0),
        ("owner=my_ulp runs=-", "--owner my_ulp", 1),
        ("owner=ib_core", "", 0),
        ("owner=ib_core runs=3", "", 1),
        ("owner=job pid=9", "--owner job", 0),
    ] {
        let later = with_object(&format!("qp dev=rxe0 id=21 serial=50 {fields} at ?"));
        assert_eq!(
            run(&later, &format!("--settle 0 {options}"), "true").code,
            code,
            "{fields}"
        );
    }
}

#[test]
fn a_finding_of_the_kernel_is_shown_without_the_objects_of_strangers() {
    let finding = |blame: &str| {
        changed(|capture| {
            let text = format!(
                "finding 3: stuck device dev=rxe0 serial=1 {blame} runs=3\n  \
                 held-by mr serial=60 owner=theirs pid=9 rkey=0x77 at ?\n    at their_function\n  \
                 held-by qp serial=61 owner=my_ulp at ?\n  object device serial=1 owner=rdma_rxe at ?\n  \
                 event 99.0 get task=theirs pid=9 at ?"
            );
            append(capture, Part::Findings, &text);
        })
    };
    let report = run(&finding("blame=my_ulp"), "--verbose", "true")
        .exits(1)
        .out;
    assert!(
        report.contains("A QP (serial 61) was made") && report.contains("    get earlier"),
        "{report}"
    );
    assert!(
        !report.contains("their") && !report.contains("MR"),
        "{report}"
    );
    run(&finding("blame=theirs pid=9"), "", "true").exits(0);
}
