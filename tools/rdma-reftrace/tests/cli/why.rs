// SPDX-License-Identifier: GPL-2.0

//! `why` and `graph`.

use rdma_reftrace::format::snapshot::Part;
use serde_json::{json, Value};

use crate::support::{append, ask, column, edit, made_up, Ran, Scratch};

fn why(words: &str) -> Value {
    ask(&format!("why --json {words}")).exits(0).json()
}

#[test]
fn a_busy_pd_leads_to_its_mr_with_owner_age_and_site() {
    let expected = "\
pd rxe0/pd/3: owner leaky[212], age 1m31s
│ born at ib_uverbs_alloc_pd+0x11a/0x1b0 [ib_uverbs]
└─ mr rxe0/mr/5: owner leaky[212], age 1m30s
     born at ib_uverbs_reg_mr+0x1c4/0x2d0 [ib_uverbs]
       at ib_uverbs_reg_mr+0x1c4/0x2d0 [ib_uverbs]
       at do_syscall_64+0x80/0x200

Finding 1 (busy): leaky[212] could not destroy PD 3 on rxe0, ";
    let out = ask("why rxe0/pd/3 --stacks").exits(0).out;
    assert!(out.starts_with(expected), "{out}");
}

#[test]
fn names_are_taken_as_users_type_them() {
    let scratch = Scratch::new();
    let spellings: [(u64, &[&str]); 6] = [
        (
            30,
            &[
                "rxe0/pd/3",
                "RXE0/PD/3",
                " rxe0/pd/3/ ",
                "pd/3",
                "rxe0 pd 3",
                "serial=30",
                "#30",
            ],
        ),
        (
            34,
            &["17", "0x11", "0x000011", "qp/17", "rxe0/17", "rxe0/qp/0X11"],
        ),
        (2, &["rxe0", "Rxe0", "device/rxe0"]),
        (1, &["d0", "netdev/d0"]),
        (3, &["rxe0/gid/1", "gid/1/::ffff:192.0.2.1"]),
        (40, &["conn", "driver/conn", "conn#40"]),
    ];
    for (serial, names) in spellings {
        for name in names {
            let ran = Ran::of(scratch.command("why --json --from a.snap").arg(name)).exits(0);
            assert_eq!(
                column(&ran.json()["objects"], "serial"),
                json!([serial]),
                "{name}"
            );
        }
    }
    ask("why rxe0/pd/77").fails_with(&["rxe0/pd/77", "rdma-reftrace objects"]);
}

#[test]
fn a_name_that_looks_like_a_path_or_a_number_is_found_too() {
    let scratch = Scratch::with(
        Part::Objects,
        "driver name=send\\x20wq serial=60\nnetdev name=100 serial=61",
    );
    for (name, serial) in [("Send WQ", 60), ("100", 61)] {
        let ran = Ran::of(scratch.command("why --json --from a.snap").arg(name)).exits(0);
        assert_eq!(column(&ran.json()["objects"], "serial"), json!([serial]));
    }
}

#[test]
fn a_netdev_leads_through_its_gid_entry_to_call_sites_and_processes() {
    let netdev = &why("d0")["objects"][0];
    assert_eq!(netdev["held_at"][0]["count"], Value::Null);
    assert_eq!(
        column(&netdev["held_by"], "label"),
        json!(["rxe0/gid/1", "rxe0"])
    );
    let text = ask("why d0").out;
    assert!(text.contains("3 references: inferred, age 1m01s"), "{text}");
    assert!(
        text.contains("taken at queue_resolve+0x3c/0x90 [my_ulp]"),
        "{text}"
    );
    assert_eq!(
        column(&why("rxe0/gid/1")["objects"][0]["held_by"], "pid"),
        json!([null, 300])
    );
}

#[test]
fn alike_siblings_fold_unless_all_are_asked_for() {
    let folded = &why("rxe0/pd/4")["objects"][0]["held_by"];
    assert_eq!(
        (column(folded, "count"), column(folded, "id")),
        (json!([4]), json!([17]))
    );
    let all = &why("rxe0/pd/4 --all")["objects"][0]["held_by"];
    assert_eq!(column(all, "id"), json!([17, 18, 19, 20]));
}

#[test]
fn the_oldest_of_a_fold_is_the_first_born_whatever_its_serial() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    let born = |time| format!("serial=36 owner=my_ulp born={time}.");
    edit(&mut capture, Part::Objects, &born(40), &born(4));
    scratch.save("b.snap", &capture);
    let report = scratch.run("why --json rxe0/pd/4 --from b.snap").json();
    assert_eq!(column(&report["objects"][0]["held_by"], "id"), json!([19]));
}

#[test]
fn a_long_list_says_what_it_left_out() {
    let (scratch, mut capture) = (Scratch::new(), made_up());
    for n in 100..130 {
        append(
            &mut capture,
            Part::Objects,
            &format!("driver serial={n} parents=40 at c.c:{n} f"),
        );
    }
    scratch.save("b.snap", &capture);
    assert!(scratch
        .run("why conn --from b.snap")
        .out
        .contains("10 more; --all shows them"));
}

#[test]
fn a_dead_object_is_explained_by_the_graveyard_and_findings() {
    let answer = why("req");
    assert_eq!(answer["objects"], json!([]));
    assert_eq!(
        answer["dead"][0]["lines"][0]["site"]["function"],
        "req_done"
    );
    assert_eq!(column(&answer["findings"], "type"), json!(["over-put"]));
    assert_eq!(
        why("rxe0/pd/4")["dead"],
        json!([]),
        "its id has been used again"
    );
}

#[test]
fn only_a_grave_proves_that_an_object_was_destroyed() {
    assert!(ask("why req").out.starts_with("req has been destroyed\n"));
    let scratch = Scratch::with(
        Part::Findings,
        "finding 3: busy srq dev=rxe0 id=1 serial=60",
    );
    let out = scratch.run("why srq/1 --from a.snap").exits(0).out;
    assert!(out.starts_with("srq/1 is gone, or not recorded\n"), "{out}");
}

#[test]
fn a_device_that_is_gone_still_shows_what_is_on_it() {
    assert_eq!(
        column(&why("rxe1")["objects"][0]["held_by"], "serial"),
        json!([41])
    );
}

#[test]
fn a_graph_has_each_object_once_and_quotes_its_text() {
    let dot = ask("graph rxe0").exits(0).out;
    let id = |text: &str| {
        let lines: Vec<_> = dot.lines().filter(|line| line.contains(text)).collect();
        assert_eq!(lines.len(), 1, "{text} in {dot}");
        lines[0].split_whitespace().next().unwrap()
    };
    for held in ["\"pd rxe0/pd/4", "\"cq rxe0/cq/1"] {
        assert!(
            dot.contains(&format!("{} -> {} ", id("4 x qp"), id(held))),
            "{dot}"
        );
    }
    assert!(dot.contains(&format!("{} -> {} ", id("finding 1"), id("\"pd rxe0/pd/3"))));
    assert!(dot.contains(r#"owner zäh \"\\x1b[2J[300]"#), "{dot}");
    assert!(ask("graph").out.contains("conn#40"));
}
