// SPDX-License-Identifier: GPL-2.0

//! The site that a finding blames: the module's verdict, or its migration for release 0.1.0.

use rdma_reftrace::format::snapshot::Part;
use serde_json::json;

use crate::support::{column, Scratch};

/// A finding with this `blame_site`, whose indented line would suggest another.
fn with_verdict(value: &str) -> Scratch {
    let finding = format!(
        "finding 3: leak netdev serial=1 blame=my_ulp time=1.0 repeats=0 blame_site={value}\
         \n  held-at count=1 at decoy:3 [my_ulp]"
    );
    Scratch::with(Part::Findings, &finding)
}

/// The groups, the JSON and the drawing all give `site` for finding 3.
#[track_caller]
fn assert_blames(scratch: &Scratch, site: &str) {
    let groups = scratch.run("findings -c netdev -g site --json --from a.snap");
    assert_eq!(groups.json()["groups"][0]["site"]["text"], site);
    let listed = scratch.run("findings -c netdev --json --from a.snap");
    assert_eq!(listed.json()["findings"][0]["blame_site"]["text"], site);
    let dot = scratch.run("graph --from a.snap").out;
    let drawn = dot.lines().find(|line| line.contains("finding 3")).unwrap();
    let rows: Vec<&str> = drawn.split("\\l").collect();
    let sites = &rows[2..rows.len() - 1];
    assert_eq!(sites.concat(), site.replace('?', ""), "{drawn}");
}

#[test]
fn the_modules_verdict_is_taken_whatever_the_lines_say() {
    for (value, site) in [
        (r"start+0x1a/0x40\x20[my_ulp]", "start+0x1a/0x40 [my_ulp]"),
        (r"conn.c:12\x20get\x20[my_ulp]", "conn.c:12 get [my_ulp]"),
        ("?", "?"),
        ("-", "?"),
    ] {
        assert_blames(&with_verdict(value), site);
    }
}

#[test]
fn a_space_in_a_blamed_files_name_is_escaped_twice() {
    let scratch = with_verdict(r"my\x5cx20ulp/conn.c:12\x20get\x20[my_ulp]");
    let answer = scratch
        .run("findings -c netdev --json --from a.snap")
        .json();
    let site = &answer["findings"][0]["blame_site"];
    assert_eq!(
        json!([site["file"], site["line"], site["function"], site["module"]]),
        json!(["my ulp/conn.c", 12, "get", "my_ulp"])
    );
}

#[test]
fn a_blamed_rust_function_is_demangled() {
    let scratch = with_verdict(r"_RNvCs1234_7my_rust4done+0x10/0x20\x20[my_rust]");
    assert_blames(&scratch, "my_rust::done+0x10/0x20 [my_rust]");
    let text = scratch.run("findings --raw -c netdev --from a.snap").out;
    let field = " blame_site=my_rust::done+0x10/0x20\\x20[my_rust]\n";
    assert!(text.contains(field), "{text}");
}

#[test]
fn the_migration_follows_each_rule_of_release_0_1() {
    let held = "\n  held-by gid serial=3 owner=ib_core at add_gid:1 [ib_core]\
        \n    at frame:1\
        \n    held-at count=3 at resolve:2 [my_ulp]\
        \n  held-at count=1 at later:3 [my_ulp]";
    let settled = "\n  held-at count=- unpaired=0 at settled:4 [ib_core]";
    for (blame, holders, site) in [
        ("my_ulp", held, "resolve:2 [my_ulp]"),
        ("my_ulp when=unload", held, "resolve:2 [my_ulp]"),
        ("leaver when=unload", held, "birth:5 [leaver]"),
        ("leaver", "\n  unexplained count=1", "birth:5 [leaver]"),
        ("-", settled, "?"),
    ] {
        let finding = format!(
            "finding 3: leak netdev serial=1 blame={blame}{holders}\
             \n  object netdev serial=1 owner=leaver at birth:5 [leaver]"
        );
        assert_blames(&Scratch::with(Part::Findings, &finding), site);
    }
}

/// The module of that release did write its verdict to the kernel log. These are the sites that it
/// logged for the findings in the snapshot.
#[test]
fn the_migration_agrees_with_the_log_of_release_0_1() {
    let logged = [
        "make_mr+0x1a/0x30 [faulty_ulp]",
        "make_cq+0x24/0x30 [faulty_ulp]",
        "make_cq+0x24/0x30 [faulty_ulp]",
        "make_wq+0x57/0x80 [faulty_ulp]",
        "make_wq+0x57/0x80 [faulty_ulp]",
        "make_wq+0x57/0x80 [faulty_ulp]",
        "make_cq+0x24/0x30 [faulty_ulp]",
        "make_mr+0x1a/0x30 [faulty_ulp]",
        "ib_uverbs_reg_mr+0x220/0x2e0 [ib_uverbs]",
        "faults/cases.c:32 qp_cleanup_by_tag [driver_faults]",
        "faults/talk.c:29 odd_names [driver_faults]",
        "faults/cases.c:133 listen_all [driver_faults]",
        "sample_rust.rs:70 [released_sample_rust]",
        "faults/holds.c:38 conn_leak [driver_faults]",
        "make_pd+0x17/0x20 [faulty_ulp]",
        "make_qp+0x8c/0xc0 [faulty_ulp]",
        "make_qp+0x8c/0xc0 [faulty_ulp]",
        "make_qp+0x8c/0xc0 [faulty_ulp]",
        "request_start+0x1f/0x50 [faulty_ulp]",
    ];
    let scratch = Scratch::new();
    scratch.write("old.snap", include_str!("../data/release-0.1.0.snap"));
    let answer = scratch.run("findings --json --from old.snap").json();
    let sites = column(&answer["findings"], "blame_site");
    assert_eq!(column(&sites, "text"), json!(logged));
}
