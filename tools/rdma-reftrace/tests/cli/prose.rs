// SPDX-License-Identifier: GPL-2.0

//! The layout of a finding's prose, and the lines and fields that no planted fault gives.

use rdma_reftrace::format::snapshot::{Capture, Part};

use crate::support::{ask_of, assert_fits, assert_says, edit, made_up, real, real_names, Scratch};

const REFUSAL: &str = r"finding 2: busy cq dev=mlx5_0 id=4 serial=9 blame=server time=-80.0 repeats=1 status=open last=40.0 pid=200 uid=1000 cgroup=/slurm/uid_1000/job_4411/step_0 basis=child blame_site=?
  held-by qp dev=mlx5_0 id=20 serial=11 owner=server pid=200 born=-84.5 program_site=src/net.c:379\x20open_queues\x20[/bin/server] count=1 claim=exact at create_qp+0x1/0x9 [ib_core]
    at create_qp+0x1/0x9 [ib_core]
    at do_syscall_64+0xc4/0x570
    at ioctl+0x3b/0x78 [/lib/libc.so.6 93f7]
    at ibv_create_qp+0x3b/0x78 [/lib/libibverbs.so.1 4f96]
    at src/net.c:379 open_queues [/bin/server]
    at src/net.c:88 accept_client [/bin/server]
    at 0x1234 [/lib/libevent.so.2 abcd]
    at start_thread+0x3b/0x78 [/lib/libc.so.6 93f7]
  object cq dev=mlx5_0 id=4 serial=9 owner=server pid=200 born=-85.0 refs=1 at create_cq+0x1/0x9 [ib_core]
  noticed cpu=1 task=worker pid=201 tgid=200 ancestors=200,1 at destroy_uobject+0x1/0x9 [ib_uverbs]
";

const LEAK: &str = "finding 1: leak gid dev=rxe0 id=1 serial=4 blame=my_ulp blame_function=connect when=removal time=90.0 repeats=0 status=open basis=exact blame_site=?
  held-at count=3 age=2.0 gets=9 kept_by=connect at connect+0x1/0x9 [my_ulp]
  object gid dev=rxe0 id=1 serial=4 owner=ib_core born=1.0 at ?
";

/// The snapshot was taken at 2026-01-01 00:00:00, when the kernel's clock read 100.
fn with(findings: &str) -> Capture {
    let mut capture = made_up();
    capture.0.insert(Part::Findings, findings.into());
    capture
}

fn prose(findings: &str) -> String {
    let text = ask_of(&with(findings), "findings").exits(1).out;
    assert_fits(&text);
    text
}

#[test]
fn a_finding_is_a_sentence_then_stacks_then_how_sure_and_what_to_do() {
    let expected = "\
Finding 2 (busy, open): server[200] could not destroy CQ 4 on mlx5_0, because QP 20 still uses it.
At 2025-12-31 23:57:00 UTC, 3 minutes before the snapshot, and once more since, last 60 s before the snapshot. uid 1000,
Slurm job 4411.

The destroy was refused at
    destroy_uobject+0x1/0x9  [ib_uverbs]
QP 20 was made 4 s earlier by server[200] at
    open_queues    net.c:379
    accept_client  net.c:88
    0x1234         [libevent.so.2]

How sure: certain. A QP holds its CQ.
What to do: destroy the QP before its CQ.
";
    assert_eq!(prose(REFUSAL), expected);
}

#[test]
fn on_the_live_kernel_times_are_ago_and_a_dump_without_a_date_has_the_logs_clock() {
    let scratch = Scratch::new();
    scratch.mount(&with(REFUSAL));
    let live = scratch.run("findings --debugfs debug").exits(1).out;
    assert_says(&live, &["#:#:# UTC, 3 minutes ago, and once more since"]);

    for taken in ["-", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"] {
        let mut dump = with(LEAK);
        edit(&mut dump, Part::Host, "2026-01-01T00:00:00Z", taken);
        assert_says(
            &ask_of(&dump, "findings").out,
            &["At 90.000 s in the kernel log, 10 s before"],
        );
    }
}

