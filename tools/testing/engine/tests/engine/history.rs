// SPDX-License-Identifier: GPL-2.0

//! What is read from rings, once unfolded, is what was written to them.

use crate::{
    engine::{
        event::{Label, Op, Record, MESSAGE_MAX},
        merge::{Line, Run},
        object::Identity,
        symbols::SiteId,
        Birth, Category, Config, Level, Mask,
    },
    os::{CLOCK, CPU, PID},
    rig::{for_seeds, Rig, CONFIG},
};
use fastrand::Rng;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
struct Event {
    op: Op,
    site: SiteId,
    serial: u64,
    pid: u32,
    text: Vec<u8>,
}

/// What one CPU's ring shows.
#[derive(Default)]
struct Shown {
    lost: u64,
    events: Vec<Event>,
    /// The lost events that the reserve has kept, by `seq`.
    saved: BTreeMap<u64, Event>,
}

fn lines(rig: &Rig, mask: Mask) -> Vec<(Line, Vec<u8>)> {
    let mut merge = rig.history.read(mask).unwrap();
    let mut lines = Vec::new();
    while let Some((_, line)) = merge.line() {
        let text = match line {
            Line::Run(run) if run.record.op == Op::Message => {
                merge.text(&mut [0; MESSAGE_MAX]).unwrap().to_vec()
            }
            _ => Vec::new(),
        };
        lines.push((*line, text));
        merge.advance();
    }
    lines
}

/// Also checks that lines come in time order, and that each ring's numbering has no gap.
fn unfold(rig: &Rig) -> [Shown; CONFIG.cpus as usize] {
    let lines = lines(rig, Mask::ALL);
    assert!(lines.is_sorted_by_key(|(line, _)| line.time()));
    let mut rings = <[Shown; CONFIG.cpus as usize]>::default();
    for (line, _) in &lines {
        if let Line::Lost { cpu, events, .. } = *line {
            assert!(rings[cpu as usize].lost == 0 && events > 0);
            rings[cpu as usize].lost = events;
        }
    }
    for (line, text) in lines {
        match line {
            Line::Lost { cpu, .. } => assert!(rings[cpu as usize].events.is_empty()),
            Line::Run(run) => {
                let Record { op, site, .. } = run.record;
                let ring = &mut rings[run.record.stamp.cpu as usize];
                assert!(run.repeat >= 1 && run.until >= line.time());
                let event = |op, site| Event {
                    op,
                    site,
                    serial: run.record.label.serial,
                    pid: run.record.stamp.task.pid(),
                    text: text.clone(),
                };
                let once = [
                    Some(event(op, site)),
                    run.put_site.map(|it| event(Op::Put, it)),
                ];
                let events = (0..run.repeat).flat_map(|_| once.clone()).flatten();
                for (seq, event) in (run.seq..).zip(events) {
                    if seq < ring.lost {
                        assert!(ring.saved.insert(seq, event).is_none());
                    } else {
                        assert_eq!(seq, ring.lost + ring.events.len() as u64);
                        ring.events.push(event);
                    }
                }
            }
        }
    }
    rings
}

/// Writes bursts of runs, pairs and messages on all CPUs, and compares after each.
fn check_against_model(rng: &mut Rng, origin: u64) {
    let rig = Rig::with(Config { origin, ..CONFIG });
    let sites = ["a", "b", "c"].map(|it| rig.at(it));
    let mut model = <[Vec<Event>; CONFIG.cpus as usize]>::default();
    let event = |op, site, serial, text| Event {
        op,
        site,
        serial,
        pid: PID.get(),
        text,
    };

    CPU.set(0);
    let serials = [1, 2].map(|key| {
        rig.counted(key);
        let created = unfold(&rig)[0].events.pop().unwrap();
        assert_eq!((created.op, created.site), (Op::Create, rig.at("driver")));
        model[0].push(created.clone());
        created.serial
    });
    assert!(serials[0] != serials[1] && !serials.contains(&0));

    for _ in 0..400 {
        CPU.set(rng.u32(..CONFIG.cpus).min(rng.u32(..CONFIG.cpus)));
        PID.set(if rng.u8(..8) == 0 { (1 << 22) - 1 } else { 1 });
        let written = &mut model[CPU.get() as usize];
        let key = if rng.u8(..8) == 0 { 2 } else { 1 };
        let (serial, site) = (serials[key - 1], sites[rng.usize(..3)]);
        let put = (Op::Put, sites[rng.usize(..2)]);
        let pattern = match rng.u8(..8) {
            0 => {
                let mut text: Vec<u8> = (0..rng.usize(..220)).map(|_| rng.u8(..)).collect();
                rig.message(Category::Driver, Level::Warn, site, key, &text);
                text.truncate(MESSAGE_MAX);
                written.push(event(Op::Message, site, serial, text));
                vec![]
            }
            1 | 2 => vec![(Op::Get, site)],
            3 => vec![put],
            _ => vec![(Op::Get, site), put],
        };
        for (op, site) in pattern.into_iter().cycle().take(rng.usize(1..8)) {
            assert!(match op {
                Op::Get => rig.get(key, site, 5, None),
                _ => rig.put(key, site, 5, None),
            });
            written.push(event(op, site, serial, Vec::new()));
        }
        for (shown, written) in unfold(&rig).iter().zip(&model) {
            assert_eq!(shown.events, written[shown.lost as usize..]);
            for (seq, event) in &shown.saved {
                assert_eq!(*event, written[*seq as usize]);
            }
            assert!(shown.events.len() >= written.len().min(11));
        }
    }
    let total = model.iter().map(Vec::len).sum::<usize>();
    assert_eq!(rig.history.events(Category::Driver), total as u64);
    assert!(unfold(&rig)[0].lost > 0);
}

