// SPDX-License-Identifier: GPL-2.0

//! Drivers' counts that are born and die without the graph lock.

use crate::{
    engine::{finding::Type, inspect::Among, Category, Config, Reason},
    os::{CLOCK, CPU},
    rig::{for_seeds, once, Idle, Rig, CONFIG},
};
use std::collections::{BTreeMap, BTreeSet};

const GRAVES: usize = 1024;

/// Fills this CPU's graveyard, so that it has a spare slot.
fn warm_up(rig: &Rig) {
    for _ in 0..=GRAVES {
        rig.destroy(rig.counted(usize::MAX), Some(rig.at("free")));
    }
}

#[test]
fn each_cpu_keeps_its_last_dead_and_gives_back_the_rest() {
    for_seeds(2, |rng| {
        let rig = Rig::new();
        let (mut live, mut seen) = (BTreeMap::new(), BTreeSet::new());
        let mut graves = <[Vec<u64>; CONFIG.cpus as usize]>::default();
        let mut bytes = 0;
        for step in 1..=60_000 {
            // The first CPU has only births, and the last only deaths.
            let key = rng.usize(1..500) * 192;
            if let Some(handle) = live.remove(&key) {
                CPU.set(rng.u32(1..CONFIG.cpus));
                rig.get(key, rig.at("get"), 1, None);
                rig.destroy(handle, Some(rig.at("free")));
                graves[CPU.get() as usize].push(handle.serial);
            } else {
                CPU.set(rng.u32(..CONFIG.cpus - 1));
                let handle = rig.counted(key);
                assert!(seen.insert(handle.serial), "a serial was used twice");
                live.insert(key, handle);
            }
            assert_eq!(rig.handle(key), live.get(&key).copied());
            assert_eq!(rig.live_objects() as usize, live.len());
            rig.upkeep();
            if step == 20_000 {
                rig.refill().unwrap();
                bytes = rig.bytes();
            }
        }
        let last = graves.iter().flat_map(|it| it.iter().rev().take(GRAVES));
        assert_eq!(rig.serials(Among::Dead), last.copied().collect());
        let held: u64 = rig.claims().iter().map(|it| it.unpaired).sum();
        assert_eq!(held, live.len() as u64, "a slot kept its last tallies");
        assert_eq!((rig.bytes(), rig.dropped()), (bytes, vec![]));
    });
}

#[test]
fn a_count_in_a_spare_slot_is_judged_as_any_other() {
    let rig = Rig::new();
    warm_up(&rig);
    let (put, free) = (rig.at("put"), Some(rig.at("free")));
    rig.counted(1);
    rig.destroy(rig.counted(2), free);
    rig.put(2, put, 0, None);
    assert_eq!(rig.verdicts(), [(Type::OverPut, put)]);

    rig.counted(1);
    assert_eq!(rig.dropped(), [(Reason::MissedDeath, 1)]);
    assert_eq!(rig.live_objects(), 1);
}

#[test]
fn a_count_that_gains_an_edge_takes_it_along_when_it_dies() {
    let rig = Rig::new();
    let (free, pd) = (rig.at("free"), rig.object(1, Category::Pd, &[]));
    warm_up(&rig);
    let child = rig.counted(2);
    rig.link(2, once(1));
    rig.destroy(child, Some(free));
    rig.checks().check_uses(pd, free, || 0);
    assert_eq!(rig.verdicts(), []);

    // The slot of a dead parent must not go to another while a child names it.
    let parent = rig.counted(3);
    rig.object(4, Category::Mr, &[once(3)]);
    rig.destroy(parent, Some(free));
    warm_up(&rig);
    for key in 10..20 {
        rig.counted(key);
    }
    rig.each(Among::Live, |it| assert_eq!(it.parents().count(), 0));
}

#[test]
fn spare_slots_count_toward_max_objects() {
    let max_objects = 256;
    let rig = Rig::with(Config {
        max_objects,
        ..CONFIG
    });
    warm_up(&rig);
    let handles = Vec::from_iter((1..100).map(|key| rig.counted(key)));
    for handle in handles {
        rig.destroy(handle, Some(rig.at("free")));
    }
    for cpu in [1, 0] {
        CPU.set(cpu);
        for key in 1..1000 {
            rig.create(rig.birth(key << 1 | cpu as usize, Category::Driver));
        }
        assert!((max_objects - max_objects / 16..=max_objects).contains(&rig.live_objects()));
    }
    assert_eq!(rig.live_objects(), max_objects);
}

#[test]
fn an_unloaded_modules_dead_share_one_graveyard() {
    let rig = Rig::new();
    for cpu in 0..CONFIG.cpus {
        CPU.set(cpu);
        warm_up(&rig);
    }
    let dead_after = |module: &[u8]| {
        rig.module_left(rig.name(module), &mut Idle).unwrap();
        rig.serials(Among::Dead).len()
    };
    assert_eq!(dead_after(b"other"), GRAVES * CONFIG.cpus as usize);
    assert_eq!(dead_after(b"ulp"), GRAVES);
    warm_up(&rig);
    assert_eq!((dead_after(b"other"), rig.live_objects()), (2 * GRAVES, 0));
}

#[test]
fn growth_shows_the_first_born_though_its_serial_is_higher() {
    const WINDOW: u64 = 16 << 30;
    let rig = Rig::new();
    for cpu in [0, 1] {
        CPU.set(cpu);
        warm_up(&rig);
        warm_up(&rig);
    }
    let first = rig.counted(1);
    CPU.set(0);
    CLOCK.set(CLOCK.get() + 1);
    assert!(rig.counted(2).serial < first.serial);
    for key in 3..200 {
        rig.counted(key);
        CLOCK.set(CLOCK.get() + WINDOW / 16);
        rig.watch_growth(WINDOW);
    }
    assert_eq!(
        rig.findings()[0].facts.subject.identity.serial,
        first.serial
    );
}