#[test]
fn each_doubt_and_each_thing_left_out_is_told() {
    for (old, new, said) in [
        (
            "basis=exact",
            "basis=totals",
            "How sure: very likely. This call path is short of puts",
        ),
        (
            "basis=exact",
            "basis=order",
            "connect() in my_ulp probably still holds 3 references.",
        ),
        (
            "basis=exact",
            "basis=order runner_up=retry",
            "The next suspect, retry(), comes close.",
        ),
        (
            "basis=exact",
            "partial=1 basis=exact",
            "but a holder or its name may have been missed.",
        ),
        (
            "status=open",
            "status=unknown",
            "Recording was interrupted since, so it may still go on.",
        ),
        (
            "status=open",
            "status=open lost=95.0",
            "findings are not all kept; one was lost 5 s before",
        ),
        (
            "status=open",
            "status=open held=77",
            "What holds it now: rdma-reftrace why serial=77 --from",
        ),
        (
            "status=open",
            "status=resolved waited=12.5",
            "The wait ended after 12 s.",
        ),
        (
            "status=open",
            "status=open pid=7 cgroup=/my.service",
            "cgroup /my.service.",
        ),
        (
            "  object",
            "  omitted count=40\n  object",
            "40 more holders did not fit in the finding.",
        ),
        (
            "  object",
            "  unexplained count=-2\n  object",
            "was 2 less than the recording explains.",
        ),
        (
            "born=1.0",
            "born=1.0 errno=524",
            "(its destroy failed with error 524)",
        ),
    ] {
        assert!(LEAK.contains(old) && !prose(LEAK).contains(said));
        assert_says(&prose(&LEAK.replacen(old, new, 1)), &[said]);
    }
}

#[test]
fn an_earlier_put_can_be_blamed_for_an_over_put_and_no_holder_is() {
    let text = prose(
        r"finding 1: over-put driver name=conn blame=my_ulp blame_function=abort time=9.0 basis=order runner_up=close blame_site=conn.c:7\x20abort\x20[my_ulp]
  noticed task=kworker pid=11 at conn.c:9 close [my_ulp]
  event 7.0 put total=4 at conn.c:7 abort [my_ulp]
  held-at count=1 gets=1 at conn.c:2 open [my_ulp]
",
    );
    let parts = [
        "was put once too often; the extra put probably came from abort() in my_ulp.",
        "put (4 in all) 2 s earlier at abort conn.c:7 [my_ulp] <- blamed",
        "Also recorded, but not blamed: 1 reference out, at open",
        "How sure: likely.",
        "The call that ran into the fault, in close(), came later.",
        "What to do: find the path on which abort() drops a reference that it does not hold.",
    ];
    assert_says(&text, &parts);
}

#[test]
fn a_chain_of_holders_ends_at_the_one_that_is_blamed() {
    let head = "finding 1: busy pd dev=rxe0 id=1 blame=my_ulp blame_function=borrow status=open";
    let srq = "\n  held-by srq id=2 owner=other born=1.0 count=1 at make_srq:1 [other]";
    let qps = "\n    held-by qp id=17 owner=my_ulp born=1.0 count=6 at borrow:2 [my_ulp]";
    let loan = "\n    held-at count=2 gets=2 at borrow:3 [my_ulp]";
    let bystander =
        "\n  held-by ah id=- owner=job pid=9 born=1.0 count=1 at make_ah:4 [ib_uverbs]\n";
    assert_says(
        &prose(&format!("{head} basis=child{srq}{qps}{bystander}")),
        &[
            "because 6 QPs, made by borrow() in my_ulp, still use it indirectly.",
            "SRQ 2 was made",
            "The oldest of 6 QPs, QP 17, was made",
            "Also recorded, but not blamed: an AH was made earlier by job[9] at make_ah line 4",
            "A QP holds its SRQ.",
        ],
    );
    assert_says(
        &prose(&format!("{head} basis=exact{srq}{loan}\n")),
        &["because borrow() in my_ulp still holds 2 references to SRQ 2, which uses it."],
    );
}