#[test]
fn lines_and_losses_add_up_to_what_was_written() {
    for_seeds(12, |rng| check_against_model(rng, 0));
}

#[test]
fn positions_and_serials_may_wrap() {
    for limit in [1 << 32, 1 << 40, 1 << 63, 0u64] {
        for below in [1, 2, 100] {
            check_against_model(&mut Rng::with_seed(below), limit.wrapping_sub(below));
        }
    }
}

#[test]
fn clocks_may_be_near_their_limits() {
    for start in [(1 << 32) - 2000, (1 << 63) - 2000, u64::MAX - 20_000] {
        CLOCK.set(start);
        check_against_model(&mut Rng::with_seed(start), 0);
    }
}

fn runs(rig: &Rig) -> Vec<Run> {
    let runs = lines(rig, Mask::ALL).into_iter().map(|it| match it.0 {
        Line::Run(run) => run,
        Line::Lost { .. } => panic!("events were lost"),
    });
    runs.collect()
}

fn shapes(rig: &Rig) -> Vec<(Op, Option<SiteId>, u64)> {
    let shape = |run: Run| (run.record.op, run.put_site, run.repeat);
    runs(rig).into_iter().skip(1).map(shape).collect()
}

#[test]
fn runs_and_pairs_take_one_line_each() {
    let rig = Rig::new();
    let (get, put) = (rig.at("get"), rig.at("put"));
    rig.counted(1);
    let start = CLOCK.get();
    for _ in 0..10_000 {
        rig.get(1, get, 1, None);
        rig.put(1, put, 2, None);
    }
    let end = CLOCK.get();
    (0..500).for_each(|it| assert!(rig.get(1, rig.at("hoard"), 1 + it, None)));
    assert_eq!(
        shapes(&rig),
        [(Op::Get, Some(put), 10_000), (Op::Get, None, 500)]
    );
    let pairs = runs(&rig)[1];
    assert!((start..=start + 2).contains(&pairs.record.stamp.time));
    assert_eq!(pairs.until, end - 2);
}

#[test]
fn no_run_is_folded_across_another_cpus_message() {
    let rig = Rig::new();
    let site = rig.at("get");
    rig.counted(1);
    for _ in 0..2 {
        CPU.set(0);
        (0..3).for_each(|_| assert!(rig.get(1, site, 1, None)));
        CPU.set(1);
        rig.message(Category::Driver, Level::Info, site, 0, b"here");
    }
    let (gets, message) = ((Op::Get, None, 3), (Op::Message, None, 1));
    assert_eq!(shapes(&rig), [gets, message, gets, message]);
    assert_eq!(runs(&rig)[2].record.label, Label::default());
}

#[test]
fn a_flood_in_one_category_leaves_the_others_alone() {
    let rig = Rig::new();
    rig.object(1, Category::Pd, &[]);
    for key in 2..1002 {
        rig.object(key, Category::Ah, &[]);
    }
    let kept = lines(&rig, Mask::of(&[Category::Pd]));
    assert!(matches!(kept[..], [(Line::Run(_), _)]));
    let flooded = lines(&rig, Mask::of(&[Category::Ah]));
    assert!(matches!(flooded[0].0, Line::Lost { events: 937, .. }));
    assert_eq!(flooded.len(), 1 + 63);
}

#[test]
fn the_reserve_keeps_the_last_of_a_long_row_of_lines() {
    // Its lanes have 32 slots, of which one cannot be read.
    let rig = Rig::with(Config {
        ring_bytes: 2048 * 64,
        ..CONFIG
    });
    let sites = ["a", "b", "c"].map(|it| rig.at(it));
    for (key, name, gets) in [(1, "first", 1000), (2, "second", 3000)] {
        let identity = Identity {
            name: rig.name(name.as_bytes()),
            ..Identity::of(Category::Driver)
        };
        rig.create(Birth {
            identity,
            ..rig.birth(key, Category::Driver)
        });
        for site in sites.iter().cycle().take(gets) {
            rig.get(key, *site, 1, None);
        }
    }
    let [shown, ..] = unfold(&rig);
    assert!(shown.saved.into_keys().eq(1001 - 31..1001));
}
