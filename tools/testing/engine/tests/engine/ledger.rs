// SPDX-License-Identifier: GPL-2.0

//! Births, deaths, edges and owners.

use crate::{
    engine::{
        inspect::Among,
        object::{Balance, Handle, Owner, Process},
        Birth, Category, Config, Mask, Reason,
    },
    rig::{for_seeds, once, Rig, CONFIG},
};
use std::collections::{BTreeMap, BTreeSet};

const GRAVES: usize = 1024;

struct Known {
    handle: Handle,
    serial: u64,
    pid: u32,
    /// Serials, which may be of the dead.
    parents: BTreeSet<u64>,
}

fn process(pid: u32) -> Process {
    let mut process = Process::default();
    (process.pid, process.start) = (pid, pid.into());
    process
}

fn compare(rig: &Rig, model: &BTreeMap<usize, Known>, graves: &[u64]) {
    let live: BTreeSet<u64> = model.values().map(|it| it.serial).collect();
    let mut shown = BTreeMap::new();
    rig.each(Among::Live, |it| {
        let Owner::Process(owner) = it.summary.owner else {
            panic!("an owner was lost");
        };
        assert!(owner == process(owner.pid));
        let parents: BTreeSet<u64> = it.parents().collect();
        shown.insert(it.summary.identity.serial, (owner.pid, parents));
    });
    let expected = model.values();
    let expected = expected.map(|it| (it.serial, (it.pid, &it.parents & &live)));
    assert_eq!(shown, expected.collect());
    assert_eq!(rig.live_objects() as usize, model.len());
    let newest = graves.iter().rev().take(GRAVES).copied();
    assert_eq!(rig.serials(Among::Dead), newest.collect());
}

#[test]
fn the_ledger_follows_a_model_and_gives_back_what_it_took() {
    for_seeds(3, |rng| {
        // So few buckets make long chains.
        let max_objects = 256;
        let rig = Rig::with(Config {
            max_objects,
            ..CONFIG
        });
        let mut bytes = 0;
        let mut model = BTreeMap::<usize, Known>::new();
        let (mut graves, mut births, mut missed) = (Vec::new(), 0, 0);
        for step in 0..60_000 {
            let [key, other] = [(); 2].map(|_| rng.usize(1..=256) * 4104);
            let parent = model.get(&other).filter(|_| key != other);
            let parent = parent.map(|it| it.serial);
            assert_eq!(rig.handle(key), model.get(&key).map(|it| it.handle));
            match (model.get_mut(&key), rng.u8(..10)) {
                (None, _) | (_, 0) => {
                    let pid = rng.u32(1..300);
                    let (owner, parents) = (process(pid), [once(other)]);
                    let birth = Birth {
                        owner: Owner::Process(&owner),
                        parents: &parents,
                        ..rig.birth(key, Category::Qp)
                    };
                    births += 1;
                    let known = Known {
                        handle: rig.create(birth).unwrap(),
                        serial: births,
                        pid,
                        parents: parent.into_iter().collect(),
                    };
                    if let Some(stale) = model.insert(key, known) {
                        missed += 1;
                        rig.destroy(stale.handle, None);
                    }
                }
                (Some(known), 1..=3) => {
                    rig.link(key, once(other));
                    known.parents.extend(parent);
                }
                (Some(known), 4) => {
                    rig.reparent(key, Category::Qp, &[]);
                    known.parents.clear();
                }
                (Some(known), 5) => {
                    rig.unlink(key, other);
                    known.parents.retain(|it| Some(*it) != parent);
                }
                (Some(known), _) => {
                    rig.get(key, rig.at("get"), 0, None);
                    rig.destroy(known.handle, Some(rig.at("destroy")));
                    graves.push(known.serial);
                    model.remove(&key);
                }
            }
            rig.upkeep();
            if step == 10_000 {
                bytes = rig.bytes();
            }
            if step % 1000 == 0 {
                compare(&rig, &model, &graves);
            }
        }
        // The graveyard was full by then, so any growth since is a leak.
        assert_eq!(rig.bytes(), bytes);
        assert_eq!(rig.dropped(), [(Reason::MissedDeath, missed)]);
    });
}

#[test]
fn max_objects_refuses_a_child_and_spoils_its_parents_balance() {
    let max_objects = 16;
    let rig = Rig::with(Config {
        max_objects,
        ..CONFIG
    });
    let handles = Vec::from_iter((1..=16).map(|key| rig.object(key, Category::Pd, &[])));
    let birth = Birth {
        parents: &[once(1)],
        ..rig.birth(17, Category::Mr)
    };
    assert_eq!(rig.create(birth), None);
    assert_eq!(rig.dropped(), [(Reason::ObjectPool, 1)]);

    let mut balances = Vec::new();
    rig.each(Among::Live, |it| balances.extend(it.summary.balance));
    assert_eq!(balances[..2], [Balance::Partial, Balance::Exact]);
    rig.checks().check_uses(handles[0], rig.at("free"), || 1);
    assert_eq!(rig.verdicts(), []);

    rig.destroy(handles[1], Some(rig.at("free")));
    rig.object(17, Category::Mr, &[]);
}

#[test]
fn an_address_may_be_reborn_while_its_last_object_is_dying() {
    let rig = Rig::new();
    let old = rig.object(1, Category::Qp, &[]);
    assert!(rig.set_dying(old, true));
    let new = rig.object(1, Category::Qp, &[]);
    rig.destroy(old, Some(rig.at("destroy")));
    assert_eq!(rig.handle(1), Some(new));
    assert_eq!(rig.serials(Among::Dead), [1].into());
    assert_eq!(rig.dropped(), []);
}

#[test]
fn churn_in_the_stack_leaves_a_drivers_graves_alone() {
    let rig = Rig::new();
    let site = Some(rig.at("destroy"));
    rig.destroy(rig.counted(1), site);
    for _ in 0..3000 {
        rig.destroy(rig.object(2, Category::Ah, &[]), site);
    }
    let graves = rig.serials(Among::Dead);
    assert_eq!((graves.len(), graves.first()), (GRAVES + 1, Some(&1)));
}

#[test]
fn accounts_follow_births_deaths_and_forgetting() {
    let rig = Rig::new();
    let handles = [1, 2, 3].map(|key| rig.object(key, Category::Cq, &[]));
    let pd = rig.object(4, Category::Pd, &[]);
    rig.destroy(handles[0], Some(rig.at("destroy")));
    let cqs = rig.accounts.get(1).unwrap().counts(Category::Cq);
    let values = || cqs.unwrap().values().map(|it| it.1);
    assert_eq!(values(), [3, 1, 2, 3]);
    rig.forget(Mask::of(&[Category::Cq]));
    assert_eq!(values(), [3, 1, 0, 3]);
    assert_eq!((rig.handle(2), rig.handle(4)), (None, Some(pd)));
}
