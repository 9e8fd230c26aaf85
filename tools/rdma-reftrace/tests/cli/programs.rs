// SPDX-License-Identifier: GPL-2.0

//! Programs' stacks and pinned bytes, in every reader.

use rdma_reftrace::format::snapshot::{Capture, Part};
use rdma_reftrace::format::text::escape;
use serde_json::json;

use crate::support::{append, column, present, Scratch};

const LIBRARY: &str = "ibv_reg_mr+0x1/0x9 [/lib/libibverbs.so.1 abcd]";
const HELPER: &str = "/src/pin.c:7 pin [/bin/app]";
const MIB: u64 = 1 << 20;

/// Stacks 901 and 902 go through one helper.
fn host() -> Capture {
    let mut capture = present();
    for (id, caller) in [(901, "main.c:10 mailbox"), (902, "main.c:20 staging")] {
        let frames = format!("  at {LIBRARY}\n  at {HELPER}\n  at /src/{caller} [/bin/app]");
        append(
            &mut capture,
            Part::Stacks,
            &format!("stack id={id}\n{frames}"),
        );
    }
    capture
}

fn add_mr(capture: &mut Capture, serial: u64, stack: Option<u32>, pinned: u64, cgroup: &str) {
    let site = escape(HELPER);
    let stack = stack.map(|id| format!("program_stack={id} program_site={site}"));
    let line = format!(
        "mr dev=rxe0 id={serial} serial={serial} owner=app pid=77 cgroup={cgroup} \
         address=0x7f001000 pinned={pinned} lkey={serial:#x} rkey={serial:#x} {} \
         at reg+0x1/0x9 [ib_uverbs]",
        stack.unwrap_or_default()
    );
    append(capture, Part::Objects, &line);
}

fn with_mrs(mrs: &[(u64, Option<u32>, u64)]) -> Capture {
    let mut capture = host();
    for &(serial, stack, pinned) in mrs {
        add_mr(&mut capture, serial, stack, pinned, "/jobs/a");
    }
    capture
}

fn saved(before: &Capture, after: &Capture) -> Scratch {
    let scratch = Scratch::new();
    scratch.save("a.snap", before);
    scratch.save("b.snap", after);
    scratch
}

fn grown() -> Scratch {
    let mrs = [(500, 901, 4096), (501, 901, 4096), (502, 902, 4 * MIB)];
    saved(
        &host(),
        &with_mrs(&mrs.map(|(serial, id, size)| (serial, Some(id), size))),
    )
}

#[test]
fn diff_tells_the_callers_of_one_helper_apart() {
    let text = grown().run("diff a.snap b.snap --sort Bytes").exits(1).out;
    let rows: Vec<_> = text.lines().skip(1).collect();
    assert!(rows[0].contains("+4 MiB"), "{text}");
    assert!(rows[0].ends_with("pin.c:7 pin [app], from main.c:20 staging [app]"));
    assert!(rows[1].ends_with("from main.c:10 mailbox [app]"), "{text}");
}

#[test]
fn an_agent_that_starts_or_stops_is_no_growth() {
    let (without, with) = (
        with_mrs(&[(500, None, 9)]),
        with_mrs(&[(600, Some(901), 9)]),
    );
    saved(&without, &with).run("diff a.snap b.snap").exits(0);
    saved(&with, &without).run("diff a.snap b.snap").exits(0);
}

#[test]
fn a_stack_that_comes_late_is_not_blamed() {
    let after = with_mrs(&[(500, Some(901), 9), (501, Some(902), 9)]);
    let scratch = saved(&with_mrs(&[(500, None, 9)]), &after);
    let rows = &scratch.run("diff a.snap b.snap --json").exits(1).json()["objects"];
    assert_eq!(column(rows, "growth"), json!([1]));
    assert_eq!(rows[0]["stack"][1]["function"], "staging");
}

#[test]
fn more_bytes_in_as_many_mrs_is_growth_unless_the_earlier_size_is_unknown() {
    let after = with_mrs(&[(501, None, MIB)]);
    let sized = saved(&with_mrs(&[(500, None, 4096)]), &after);
    sized.run("diff a.snap b.snap").exits(1);
    let mut older = host();
    let line = "mr dev=rxe0 id=1 serial=500 owner=app pid=77 at reg+0x1/0x9 [ib_uverbs]";
    append(&mut older, Part::Objects, line);
    saved(&older, &after).run("diff a.snap b.snap").exits(0);
}

