// SPDX-License-Identifier: GPL-2.0

//! The timeline and the flame graph.

use std::collections::BTreeMap;
use std::fs;

use rdma_reftrace::format::snapshot::Part;
use rdma_reftrace::format::text::escape;
use serde_json::{json, Value};

use crate::support::{append, ask, present, Scratch};

/// `present`, with nothing but these lines in the files that pictures are made of.
fn host_with(lines: &[(Part, &str)]) -> Scratch {
    let (scratch, mut capture) = (Scratch::new(), present());
    for part in [
        Part::Objects,
        Part::Graveyard,
        Part::History,
        Part::Findings,
    ] {
        capture.0.remove(&part);
    }
    for (part, line) in lines {
        append(&mut capture, *part, line);
    }
    scratch.save("a.snap", &capture);
    scratch
}

/// The records of one phase: `X` for spans, `i` for instants or `M` for names.
fn records(scratch: &Scratch, options: &str, phase: &str) -> Vec<Value> {
    let ran = scratch.run(&format!(
        "history --from a.snap --format perfetto {options}"
    ));
    let mut all = ran.exits(0).json()["traceEvents"]
        .as_array()
        .unwrap()
        .clone();
    all.retain(|record| record["ph"] == phase);
    all
}

/// Each span as its name, then its start and its end in seconds, each with how well it is known.
fn spans(scratch: &Scratch, options: &str) -> Vec<String> {
    let summary = |span: &Value| {
        let [start, length] = ["ts", "dur"].map(|key| span[key].as_f64().unwrap() / 1e6);
        let (name, args) = (&span["name"], &span["args"]);
        let text = format!(
            "{name}: {start} {} to {} {}",
            args["start"],
            start + length,
            args["end"]
        );
        text.replace('"', "")
    };
    records(scratch, options, "X").iter().map(summary).collect()
}

fn five_lives() -> Scratch {
    host_with(&[
        (
            Part::Objects,
            "pd dev=d id=1 serial=1 owner=ulp born=3.0 found=1 at ?",
        ),
        (
            Part::Objects,
            "qp dev=d id=2 serial=2 owner=app pid=7 uid=5 cgroup=/job_9 born=40.0 at ?",
        ),
        (
            Part::Graveyard,
            "qp dev=d id=3 serial=3 owner=app pid=7 uid=5 cgroup=/job_9 born=10.0 died=20.0 at ?",
        ),
        (Part::History, "5.0 mr lost events=9 cpu=0"),
        (
            Part::History,
            "5.0 mr create dev=d id=4 serial=4 cpu=0 task=gone pid=8 at ?",
        ),
        (
            Part::History,
            "6.5 mr destroy dev=d id=4 serial=4 cpu=0 task=gone pid=8 at ?",
        ),
        (
            Part::History,
            "7.0 mr destroy dev=d id=5 serial=5 cpu=0 task=gone pid=8 at ?",
        ),
        (
            Part::History,
            "41.0 qp state dev=d id=2 serial=2 state=rts cpu=0 task=app pid=7 at ?",
        ),
    ])
}

#[test]
fn each_life_is_a_span_that_says_which_of_its_ends_were_seen() {
    let expected = [
        "d/pd/1: 3 unseen to 100 ongoing",
        "d/mr/4: 5 seen to 6.5 seen",
        "d/mr/5: 7 unseen to 7 seen",
        "d/qp/3: 10 seen to 20 seen",
        "d/qp/2: 40 seen to 100 ongoing",
    ];
    let scratch = five_lives();
    assert_eq!(spans(&scratch, ""), expected);
    assert_eq!(spans(&scratch, "--cgroup 9"), expected[3..]);
}

#[test]
fn an_event_is_on_its_objects_row_in_its_owners_group() {
    let scratch = five_lives();
    let find = |phase, name: &str| {
        let mut all = records(&scratch, "", phase).into_iter();
        all.find(|record| record["name"] == name || record["args"]["name"] == name)
            .expect(name)
    };
    let (life, event) = (find("X", "d/qp/2"), find("i", "state rts"));
    assert_eq!((&event["tid"], &event["ts"]), (&life["tid"], &json!(41e6)));
    assert_eq!(find("X", "d/qp/3")["tid"], life["tid"]);
    assert_eq!(
        find("M", "app[7] (uid 5, Slurm job 9), group")["pid"],
        life["pid"]
    );
    assert_eq!(find("i", "lost")["args"]["events"], "9");
}

#[test]
fn each_wait_is_one_span() {
    let scratch = host_with(&[
        (Part::History, "10.0 driver wait name=conn serial=1 at ?"),
        (
            Part::History,
            "11.0 driver put name=conn serial=1 before=2 at ?",
        ),
        (
            Part::History,
            "12.0 driver put name=conn serial=1 before=1 at ?",
        ),
        (Part::History, "20.0 driver wait name=conn serial=2 at ?"),
        (
            Part::Findings,
            "finding 1: stuck driver name=conn serial=2 time=31.0 state=ended waited=15.0",
        ),
        (
            Part::Findings,
            "finding 2: stuck device dev=d serial=3 time=50.0 since=38.5 state=waiting",
        ),
        (
            Part::Findings,
            "finding 3: stuck device dev=e serial=4 time=70.0 state=unwatched",
        ),
    ]);
    let expected = [
        "wait for conn#1: 10 seen to 12 seen",
        "wait for conn#2 (stuck, finding 1): 20 seen to 35 seen",
        "wait for d (stuck, finding 2): 38.5 seen to 100 ongoing",
        "wait for e (stuck, finding 3): 60 unseen to 70 unseen",
    ];
    let mut waits = spans(&scratch, "");
    waits.retain(|span| span.starts_with("wait"));
    assert_eq!(waits, expected);
}

