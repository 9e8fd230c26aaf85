// SPDX-License-Identifier: GPL-2.0

//! Being unable to see is never reported as being clean.

use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::json;

use crate::compare::{changed, diff, journal, run, NEW_QP};
use crate::support::{append, column, edit, present, Scratch};

fn with_pds(state: &str) -> Capture {
    let mut capture = present();
    edit(
        &mut capture,
        Part::Status,
        "name=pd state=on",
        &format!("name=pd {state}"),
    );
    capture
}

#[test]
fn a_blind_category_gives_no_verdict_unless_something_is_found() {
    for (state, reason) in [
        ("state=off", "off"),
        ("state=needed", "off"),
        ("state=unavailable", "unavailable"),
        ("state=on gap=100.5 gap_reason=off", "off"),
        ("state=on gap=100.5 gap_reason=object_pool", "object_pool"),
    ] {
        let mut later = with_pds(state);
        let gap = format!("gap name=pd reason={reason} scope=all\\n");
        let tell = journal("", if state.contains("gap") { &gap } else { "" });
        for ran in [diff(&later, ""), run(&later, "", &tell)] {
            let ran = ran.exits(2);
            assert!(ran.err.contains("could not see pd: "), "{ran:?}");
            assert_eq!(
                ran.out.lines().last(),
                Some("no verdict: not everything could be seen")
            );
        }
        let blind = json!([{"category": "pd", "reason": reason, "decisive": true}]);
        assert_eq!(diff(&later, "--json").exits(2).json()["blind"], blind);
        assert_eq!(diff(&later, "--category mr").exits(0).err, "");

        append(&mut later, Part::Objects, NEW_QP);
        assert!(diff(&later, "").exits(1).err.contains("could not see pd"));
    }
}

#[test]
fn an_earlier_gap_matters_only_to_findings_which_keeps_its_exit_status() {
    let later = with_pds("state=on gap=99.5 gap_reason=missed_call");
    assert_eq!(diff(&later, "").exits(0).err, "");
    let scratch = Scratch::new();
    scratch.save("b.snap", &later);
    let ran = scratch.run("findings --from b.snap --json").exits(1);
    assert_eq!(
        column(&ran.json()["blind"], "reason"),
        json!(["missed_call"])
    );
    let ran = scratch
        .run("findings --from b.snap --owner nobody")
        .exits(0);
    assert!(ran
        .err
        .contains("could not see pd: events were dropped (missed_call)"));
}

#[test]
fn a_category_that_is_off_by_default_matters_only_if_it_is_all_that_was_asked_for() {
    diff(&present(), "--category all").exits(0);
    diff(&present(), "--category rxe").exits(2);
}

#[test]
fn a_drop_in_release_0_1_or_a_reload_blinds_everything() {
    let dropped = changed(|c| {
        edit(
            c,
            Part::Status,
            "object_pool count=0",
            "object_pool count=1",
        )
    });
    diff(&dropped, "").exits(2);
    let reloaded = changed(|c| edit(c, Part::Status, "loaded=3.0", "loaded=4.0"));
    diff(&reloaded, "--category qp").exits(2);
}

/// A refusal that a process below these `ancestors` provoked.
fn refusal(fields: &str, ancestors: &str) -> Capture {
    let mut capture = present();
    let finding = format!(
        "finding 3: busy pd blame=job time=101.0 repeats=4 status=open {fields}\n  \
         noticed task=job pid=4194000 ancestors={ancestors} at ?"
    );
    append(&mut capture, Part::Findings, &finding);
    capture
}

#[test]
fn findings_that_were_lost_meanwhile_are_a_blind_spot() {
    let mut later = present();
    edit(&mut later, Part::Status, "stored=2", "stored=2 lost=100.5");
    assert!(diff(&later, "")
        .exits(2)
        .err
        .contains("cleared, or had no room"));
    edit(&mut later, Part::Status, "lost=100.5", "lost=99.5");
    diff(&later, "").exits(0);
    diff(&refusal("lost=100.5", "1"), "--owner other").exits(2);
}

#[test]
fn open_leaves_out_what_is_resolved() {
    let scratch = Scratch::new();
    let mut capture = refusal("", "1");
    edit(
        &mut capture,
        Part::Findings,
        "repeats=0",
        "repeats=0 status=resolved",
    );
    scratch.save("b.snap", &capture);
    let open = scratch.run("findings --from b.snap --open --json").json();
    assert_eq!(column(&open["findings"], "number"), json!([2, 3]));
}

#[test]
fn findings_gives_no_verdict_while_a_default_category_is_blind() {
    for (state, options, code) in [
        ("state=off", "", 2),
        ("state=unavailable", "", 2),
        ("state=on gap=100.0 gap_reason=object_pool", "", 2),
        ("state=off", "--category mr", 0),
    ] {
        let (scratch, mut capture) = (Scratch::new(), with_pds(state));
        capture.0.insert(Part::Findings, String::new());
        scratch.save("b.snap", &capture);
        scratch
            .run(&format!("findings --from b.snap {options}"))
            .exits(code);
    }
}

#[test]
fn every_default_category_counts_even_one_that_only_the_module_knows() {
    for (line, code) in [
        ("name=mad state=off", 2),
        ("name=vendor state=off", 2),
        ("name=novel state=on gap=100.5 gap_reason=object_pool", 2),
        ("name=novel state=off", 2),
        ("name=novel state=off optional=1", 0),
    ] {
        let mut later = present();
        append(&mut later, Part::Status, &format!("category {line}"));
        for options in ["", "--category all"] {
            assert_eq!(diff(&later, options).code, code, "{line}");
        }
    }
}

#[test]
fn another_tenants_loss_does_not_blind_a_run() {
    let later = with_pds("state=on gap=100.5 gap_reason=object_pool");
    run(&later, "", "true").exits(0);
    let ran = run(&later, "", &journal("missed=1", "")).exits(2);
    assert!(ran.err.contains("raise max_objects"), "{ran:?}");
}

#[test]
fn a_category_that_was_off_by_default_in_an_earlier_release_is_not_missed() {
    let scratch = Scratch::new();
    scratch.write("b.snap", include_str!("../data/release-0.2.0.snap"));
    let ran = scratch.run("findings --from b.snap --owner nobody --json");
    assert_eq!(ran.exits(0).json()["blind"], json!([]));
}
