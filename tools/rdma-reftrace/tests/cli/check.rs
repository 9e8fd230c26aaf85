// SPDX-License-Identifier: GPL-2.0

//! `check`.

use rdma_reftrace::format::snapshot::{Capture, Part};
use serde_json::Value;

use crate::support::{
    append, ask, ask_of, assert_fits, assert_says, edit, real, real_names, Scratch,
};

/// The exit status, and the answers that are not `ok` as `topic=level`. The guest's devices are
/// older than its module, so every snapshot has a note on that, which is left out.
fn verdict(capture: &Capture) -> (i32, String) {
    let (text, ran) = (ask_of(capture, "check"), ask_of(capture, "check --json"));
    assert_fits(&text.out);
    let json = ran.json();
    let (word, opening) = match ran.code {
        0 => ("ok", "All right: node1"),
        1 => ("fault", "Not all right: node1"),
        _ => ("unknown", "Cannot tell whether node1"),
    };
    assert_eq!((text.code, &json["verdict"]), (ran.code, &word.into()));
    assert!(text.out.starts_with(opening), "{}", text.out);

    let answers = json["answers"].as_array().unwrap().iter();
    let answers = answers.filter(|answer| answer["level"] != "ok");
    // A topic that is unknown only because the module is blind has no command of its own.
    let answers =
        answers.filter(|answer| answer["level"] != "unknown" || !answer["next"].is_null());
    let mut words = Vec::from_iter(answers.map(|answer: &Value| {
        assert!(answer["next"].is_string(), "{answer}");
        format!("{}={}", answer["topic"], answer["level"]).replace('"', "")
    }));
    words.retain(|word| word != "on_time=note");
    words.dedup();
    (ran.code, words.join(" "))
}

fn changed(name: &str, part: Part, old: &str, new: &str) -> Capture {
    let mut capture = real(name);
    edit(&mut capture, part, old, new);
    capture
}

#[test]
fn each_real_host_has_its_verdict() {
    for name in real_names() {
        let (code, answers) = match name.as_str() {
            "healthy" | "pinned-before" | "pinned-after" => (0, ""),
            "recording-off" => (2, "recording=unknown"),
            "just-loaded-on-hung-host" => (2, "stuck=unknown"),
            "busy" | "freed-in-use" => (1, "other_faults=fault"),
            "leak-by-provider" => (1, "leaks=fault other_faults=fault"),
            name if name.starts_with("leak-") => (1, "leaks=fault"),
            name if name.starts_with("stuck-") => (1, "stuck=fault"),
            name if name.starts_with("growth") => (1, "growth=fault"),
            // Their objects are dead, so their findings are resolved.
            name if name.starts_with("busy-") => (0, "other_faults=note"),
            "over-put" | "use-after-destroy" | "miscount" => (0, "other_faults=note"),
            name => panic!("{name} has no verdict here"),
        };
        assert_eq!(verdict(&real(&name)), (code, answers.into()), "{name}");
    }
}

#[test]
fn an_open_finding_of_any_type_is_a_fault() {
    for name in [
        "busy-in-kernel",
        "over-put",
        "use-after-destroy",
        "miscount",
    ] {
        let open = changed(name, Part::Findings, "status=resolved", "status=open");
        assert_eq!(verdict(&open), (1, "other_faults=fault".into()));
    }
    let later = changed("busy", Part::Findings, ": busy ", ": haunted ");
    assert_eq!(verdict(&later), (1, "other_faults=fault".into()));
}

#[test]
fn each_no_has_its_sentence_and_its_next_command() {
    let text = |name| ask_of(&real(name), "check").out;
    let found = [
        "FAULT other faults Finding 1 (busy, open): leaky[#] could not destroy CQ #",
        "Next: rdma-reftrace findings --open --from a.snap",
    ];
    assert_says(&text("busy"), &found);
    let off = [
        "UNKNOWN recording The module could not see device, context, pd,",
        "Next: echo +default >/sys/module/rdma_reftrace/parameters/debug_mask",
        "UNKNOWN leaks None was found, but one could have been missed",
    ];
    assert_says(&text("recording-off"), &off);
    let hung = [
        "note on time The module came late:",
        "of # live objects",
        "FAULT stuck Finding 1",
    ];
    assert_says(&text("stuck-before-loading"), &hung);
    let undecided = [
        "found 1 teardown under way",
        "Next: sleep #; rdma-reftrace check",
    ];
    assert_says(&text("just-loaded-on-hung-host"), &undecided);

    let nameless = changed("busy", Part::Host, "name=node1", "name=(none)");
    assert_says(
        &ask_of(&nameless, "check").out,
        &["Not all right: this host has"],
    );

    let mut from_boot = real("healthy");
    edit(&mut from_boot, Part::Objects, " found=1", "");
    let text = ask_of(&from_boot, "check").exits(0).out;
    assert!(
        text.lines().skip(2).all(|line| line.starts_with("ok ")),
        "{text}"
    );
}