/// `run` takes a stranger's objects out of a finding, and the blame with them.
#[test]
fn the_first_holder_that_is_left_does_not_inherit_the_blame() {
    let text = prose(&REFUSAL.replace(" blame=server", ""));
    let parts = [
        "because another object,",
        "Also recorded, but not blamed: QP 20",
    ];
    assert_says(&text, &parts);
}

#[test]
fn a_finding_of_a_later_release_keeps_its_blame_its_lines_and_its_warning() {
    let later = LEAK.replace("gid dev", "portal dev")
        + "  omen size=3 at foresee+0x1/0x9 [my_ulp]\n  warning msg=\"mind the gap\"\n";
    assert_says(
        &prose(&later),
        &[
            "portal 1 on rxe0 outlived its device",
            "omen size=3 at foresee+",
        ],
    );
    for (old, new) in [("leak", "haunted"), ("exact", "oracle")] {
        let parts = [
            "open): my_ulp is blamed for a fault of portal 1 on rxe0.",
            "3 references out (of 9 gets",
            "connect+",
            "Warning: mind the gap.",
            "install a newer rdma-reftrace",
        ];
        assert_says(&prose(&later.replace(old, new)), &parts);
    }
}

#[test]
fn names_of_any_length_and_width_fit_and_stay_text() {
    let wide = r"\xe6\xbc\xa2".repeat(170);
    for name in [
        "n".repeat(512),
        wide,
        r"\x1b[2J\x0aHow\x20sure:\xe2\x80\xae".into(),
    ] {
        let findings = [REFUSAL, LEAK].concat();
        let names = [
            "server",
            "my_ulp",
            "connect",
            "mlx5_0",
            "open_queues",
            "net.c",
            "job_4411",
        ];
        let findings = names
            .iter()
            .fold(findings, |text, old| text.replace(old, &name));
        let text = prose(&findings.replace("  object", "  omitted count=1\n  object"));
        assert_eq!(
            text.lines()
                .filter(|line| line.starts_with("How sure: "))
                .count(),
            2
        );
        assert_fits(&ask_of(&with(&findings), "check").exits(1).out);
    }
}

/// Takes each field out of the real findings in turn, and then gives each field odd values.
#[test]
fn no_field_that_is_missing_or_odd_stops_a_report() {
    let texts = real_names()
        .into_iter()
        .map(|name| real(&name).text(Part::Findings).to_owned());
    let all = String::from_iter(texts);
    let mut keys = Vec::from_iter(
        all.split_whitespace()
            .filter_map(|word| Some(word.split_once('=')?.0)),
    );
    keys.sort_unstable();
    keys.dedup();
    let kept = |line: &&str| !line.trim_start().starts_with("at ");
    let all = Vec::from_iter(all.lines().filter(kept)).join("\n") + "\n";
    let expected = all.matches("\nfinding ").count() + 1;
    for value in [
        None,
        Some("-1e308"),
        Some("NaN"),
        Some("18446744073709551615"),
    ] {
        let changed = |key: &&str| {
            let new = value.map_or(format!(" x{key}="), |value| {
                format!(" {key}={value} x{key}=")
            });
            all.replace(&format!(" {key}="), &new)
        };
        let scratch = Scratch::new();
        scratch.mount(&with(&String::from_iter(keys.iter().map(changed))));
        let text = scratch.run("findings --debugfs debug").exits(1).out;
        assert_fits(&text);
        assert_eq!(
            text.matches("\nWhat to do: ").count(),
            expected * keys.len()
        );
        assert_fits(&scratch.run("check --debugfs debug").exits(1).out);
    }
}

#[test]
fn why_and_diff_print_the_same_prose_and_why_names_the_job() {
    let (scratch, busy) = (Scratch::new(), real("busy"));
    scratch.save("a.snap", &busy);
    scratch.save("before.snap", &real("healthy"));
    let finding = scratch.run("findings --from a.snap").exits(1).out;
    let why = scratch.run("why mlx5_1 --from a.snap").exits(0).out;
    assert_says(
        why.strip_suffix(&finding).unwrap(),
        &["owner leaky[#],", "Slurm job 4411, age"],
    );
    assert!(scratch
        .run("diff before.snap a.snap")
        .exits(1)
        .out
        .ends_with(&finding));
}