#[test]
fn a_cgroup_is_a_path_or_a_part_of_a_name() {
    let mut capture = host();
    for (serial, cgroup) in [(500, "/jobs/a"), (501, "/jobs/a/rank0"), (502, "/jobs/ab")] {
        add_mr(&mut capture, serial, None, 1, cgroup);
    }
    let scratch = saved(&capture, &capture);
    for (typed, serials) in [
        ("/jobs/a", json!([500, 501])),
        ("/sys/fs/cgroup/Jobs/A/", json!([500, 501])),
        ("RANK0", json!([501])),
        ("/rank0", json!([])),
    ] {
        let ran = scratch.run(&format!("objects --from a.snap --json --cgroup {typed}"));
        assert_eq!(column(&ran.json()["objects"], "serial"), serials, "{typed}");
    }
}

#[test]
fn the_largest_cgroups_keep_their_labels() {
    let mut capture = host();
    for size in 1..=100 {
        let line = format!("process owner=app pid={size} cgroup=/c{size} name=pinned_bytes");
        append(
            &mut capture,
            Part::Counters,
            &format!("{line} value={size} unknown=0"),
        );
    }
    let text = saved(&capture, &capture).run("metrics --from a.snap").out;
    assert!(
        text.contains("pinned_bytes{cgroup=\"/c100\"} 100\n"),
        "{text}"
    );
    let rest: u32 = (1..=36).sum();
    assert!(text.contains(&format!("pinned_bytes{{cgroup=\"other\"}} {rest}\n")));
}

#[test]
fn a_key_is_found_however_it_is_typed_and_after_its_mr_has_gone() {
    let mut capture = with_mrs(&[(500, Some(901), 9)]);
    let event = "9.5 mr destroy dev=rxe0 id=4 serial=400 key=0x77 cpu=0 task=app pid=77 seq=900";
    append(&mut capture, Part::History, event);
    let scratch = saved(&capture, &capture);
    let why = |key: &str| {
        let mut command = scratch.command("why --from a.snap --json");
        crate::support::Ran::of(command.arg(key))
    };
    for typed in ["key=0x1f4", "RKEY=0X1F4", "lkey: 500", "r_key 0x1f4"] {
        assert_eq!(why(typed).json()["objects"][0]["serial"], 500, "{typed}");
    }
    assert_eq!(why("rkey=0x77").json()["events"][0]["event"], "destroy");
    assert!(why("rkey=1f4").exits(2).err.contains("after 0x"));
}

#[test]
fn a_flame_graph_of_a_difference_has_only_the_growth() {
    let before = with_mrs(&[(500, Some(901), MIB)]);
    let after = with_mrs(&[(500, Some(901), MIB), (501, Some(902), 3 * MIB)]);
    let scratch = saved(&before, &after);
    let whole = scratch.run("flame --bytes --from b.snap").exits(0).out;
    assert!(
        whole.contains("mailbox [/bin/app] (1 MiB, 25.0%)"),
        "{whole}"
    );
    let growth = scratch
        .run("flame --bytes --from b.snap --since a.snap")
        .out;
    assert!(growth.contains("staging [/bin/app] (3 MiB, 100.0%)") && !growth.contains("mailbox"));
}

#[test]
fn redaction_leaves_nothing_of_a_program() {
    let scratch = Scratch::new();
    scratch.mount(&with_mrs(&[(500, Some(902), 9)]));
    let text = scratch
        .run("snapshot --debugfs debug --redact -")
        .exits(0)
        .out;
    for secret in [
        "/src",
        "pin.c",
        "staging",
        "/bin/app",
        "/lib/libibverbs",
        "0x7f001000",
        "key=0x1f4",
    ] {
        assert!(!text.contains(secret), "{secret}");
    }
    scratch.write("b.snap", text);
    let groups = scratch.run("objects --from b.snap --pid 77 --group-by stack --json");
    assert_eq!(
        column(&groups.json()["groups"][0]["stack"], "line"),
        json!([7, 20])
    );
}

#[test]
fn run_needs_a_module_that_can_tell_and_rules_that_make_sense() {
    let scratch = Scratch::new();
    scratch.mount(&host());
    std::fs::remove_file(scratch.path().join("debug/rdma_reftrace/run")).unwrap();
    let ran = scratch.run("run --debugfs debug --strict -- touch ran");
    ran.fails_with(&["older than this tool", "rmmod"]);
    scratch.write("rules", "# Known\nlibfoo\n");
    let ran = scratch.run("run --debugfs debug --suppressions rules -- touch ran");
    ran.fails_with(&["rules", "line 2", "library: NAME"]);
    assert!(!scratch.path().join("ran").exists());
}