/// Perfetto drops a span that overlaps another on its row.
#[test]
fn no_spans_of_a_real_snapshot_overlap_and_every_hang_has_one() {
    for entry in fs::read_dir("tests/data/findings").unwrap() {
        let (scratch, path) = (Scratch::new(), entry.unwrap().path());
        if path.extension().is_none_or(|extension| extension != "snap") {
            continue;
        }
        scratch.write("a.snap", fs::read(&path).unwrap());
        let (all, mut ends) = (records(&scratch, "", "X"), BTreeMap::new());
        for span in &all {
            let [start, length] = ["ts", "dur"].map(|key| span[key].as_f64().unwrap());
            let earlier = ends.insert(span["tid"].as_u64(), start + length);
            assert!(earlier < Some(start), "{path:?}: {span}");
        }
        let stuck = all
            .iter()
            .filter(|span| span["name"].to_string().contains("(stuck"));
        let snapshot = scratch.read("a.snap");
        let is_hang = |line: &&str| line.starts_with("finding ") && line.contains(": stuck ");
        assert_eq!(
            stuck.count(),
            snapshot.lines().filter(is_hang).count(),
            "{path:?}"
        );
    }
}

#[test]
fn a_timeline_goes_to_a_file_and_a_listing_does_not() {
    let scratch = Scratch::new();
    scratch
        .run("history --from a.snap --format Perfetto -o t.json")
        .exits(0);
    assert_eq!(scratch.read("t.json"), ask("history --format perfetto").out);
    ask("history -o t.json").fails_with(&["--follow or --format"]);
}

/// The part of `image` that draws the box whose tooltip starts with `name`.
fn drawn<'a>(image: &'a str, name: &str) -> &'a str {
    let mut boxes = image.split("<g ");
    boxes
        .find(|group| group.contains(&format!("<title>{name}")))
        .expect(name)
}

#[test]
fn only_the_owners_own_frames_stand_out() {
    let stacks = "stack id=1
  at a.c:1 in_plugin [/opt/app/libplugin.so]
  at a.c:2 in_ucx [/usr/lib64/libucp.so.0]
  at a.c:3 in_verbs [/opt/mofed/libibverbs.so.1]
  at a.c:4 main [/usr/lib/app/server]
  at a.c:5 in_libc [/opt/conda/libc.so.6]
stack id=2
  at a.c:6 in_core [ib_core]
  at a.c:7 in_module [ulp]
  at a.c:8 in_kernel";
    let scratch = host_with(&[
        (Part::Stacks, stacks),
        (
            Part::Objects,
            "mr serial=1 owner=app pid=7 program_stack=1 at ?",
        ),
        (Part::Objects, "pd serial=2 owner=ulp stack=2 at ?"),
    ]);
    let image = scratch.run("flame --from a.snap").exits(0).out;
    let is_own = |line: &u32| drawn(&image, &format!("a.c:{line} ")).contains("class=\"own\"");
    assert_eq!(Vec::from_iter((1..=8).filter(is_own)), [1, 4, 7]);
}

#[test]
fn a_box_too_narrow_to_see_is_there_for_a_zoom_and_a_search() {
    let scratch = host_with(&[
        (Part::Objects, "mr serial=1 owner=large pinned=999999 at ?"),
        (Part::Objects, "mr serial=2 owner=small pinned=1 at ?"),
    ]);
    let image = scratch.run("flame --bytes --from a.snap").exits(0).out;
    let place = r#"class="hidden" data-size="0.000001" data-start="0.999999""#;
    assert!(drawn(&image, "small").contains(place), "{image}");
    assert!(!image.contains("neither drawn"));
}

#[test]
fn a_graph_with_too_many_boxes_says_what_it_leaves_out() {
    let object = |n| format!("mr serial={n} owner=o{n} pinned={n} at ?\n");
    let objects = String::from_iter((1..=7000).map(object));
    let image = host_with(&[(Part::Objects, &objects)])
        .run("flame --bytes --from a.snap")
        .out;
    assert!(image.contains("Boxes of up to 334 B are neither drawn nor searched"));
    assert!(image.contains("<title>o335 ") && !image.contains("<title>o334 "));
}

#[test]
fn names_stay_text_in_a_flame_graph() {
    let name = escape("]]></script><script>\"&\u{1b}\u{ffff}");
    let scratch = host_with(&[
        (
            Part::Stacks,
            &format!("stack id=1\n  at a.c:1 {name} [/{name}]"),
        ),
        (
            Part::Objects,
            &format!("mr serial=1 owner={name} program_stack=1 at ?"),
        ),
    ]);
    let image = scratch.run("flame --from a.snap").exits(0).out;
    assert!(image.contains("&lt;script&gt;\"&amp;\\x1b?"), "{image}");
    assert!(!image.contains(['\u{1b}', '\u{ffff}']));
    // The first script of the image is ours, unchanged, and it ends the image.
    let ours = include_str!("../../src/commands/flame/interact.js");
    let (_, script) = image.split_once("<script").unwrap();
    assert_eq!(script, format!("><![CDATA[\n{ours}]]></script>\n</svg>\n"));
}
