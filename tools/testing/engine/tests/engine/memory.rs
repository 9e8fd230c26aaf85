// SPDX-License-Identifier: GPL-2.0

//! Running out of memory, and of room.

use crate::{
    engine::{
        inspect::Among,
        object::Balance,
        symbols::{Name, NAME_MAX},
        tally::SITES_MAX,
        Category, Config, Ending, Mask, Reason, Recorder,
    },
    os::{ALLOCATED, ALLOWANCE, REFILL_WANTED},
    rig::{Rig, CONFIG},
};

#[test]
fn any_allocation_at_start_may_fail() {
    let config = Config { cpus: 1, ..CONFIG };
    let refusals = (0..).take_while(|allowance| {
        ALLOWANCE.set(*allowance);
        let refused = Recorder::new(config, &crate::os::Os).is_err();
        assert_eq!(ALLOCATED.get(), 0);
        refused
    });
    assert!(refusals.count() > 100);
}

#[test]
fn any_allocation_in_a_refill_may_fail() {
    let rig = Rig::new();
    (1..=5000).for_each(|key| _ = rig.counted(key));
    assert!(REFILL_WANTED.get());
    // Each try gets one allocation further.
    let refusals = (0..).take_while(|_| {
        ALLOWANCE.set(1);
        rig.refill().is_err()
    });
    assert!(refusals.count() > 10);
    (5001..=13_000).for_each(|key| _ = rig.counted(key));
    assert_eq!(rig.dropped(), []);
    drop(rig);
    assert_eq!(ALLOCATED.get(), 0);
}

#[test]
fn any_allocation_by_a_reader_may_fail() {
    let rig = Rig::new();
    rig.counted(1);
    rig.object(2, Category::Pd, &[]);
    let before = ALLOCATED.get();
    let refusals = (0..).take_while(|allowance| {
        ALLOWANCE.set(*allowance);
        let refused = rig.history.read(Mask::ALL).is_err();
        assert_eq!(ALLOCATED.get(), before);
        refused
    });
    assert!(refusals.count() >= 4);
}

#[test]
fn the_reported_size_is_what_was_allocated() {
    let rig = Rig::new();
    // It leaves out the recorder's own fields.
    let fields = ALLOCATED.get() as usize - rig.bytes();
    assert!(fields < 8192, "{fields}");
    for key in 1..=40_000 {
        rig.counted(key);
        rig.upkeep();
    }
    assert_eq!(rig.dropped(), []);
    assert_eq!(rig.bytes() + fields, ALLOCATED.get() as usize);
}

#[test]
fn empty_pools_drop_births_and_cause_no_finding() {
    let rig = Rig::new();
    let (get, put) = (rig.at("get"), rig.at("put"));
    let mut kept = 0;
    for key in 1..=10_000 {
        kept += u64::from(rig.create(rig.birth(key, Category::Driver)).is_some());
        rig.get(key, get, 1, None);
    }
    for key in 1..=10_000 {
        rig.put(key, put, 2, None);
    }
    assert!(kept < 10_000);
    assert_eq!(rig.coverage.drops.get(Reason::ObjectPool), 10_000 - kept);
    assert_eq!(rig.verdicts(), []);
}

#[test]
fn too_many_sites_make_a_balance_partial_and_cause_no_finding() {
    let rig = Rig::new();
    let balance = || {
        let mut balance = None;
        rig.each(Among::Live, |it| balance = it.summary.balance);
        balance.unwrap()
    };
    rig.counted(1);
    for line in 1..SITES_MAX as u32 {
        rig.get(1, rig.tagged("ulp", "get", line, ""), 1, None);
    }
    assert_eq!(balance(), Balance::Exact);
    assert_eq!(rig.claims().len(), SITES_MAX);

    rig.get(1, rig.at("one_more"), 1, None);
    assert_eq!(balance(), Balance::Partial);
    assert_eq!(rig.dropped(), [(Reason::SitePool, 1)]);
    for before in (1..=SITES_MAX as i32 + 1).rev() {
        rig.put(1, rig.at("put"), before, None);
    }
    rig.checks().end(1, rig.at("put"), 0, Ending::Zero);
    assert_eq!(rig.verdicts(), []);
}

#[test]
fn names_keep_their_text_when_there_is_no_more_room() {
    let rig = Rig::new();
    let text = |number: usize| format!("{number:0width$}", width = number % NAME_MAX);
    let names = (0..).map(|it| rig.name(text(it).as_bytes()));
    let names: Vec<Name> = names.take_while(|it| *it != Name::NONE).collect();
    assert_eq!(rig.dropped(), [(Reason::Names, 1)]);
    for (number, name) in names.into_iter().enumerate() {
        assert_eq!(rig.text(name), text(number));
        assert_eq!(rig.name(text(number).as_bytes()), name);
    }
}
