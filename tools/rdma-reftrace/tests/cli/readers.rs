// SPDX-License-Identifier: GPL-2.0

//! The listings: their filters, groups and JSON.

use rdma_reftrace::format::snapshot::Part;
use serde_json::{json, Value};

use crate::support::{append, ask, column, made_up, Scratch, MADE_UP};

fn listed(words: &str, list: &str, key: &str) -> Value {
    column(&ask(&format!("{words} --json")).json()[list], key)
}

#[test]
fn each_filter_narrows_objects() {
    for (filter, serials) in [
        ("--category MR", json!([31, 41])),
        ("-c mr,ah -c driver", json!([31, 38, 40, 41])),
        ("--device RXE1", json!([41])),
        ("--object 18", json!([35])),
        ("--owner Leaky", json!([30, 31])),
        ("--owner my-ulp -c pd", json!([32])),
        ("--pid 400", json!([41])),
        ("--site my_rust::make_ah", json!([38])),
        ("--site conn.c:40", json!([40])),
        ("--newer-than 10", json!([37, 38])),
        ("--older-than 1M5s -c qp", json!([34, 35])),
    ] {
        assert_eq!(
            listed(&format!("objects {filter}"), "objects", "serial"),
            serials,
            "{filter}"
        );
    }
    assert!(ask("objects -c pd,qq")
        .exits(2)
        .err
        .contains("qq is not one of: device context"));
    assert!(ask("objects --older-than soon")
        .exits(2)
        .err
        .contains("give seconds"));
}

#[test]
fn objects_are_grouped_largest_first() {
    let groups = ask("objects --group-by OWNER --json").json();
    let categories = json!({"cq": 1, "driver": 1, "pd": 1, "qp": 4});
    let largest = json!({"owner": "my_ulp", "count": 7, "oldest": 80.0, "categories": categories, "pinned": {"bytes": 0, "unknown": 0}});
    assert_eq!(groups["groups"][0], largest);
    assert_eq!(
        listed("objects -g site -c mr,qp", "groups", "count"),
        json!([4, 2])
    );
}

#[test]
fn an_object_keeps_its_json_shape() {
    let site = json!({
        "text": "ib_uverbs_reg_mr+0x1c4/0x2d0 [ib_uverbs]", "function": "ib_uverbs_reg_mr",
        "offset": 0x1c4, "module": "ib_uverbs", "file": null, "line": null, "inlined": [],
    });
    let expected = json!({"objects": [{
        "category": "mr", "label": "rxe0/mr/5", "dev": "rxe0", "id": 5, "serial": 31,
        "owner": "leaky", "pid": 212, "cgroup": "/", "netns": 4026531833u64, "born": 9.1,
        "age": 90.9, "balance": "exact", "parents": [30], "stack": 412, "site": site,
    }]});
    assert_eq!(ask("objects --object rxe0/mr/5 --json").json(), expected);
}

#[test]
fn text_stays_text_and_cannot_steer_the_terminal() {
    assert_eq!(
        listed("objects --pid 400", "objects", "owner"),
        json!(["123"])
    );
    assert_eq!(
        listed("objects --pid 300", "objects", "owner"),
        json!(["zäh \"\x1b[2J"])
    );
    for command in ["objects", "objects -g owner", "why d0", "top", "graph"] {
        let out = ask(command).exits(0).out;
        assert!(out.contains("zäh ") && !out.contains('\x1b'), "{out}");
    }
}

#[test]
fn history_is_filtered_but_never_hides_a_gap() {
    for (filter, events) in [
        ("-c driver", json!(["get+put", "message"])),
        ("--object rxe0/mr/5", json!(["lost", "create"])),
        (
            "--owner my_ulp --newer-than 15s",
            json!(["lost", "message", "create"]),
        ),
        ("--site conn.c:88 -c driver", json!(["get+put"])),
    ] {
        assert_eq!(
            listed(&format!("history {filter}"), "events", "event"),
            events,
            "{filter}"
        );
    }
    assert_eq!(
        listed("history -c driver", "events", "msg"),
        json!([null, "look at x=1: \"no\""])
    );
    assert_eq!(
        listed("history -g owner", "groups", "count"),
        json!([10002, 1])
    );
}

#[test]
fn findings_set_the_exit_status_after_filtering() {
    assert_eq!(
        ask("findings --raw").exits(1).out.replace("\n\n", "\n"),
        made_up().text(Part::Findings)
    );
    assert_eq!(ask("findings --device rxe1").exits(0).out, "");
    for (filter, number) in [
        ("--pid 212", 1),
        ("--object rxe0/mr/5", 1),
        ("--owner my_ulp", 2),
        ("--site req_done", 2),
        ("--newer-than 1m", 2),
    ] {
        assert_eq!(
            listed(&format!("findings {filter}"), "findings", "number"),
            json!([number])
        );
    }
    assert_eq!(
        listed("findings -g owner", "groups", "count"),
        json!([3, 1])
    );
    let culprit = &ask("findings --json").json()["findings"][0]["lines"][0];
    assert_eq!(
        (&culprit["kind"], &culprit["category"]),
        (&json!("held-by"), &json!("mr"))
    );
    assert_eq!(culprit["frames"][0]["function"], "do_syscall_64");
}