#[test]
fn it_is_never_all_right_when_blind_and_a_past_gap_or_a_near_limit_is_a_note() {
    let mr = "category name=mr state=on";
    for (old, new, code, answers) in [
        (mr, "category name=mr state=off", 2, "recording=unknown"),
        (
            mr,
            "category name=mr state=unavailable",
            2,
            "recording=unknown",
        ),
        (
            mr,
            &format!("{mr} gap=1e9 gap_reason=object_pool"),
            2,
            "recording=unknown",
        ),
        (
            mr,
            &format!("{mr} gap=1.0 gap_reason=missed_call"),
            0,
            "recording=note",
        ),
        ("category name=", "later name=", 2, "recording=unknown"),
        (
            "state=attached",
            "state=unconfirmed",
            2,
            "recording=unknown",
        ),
        ("watched=", "watched=-100.0 was=", 2, "on_time=unknown"),
        ("overdue=0", "overdue=1", 1, "stuck=fault"),
        ("growth_secs=21600", "growth_secs=0", 2, "growth=unknown"),
        (
            "reason=findings count=0",
            "reason=findings count=2",
            2,
            "limits=unknown",
        ),
        (
            "reason=callers count=0",
            "reason=callers count=2",
            0,
            "limits=note",
        ),
        ("max_objects=1048576", "max_objects=40", 0, "limits=note"),
        ("max_symbols=25600", "max_symbols=40", 0, "limits=note"),
    ] {
        let capture = changed("healthy", Part::Status, old, new);
        assert_eq!(verdict(&capture), (code, answers.into()), "{new}");
    }
    let unwatched = changed("busy", Part::Findings, "status=open", "status=unknown");
    assert_eq!(verdict(&unwatched), (2, "other_faults=unknown".into()));
    let blind_too = changed("busy", Part::Status, mr, "category name=mr state=off");
    assert_eq!(
        verdict(&blind_too),
        (1, "recording=unknown other_faults=fault".into())
    );
}

#[test]
fn many_open_findings_are_counted_and_all_have_their_numbers_in_json() {
    let mut capture = real("healthy");
    for number in 1..=10 {
        let line = format!("finding {number}: leak pd dev=rxe0 id=1 status=open basis=none");
        append(&mut capture, Part::Findings, &line);
    }
    let text = ask_of(&capture, "check").exits(1).out;
    assert_says(
        &text,
        &["Finding 3 (leak", "And 7 more open findings. Next:"],
    );
    let json = ask_of(&capture, "check --json").json();
    let answers = json["answers"].as_array().unwrap().iter();
    let numbers = answers.flat_map(|answer| answer["findings"].as_array().unwrap());
    assert!(numbers.eq(&Vec::from_iter((1..=10).map(Value::from))));
}

#[test]
fn without_the_module_or_debugfs_it_cannot_tell_and_names_the_command() {
    let scratch = Scratch::new();
    scratch.write("mounted/tracing/README", "");
    for (folder, cause, next) in [
        (
            "mounted",
            "The rdma_reftrace module is not loaded.",
            "modprobe rdma_reftrace",
        ),
        (
            "empty",
            "debugfs is not mounted on empty.",
            "mount -t debugfs none empty",
        ),
    ] {
        let text = scratch
            .run(&format!("check --debugfs {folder}"))
            .exits(2)
            .out;
        assert_says(
            &text,
            &[
                "Cannot tell whether this host",
                cause,
                &format!("Next: {next}"),
            ],
        );
        let json = scratch
            .run(&format!("check --json --debugfs {folder}"))
            .exits(2)
            .json();
        assert_eq!(
            (&json["verdict"], &json["answers"][0]["next"]),
            (&"unknown".into(), &next.into())
        );
    }
    scratch
        .run("check --from none.snap")
        .fails_with(&["none.snap", "no such file"]);
}

#[test]
fn it_reads_the_first_releases_snapshots_and_comes_first_in_the_help() {
    assert_says(
        &ask("check").exits(1).out,
        &["Finding 1 (busy): leaky[212] could not destroy PD 3"],
    );
    assert_says(&Scratch::new().run("--help").out, &["Commands: check "]);
}
