// SPDX-License-Identifier: GPL-2.0

//! Findings are open, then resolved, and make room for each other fairly.

use crate::{
    engine::{
        finding::{Status, Type},
        object::{Count, Handle, Owner},
        Birth, Category, Mask, Reason, Tenant,
    },
    rig::{once, process, Idle, Rig},
};

fn statuses(rig: &Rig) -> Vec<Status> {
    Vec::from_iter(rig.findings().iter().map(|it| it.facts.life.status))
}

/// A process frees its PD too early. Returns the MR that holds that.
fn refuse(rig: &Rig, pid: u32, job: u32, key: usize) -> Handle {
    let owner = process(pid, job);
    let pd = rig.object_of(&owner, key * 2, Category::Pd, &[]);
    let mr = rig.object_of(&owner, key * 2 + 1, Category::Mr, &[once(key * 2)]);
    rig.checks().refused(pd, rig.at("free"), 1, true);
    mr
}

fn tidy(rig: &Rig, object: Handle) {
    rig.destroy(object, Some(rig.at("free")));
}

fn pids(rig: &Rig) -> Vec<u32> {
    let findings = rig.findings();
    let owners = findings.iter().map(|it| it.facts.subject.owner.process());
    owners.flatten().map(|it| it.pid).collect()
}

#[test]
fn a_finding_is_open_while_any_of_its_objects_is_held() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let rig = Rig::new();
        let mrs = [1, 2, 3].map(|key| refuse(&rig, 7, 1, key));
        for index in order {
            assert_eq!(statuses(&rig), [Status::Open]);
            tidy(&rig, mrs[index]);
        }
        assert_eq!(statuses(&rig), [Status::Resolved]);
        refuse(&rig, 7, 1, 4);
        assert_eq!(statuses(&rig), [Status::Open]);
    }
}

#[test]
fn a_pd_that_was_freed_in_use_is_open_until_its_children_go() {
    let rig = Rig::new();
    let pd = rig.object(1, Category::Pd, &[]);
    let mr = rig.object(2, Category::Mr, &[once(1)]);
    rig.checks().check_uses(pd, rig.at("free"), || 1);
    tidy(&rig, pd);
    (0..3000).for_each(|_| tidy(&rig, rig.object(3, Category::Ah, &[])));
    assert_eq!(statuses(&rig), [Status::Open]);
    tidy(&rig, mr);
    assert_eq!(statuses(&rig), [Status::Resolved]);
}

#[test]
fn a_leaked_reference_is_open_until_it_is_put() {
    let rig = Rig::new();
    let birth = Birth {
        count: Count::Probed,
        owner: Owner::default(),
        ..rig.birth(1, Category::Gid)
    };
    rig.create(birth).unwrap();
    rig.get(1, rig.at("leak"), 1, None);
    rig.module_left(rig.name(b"ulp"), &mut Idle).unwrap();
    assert_eq!(statuses(&rig), [Status::Open]);
    rig.put(1, rig.at("rescue"), 2, None);
    assert_eq!(statuses(&rig), [Status::Resolved]);
}

#[test]
fn a_finding_whose_object_is_forgotten_is_not_resolved() {
    let rig = Rig::new();
    refuse(&rig, 7, 1, 1);
    rig.forget(Category::Mr.into());
    assert_eq!(statuses(&rig), [Status::Open]);
    rig.forget(Mask::ALL);
    assert_eq!(statuses(&rig), [Status::Unknown]);
}

#[test]
fn a_noisy_job_pushes_out_only_its_own_resolved_findings() {
    let rig = Rig::new();
    tidy(&rig, refuse(&rig, 1, 1, 1));
    refuse(&rig, 2, 2, 2);
    (1000..2000).for_each(|pid| tidy(&rig, refuse(&rig, pid, 2, pid as usize)));
    assert_eq!(
        pids(&rig),
        Vec::from_iter([1, 2].into_iter().chain(1937..2000))
    );
    assert_eq!((rig.dropped(), rig.findings.counts().lost), (vec![], None));
    let lost = rig
        .findings()
        .into_iter()
        .filter(|it| it.facts.life.lost.is_some());
    assert_eq!(
        Vec::from_iter(lost.map(|it| it.facts.subject.owner.process().unwrap().tenant)),
        [Tenant::new(0, 2)]
    );
}

#[test]
fn jobs_that_keep_their_findings_open_leave_room_for_others() {
    let rig = Rig::new();
    (1..=900).for_each(|pid| _ = refuse(&rig, pid, (pid - 1) / 300, pid as usize));
    assert_eq!(rig.dropped(), [(Reason::UserFindings, 900 - 64 - 32 - 16)]);
    refuse(&rig, 5000, 9, 5000);
    assert_eq!(pids(&rig).last(), Some(&5000));
    assert_eq!(rig.findings.counts().of(Type::Busy).total, 901);
    assert!(Category::ALL
        .iter()
        .all(|it| rig.coverage.last_gap(*it).is_none()));
}

#[test]
fn the_kernels_open_findings_stay_and_its_resolved_ones_make_room() {
    let rig = Rig::new();
    let refuse = |key: usize| {
        let pd = rig.object(key * 2, Category::Pd, &[]);
        let mr = rig.object(key * 2 + 1, Category::Mr, &[once(key * 2)]);
        rig.checks()
            .refused(pd, rig.tagged("ulp", "free", key as u32, ""), 1, false);
        mr
    };
    let lines = || {
        Vec::from_iter(
            rig.findings()
                .iter()
                .map(|it| rig.symbols.site(it.facts.site).place),
        )
    };
    refuse(1);
    (2..=500).for_each(|key| tidy(&rig, refuse(key)));
    assert_eq!(lines(), Vec::from_iter([1].into_iter().chain(342..=500)));
    (501..=630).for_each(|key| _ = refuse(key));
    assert_eq!(lines().last(), Some(&627));
    assert_eq!(rig.dropped(), [(Reason::Findings, 3)]);
}

#[test]
fn clearing_removes_a_finding_and_leaves_the_totals() {
    let rig = Rig::new();
    (1..=3).for_each(|pid| _ = refuse(&rig, pid, 1, pid as usize));
    rig.findings.clear(Some(2));
    assert_eq!(pids(&rig), [1, 3]);
    rig.checks()
        .refused(rig.handle(4).unwrap(), rig.at("free"), 1, true);
    assert_eq!(pids(&rig), [1, 3, 2]);
    rig.findings.clear(None);
    let counts = rig.findings.counts();
    assert_eq!(
        (counts.made, counts.stored, counts.of(Type::Busy).total),
        (4, 0, 4)
    );
}
