// SPDX-License-Identifier: GPL-2.0

//! A verdict is reached over all the objects, however many there are.

use crate::{
    engine::{
        finding::{Holding, Type},
        Birth, Category, Hold, Mask, Parent, Presence, Reason, Scope,
    },
    os::LOCKINGS,
    rig::{for_seeds, member, once, process, Rig},
};

const CROWD: usize = 5000;

/// The children that a finding lists for its subject, and how many it leaves out.
fn accounted_for(rig: &Rig) -> (u32, u32) {
    let finding = &rig.findings()[0];
    let listed = finding
        .holders()
        .filter(|it| it.depth == 0)
        .map(|it| match it.holding {
            Holding::Child { count, .. } => count,
            Holding::Site(_) => 0,
        });
    (listed.sum(), finding.facts.omitted)
}

#[test]
fn a_modules_object_comes_before_any_number_of_processes_objects() {
    for_seeds(5, |rng| {
        let rig = Rig::new();
        let (device, place) = (rig.object(1, Category::Device, &[]), rng.usize(..CROWD));
        let on_device = [Parent {
            key: 1,
            hold: Hold::Uncounted,
        }];
        for index in 0..CROWD {
            rig.object_of(
                &process(index as u32, 1),
                10 + index,
                Category::Cm,
                &on_device,
            );
            if index == place {
                let birth = Birth {
                    site: rig.at("guilty"),
                    parents: &on_device,
                    ..rig.birth(2, Category::Cm)
                };
                rig.create(birth).unwrap();
            }
            rig.upkeep();
        }
        rig.checks().refused(device, rig.at("free"), 0, false);
        assert_eq!(rig.verdicts(), [(Type::Busy, rig.at("guilty"))]);
        assert_eq!(accounted_for(&rig), (24, CROWD as u32 + 1 - 24));
    });
}

#[test]
fn a_site_is_listed_beside_children_that_would_fill_the_finding() {
    let rig = Rig::new();
    let pd = rig.object(1, Category::Pd, &[]);
    rig.get(1, rig.at("keep"), 0, None);
    for pid in 1..100 {
        rig.object_of(
            &process(pid, 1),
            10 + pid as usize,
            Category::Mr,
            &[once(1)],
        );
    }
    rig.checks().refused(pd, rig.at("free"), 100, false);
    let finding = &rig.findings()[0];
    let last = finding.holders().last().unwrap().holding;
    assert!(matches!(last, Holding::Site(it) if it.site == rig.at("keep")));
    assert_eq!(
        (accounted_for(&rig), finding.facts.unexplained),
        ((23, 76), 0)
    );
}

#[test]
fn a_count_is_checked_against_every_child() {
    for (extra, verdict) in [(0, None), (1, Some(Type::Miscount))] {
        let rig = Rig::new();
        let cq = rig.object(1, Category::Cq, &[]);
        (0..CROWD).for_each(|key| _ = rig.object(10 + key, Category::Qp, &[once(1)]));
        rig.checks()
            .check_uses(cq, rig.at("free"), || CROWD as i32 + extra);
        assert_eq!(rig.verdicts().first().map(|it| it.0), verdict);
    }
}

#[test]
fn every_member_is_examined_at_removal_while_others_go() {
    let rig = Rig::new();
    rig.object(1, Category::Device, &[]);
    rig.object(2, Category::Cq, &[member(1)]);
    (0..CROWD).for_each(|key| _ = rig.object(10 + key, Category::Pd, &[member(1)]));
    rig.checks()
        .check_removal(1, Mask::VERBS, rig.at("free"), |_, key| match key % 2 {
            0 => Presence::Listed(None),
            _ => Presence::Gone,
        });
    assert_eq!(
        rig.verdicts(),
        ["pd", "cq"].map(|it| (Type::Leak, rig.at(it)))
    );
    assert_eq!(
        rig.findings.counts().of(Type::Leak).total,
        CROWD as u64 / 2 + 1
    );
}

