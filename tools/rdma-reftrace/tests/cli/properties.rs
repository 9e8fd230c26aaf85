// SPDX-License-Identifier: GPL-2.0

//! What must hold for any input.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use rdma_reftrace::analysis::follow::{events_in, Cursor};
use rdma_reftrace::analysis::tree::{Answer, Node};
use rdma_reftrace::format::line::Line;
use rdma_reftrace::format::site::Site;
use rdma_reftrace::format::snapshot::{Capture, Part};
use rdma_reftrace::format::text::{decode, escape};

use crate::exercise::exercise;
use crate::support::MADE_UP;

/// The history of a ring after `events` alternate gets and puts, of which `lost` pairs are gone.
fn folded_ring(events: u64, lost: u64) -> String {
    let (pairs, start) = (events / 2 - lost, lost * 2);
    let mut text = String::new();
    if pairs > 0 {
        text +=
            &format!("1.0 gid get+put put_site=p.c:2 repeat={pairs} cpu=0 seq={start} at g.c:1\n");
    }
    if events % 2 == 1 {
        text += &format!("2.0 gid get cpu=0 seq={} at g.c:1\n", events - 1);
    }
    text
}

fn serials(nodes: &[Node], found: &mut BTreeSet<u64>) {
    for node in nodes {
        found.insert(node.object.serial);
        serials(&node.children, found);
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_text_forges_a_field_or_a_site(owner in "(.|[ =\"\\\\\n-]| at )*", site in "[a-z]+( [a-z]+)?") {
        let text = format!("mr owner={} pid=1 at {site}", escape(&owner));
        let line = Line::parse(&text);
        prop_assert_eq!(line.fields().count(), 2);
        prop_assert_eq!(line.get("owner").map(decode), Some(owner.into()));
        prop_assert_eq!(line.site, Some(&*site));
    }

    #[test]
    fn a_message_keeps_its_spaces_and_words(message in "(x| |=|at| at |pid=2)*") {
        let text = format!("1.0 driver message msg=\"{message}\" pid=1 at f:1");
        let line = Line::parse(&text);
        prop_assert_eq!(line.get("msg"), Some(&*message));
        prop_assert_eq!((line.get("pid"), line.site), (Some("1"), Some("f:1")));
    }

    #[test]
    fn a_site_prints_as_it_was_read(
        place in "\\?|[a-z]+(\\.cold)?(\\+0x[1-9a-f]/0x[1-9a-f]{2}|:[1-9])|[a-z/]+\\.(c:7 [a-z]+|rs:7)",
        module in "( \\[[a-z_]+\\])?",
    ) {
        let text = place + &module;
        prop_assert_eq!(Site::parse(&text).to_string(), text);
    }

    #[test]
    fn a_snapshot_keeps_any_lines(texts in vec("((end files=0|file name=x lines=1|[ -~]*[!-~])?\n){0,4}", 0..10)) {
        let capture = Capture(Part::ALL.into_iter().zip(texts).collect());
        let mut bytes = Vec::new();
        capture.write(&mut bytes).unwrap();
        prop_assert_eq!(Capture::read(&bytes[..], &Part::ALL).unwrap(), capture);
    }

    #[test]
    fn a_snapshot_cut_anywhere_is_called_truncated(length in 0..MADE_UP.len() - 1) {
        let error = Capture::read(&MADE_UP.as_bytes()[..length], &[]).unwrap_err();
        prop_assert!(error.to_string().contains("truncated"), "{}", error);
    }

    #[test]
    fn no_damage_makes_a_parser_panic(edits in vec((any::<Index>(), 0..40usize, "(?s).{0,3}|[0-9]{20}"), 0..8)) {
        let mut bytes = MADE_UP.as_bytes().to_vec();
        for (at, length, text) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), text.bytes());
        }
        exercise(&bytes);
    }

    #[test]
    fn following_passes_on_or_reports_lost_each_event_once(steps in vec((0..7u64, 0..3u64), 1..20)) {
        let (mut cursor, mut events, mut lost, mut next) = (Cursor::default(), 0u64, 0, 0);
        for (more, overwritten) in steps {
            events += more;
            lost = (lost + overwritten).min((events / 2).saturating_sub(1));
            for line in cursor.advance(&folded_ring(events, lost)) {
                let line = Line::parse(&line);
                if let Some(gap) = line.number::<u64>("events") {
                    next += gap;
                    continue;
                }
                let is_put = next % 2 == 1;
                prop_assert_eq!(line.number("seq"), Some(next));
                prop_assert_eq!(line.word(2) == "put", is_put);
                prop_assert_eq!(line.site, Some(if is_put { "p.c:2" } else { "g.c:1" }));
                next += events_in(&line);
            }
            prop_assert_eq!(next, events);
        }
    }

    #[test]
    fn the_tree_has_just_what_holds_its_root_even_with_cycles(parents in vec(vec(1..20u64, 0..3), 1..16)) {
        let mut objects = String::new();
        for (serial, parents) in (1..).zip(&parents) {
            let list: Vec<_> = parents.iter().map(u64::to_string).collect();
            objects += &format!("driver serial={serial} parents={}\n", list.join(","));
        }
        let mut expected = BTreeSet::from([1]);
        for (serial, parents) in (1..).zip(&parents).cycle().take(parents.len().pow(2)) {
            if parents.iter().any(|parent| expected.contains(parent)) {
                expected.insert(serial);
            }
        }
        let capture = Capture([(Part::Objects, objects)].into());
        let mut found = BTreeSet::new();
        serials(&Answer::new(&capture, "#1".parse().ok().as_ref(), true).roots, &mut found);
        prop_assert_eq!(found, expected);
    }
}
