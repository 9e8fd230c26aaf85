// SPDX-License-Identifier: GPL-2.0

//! The watchdog.

use crate::{
    engine::{
        cause::{Blocker, Cause},
        finding::{Status, Type},
        Mask, Reason, Wait, WaitId,
    },
    os::{CLOCK, PID},
    rig::Rig,
};

const PATIENCE: u64 = 1_000_000;

fn wait_for(rig: &Rig, key: usize) -> Option<WaitId> {
    rig.watchdog().begin_wait(Wait {
        handle: rig.handle(key),
        count: key,
        ..Wait::default()
    })
}

fn watch_after(rig: &Rig, ticks: u64) {
    CLOCK.set(CLOCK.get() + ticks);
    rig.watchdog().watch(PATIENCE, |_| Some(1));
}

#[test]
fn an_overdue_wait_is_reported_once_and_then_its_end() {
    let rig = Rig::new();
    rig.counted(1);
    let wait = wait_for(&rig, 1).unwrap();
    watch_after(&rig, PATIENCE - 100);
    assert_eq!(rig.verdicts(), []);
    watch_after(&rig, 100);
    watch_after(&rig, PATIENCE);
    assert_eq!(rig.verdicts(), [(Type::Stuck, rig.at("driver"))]);
    assert_eq!(rig.findings()[0].facts.life.ended, None);
    let now = CLOCK.get();
    rig.watchdog().end_wait(wait);
    assert_eq!(rig.findings()[0].facts.life.ended, Some(now));
}

#[test]
fn a_wait_that_is_over_is_not_reported() {
    let rig = Rig::new();
    rig.watchdog().end_wait(wait_for(&rig, 1).unwrap());
    wait_for(&rig, 2);
    rig.watchdog().end_wait_on(2, None);
    wait_for(&rig, 3);
    CLOCK.set(CLOCK.get() + PATIENCE);
    rig.watchdog()
        .watch(PATIENCE, |it| (it.count != 3).then_some(1));
    assert_eq!(rig.verdicts(), []);
    assert!(!rig.watchdog().hear(3, 1));
}

#[test]
fn an_old_id_does_not_end_the_wait_that_took_its_place() {
    let rig = Rig::new();
    let old = wait_for(&rig, 1).unwrap();
    rig.watchdog().end_wait(old);
    wait_for(&rig, 2);
    rig.watchdog().end_wait(old);
    assert!(rig.watchdog().hear(2, 1));
}

#[test]
fn each_task_is_reported_in_its_innermost_wait() {
    let rig = Rig::new();
    for (pid, key) in [(7, 1), (7, 2), (8, 3)] {
        PID.set(pid);
        rig.counted(key);
        wait_for(&rig, key);
    }
    watch_after(&rig, PATIENCE);
    let facts = rig.findings().into_iter().map(|it| it.facts);
    let stuck = facts.map(|it| (it.noticer.task.pid(), it.subject.identity.serial));
    assert_eq!(Vec::from_iter(stuck), [(7, 2), (8, 3)]);
}

#[test]
fn an_outer_wait_starts_over_when_a_stuck_inner_one_ends() {
    let rig = Rig::new();
    let [_, inner] = [1, 2].map(|key| wait_for(&rig, key).unwrap());
    watch_after(&rig, PATIENCE);
    watch_after(&rig, PATIENCE - 100);
    rig.watchdog().end_wait(inner);
    watch_after(&rig, 200);
    assert_eq!(rig.findings().len(), 1);
    watch_after(&rig, PATIENCE);
    assert_eq!(rig.findings().len(), 2);
}

/// Task 8 waits for an object, and then task 7 begins a call into the provider of that object's device.
fn behind_a_call(rig: &Rig, later_by: u64) -> WaitId {
    PID.set(8);
    rig.counted(1);
    wait_for(rig, 1);
    CLOCK.set(CLOCK.get() + later_by);
    PID.set(7);
    let call = Wait {
        handle: Some(rig.counted(2)),
        blocker: Blocker::Provider(rig.at("create_qp")),
        ..Wait::default()
    };
    rig.watchdog().begin_wait(call).unwrap()
}

/// For each finding: the task that waits, the task that it is behind, and whether it blames the provider.
fn stuck_tasks(rig: &Rig) -> Vec<(u32, Option<u32>, bool)> {
    let facts = rig.findings().into_iter().map(|finding| finding.facts);
    Vec::from_iter(facts.map(|facts| {
        let Cause::Stuck(hang) = facts.cause else {
            panic!("not a hang")
        };
        let behind = hang.behind.map(|waiter| waiter.task.pid());
        let is_providers = hang.blocker == Blocker::Provider(rig.at("create_qp"));
        (facts.noticer.task.pid(), behind, is_providers)
    }))
}

#[test]
fn a_wait_behind_a_providers_call_is_judged_only_when_that_call_is_overdue() {
    let rig = Rig::new();
    behind_a_call(&rig, PATIENCE / 2);
    watch_after(&rig, PATIENCE / 2);
    assert_eq!(stuck_tasks(&rig), []);
    watch_after(&rig, PATIENCE / 2);
    assert_eq!(stuck_tasks(&rig), [(8, Some(7), true), (7, None, true)]);
}

#[test]
fn a_providers_call_that_ends_excuses_no_wait() {
    let rig = Rig::new();
    let call = behind_a_call(&rig, PATIENCE / 2);
    watch_after(&rig, PATIENCE / 2);
    rig.watchdog().end_wait(call);
    watch_after(&rig, 1);
    assert_eq!(stuck_tasks(&rig), [(8, None, false)]);
}

#[test]
fn a_wait_too_many_is_counted() {
    let rig = Rig::new();
    assert_eq!((1..).map_while(|key| wait_for(&rig, key)).count(), 512);
    assert_eq!(rig.dropped(), [(Reason::Waits, 1)]);
}

#[test]
fn waits_that_have_no_room_are_counted_and_are_kept_later() {
    let rig = Rig::new();
    let waits = Vec::from_iter((1..=130).map(|key| {
        PID.set(key);
        wait_for(&rig, key as usize).unwrap()
    }));
    watch_after(&rig, PATIENCE);
    watch_after(&rig, PATIENCE);
    let stuck = || rig.findings.counts().of(Type::Stuck);
    assert_eq!(
        (rig.waits.overdue(), stuck().open, stuck().total),
        (130, 128, 130)
    );
    assert_eq!(rig.dropped(), [(Reason::Findings, 2)]);

    waits[..128]
        .iter()
        .for_each(|it| rig.watchdog().end_wait(*it));
    watch_after(&rig, PATIENCE);
    assert_eq!(
        (rig.waits.overdue(), stuck().open, stuck().total),
        (2, 2, 130)
    );
}

#[test]
fn a_wait_that_is_no_longer_watched_is_neither_open_nor_resolved() {
    let rig = Rig::new();
    wait_for(&rig, 1);
    watch_after(&rig, PATIENCE);
    rig.forget(Mask::ALL);
    let life = rig.findings()[0].facts.life;
    assert_eq!(
        (life.status, life.ended, rig.waits.overdue()),
        (Status::Unknown, None, 0)
    );
}
