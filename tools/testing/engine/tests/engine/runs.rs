// SPDX-License-Identifier: GPL-2.0

//! A run claims the objects of its descendants, and accounts for each.

use crate::{
    engine::{
        object::Process,
        runs::{RunSet, Total, RUNS},
        Category,
    },
    rig::{for_seeds, once, process, Rig},
};

const TOOL: u32 = 100;

fn of_run(number: u32) -> Process {
    let runs = RunSet::only(number);
    Process {
        runs,
        ..process(200 + number, 1)
    }
}

fn total(rig: &Rig, number: u32, total: Total) -> u64 {
    rig.runs.totals(number).unwrap().0[total as usize]
}

#[test]
fn only_children_that_the_tool_started_after_the_run_began_are_its_own() {
    let rig = Rig::new();
    let number = rig.runs.begin(TOOL, 50).unwrap().unwrap();
    let claimants = |lineage: &[(u32, u64)]| rig.runs.of_descendant(lineage.iter().copied());
    assert_eq!(
        claimants(&[(102, 70), (101, 60), (TOOL, 40), (1, 0)]),
        RunSet::only(number)
    );
    assert_eq!(
        claimants(&[(102, 70), (101, 45), (TOOL, 40), (1, 0)]),
        RunSet::NONE
    );
    assert_eq!(claimants(&[(102, 70), (1, 0)]), RunSet::NONE);
}

#[test]
fn every_birth_is_destroyed_reclaimed_or_alive_whatever_other_runs_do() {
    for_seeds(8, |rng| {
        let rig = Rig::new();
        let numbers = [TOOL, TOOL + 1].map(|tool| rig.runs.begin(tool, 0).unwrap().unwrap());
        let (mut live, mut expected) = (Vec::new(), [[0; 3]; 2]);
        for key in 1..500 {
            let run = rng.usize(..2);
            live.push((
                run,
                rig.object_of(&of_run(numbers[run]), key, Category::Pd, &[]),
            ));
            expected[run][0] += 1;
            if rng.bool() {
                let (run, handle) = live.swap_remove(rng.usize(..live.len()));
                let is_reclaim = rng.bool();
                rig.set_reclaiming(handle, is_reclaim);
                rig.destroy(handle, Some(rig.at("free")));
                expected[run][1 + usize::from(is_reclaim)] += 1;
            }
        }
        for (run, number) in numbers.into_iter().enumerate() {
            let counts = [Total::Born, Total::Destroyed, Total::Reclaimed];
            assert_eq!(
                counts.map(|count| total(&rig, number, count)),
                expected[run]
            );
            assert_eq!(total(&rig, number, Total::Strangers), expected[1 - run][0]);
            let journal = std::iter::from_fn(|| rig.runs.take(number));
            assert_eq!(
                journal.filter(|entry| entry.is_reclaim).count() as u64,
                expected[run][2]
            );
        }
    });
}

#[test]
fn a_run_inherits_nothing_from_an_earlier_one_with_its_number() {
    let rig = Rig::new();
    let numbers = Vec::from_iter((0..RUNS).map(|tool| rig.runs.begin(tool, 0).unwrap().unwrap()));
    assert_eq!(rig.runs.begin(TOOL, 0).unwrap(), None);
    let number = numbers[5];
    let pd = rig.object_of(&of_run(number), 1, Category::Pd, &[]);
    let mr = rig.object_of(&of_run(number), 2, Category::Mr, &[once(1)]);
    rig.runs.end(number);
    assert_eq!(rig.runs.begin(TOOL, 0).unwrap(), Some(number));
    rig.checks().refused(pd, rig.at("free"), 1, true);
    rig.destroy(mr, Some(rig.at("free")));
    assert_eq!(rig.runs.totals(number), Some(([0; Total::COUNT], 0)));
}

#[test]
fn an_object_that_we_lose_sight_of_is_not_called_destroyed() {
    let rig = Rig::new();
    let number = rig.runs.begin(TOOL, 0).unwrap().unwrap();
    rig.object_of(&of_run(number), 1, Category::Mr, &[]);
    rig.forget(Category::Mr.into());
    let counts = [Total::Destroyed, Total::Forgotten].map(|count| total(&rig, number, count));
    assert_eq!(counts, [0, 1]);
}
