// SPDX-License-Identifier: GPL-2.0

//! Writers, a reader and the refill worker, all at once.

use crate::{
    engine::{inspect::Among, merge::Line, Category, Config, Ending, Level, Mask, Token},
    os::{CLOCK, CPU, PID},
    rig::{once, Rig, CONFIG},
};
use std::thread;

const SHARED: usize = 1;
const PD: usize = 2;
const ROUNDS: u64 = 20_000;

/// Each round makes eight events of the driver category.
fn write(rig: &Rig, cpu: u32) {
    CPU.set(cpu);
    PID.set(cpu);
    CLOCK.set(1 << 20);
    let mut rng = fastrand::Rng::with_seed(cpu.into());
    let [get, put, free] = ["get", "put", "free"].map(|it| rig.tagged("ulp", it, cpu, ""));
    for _ in 0..ROUNDS {
        let own = rng.usize(1..100) << 8 | (cpu as usize) << 4;
        let mut token = Token::default();
        assert!(rig.get(SHARED, get, 1, Some(&mut token)));
        assert!(rig.get(SHARED, get, 2, None));
        let mr = rig.object(own + 1, Category::Mr, &[once(PD)]);
        rig.counted(own);
        assert!(rig.put(SHARED, put, 3, Some(&mut token)));
        assert!(rig.put(own, put, 1, None));
        rig.checks().end(own, free, 0, Ending::Zero);
        rig.destroy(mr, Some(free));
        assert!(rig.put(SHARED, put, 2, None));
        rig.message(Category::Driver, Level::Info, put, 0, &[7; 60]);
    }
}

fn read(rig: &Rig) {
    let mut merge = rig.history.read(Mask::of(&[Category::Driver])).unwrap();
    let (mut lost, mut runs) = ([0; CONFIG.cpus as usize], Vec::new());
    while let Some((_, line)) = merge.line() {
        match line {
            Line::Lost { cpu, events, .. } => lost[*cpu as usize] = *events,
            Line::Run(run) => runs.push(*run),
        }
        merge.advance();
    }
    let mut next = lost;
    for run in runs {
        // What the reserve has kept has gaps.
        let cpu = run.record.stamp.cpu as usize;
        if run.seq >= lost[cpu] {
            assert_eq!(run.seq, next[cpu]);
            next[cpu] += run.repeat << u32::from(run.put_site.is_some());
        }
    }
    rig.each(Among::Live, |it| assert!(it.parents().all(|it| it == 2)));
    assert!(rig.claims().iter().all(|it| it.unpaired <= 3));
    rig.refill().unwrap();
}

#[test]
fn nothing_is_lost_or_found_under_contention() {
    // So few buckets keep the chains changing under the lookups. With the second, CPUs have spare slots.
    [16, 128].into_iter().for_each(contend);
}

fn contend(max_objects: u32) {
    let rig = Rig::with(Config {
        max_objects,
        ..CONFIG
    });
    rig.counted(SHARED);
    let pd = rig.object(PD, Category::Pd, &[]);
    thread::scope(|scope| {
        let rig = &rig;
        let writers = [1, 2, 3].map(|cpu| scope.spawn(move || write(rig, cpu)));
        while !writers.iter().all(|it| it.is_finished()) {
            read(rig);
        }
    });
    rig.checks().check_uses(pd, rig.at("free"), || 0);
    assert_eq!((rig.verdicts(), rig.dropped()), (vec![], vec![]));
    assert_eq!(rig.claims().iter().map(|it| it.unpaired).sum::<u64>(), 1);
    assert_eq!(rig.history.events(Category::Driver), 1 + 3 * ROUNDS * 8);
    assert_eq!(rig.live_objects(), 2);
}