#[test]
fn hooks_report_a_few_leftovers_of_each_removal_and_the_worker_all_the_others() {
    const DEVICES: usize = 10;
    let rig = Rig::new();
    let leaks = || rig.findings.counts().of(Type::Leak).total;
    for device in 1..=DEVICES {
        let handle = rig.object(device, Category::Device, &[]);
        for key in 1000 * device..1000 * device + 100 {
            rig.object(key, Category::Mr, &[member(device)]);
        }
        rig.checks()
            .check_removal(device, Mask::VERBS, rig.at("free"), |_, _| {
                Presence::Listed(None)
            });
        rig.destroy(handle, Some(rig.at("release")));
    }
    // Eight removals can wait for the worker.
    assert_eq!(leaks(), 8 * 16 + 2 * 100);
    for _ in 0..2 {
        rig.checks().finish_backlog();
        assert_eq!(leaks(), 100 * DEVICES as u64);
    }
    assert_eq!(rig.dropped(), []);
}

#[test]
fn an_object_whose_death_may_have_been_missed_is_no_leak() {
    let rig = Rig::new();
    rig.object(1, Category::Device, &[]);
    rig.object(2, Category::Ah, &[member(1)]);
    rig.coverage
        .missed(Scope::All, Category::Ah.into(), Reason::MissedCall, 1);
    rig.checks()
        .check_removal(1, Mask::VERBS, rig.at("free"), |_, _| Presence::Unlisted);
    assert_eq!(rig.verdicts(), []);
    assert_eq!(
        rig.dropped(),
        [(Reason::MissedCall, 1), (Reason::Undecided, 1)]
    );
}

#[test]
fn a_refusal_repeats_until_its_culprits_have_gone() {
    let rig = Rig::new();
    let pd = rig.object(1, Category::Pd, &[]);
    rig.object(2, Category::Qp, &[once(1)]);
    let ahs = Vec::from_iter((10..110).map(|key| rig.object(key, Category::Ah, &[once(1)])));
    for ah in ahs {
        rig.checks().refused(pd, rig.at("free"), 1, true);
        rig.destroy(ah, Some(rig.at("free")));
    }
    rig.checks().refused(pd, rig.at("free"), 1, true);
    assert_eq!(
        rig.verdicts(),
        ["ah", "qp"].map(|it| (Type::Busy, rig.at(it)))
    );
    assert_eq!(rig.findings()[0].facts.life.repeats, 99);
}

#[test]
fn a_repeated_refusal_does_not_go_through_the_children() {
    let [few, many] = [10, CROWD].map(|children| {
        let rig = Rig::new();
        let pd = rig.object(1, Category::Pd, &[]);
        (0..children).for_each(|key| _ = rig.object(10 + key, Category::Mr, &[once(1)]));
        rig.checks().refused(pd, rig.at("free"), 1, true);
        LOCKINGS.set(0);
        rig.checks().refused(pd, rig.at("free"), 1, true);
        LOCKINGS.get()
    });
    assert_eq!(many, few);
}

#[test]
fn the_hook_of_a_first_refusal_does_not_go_through_the_children() {
    let [few, many] = [100, CROWD].map(|children| {
        let rig = Rig::new();
        let pd = rig.object(1, Category::Pd, &[]);
        (0..children).for_each(|key| _ = rig.object(10 + key, Category::Mr, &[once(1)]));
        LOCKINGS.set(0);
        rig.checks().refused(pd, rig.at("free"), 1, true);
        let lockings = LOCKINGS.get();
        let Holding::Child { count, .. } = rig.findings()[0].holders().next().unwrap().holding
        else {
            panic!("no child is named");
        };
        assert_eq!(count as usize, children);
        lockings
    });
    assert_eq!(many, few);
}

#[test]
fn a_child_is_named_even_if_all_have_gone_before_the_worker_looks() {
    let rig = Rig::new();
    let pd = rig.object(1, Category::Pd, &[]);
    let mrs = Vec::from_iter((10..500).map(|key| rig.object(key, Category::Mr, &[once(1)])));
    rig.checks().refused(pd, rig.at("free"), 1, true);
    for object in mrs.into_iter().chain([pd]) {
        rig.destroy(object, Some(rig.at("free")));
    }
    assert_eq!(rig.verdicts(), [(Type::Busy, rig.at("mr"))]);
}
