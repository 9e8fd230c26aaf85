// SPDX-License-Identifier: GPL-2.0

//! What one tenant does, or suffers, costs no other tenant anything.

use crate::{
    engine::{
        inspect::Among,
        object::{Handle, Owner, Process},
        Birth, Category, Config, Reason, Scope, Tenant,
    },
    rig::{once, process, Rig, CONFIG},
};

fn try_make(rig: &Rig, owner: &Process, key: usize) -> Option<Handle> {
    rig.upkeep();
    let owner = Owner::Process(owner);
    rig.create(Birth {
        owner,
        ..rig.birth(key, Category::Mr)
    })
}

/// A process of `user` in a job of its own.
fn of_user(user: u32, job: u32) -> Process {
    let tenant = Tenant::new(user, job);
    Process {
        tenant,
        ..process(job, 0)
    }
}

#[test]
fn a_full_share_of_the_ledger_leaves_room_for_others_and_comes_back() {
    let rig = Rig::with(Config {
        max_objects: 1024,
        ..CONFIG
    });
    let (greedy, modest) = (process(1, 1), process(2, 2));
    let hoard = |keys: std::ops::Range<usize>| {
        Vec::from_iter(keys.filter_map(|key| try_make(&rig, &greedy, key)))
    };
    let first = hoard(1..2000);
    assert!((800..1000).contains(&first.len()), "{}", first.len());
    assert!((5000..5050).all(|key| try_make(&rig, &modest, key).is_some()));
    assert!(rig.coverage.last_gap(Category::Mr).is_some());
    let gap_of_all = rig.coverage.last_gap_in(Scope::All, Category::Mr);
    assert!(gap_of_all.is_none_or(|gap| gap.reason.is_none()));

    first
        .into_iter()
        .for_each(|mr| rig.destroy(mr, Some(rig.at("free"))));
    assert_eq!(hoard(6000..6500).len(), 500);
}

#[test]
fn a_user_gains_nothing_by_making_jobs() {
    let rig = Rig::new();
    let refuse = |owner: &Process| {
        let key = owner.pid as usize * 2;
        let pd = rig.object_of(owner, key, Category::Pd, &[]);
        rig.object_of(owner, key + 1, Category::Mr, &[once(key)]);
        rig.checks().refused(pd, rig.at("free"), 1, true);
    };
    (1..=500).for_each(|job| refuse(&of_user(1000, job)));
    let dropped = rig.coverage.drops.get(Reason::UserFindings);
    assert!(dropped > 0);
    (600..610).for_each(|job| refuse(&of_user(1001, job)));
    assert_eq!(rig.coverage.drops.get(Reason::UserFindings), dropped);
}

#[test]
fn a_flood_of_deaths_leaves_another_tenants_dead_in_the_graveyard() {
    let rig = Rig::new();
    let bury = |owner: &Process| {
        let mr = try_make(&rig, owner, 1).unwrap();
        rig.destroy(mr, Some(rig.at("free")));
        mr.serial
    };
    let quiet = bury(&process(1, 1));
    (0..5000).for_each(|_| _ = bury(&process(2, 2)));
    assert!(rig.serials(Among::Dead).contains(&quiet));
}

#[test]
fn a_missed_call_costs_only_the_objects_that_have_gone() {
    let rig = Rig::new();
    let of_process = try_make(&rig, &process(1, 1), 1).unwrap();
    let [still_there, _gone] = [2, 3].map(|key| rig.object(key, Category::Mr, &[]));
    let other_category = rig.object(4, Category::Pd, &[]);
    rig.doubt(Scope::Kernel, Category::Mr.into());
    assert!(rig.confirm(2));
    rig.forget_doubted(Category::Mr.into());
    let kept = [of_process, still_there, other_category].map(|handle| handle.serial);
    assert_eq!(rig.serials(Among::Live), kept.into());
}

#[test]
fn only_the_tenant_that_floods_the_agent_is_in_a_burst() {
    let rig = Rig::new();
    let (loud, quiet) = (Tenant::new(1000, 1), Tenant::new(1001, 2));
    let bursts = (0..10_000).filter(|_| rig.agent.note_birth(loud)).count();
    assert!(bursts > 9900);
    assert!(!(0..200).any(|_| rig.agent.note_birth(quiet)));
    (0..20).for_each(|_| rig.agent.fade());
    assert!(!rig.agent.note_birth(loud));
}