#[test]
fn counters_are_filtered_and_summed() {
    assert_eq!(
        listed("counters -c driver,mr", "counters", "value"),
        json!([12, 1])
    );
    assert_eq!(
        listed("counters -d rxe1 --owner my_ulp", "counters", "value"),
        json!([2])
    );
    assert_eq!(
        listed("counters -c qp -g owner", "counters", "value"),
        json!([9, 6])
    );
    let scratch = Scratch::with(Part::Counters, "driver group=x name=qp_peak value=3");
    let sums = scratch.run("counters --owner x -g owner --json --from a.snap");
    assert_eq!(column(&sums.json()["counters"], "value"), json!([3]));
}

#[test]
fn status_shows_the_hooks_that_are_in_trouble() {
    let out = ask("status").exits(0).out;
    assert!(
        out.contains("cma_id_put") && !out.contains("rdma_restrack_add"),
        "{out}"
    );
    assert!(ask("status --all").out.contains("rdma_restrack_add"));
    let status = ask("status --json -c rxe").json();
    assert_eq!(
        status["categories"],
        json!([{"name": "rxe", "state": "off", "events": 0}])
    );
    assert_eq!(status["settings"]["stuck_secs"], 10);
}

#[test]
fn status_makes_up_nothing_that_a_crash_dump_lacks() {
    let scratch = Scratch::new();
    let dumped = MADE_UP
        .replace("bytes=20971520 ", "")
        .replace("\nhook ", "\nx ");
    scratch.write("b.snap", dumped);
    let out = scratch.run("status --from b.snap").exits(0).out;
    assert!(out.contains("\nmemory    - for 16 objects\n"), "{out}");
    assert!(out.contains("\nhooks     -\n"), "{out}");
}

#[test]
fn top_fits_80_columns() {
    let out = ask("top").exits(0).out;
    let row = |start| {
        out.lines()
            .find(|line| line.trim_start().starts_with(start))
            .unwrap()
    };
    let words = |start| row(start).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words("my_ulp"), "my_ulp 7 0 1 1 4 - - 1 1m20s -");
    assert_eq!(words("2 over-put"), "2 over-put req#39 my_ulp 28.0s");
    assert!(out.lines().all(|line| line.chars().count() <= 80));
}

#[test]
fn the_site_of_a_folded_put_is_read_like_any_other() {
    let scratch = Scratch::with(
        Part::History,
        "96.0 gid get+put put_site=my\\x20ulp/conn.c:88 repeat=2 cpu=0 seq=0 at ?\n\
         97.0 gid get+put put_site=_RNvCs1234_7my_rust4done+0x10/0x20 repeat=2 cpu=0 seq=4 at ?",
    );
    let events = scratch.run("history -c gid --json --from a.snap").json();
    let site = &events["events"][0]["put_site"];
    assert_eq!(
        json!([site["file"], site["line"]]),
        json!(["my ulp/conn.c", 88])
    );
    let text = scratch.run("history -c gid --from a.snap").out;
    assert!(text.contains(r" put_site=my\x20ulp/conn.c:88 "), "{text}");
    assert!(
        text.contains(" put_site=my_rust::done+0x10/0x20 "),
        "{text}"
    );
}

#[test]
fn an_old_finding_that_has_just_repeated_is_both_old_and_new() {
    let scratch = Scratch::with(
        Part::Findings,
        "finding 3: busy pd blame=job time=1.0 repeats=1 last=99.5",
    );
    for options in ["--newer-than 1s", "--older-than 98s"] {
        let found = scratch
            .run(&format!("findings --from a.snap --json {options}"))
            .json();
        assert_eq!(column(&found["findings"], "number"), json!([3]));
    }
}

#[test]
fn a_cm_ids_birth_is_found_by_the_device_and_the_id_that_it_got_later() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    append(
        &mut capture,
        Part::Objects,
        "cm dev=rxe7 id=4 serial=70 owner=my_ulp at ?",
    );
    append(
        &mut capture,
        Part::History,
        "99.0 cm create dev=- id=- serial=70 cpu=0 seq=0 at ?",
    );
    scratch.save("b.snap", &capture);
    for options in ["--device rxe7", "--object rxe7/cm/4"] {
        let found = scratch
            .run(&format!("history --from b.snap --json -c cm {options}"))
            .json();
        assert_eq!(column(&found["events"], "serial"), json!([70]));
    }
}
